//! mysqlwriter's job half: it checks the targets, runs preSql and postSql, and pairs tables with
//! tasks.

mod catalog;
mod check;
mod column;
mod config;
mod connection;
mod convert;
mod destination;
mod grants;
mod insert;
mod load;
mod mapping;
mod narrowing;
mod notices;
mod quoting;
mod session;
mod sharing;
mod table;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datax_engine::data::Formats;
use datax_engine::plan::{Sharing, Slice};
use datax_engine::plugin::{BatchLimits, Scrutiny, Source, Writer, WriterSession};
use datax_engine::{Error, Result};
use datax_job::{Diagnostics, Node};
use serde::{Deserialize, Serialize};

use crate::endpoint::Endpoint;
use crate::error::{DbResult, NO_SUCH_TABLE};
use crate::link::Purpose;
use config::{Config, WriteMode};
use connection::{Connection, Hook};
use destination::Destination;
use notices::Notices;
use table::Table;

pub struct MysqlWriter {
    shared: Arc<Shared>,
    /// As in Java, `*` stands for the columns that the first table has before preSql.
    columns: Option<Vec<String>>,
    /// Kept to check a table that only preSql creates.
    unchecked_sources: Vec<Source>,
}

struct Shared {
    config: Config,
    formats: Arc<Formats>,
    notices: Notices,
    /// By endpoint and name, the tables that no preSql can still change.
    settled_tables: Mutex<HashMap<(usize, String), Table>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct WriteTask {
    endpoint: usize,
    table: String,
    /// `None` is the table's own visible columns.
    columns: Option<Vec<String>>,
    mode: WriteMode,
}

impl MysqlWriter {
    pub fn new(parameter: &Node<'_>, formats: Arc<Formats>) -> Self {
        let config = Config::read(parameter);
        let columns = config.columns.clone();
        let shared = Shared {
            config,
            formats,
            notices: Notices::default(),
            settled_tables: Mutex::default(),
        };
        Self { shared: Arc::new(shared), columns, unchecked_sources: Vec::new() }
    }

    async fn run_job_hook(&self, hook: Hook) -> Result<()> {
        match &self.shared.config.tables[..] {
            [(endpoint, table)] => {
                hook.run(&self.shared.config, self.shared.endpoint(*endpoint)?, table).await
            }
            _ => Ok(()),
        }
    }
}

impl Shared {
    fn endpoint(&self, index: usize) -> Result<&Endpoint> {
        self.config
            .endpoints
            .get(index)
            .ok_or_else(|| Error::fatal("the task names a connection that the job lacks"))
    }

    async fn describe(
        &self,
        connection: &mut Connection,
        endpoint: usize,
        name: &str,
    ) -> DbResult<Table> {
        let key = (endpoint, name.to_owned());
        let settled = self.settled_tables().get(&key).cloned();
        if let Some(table) = settled {
            return Ok(table);
        }
        let table = connection.catalog.describe(&mut connection.link, name).await?;
        if self.config.pre_sql.is_empty() || self.config.has_one_table() {
            self.settled_tables().insert(key, table.clone());
        }
        Ok(table)
    }

    fn settled_tables(&self) -> MutexGuard<'_, HashMap<(usize, String), Table>> {
        self.settled_tables.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Writer for MysqlWriter {
    fn name(&self) -> &'static str {
        "mysqlwriter"
    }

    fn batch_limits(&self) -> BatchLimits {
        self.shared.config.batch_limits
    }

    fn can_repeat_task(&self) -> bool {
        self.shared.config.mode == WriteMode::Replace
    }

    async fn check(&mut self, sources: &[Source], scrutiny: Scrutiny, problems: &Diagnostics) {
        self.check_tables(sources, scrutiny, !self.shared.config.pre_sql.is_empty(), problems)
            .await;
    }

    async fn prepare(&mut self) -> Result<()> {
        self.run_job_hook(Hook::PreSql).await?;
        if !self.shared.config.pre_sql.is_empty() {
            self.shared.settled_tables().clear();
        }
        self.check_created_table().await
    }

    async fn split(&mut self, tasks: usize) -> Result<Vec<Slice>> {
        let config = &self.shared.config;
        if !config.has_one_table() && config.tables.len() != tasks {
            return Err(Error::fatal(format_args!(
                "{}: names {} tables, but the reader splits into {tasks} tasks; give one table, or one for each task",
                config.key("connection"),
                config.tables.len()
            )));
        }
        let slice = |(endpoint, table): &(usize, String)| {
            let task = WriteTask {
                endpoint: *endpoint,
                table: table.clone(),
                columns: self.columns.clone(),
                mode: config.mode.clone(),
            };
            Slice::new(format!("{table} on {}", self.shared.endpoint(*endpoint)?), &task)
        };
        config.tables.iter().cycle().take(tasks).map(slice).collect()
    }

    async fn sharing(&mut self, slices: &[Slice]) -> Result<Vec<Sharing>> {
        let shared = &self.shared;
        if let Some(reason) = sharing::job_obstacle(&shared.config) {
            return Ok(vec![Sharing::refused(reason); slices.len()]);
        }
        let mut verdicts = Vec::new();
        for slice in
            if shared.config.has_one_table() { &slices[..slices.len().min(1)] } else { slices }
        {
            let task: WriteTask = slice.config()?;
            let mut connection = Connection::open(
                &shared.config,
                shared.endpoint(task.endpoint)?,
                Purpose::Inspecting,
            )
            .await?;
            verdicts.push(match Destination::open(shared, &mut connection, task).await {
                Ok(target) => {
                    sharing::assess(&mut connection.link, &target.table, &target.placement).await?
                }
                Err(error) if error.code() == Some(NO_SUCH_TABLE) => {
                    Sharing::refused("the table does not exist yet")
                }
                Err(error) => return Err(Error::from(error).at(&slice.summary)),
            });
            connection.link.close().await;
        }
        Ok(verdicts.into_iter().cycle().take(slices.len()).collect())
    }

    fn session(&self) -> Box<dyn WriterSession> {
        Box::new(session::Session::new(Arc::clone(&self.shared)))
    }

    async fn finish(&mut self) -> Result<()> {
        self.run_job_hook(Hook::PostSql).await
    }
}
