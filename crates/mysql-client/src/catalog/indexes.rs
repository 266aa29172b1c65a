//! A table's indexes, as `SHOW INDEX` lists them.

use mysql_async::Row;

use crate::connection::{Connection, field};
use crate::error::DbResult;

#[derive(Clone)]
pub struct Index {
    pub name: String,
    pub table: String,
    pub is_unique: bool,
    /// Whether a query can read rows in its order.
    pub is_ordered: bool,
    /// Whether it is a hash, as MariaDB makes of a unique key that is too long for a tree.
    pub is_hash: bool,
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

/// Each table's indexes, the primary key first. A view, a join or a table that the login may not see has none.
pub async fn list_each(
    conn: &mut Connection,
    tables: &[impl AsRef<str>],
) -> DbResult<Vec<Vec<Index>>> {
    let answers = conn.show("INDEX FROM", tables).await?;
    Ok(answers.into_iter().map(|rows| of_rows(&rows.unwrap_or_default())).collect())
}

pub async fn list(conn: &mut Connection, table: &str) -> DbResult<Vec<Index>> {
    Ok(list_each(conn, &[table]).await?.pop().unwrap_or_default())
}

fn of_rows(rows: &[Row]) -> Vec<Index> {
    let mut indexes: Vec<Index> = Vec::new();
    for row in rows {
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
                is_hash: is("Index_type", "HASH"),
                parts: vec![part],
            }),
        }
    }
    indexes.sort_by_key(|index| index.name != "PRIMARY");
    indexes
}
