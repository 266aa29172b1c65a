//! A table as the replay needs it. It is read from the target, whose definition is that of the
//! checkpoint, while the source's may be newer.

use std::borrow::Cow;
use std::collections::BTreeMap;

use datax_binlog::{Change, Columns, Row, RowsEvent};
use datax_mask::{Mask, TableMasks};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, EnumError, TableColumn, indexes};
use datax_mysql_schema::{TableDefinition, ZoneDependent};

use crate::state::State;

pub struct Layout {
    pub name: String,
    /// All that the source logs.
    pub logged: Columns,
    /// Those of a [`Row`], each with its quoted name.
    pub columns: Vec<(String, TableColumn)>,
    /// Places in a row; empty if no key identifies it.
    pub key: Vec<usize>,
    /// An upsert cannot be trusted to change these: other unique values, and JSON, which the server
    /// leaves alone if it finds it equal.
    delicate: Vec<usize>,
    /// In the order of [`Row::watched`].
    pub watched: Vec<(TableColumn, ZoneDependent)>,
    enums: BTreeMap<usize, EnumError>,
    cascades_on_delete: bool,
    /// The columns whose update cascades.
    referenced: Vec<usize>,
    masks: TableMasks,
    masked: BTreeMap<usize, Mask>,
}

impl Layout {
    pub async fn fetch(conn: &mut Connection, name: &str, state: &State) -> DbResult<Self> {
        let table = identifier(name);
        let (mut logged, indexes) =
            (TableColumn::list(conn, &table).await?, indexes::list(conn, &table).await?);
        let stored = logged.iter().filter(|column| !column.generated);
        let columns: Vec<_> =
            stored.map(|column| (identifier(&column.name), column.clone())).collect();
        let place = |name: &str| {
            columns.iter().position(|(_, column)| column.name.to_lowercase() == name.to_lowercase())
        };
        let places = |index: &indexes::Index| {
            index
                .parts
                .iter()
                .map(|part| place(part.column.as_deref()?))
                .collect::<Option<Vec<_>>>()
        };
        // An expression or a generated column may be made of any other.
        let or_all =
            |places: Option<Vec<usize>>| places.unwrap_or_else(|| (0..columns.len()).collect());
        let key = indexes
            .iter()
            .filter(|index| index.identifies_rows())
            .find_map(places)
            .unwrap_or_default();
        let unique =
            indexes.iter().filter(|index| index.is_unique).flat_map(|index| or_all(places(index)));
        let delicate = unique
            .chain((0..columns.len()).filter(|&at| columns[at].1.type_name() == "json"))
            .collect();
        let masks = TableMasks {
            key: state.rules.key(),
            ..state.masks.get(name).cloned().unwrap_or_default()
        };
        let mut watched = Vec::new();
        if logged.iter().any(|column| column.generated)
            && let Some(definition) = TableDefinition::outline(conn, &table).await?
        {
            // These differ from the source's in any zone.
            let derived = definition.derived_columns(|name| masks.get(name).is_some());
            let dependents = definition.zone_dependents().into_iter();
            for dependent in dependents.filter(|it| !derived.contains(&it.name.to_lowercase())) {
                let is_it = |column: &&mut TableColumn| {
                    dependent.is_column && column.name == dependent.name
                };
                if let Some(column) = logged.iter_mut().find(is_it) {
                    column.is_watched = true;
                    watched.push((column.clone(), dependent));
                }
            }
        }
        let own = || state.cascades.iter().filter(|cascade| cascade.parent == name);
        let referenced =
            or_all(own().flat_map(|cascade| &cascade.on_update).map(|name| place(name)).collect());
        Ok(Self {
            name: name.to_owned(),
            key,
            delicate,
            watched,
            enums: (columns.iter().enumerate())
                .filter_map(|(at, (_, column))| Some((at, column.enum_error()?)))
                .collect(),
            cascades_on_delete: own().any(|cascade| cascade.on_delete),
            referenced,
            logged: logged.into(),
            masked: masks
                .columns
                .iter()
                .filter_map(|(name, mask)| Some((place(name)?, mask.clone())))
                .collect(),
            masks,
            columns,
        })
    }

