//! What a server says of its tables: their definitions, columns and indexes. Each is asked for any
//! number of tables in a few round trips. A table is named as a statement would name it.

pub mod indexes;
mod table_column;

use mysql_async::Row;

use crate::connection::Connection;
use crate::error::{DbError, DbResult};

pub use table_column::TableColumn;

/// Each table's CREATE TABLE, or why the server gives none.
pub async fn definitions(
    conn: &mut Connection,
    tables: &[impl AsRef<str>],
) -> DbResult<Vec<DbResult<Vec<u8>>>> {
    let answers = conn.show("CREATE TABLE", tables).await?;
    Ok(answers.into_iter().map(|rows| rows.and_then(definition_in)).collect())
}

/// The statement in the `rows` of SHOW CREATE TABLE.
pub fn definition_in(rows: Vec<Row>) -> DbResult<Vec<u8>> {
    let text = rows.first().and_then(|row| row.get_opt("Create Table")?.ok());
    text.ok_or_else(|| DbError::Other("it is no base table that can be described".to_owned()))
}

/// Each table's definition after its name; `None` for a view, or if the login may not see it.
pub async fn bodies(
    conn: &mut Connection,
    tables: &[impl AsRef<str>],
) -> DbResult<Vec<Option<String>>> {
    let body = |text: DbResult<Vec<u8>>| {
        Some(String::from_utf8_lossy(&text.ok()?).split_once(" (\n")?.1.to_owned())
    };
    Ok(definitions(conn, tables).await?.into_iter().map(body).collect())
}

/// One table's entry in [`bodies`].
pub async fn body(conn: &mut Connection, table: &str) -> DbResult<Option<String>> {
    Ok(bodies(conn, &[table]).await?.pop().flatten())
}

/// A definition as all the shards of one table share it.
pub fn without_counter(definition: &str) -> String {
    let words = definition.split(' ').filter(|word| !word.starts_with("AUTO_INCREMENT="));
    words.collect::<Vec<_>>().join(" ")
}
