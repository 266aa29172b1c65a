//! A table in which datax-rs keeps state between runs. Each of its rows names its format, and
//! `tests/fixtures` holds a table of each format.

use std::fmt;

use mysql_async::prelude::FromRow;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::connection::{Connection, typed};
use crate::error::{DbError, DbResult, NO_SUCH_TABLE, UNKNOWN_DATABASE};
use crate::sql::{identifier, utf8_literal};

/// The names of all state tables start with this. They describe the database that holds them, and no other.
const PREFIX: &str = "_datax_rs_";
const ROWS_PER_STATEMENT: usize = 200;

/// Prints as a statement names it.
#[derive(Clone, Copy)]
pub struct StateTable<'a> {
    pub name: &'static str,
    /// `None` is the connection's current database.
    pub database: Option<&'a str>,
    pub format: u32,
    /// What follows the name in CREATE TABLE.
    pub definition: &'static str,
    /// What to do if its rows cannot be read.
    pub remedy: &'static str,
}

impl StateTable<'_> {
    pub fn within<'a>(&self, database: &'a str) -> StateTable<'a> {
        StateTable { database: Some(database), ..*self }
    }

    /// Needs no CREATE privilege if the table exists, as when an administrator has made it.
    pub async fn create(&self, conn: &mut Connection) -> DbResult<()> {
        match conn.describe(&format!("SELECT format FROM {self}")).await {
            Err(error)
                if !conn.is_broken()
                    && (error.code() == Some(NO_SUCH_TABLE) || error.is_denial()) =>
            {
                conn.run(&format!("CREATE TABLE IF NOT EXISTS {self} {}", self.definition)).await
            }
            outcome => outcome.map(drop),
        }
    }

    /// The `columns` of all rows, after a check of their format. `order` is a whole clause, or empty.
    pub async fn read<T: FromRow>(
        &self,
        conn: &mut Connection,
        columns: &str,
        order: &str,
    ) -> DbResult<Vec<T>> {
        let queries = [
            format!("SELECT DISTINCT format FROM {self}"),
            format!("SELECT {columns} FROM {self} {order}"),
        ];
        let mut answers = conn.answers(&queries).await?.into_iter();
        let mut next = || answers.next().unwrap_or(Ok(Vec::new()));
        typed(next()?)?.into_iter().try_for_each(|format| self.check_format(format))?;
        typed(next()?)
    }

    pub fn check_format(&self, format: u32) -> DbResult<()> {
        if format == self.format {
            return Ok(());
        }
        Err(DbError::Other(format!(
            "{} is in format {format}, and this release reads format {}; use the release that wrote it, or {}",
            self.name, self.format, self.remedy
        )))
    }

    /// Reads a column that [`json_literal`] has filled.
    pub fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> DbResult<T> {
        serde_json::from_slice(json).map_err(|cause| self.damaged(cause))
    }

    pub fn damaged(&self, cause: impl fmt::Display) -> DbError {
        DbError::Other(format!("{} is damaged ({cause}); {}", self.name, self.remedy))
    }

    /// Writes `rows`, each the literals of the `columns`, with the format. `verb` is such as `REPLACE`,
    /// and `ending` follows the values.
    pub async fn write(
        &self,
        conn: &mut Connection,
        [verb, columns, ending]: [&str; 3],
        rows: &[String],
    ) -> DbResult<()> {
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            let values: Vec<_> =
                rows.iter().map(|row| format!("({}, {row})", self.format)).collect();
            conn.run(&format!(
                "{verb} INTO {self} (format, {columns}) VALUES {} {ending}",
                values.join(",")
            ))
            .await?;
        }
        Ok(())
    }

    /// Runs the `statement`, which ends in WHERE or AND, for the rows about these `tables`.
    pub async fn run_for(
        &self,
        conn: &mut Connection,
        statement: &str,
        tables: &[&str],
    ) -> DbResult<()> {
        for tables in tables.chunks(ROWS_PER_STATEMENT) {
            let names: Vec<_> = tables.iter().map(|table| utf8_literal(table)).collect();
            conn.run(&format!("{statement} table_name IN ({})", names.join(","))).await?;
        }
        Ok(())
    }

    /// Deletes the rows about these `tables`, and drops the table if that leaves it empty.
    pub async fn forget(&self, conn: &mut Connection, tables: &[&str]) -> DbResult<()> {
        match self.run_for(conn, &format!("DELETE FROM {self} WHERE"), tables).await {
            Err(error) if matches!(error.code(), Some(NO_SUCH_TABLE | UNKNOWN_DATABASE)) => {
                return Ok(());
            }
            outcome => outcome?,
        }
        if tables.is_empty() { Ok(()) } else { self.drop_if_empty(conn).await }
    }

    pub async fn drop_if_empty(&self, conn: &mut Connection) -> DbResult<()> {
        // The lock keeps out the rows of a copy of other tables. Without DROP, an empty table stays.
        if conn.run(&format!("LOCK TABLES {self} WRITE")).await.is_ok() {
            if conn.row(&format!("SELECT COUNT(*) = 0 FROM {self}")).await? {
                let _ = conn.run(&format!("DROP TABLE {self}")).await;
            }
            conn.run("UNLOCK TABLES").await?;
        }
        Ok(())
    }
}

impl fmt::Display for StateTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.map_or(Ok(()), |database| write!(f, "{}.", identifier(database)))?;
        f.write_str(self.name)
    }
}

pub fn is_state_table(name: &str) -> bool {
    name.starts_with(PREFIX)
}

pub fn json_literal(value: &impl Serialize) -> String {
    utf8_literal(&serde_json::json!(value).to_string())
}