    /// As the target is to have them. Fails with what keeps them from being exact.
    pub fn changes(&self, rows: &mut RowsEvent) -> Result<Vec<Change>, &'static str> {
        self.mask(self.unmasked_changes(rows)?)
    }

    /// As the source has logged them.
    pub fn unmasked_changes(&self, rows: &mut RowsEvent) -> Result<Vec<Change>, &'static str> {
        rows.take_changes(&self.logged)
    }

    pub fn mask(&self, mut changes: Vec<Change>) -> Result<Vec<Change>, &'static str> {
        if self.masks.is_empty() {
            return Ok(changes);
        }
        for row in
            changes.iter_mut().flat_map(|change| change.before.iter_mut().chain(&mut change.after))
        {
            let cell = |at| {
                self.masked.get(&at).map_or_else(
                    || Some(row.cell(at).to_owned()),
                    |mask| self.masks.apply_to_literal(mask, row.cell(at)),
                )
            };
            let mut masked = (0..self.columns.len())
                .map(cell)
                .collect::<Option<Row>>()
                .ok_or("only the source can read a masked value of it")?;
            masked.watched = std::mem::take(&mut row.watched);
            *row = masked;
        }
        Ok(changes)
    }

    /// Whether the source can find a row by the target's key.
    pub fn has_plain_key(&self) -> bool {
        !self.key.is_empty() && self.key.iter().all(|at| !self.masked.contains_key(at))
    }

    /// The literals of the row's key, as text that is equal only for the same bytes.
    pub fn key_of(&self, row: &Row) -> String {
        match self.key[..] {
            [only] => row.cell(only).to_owned(),
            _ => self
                .key
                .iter()
                .map(|&at| format!("{}={}", self.columns[at].0, row.cell(at)))
                .collect::<Vec<_>>()
                .join(" AND "),
        }
    }

    /// The condition for these results of [`Self::key_of`].
    pub fn has_any_key(&self, keys: &[&str]) -> String {
        match self.key[..] {
            [only] => format!("{} IN ({})", self.columns[only].0, keys.join(",")),
            _ => keys.join(" OR "),
        }
    }

    /// The condition for the row: by its key, or else by the bytes of all its columns.
    pub fn is_row(&self, row: &Row) -> String {
        if !self.key.is_empty() {
            return self.has_any_key(&[&self.key_of(row)]);
        }
        let part =
            |(at, (name, column)): (usize, &(String, _))| has_value(name, column, row.cell(at));
        self.columns.iter().enumerate().map(part).collect::<Vec<_>>().join(" AND ")
    }

    /// What writes the row's cell. The log gives an ENUM's error value as 0, which a strict session refuses.
    pub fn value<'a>(&self, row: &'a Row, at: usize) -> Cow<'a, str> {
        let error = self.enums.get(&at).filter(|_| row.cell(at) == "0");
        error.map_or(row.cell(at).into(), |error| error.sql().into())
    }

    /// Each [`Self::value`], with commas between them.
    pub fn values<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        if self.enum_error_in(row).is_none() {
            return row.text().into();
        }
        (0..self.columns.len()).map(|at| self.value(row, at)).collect::<Vec<_>>().join(",").into()
    }

    /// What must run for a `statement` that writes these rows.
    pub fn enclose<'a>(&self, statement: &'a str, rows: &[&Row]) -> Cow<'a, str> {
        let error = rows.iter().find_map(|row| self.enum_error_in(row));
        error.and_then(|error| error.enclose(statement)).map_or(statement.into(), Cow::from)
    }

    fn enum_error_in(&self, row: &Row) -> Option<EnumError> {
        self.enums.iter().find_map(|(&at, &error)| (row.cell(at) == "0").then_some(error))
    }

    pub fn can_upsert(&self, before: &Row, after: &Row) -> bool {
        self.delicate.iter().all(|&at| before.cell(at) == after.cell(at))
    }

    /// Whether the source has changed other rows with it, unless it had foreign key checks off.
    pub fn cascades(&self, change: &Change) -> bool {
        match (&change.before, &change.after) {
            (Some(before), Some(after)) => {
                self.referenced.iter().any(|&at| before.cell(at) != after.cell(at))
            }
            (before, _) => before.is_some() && self.cascades_on_delete,
        }
    }
}

/// The condition that the `column` of that quoted `name` has just this `value`.
pub fn has_value(name: &str, column: &TableColumn, value: &str) -> String {
    match (value, column.type_name()) {
        ("NULL", _) => format!("{name} <=> NULL"),
        (_, "enum" | "set" | "bit") => format!("{name} + 0 = {value}"),
        ("0e0" | "-0e0", _) => format!("{name} = 0 AND ATAN2({name}, -1) = ATAN2({value}, -1)"),
        (_, "float" | "double") => format!("{name} + 0e0 = {value}"),
        (_, "time") => format!("{name} = CAST({value} AS TIME(6))"),
        (_, "json") => format!("CAST(CONCAT({name}) AS BINARY) = CAST(CONCAT({value}) AS BINARY)"),
        _ if column.collation.is_some() => {
            format!("{name} = {value} AND CAST({name} AS BINARY) = CAST({value} AS BINARY)")
        }
        _ => format!("{name} = {value}"),
    }
}
