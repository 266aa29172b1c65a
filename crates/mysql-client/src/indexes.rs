//! A table's indexes, as `SHOW INDEX` lists them.

use mysql_async::Row;

use crate::connection::{Connection, field};
use crate::error::{DbResult, Fault};

/// From this many, it pays to ask once for what tables share.
pub const MANY_TABLES: usize = 10;

pub struct Index {
    pub name: String,
    pub table: String,
    pub is_unique: bool,
    /// Whether a query can read rows in its order.
    pub is_ordered: bool,
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub struct Part {
    /// `None` for an expression.
    pub column: Option<String>,
    pub is_prefix: bool,
    pub is_nullable: bool,
    pub is_descending: bool,
}

impl Index {
    /// Whether every row has a value of its own in the index's columns.
    pub fn identifies_rows(&self) -> bool {
        self.is_unique && self.parts.iter().all(|part| part.column.is_some() && !part.is_nullable)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| part.column.as_deref())
    }
}

/// The primary key comes first. A view, a join or a table that the login may not see has none.
pub async fn list(conn: &mut Connection, table: &str) -> DbResult<Vec<Index>> {
    let rows: Vec<Row> = match conn.rows(&format!("SHOW INDEX FROM {table}")).await {
        Err(error) if error.fault() == Fault::Job => Vec::new(),
        result => result?,
    };
    let mut indexes: Vec<Index> = Vec::new();
    for row in &rows {
        let is = |name, value| field(row, name).as_deref() == Some(value);
        let name = field(row, "Key_name").unwrap_or_default();
        let part = Part {
            column: field(row, "Column_name"),
            is_prefix: field(row, "Sub_part").is_some(),
            is_nullable: is("Null", "YES"),
            is_descending: is("Collation", "D"),
        };
        match indexes.iter_mut().find(|index| index.name == name) {
            Some(index) => index.parts.push(part),
            None => indexes.push(Index {
                name,
                table: field(row, "Table").unwrap_or_default(),
                is_unique: is("Non_unique", "0"),
                is_ordered: is("Index_type", "BTREE")
                    && !is("Visible", "NO")
                    && !is("Ignored", "YES"),
                parts: vec![part],
            }),
        }
    }
    indexes.sort_by_key(|index| index.name != "PRIMARY");
    Ok(indexes)
}

/// What follows the name in CREATE TABLE; `None` for a view, or if the login may not see it.
pub async fn definition(conn: &mut Connection, table: &str) -> DbResult<Option<String>> {
    let rows: Vec<Row> = match conn.rows(&format!("SHOW CREATE TABLE {table}")).await {
        Err(error) if error.fault() == Fault::Job => return Ok(None),
        result => result?,
    };
    let text = rows.first().and_then(|row| field(row, "Create Table"));
    Ok(text.and_then(|text| Some(text.split_once(" (\n")?.1.to_owned())))
}

/// A definition as all the shards of one table share it.
pub fn without_counter(definition: &str) -> String {
    let words = definition.split(' ').filter(|word| !word.starts_with("AUTO_INCREMENT="));
    words.collect::<Vec<_>>().join(" ")
}
