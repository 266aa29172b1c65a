//! The global settings that `--bulk` changes.

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, DbResult, Fault};
use tracing::{info, warn};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    LocalInfile,
    RedoLog,
    RedoCapacity,
}

pub struct SettingChange {
    pub setting: Setting,
    pub earlier: u64,
    pub during: u64,
}

impl Setting {
    pub const ALL: [Self; 3] = [Self::LocalInfile, Self::RedoLog, Self::RedoCapacity];

    /// A record stores it.
    pub fn name(self) -> &'static str {
        match self {
            Self::LocalInfile => "local_infile",
            Self::RedoLog => "innodb_redo_log_enabled",
            Self::RedoCapacity => "innodb_redo_log_capacity",
        }
    }

    /// `None` if the server lacks it.
    pub async fn value(self, conn: &mut Connection) -> DbResult<Option<u64>> {
        global(conn, if self == Self::RedoLog { "STATUS" } else { "VARIABLES" }, self.name()).await
    }

    /// The size of the redo log that is in force, whatever [`Self::RedoCapacity`] says.
    pub async fn redo_bytes_in_force(conn: &mut Connection) -> DbResult<Option<u64>> {
        global(conn, "STATUS", "Innodb_redo_log_capacity_resized").await
    }

    pub fn statement(self, value: u64) -> String {
        match self {
            Self::RedoLog => format!(
                "ALTER INSTANCE {} INNODB REDO_LOG",
                if value == 0 { "DISABLE" } else { "ENABLE" }
            ),
            _ => format!("SET GLOBAL {} = {value}", self.name()),
        }
    }
}

async fn global(conn: &mut Connection, kind: &str, name: &str) -> DbResult<Option<u64>> {
    let rows: Vec<(String, String)> =
        conn.rows(&format!("SHOW GLOBAL {kind} LIKE '{name}'")).await?;
    Ok(rows.first().map(|(_, value)| value.parse().unwrap_or((value == "ON").into())))
}

impl SettingChange {
    /// False if the target refuses it.
    pub async fn apply(&self, conn: &mut Connection) -> DbResult<bool> {
        let statement = self.setting.statement(self.during);
        match conn.run(&statement).await {
            Err(error) if error.fault() == Fault::Job => {
                warn!(target: "Copy", "--bulk goes on without {statement}: {error}");
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    pub fn log_cost(&self) {
        match self.setting {
            Setting::LocalInfile => {
                info!(target: "Copy", "--bulk turns local_infile on in the target, for all its clients.")
            }
            Setting::RedoCapacity => {
                info!(target: "Copy", "--bulk enlarges the target's redo log to {} MB, which takes that much disk.", self.during >> 20)
            }
            Setting::RedoLog => {
                warn!(target: "Copy", "--bulk turns the target's redo log off. If the server crashes before the copy ends, the whole instance is lost and must be initialised again.");
            }
        }
    }

    /// Leaves a value that a restart or a person has set since. False if the login may not.
    pub async fn undo(&self, conn: &mut Connection) -> DbResult<bool> {
        let statement = self.setting.statement(self.earlier);
        let is_undone = self.setting.value(conn).await? != Some(self.during)
            || unless_refused(conn.run(&statement).await)?.is_some();
        if !is_undone {
            warn!(target: "Copy", "The login may not put back a setting that --bulk has changed. Have an administrator run this in the target: {statement}");
        }
        Ok(is_undone)
    }
}
