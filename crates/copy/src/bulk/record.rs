//! A table in the target with the settings from before `--bulk`.

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbError, DbResult};

use super::changes::{Change, Setting};

/// Of the table, and of its own database. There it outlasts a DROP of the half-copied one.
const NAME: &str = "_datax_rs_bulk";
/// `tests/fixtures` holds a table of each format.
const FORMAT: u32 = 1;

pub struct Record {
    database: String,
}

impl Record {
    pub async fn find(conn: &mut Connection) -> DbResult<Vec<Self>> {
        let query = format!(
            "SELECT TABLE_SCHEMA FROM information_schema.TABLES WHERE TABLE_NAME = '{NAME}'"
        );
        Ok(unless_refused(conn.rows(&query).await)?
            .into_iter()
            .flatten()
            .map(|database| Self { database })
            .collect())
    }

    /// In the copy's `database` if the login may not create another. `None` if it may do neither.
    pub async fn create(conn: &mut Connection, database: &str) -> DbResult<Option<Self>> {
        let has_own =
            unless_refused(conn.run(&format!("CREATE DATABASE IF NOT EXISTS {NAME}")).await)?
                .is_some();
        let record = Self { database: if has_own { NAME } else { database }.to_owned() };
        let statement = format!(
            "CREATE TABLE IF NOT EXISTS {} (setting VARBINARY(64) NOT NULL PRIMARY KEY, format INT NOT NULL, earlier BIGINT UNSIGNED NOT NULL, \
             during BIGINT UNSIGNED NOT NULL) ENGINE=InnoDB COMMENT 'datax-rs copy --bulk: the settings to put back'",
            record.table()
        );
        Ok(unless_refused(conn.run(&statement).await)?.map(|()| record))
    }

    pub async fn add(
        &self,
        conn: &mut Connection,
        Change { setting, earlier, during }: &Change,
    ) -> DbResult<()> {
        conn.run(&format!(
            "INSERT IGNORE INTO {} VALUES ('{}', {FORMAT}, {earlier}, {during})",
            self.table(),
            setting.name()
        ))
        .await
    }

    pub async fn remove(&self, conn: &mut Connection, change: &Change) -> DbResult<()> {
        conn.run(&format!(
            "DELETE FROM {} WHERE setting = '{}'",
            self.table(),
            change.setting.name()
        ))
        .await
    }

    pub async fn changes(&self, conn: &mut Connection) -> DbResult<Vec<Change>> {
        let rows: Vec<(String, u32, u64, u64)> = conn
            .rows(&format!("SELECT setting, format, earlier, during FROM {}", self.table()))
            .await?;
        let change = |(name, format, earlier, during): (String, u32, u64, u64)| match Setting::ALL
            .into_iter()
            .find(|setting| setting.name() == name)
        {
            Some(setting) if format == FORMAT => Ok(Change { setting, earlier, during }),
            _ => Err(DbError::Other(format!(
                "{} is in format {format}, and this release reads format {FORMAT}; use the release that wrote it",
                self.table()
            ))),
        };
        rows.into_iter().map(change).collect()
    }

    pub async fn discard(&self, conn: &mut Connection) -> DbResult<()> {
        let subject = if self.database == NAME {
            format!("DATABASE IF EXISTS {NAME}")
        } else {
            format!("TABLE IF EXISTS {}", self.table())
        };
        conn.run(&format!("DROP {subject}")).await
    }

    fn table(&self) -> String {
        format!("{}.{NAME}", identifier(&self.database))
    }
}
