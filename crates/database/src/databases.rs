//! The two sides of a command.

use std::sync::Arc;

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql::Servers;
use datax_mysql::ledger::MysqlLedger;
use datax_mysql::target::{Config, TableOptions};
use datax_mysql_client::{Connection, DbResult, Endpoint, StateTable};
use serde_json::json;

use crate::ddl::DdlStep;
use crate::location::Location;
use crate::pool::Pool;
use crate::survey::by_database;
use crate::table_map::TableMap;

#[derive(Clone)]
pub struct Databases {
    pub source: Location,
    pub target: Location,
    pub map: TableMap,
    /// How many connections work on each side at once.
    pub channels: usize,
    /// How many logins a far target has room for before they are needed.
    pub logins_ahead: usize,
    /// An earlier run has checked the map and asked the guard, so a pattern may match nothing by now.
    pub is_continued: bool,
    /// Which of the followers' records in the target is this pair's.
    pub record_id: u8,
}

/// Holds the ledger and the followers' records of commands between whole servers.
pub const SERVER_STATE: &str = "_datax_rs_server";

impl Databases {
    /// The two databases, with all tables under their own names.
    pub async fn between(source: &str, target: &str) -> Result<Self> {
        let (mut source, mut target) = (Location::source(source)?, Location::target(target)?);
        if source.database.is_some() != target.database.is_some() {
            let side = if source.database.is_none() { "source" } else { "target" };
            return Err(Error::fatal(format_args!(
                "the {side}'s URL: names no database, and the other does; name one in both, or in neither for the whole server"
            )));
        }
        source.ask_for_password().await?;
        target.ask_for_password().await?;
        let map =
            TableMap::between(source.database.clone().zip(target.database.clone()).map(Into::into));
        Ok(Self {
            source,
            target,
            map,
            channels: 4,
            logins_ahead: 0,
            is_continued: false,
            record_id: 1,
        })
    }

    /// The text that makes two commands the same job, with the column of `--incremental`. Ledgers
    /// store its hash, so a change needs a new ledger format.
    pub fn identity(&self, incremental: Option<&str>) -> String {
        let TableMap { tables, exclude, rules, .. } = &self.map;
        let mut parts = vec![
            json!("copy"),
            json!(self.source.endpoint.to_string()),
            json!(self.target.database),
            json!(tables),
            json!(exclude),
            json!(incremental.map(str::to_lowercase)),
        ];
        parts.extend((!rules.is_empty()).then(|| json!(rules)));
        parts.extend((!self.map.databases.is_empty()).then(|| json!(self.map.databases)));
        json!(parts).to_string()
    }

    /// The ledger of a copy between them.
    pub fn ledger(&self, options: &RunOptions) -> MysqlLedger {
        let config = self.writer_config(Vec::new());
        MysqlLedger::new(&Arc::new(config), options, self.channels)
    }

    /// The source's pool and the target's.
    pub fn pools(&self, options: &RunOptions) -> [Pool; 2] {
        [&self.source, &self.target]
            .map(|side| Pool::new(&side.endpoint, self.channels, &options.pause_signal))
    }

    /// For a writer of these quoted `tables`.
    pub fn writer_config(&self, tables: Vec<(String, TableOptions)>) -> Config {
        Config {
            ledger_database: Some(self.home().to_owned()),
            ..Config::of_tables(self.target.endpoint.clone(), tables)
        }
    }

    /// The target's database that holds the ledger and the follower's record.
    pub fn home(&self) -> &str {
        self.target.database.as_deref().unwrap_or(SERVER_STATE)
    }

    /// The pair the other way round, with all tables under their own names.
    pub fn swapped(&self) -> Self {
        let map = TableMap::between(
            self.target.database.clone().zip(self.source.database.clone()).map(Into::into),
        );
        Self { source: self.target.clone(), target: self.source.clone(), map, ..self.clone() }
    }

    /// Creates [`Self::home`]. `None` if that is the one database, which a copy creates anyway.
    pub fn home_step(&self) -> Option<DdlStep<'_>> {
        self.map
            .is_server()
            .then_some(DdlStep::CreateDatabase { name: self.home(), collation: "utf8mb4_bin" })
    }

    /// Takes the tables with these keys off the `record` in each of their databases.
    pub async fn forget(
        &self,
        conn: &mut Connection,
        record: StateTable<'_>,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> DbResult<()> {
        let tables = Vec::from_iter(keys.into_iter().map(|key| self.map.in_target(key.as_ref())));
        for (database, tables) in by_database(&tables, |table| table) {
            record
                .within(database)
                .forget(conn, &Vec::from_iter(tables.iter().map(|name| name.table.as_str())))
                .await?;
        }
        Ok(())
    }

    /// The target, in [`Self::home`].
    pub fn home_endpoint(&self) -> Endpoint {
        self.target.endpoint.with_database(self.home())
    }

    /// The target's table with that [`TableMap::key`], as its statements name it.
    pub fn quote_key(&self, key: &str) -> String {
        self.target.quote(&self.map.in_target(key))
    }

    pub fn servers(&self) -> Servers {
        Servers::of(vec![self.source.endpoint.clone(), self.target.endpoint.clone()])
    }

    pub fn title(&self) -> String {
        format!("{} to {}", self.source.endpoint, self.target.endpoint)
    }
}
