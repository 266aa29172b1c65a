//! The two sides of a command.

use std::sync::Arc;

use datax_engine::Result;
use datax_engine::api::RunOptions;
use datax_mysql::Servers;
use datax_mysql::ledger::MysqlLedger;
use datax_mysql::target::Config;
use datax_mysql_client::sql::TableName;
use serde_json::json;

use crate::location::Location;
use crate::pool::Pool;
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
}

impl Databases {
    /// The two databases, with all tables under their own names.
    pub async fn between(source: &str, target: &str) -> Result<Self> {
        let (mut source, mut target) = (Location::source(source)?, Location::target(target)?);
        source.ask_for_password().await?;
        target.ask_for_password().await?;
        let map = TableMap::between([(source.database.clone(), target.database.clone())]);
        Ok(Self { source, target, map, channels: 4, logins_ahead: 0, is_continued: false })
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
        json!(parts).to_string()
    }

    /// The ledger of a copy between them.
    pub fn ledger(&self, options: &RunOptions) -> MysqlLedger {
        let config = Config::of_tables(self.target.endpoint.clone(), Vec::new());
        MysqlLedger::new(&Arc::new(config), options, self.channels)
    }

    /// The source's pool and the target's.
    pub fn pools(&self, options: &RunOptions) -> [Pool; 2] {
        [&self.source, &self.target]
            .map(|side| Pool::new(&side.endpoint, self.channels, &options.pause_signal))
    }

    /// A table of the database that the source's URL names.
    pub fn in_source(&self, table: &str) -> TableName {
        TableName::new(&self.source.database, table)
    }

    /// A table of the database that the target's URL names, as its state tables name them.
    pub fn in_target(&self, table: &str) -> TableName {
        TableName::new(&self.target.database, table)
    }

    pub fn servers(&self) -> Servers {
        Servers::of(vec![self.source.endpoint.clone(), self.target.endpoint.clone()])
    }

    pub fn title(&self) -> String {
        format!("{} to {}", self.source.endpoint, self.target.endpoint)
    }
}
