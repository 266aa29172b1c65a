//! A table as the replay needs it. It is read from the target, whose definition is that of the
//! checkpoint, while the source's may be newer.

use std::collections::{BTreeMap, BTreeSet};

use datax_binlog::{Columns, Layout, RowChange, RowsEvent, logged_charset};
use datax_database::Databases;
use datax_database::apply::{ColumnShape, TableShape};
use datax_mask::{Mask, TableMasks};
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult, TableColumn, indexes};
use datax_mysql_schema::{ItemKind, TableDefinition, ZoneDependent};
use datax_record::{RowImage, TargetType, Value};

use crate::state::State;

pub struct ReplayedTable {
    pub name: String,
    /// The source's table. Each shard of a table is replayed as one of its own.
    pub source: TableName,
    pub columns: Columns,
    /// The shape of rows as the source logs them, and as the target is to have them.
    pub logged: TableShape,
    pub written: TableShape,
    /// By place, the generated columns whose logged values are compared with the target's.
    pub watched: BTreeMap<usize, ZoneDependent>,
    /// The places that an upsert cannot be trusted to change: other unique values, and JSON, which
    /// the server leaves alone if it finds it equal.
    delicate: Vec<usize>,
    cascades_on_delete: bool,
    /// Whether it has a key, and each cascade from it begins at unique values. No other row can then
    /// take a deleted one's children, without the target refusing it. Nor may SET NULL change a column
    /// that another cascade goes by, as their order would matter.
    pub can_defer_deletes: bool,
    /// The places by which the rows of a table without a key are looked for.
    pub narrowing: Vec<usize>,
    /// The places of the columns whose update cascades.
    referenced: Vec<usize>,
    masks: TableMasks,
    masked: BTreeMap<usize, Mask>,
    /// The value of the origin column, which is the last one written.
    origin: Option<String>,
}

impl ReplayedTable {
    /// `None` for a shard whose columns are not on record, or not all in the target.
    pub async fn fetch(
        conn: &mut Connection,
        name: &str,
        source: &TableName,
        databases: &Databases,
        state: &State,
    ) -> DbResult<Option<Self>> {
        let (table, map) = (databases.quote_key(name), &databases.map);
        let (mut columns, indexes) =
            (TableColumn::list(conn, &table).await?, indexes::list(conn, &table).await?);
        let origin = map.origin_column(source);
        if map.is_shard(source) {
            let Some(own) = state.shards.get(name).and_then(|shards| shards.get(&map.key(source)))
            else {
                return Ok(None);
            };
            let named = |name: &String| {
                columns
                    .iter()
                    .find(|column| column.name.to_lowercase() == name.to_lowercase())
                    .cloned()
            };
            let Some(own) =
                own.iter().chain(origin.map(|origin| &origin.name)).map(named).collect()
            else {
                return Ok(None);
            };
            columns = own;
        }
        let logged_count = columns.len() - usize::from(origin.is_some());
        let place = |name: &str| {
            let is_it = |column: &TableColumn| column.name.to_lowercase() == name.to_lowercase();
            columns.iter().position(|column| !column.generated && is_it(column))
        };
        let places = |index: &indexes::Index| -> Option<Vec<_>> {
            index.parts.iter().map(|part| place(part.column.as_deref()?)).collect()
        };
        // An expression or a generated column may be made of any other.
        let stored = || (0..columns.len()).filter(|&at| !columns[at].generated);
        let or_all = |places: Option<Vec<usize>>| places.unwrap_or_else(|| stored().collect());
        let key = indexes.iter().filter(|index| index.identifies_rows()).find_map(places);
        let unique = indexes.iter().filter(|index| index.is_unique);
        let mut delicate = Vec::from_iter(unique.flat_map(|index| or_all(places(index))));
        delicate.extend(stored().filter(|&at| columns[at].type_name() == "json"));
        let masks = TableMasks {
            key: state.rules.key(),
            ..state.masks.get(name).cloned().unwrap_or_default()
        };
        let masked =
            masks.columns.iter().filter_map(|(name, mask)| Some((place(name)?, mask.clone())));
        let masked = BTreeMap::from_iter(masked);
        let shape = |masked: &BTreeMap<usize, Mask>, count: usize| {
            let column = |(at, column)| match masked.get(&at).is_some_and(Mask::gives_utf8) {
                true => ColumnShape::new(column, "utf8mb4"),
                false => ColumnShape::new(column, logged_charset(column)),
            };
            let columns = columns[..count].iter().enumerate().map(column).collect();
            TableShape {
                name: table.clone(),
                columns,
                key: key.iter().flatten().copied().filter(|&at| at < count).collect(),
            }
        };
        let own = || state.cascades.iter().filter(|cascade| cascade.parent == name);
        let referenced = own().flat_map(|cascade| &cascade.on_update).map(|name| place(name));
        let is_unique = |names: &[String]| {
            let referenced = BTreeSet::from_iter(names.iter().filter_map(|name| place(name)));
            let mut unique = indexes.iter().filter(|index| index.is_unique).filter_map(places);
            unique.any(|places| places.iter().all(|at| referenced.contains(at)))
        };
        let mut ties = Vec::from_iter(BTreeSet::from_iter(
            own().flat_map(|cascade| &cascade.referenced).map(|name| place(name)),
        ));
        if state.cascades.iter().any(|cascade| cascade.child == name) {
            match TableDefinition::outline(conn, &table).await? {
                Some(definition) => {
                    let keys =
                        definition.of_kind(ItemKind::ForeignKey).filter_map(|key| key.columns());
                    ties.extend(keys.flatten().map(|name| place(&name)));
                }
                // Its columns are unknown, and so may be shared.
                None => ties.extend([None, None]),
            }
        }
        ties.retain(|at| at.is_none_or(|at| columns[at].nullable));
        let shares_nullable = BTreeSet::from_iter(&ties).len() < ties.len();
        let leading = indexes.iter().filter_map(|index| place(index.columns().next()?));
        let numbers = stored().filter(|&at| matches!(columns[at].kind, TargetType::Integer { .. }));
        let hidden_hashes = indexes.iter().filter(|index| index.is_unique && index.is_hash).count();
        Ok(Some(Self {
            source: source.clone(),
            origin: origin.map(|origin| origin.value(source)),
            can_defer_deletes: !shares_nullable
                && own().all(|cascade| key.is_some() && is_unique(&cascade.referenced)),
            narrowing: Vec::from_iter(BTreeSet::from_iter(leading.take(1).chain(numbers.take(2)))),
            name: name.to_owned(),
            logged: shape(&BTreeMap::new(), logged_count),
            written: shape(&masked, columns.len()),
            watched: watched_columns(conn, &table, &columns, &masks).await?,
            delicate,
            cascades_on_delete: own().any(|cascade| cascade.on_delete),
            referenced: or_all(referenced.collect()),
            masks,
            masked,
            columns: Layout { columns: columns[..logged_count].to_vec(), hidden_hashes }.into(),
        }))
    }

