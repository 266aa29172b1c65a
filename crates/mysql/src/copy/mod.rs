//! `datax-rs copy`: a whole database, with no job file.
//!
//! Both sides are surveyed, and all is decided, before anything is written. The rows then go
//! through an ordinary job, between the steps that make and finish the schema.

mod after_rows;
mod before_rows;
mod decide;
mod dropped_triggers;
mod earlier_run;
mod fit;
mod guard;
mod job;
mod listing;
mod location;
mod locks;
mod objects;
mod orphans;
mod pending;
mod pool;
mod request;
mod script;
mod source;
mod source_changes;
mod survey;
mod target;
mod watermarks;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datax_engine::data::Formats;
use datax_engine::{Error, RecordedRun, Result, RunOptions};

use crate::connection::Connection;
use crate::schema::{Notes, Object};
use crate::writer::{Fence, MysqlLedger};
use crate::{MysqlReader, MysqlWriter, Servers};
use decide::TableCopy;
pub use location::Location;
use locks::TableLocks;
use pool::Pool;
pub use request::{IfExists, Incremental, Request};
use target::Target;
use watermarks::Watermark;

pub struct DatabaseCopy {
    request: Arc<Request>,
    run_options: RunOptions,
    target: Target,
    /// The source database's default, as the target names it.
    collation: String,
    /// The largest first.
    tables: Vec<TableCopy>,
    objects: Vec<Object>,
    /// The source's, and the names of all its tables and views, as the survey found them.
    definitions: BTreeSet<String>,
    source_names: Vec<String>,
    /// Those that this run sets when it succeeds.
    marks: Vec<Watermark>,
    notes: Notes,
    has_earlier_run: bool,
    continues: bool,
    /// Whether a trigger that a copy has dropped is missing just now.
    lacks_triggers: AtomicBool,
    /// `None` if the copy is only shown.
    locks: Option<Arc<TableLocks>>,
}

impl Request {
    pub fn servers(&self) -> Servers {
        Servers::of(vec![self.source.endpoint.clone(), self.target.endpoint.clone()])
    }
}

impl DatabaseCopy {
    /// `None` if there is no table.
    pub fn plugins(&self, formats: &Arc<Formats>) -> Option<(MysqlReader, MysqlWriter)> {
        let Self { request, tables, run_options, .. } = self;
        let fence = self.locks.clone().map(|locks| locks as Arc<dyn Fence>);
        let (reading, writing) =
            (job::reader_config(request, tables), job::writer_config(request, tables, fence));
        (!tables.is_empty()).then(|| {
            (
                MysqlReader::of(reading, Arc::clone(formats), request.channels, run_options),
                MysqlWriter::of(writing, Arc::clone(formats), request.channels, run_options),
            )
        })
    }

    pub fn job_file(&self) -> Result<serde_json::Value> {
        match self.tables.iter().find(|table| !table.triggers_to_drop.is_empty()) {
            None => Ok(job::to_file(&self.request, &self.tables)),
            Some(table) => Err(Error::fatal(format_args!(
                "--emit-job: {} has triggers in the target, which a job would fire; drop them, or add --fire-triggers",
                table.name
            ))),
        }
    }

    /// Fails unless there is an `earlier` run just where the survey saw one to continue.
    pub fn admit(&self, earlier: Option<&RecordedRun>) -> Result<()> {
        match earlier.is_some() == self.continues {
            true => Ok(()),
            false => Err(Error::fatal(
                "--resume: the ledger has changed since the copy began; run the same command again",
            )),
        }
    }

    /// Adds to an `error` what the copy leaves undone that must not be forgotten.
    pub fn with_advice(&self, mut error: Error) -> Error {
        if self.lacks_triggers.load(Ordering::Relaxed) {
            error.message += &format!(
                "\nThe target lacks triggers that were dropped for the copy. {} keeps them, and the next copy of their tables creates them again.",
                dropped_triggers::TABLE
            );
        }
        error
    }

    /// What has been left out or changed so far.
    pub fn notes(&self) -> Vec<String> {
        self.notes.lines()
    }

    /// Fails unless the target's tables are still this copy's. `conn` is about to change those named.
    async fn check_locks(&self, conn: &mut Connection, tables: &[&str]) -> Result<()> {
        let Some(locks) = &self.locks else { return Ok(()) };
        Ok(locks.check(conn, tables).await?)
    }

    async fn share_tables(&self, is_due: impl Fn(&TableCopy) -> bool) {
        let shared =
            self.tables.iter().filter(|table| is_due(table) && table.can_be_shared(&self.request));
        if let Some(locks) = &self.locks {
            locks.share(&shared.map(|table| table.name.as_str()).collect::<Vec<_>>()).await;
        }
    }

    fn expect_only_own_rows(&self, table: &TableCopy, rows: u64) {
        // A trigger may add rows to any table.
        let mut triggers = self.target.tables.values().flat_map(|table| &table.triggers);
        if let Some(locks) = &self.locks
            && !(self.request.fire_triggers && triggers.next().is_some())
        {
            locks.expect_only_own_rows(&table.name, rows);
        }
    }

    fn ledger(&self) -> MysqlLedger {
        survey::ledger(&self.request, &self.run_options)
    }

    fn source_pool(&self) -> Pool {
        Pool::new(
            &self.request.source.endpoint,
            self.request.channels,
            &self.run_options.pause_signal,
        )
    }

    fn target_pool(&self) -> Pool {
        Pool::new(
            &self.request.target.endpoint,
            self.request.channels,
            &self.run_options.pause_signal,
        )
    }
}
