//! A table in the target with the settings from before `--bulk`.

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, DbResult, StateTable};

use crate::server_settings::{Setting, SettingChange};

/// A database of the same name holds it, so that it outlasts a DROP of the half-copied one.
const TABLE: StateTable<'static> = StateTable {
    name: "_datax_rs_bulk",
    database: None,
    format: 1,
    definition: "(setting VARBINARY(64) NOT NULL PRIMARY KEY, format INT NOT NULL, earlier BIGINT UNSIGNED NOT NULL, \
        during BIGINT UNSIGNED NOT NULL) ENGINE=InnoDB COMMENT 'datax-rs copy --bulk: the settings to put back'",
    remedy: "put those settings back yourself, and drop it",
};
const NAME: &str = TABLE.name;
const COLUMNS: &str = "setting, earlier, during";

pub struct BulkRecord {
    database: String,
}

impl BulkRecord {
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

    /// Creates the record, in the copy's `database` if the login may not create another. `None` if it may do
    /// neither.
    pub async fn create(conn: &mut Connection, database: &str) -> DbResult<Option<Self>> {
        let has_own =
            unless_refused(conn.run(&format!("CREATE DATABASE IF NOT EXISTS {NAME}")).await)?
                .is_some();
        let record = Self { database: if has_own { NAME } else { database }.to_owned() };
        Ok(unless_refused(record.table().create(conn).await)?.map(|()| record))
    }

    pub async fn add(&self, conn: &mut Connection, change: &SettingChange) -> DbResult<()> {
        let row = format!("'{}', {}, {}", change.setting.name(), change.earlier, change.during);
        self.table().write(conn, ["INSERT IGNORE", COLUMNS, ""], &[row]).await
    }

    pub async fn remove(&self, conn: &mut Connection, change: &SettingChange) -> DbResult<()> {
        conn.run(&format!(
            "DELETE FROM {} WHERE setting = '{}'",
            self.table(),
            change.setting.name()
        ))
        .await
    }

    pub async fn changes(&self, conn: &mut Connection) -> DbResult<Vec<SettingChange>> {
        let rows = self.table().read(conn, COLUMNS, "").await?;
        let change = |(name, earlier, during): (String, u64, u64)| {
            let setting = Setting::ALL.into_iter().find(|setting| setting.name() == name);
            Ok(SettingChange {
                setting: setting.ok_or_else(|| TABLE.damaged("a setting is unknown"))?,
                earlier,
                during,
            })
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

    fn table(&self) -> StateTable<'_> {
        TABLE.within(&self.database)
    }
}
