//! A table as the replay needs it. It is read from the target, whose definition is that of the
//! checkpoint, while the source's may be newer.

use datax_binlog::{Change, Columns, Row};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, TableColumn, indexes};

use crate::state::Cascade;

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
    cascades_on_delete: bool,
    /// The columns whose update cascades.
    referenced: Vec<usize>,
}

impl Layout {
    pub async fn fetch(conn: &mut Connection, name: &str, cascades: &[Cascade]) -> DbResult<Self> {
        let table = identifier(name);
        let (logged, indexes) =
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
        let own = || cascades.iter().filter(|cascade| cascade.parent == name);
        let referenced =
            or_all(own().flat_map(|cascade| &cascade.on_update).map(|name| place(name)).collect());
        Ok(Self {
            name: name.to_owned(),
            key,
            delicate,
            cascades_on_delete: own().any(|cascade| cascade.on_delete),
            referenced,
            logged: logged.into(),
            columns,
        })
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
        let part = |(at, (name, column)): (usize, &(String, TableColumn))| match (
            row.cell(at),
            column.type_name(),
        ) {
            ("NULL", _) => format!("{name} <=> NULL"),
            (value, "enum" | "set" | "bit") => format!("{name} + 0 = {value}"),
            (value @ ("0e0" | "-0e0"), _) => {
                format!("{name} = 0 AND ATAN2({name}, -1) = ATAN2({value}, -1)")
            }
            (value, "float" | "double") => format!("{name} + 0e0 = {value}"),
            (value, "time") => format!("{name} = CAST({value} AS TIME(6))"),
            (value, "json") => format!("CAST(CONCAT({name}) AS BINARY) = CAST({value} AS BINARY)"),
            (value, _) if column.collation.is_some() => {
                format!("{name} = {value} AND CAST({name} AS BINARY) = CAST({value} AS BINARY)")
            }
            (value, _) => format!("{name} = {value}"),
        };
        self.columns.iter().enumerate().map(part).collect::<Vec<_>>().join(" AND ")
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