    /// The changes as the target is to have them. Fails with what keeps them from being exact.
    pub fn changes(&self, rows: &mut RowsEvent) -> Result<Vec<RowChange>, &'static str> {
        self.for_target(rows.take_changes(&self.columns)?)
    }

    /// Masks logged changes, and clears the generated values that are not watched: a server need not
    /// log the same one twice.
    pub fn for_target(&self, mut changes: Vec<RowChange>) -> Result<Vec<RowChange>, &'static str> {
        if self.masked.is_empty()
            && self.origin.is_none()
            && self.written.columns.iter().all(ColumnShape::is_stored)
        {
            return Ok(changes);
        }
        for RowChange { before, after } in &mut changes {
            for row in before.iter_mut().chain(after) {
                *row =
                    self.written_row(row).ok_or("only the source can read a masked value of it")?;
            }
        }
        Ok(changes)
    }

    fn written_row(&self, logged: &RowImage) -> Option<RowImage> {
        let mut row = RowImage::default();
        for (at, (value, column)) in logged.values().zip(&self.logged.columns).enumerate() {
            match self.masked.get(&at) {
                Some(mask) => self.masks.push_masked(mask, value, &column.charset, &mut row)?,
                None if column.is_stored() || self.watched.contains_key(&at) => row.push(value),
                None => row.push(Value::Null),
            }
        }
        self.origin.iter().for_each(|origin| row.push(Value::Bytes(origin.as_bytes())));
        Some(row)
    }

    pub fn has_key(&self) -> bool {
        !self.written.key.is_empty()
    }

    /// Whether the source can find a row by the target's key.
    pub fn has_plain_key(&self) -> bool {
        self.has_key() && self.written.key.iter().all(|at| !self.masked.contains_key(at))
    }

    pub fn can_upsert(&self, before: &RowImage, after: &RowImage) -> bool {
        before.select(&self.delicate) == after.select(&self.delicate)
    }

    /// Whether the source has changed other rows with it, unless it had foreign key checks off.
    pub fn cascades(&self, change: &RowChange) -> bool {
        match (&change.before, &change.after) {
            (Some(before), Some(after)) => {
                before.select(&self.referenced) != after.select(&self.referenced)
            }
            (before, _) => before.is_some() && self.cascades_on_delete,
        }
    }
}

/// The generated columns that are computed from a TIMESTAMP, by place.
async fn watched_columns(
    conn: &mut Connection,
    table: &str,
    columns: &[TableColumn],
    masks: &TableMasks,
) -> DbResult<BTreeMap<usize, ZoneDependent>> {
    let mut watched = BTreeMap::new();
    if columns.iter().any(|column| column.generated)
        && let Some(definition) = TableDefinition::outline(conn, table).await?
    {
        // Columns that derive from masked values differ from the source's in any zone.
        let derived = definition.derived_columns(|name| masks.get(name).is_some());
        for dependent in definition.zone_dependents() {
            if dependent.is_column && !derived.contains(&dependent.name.to_lowercase()) {
                let place = columns.iter().position(|column| column.name == dependent.name);
                watched.extend(place.map(|at| (at, dependent)));
            }
        }
    }
    Ok(watched)
}
