//! `datax-rs copy`: a whole database, with no job file.
//!
//! Both sides are surveyed, and all is decided, before anything is written. The rows then go
//! through an ordinary job, between the steps that make and finish the schema.

mod decide;
mod job;
mod listing;
mod location;
mod objects;
mod orphans;
mod pending;
mod pool;
mod request;
mod script;
mod source;
mod steps;
mod target;
mod watermarks;

use std::sync::Arc;

use datax_engine::data::Formats;
use datax_engine::{Error, RecordedRun, Result, Safeguards};

use crate::link::Link;
use crate::schema::{Notes, Object, ObjectKind, Translator};
use crate::sql::identifier;
use crate::writer::{Claim, MysqlLedger};
use crate::{MysqlReader, MysqlWriter, Servers};
use decide::{Decider, TableCopy};
pub use location::Location;
use pool::Pool;
pub use request::{IfExists, Incremental, Request};
use source::Source;
use target::Target;

pub struct DatabaseCopy {
    request: Request,
    safeguards: Safeguards,
    target: Target,
    /// The source database's default, as the target names it.
    collation: String,
    /// The largest first.
    tables: Vec<TableCopy>,
    objects: Vec<Object>,
    notes: Notes,
    has_earlier_run: bool,
    continues: bool,
    /// Two runs that both emptied and filled a table would double its rows.
    _claim: Option<Claim>,
}

impl Request {
    pub fn servers(&self) -> Servers {
        Servers::of(vec![self.source.endpoint.clone(), self.target.endpoint.clone()])
    }
}

impl DatabaseCopy {
    /// Changes nothing.
    pub async fn survey(request: Request, safeguards: &Safeguards) -> Result<Self> {
        let (notes, server) = (Notes::default(), request.target.endpoint.without_database());
        let [from, to] = [&request.source, &request.target]
            .map(|side| Pool::new(&side.endpoint, request.channels, &safeguards.brake));
        let (mut source_link, mut link) = futures_util::try_join!(
            Link::connect(&request.source.endpoint),
            Link::connect(&server)
        )?;
        let mut target = Target::of_server(&mut link).await?;
        target.refuse_self_copy(&mut source_link, &mut link, &request).await?;
        source_link.close().await;
        let claim = match request.will_write {
            true => Some(
                Claim::acquire(&server, &format!("datax-rs:copy:{:.40}", safeguards.job_id))
                    .await?,
            ),
            false => None,
        };
        let mut source = Source::survey(&from, &request, &notes).await?;
        target.survey(&mut link, &to, &source, &request, &notes).await?;
        let ledger =
            MysqlLedger::new(&job::writer_config(&request, &[]), safeguards, request.channels);
        let has_earlier_run = target.collation.is_some() && ledger.has_run(&mut link).await;
        futures_util::join!(link.close(), from.close(), to.close());

        objects::translate(&mut source, &target.dialect, &request, &notes);
        let collation = default_collation(&source, &target, &notes);
        let continues = has_earlier_run && safeguards.resume && !request.restart;
        let decider = Decider {
            request: &request,
            source: &source,
            target: &target,
            notes: &notes,
            needs_innodb: safeguards.resume,
            continues,
        };
        let tables = decider.decide().map_err(|mut error| {
            if has_earlier_run && !continues {
                error.message +=
                    "\nAn unfinished run of this copy wrote there, and --resume continues it.";
            }
            error
        })?;
        let objects = objects::choose(source.objects, &tables, &target.listing, &request, &notes);
        let safeguards = safeguards.clone();
        Ok(Self {
            request,
            safeguards,
            target,
            collation,
            tables,
            objects,
            notes,
            has_earlier_run,
            continues,
            _claim: claim,
        })
    }

    /// `None` if there is no table.
    pub fn plugins(&self, formats: &Arc<Formats>) -> Option<(MysqlReader, MysqlWriter)> {
        let Self { request, tables, safeguards, .. } = self;
        (!tables.is_empty()).then(|| {
            (
                MysqlReader::of(
                    job::reader_config(request, tables),
                    Arc::clone(formats),
                    request.channels,
                    safeguards,
                ),
                MysqlWriter::of(
                    job::writer_config(request, tables),
                    Arc::clone(formats),
                    request.channels,
                    safeguards,
                ),
            )
        })
    }

    pub fn job_file(&self) -> Result<serde_json::Value> {
        match self.tables.iter().find(|table| !table.lifted.is_empty()) {
            None => Ok(job::to_file(&self.request, &self.tables)),
            Some(table) => Err(Error::fatal(format_args!(
                "--emit-job: {} has triggers in the target, which a job would fire; drop them, or add --fire-triggers",
                table.name
            ))),
        }
    }

    /// Fails unless the `earlier` run is the one that the survey saw, and has this copy's tables.
    pub fn admit(&self, earlier: Option<&RecordedRun>) -> Result<()> {
        let recorded = earlier.map(MysqlLedger::tables_of).transpose()?;
        if recorded
            == self
                .continues
                .then(|| self.tables.iter().map(|table| identifier(&table.name)).collect())
        {
            return Ok(());
        }
        Err(Error::fatal(
            "--resume: the source's tables are no longer those of the unfinished run; add --restart and --if-exists truncate to start over",
        ))
    }

    /// What has been left out or changed so far.
    pub fn notes(&self) -> Vec<String> {
        self.notes.lines()
    }

    fn ledger(&self) -> MysqlLedger {
        MysqlLedger::new(
            &job::writer_config(&self.request, &[]),
            &self.safeguards,
            self.request.channels,
        )
    }

    fn source_pool(&self) -> Pool {
        Pool::new(&self.request.source.endpoint, self.request.channels, &self.safeguards.brake)
    }

    fn target_pool(&self) -> Pool {
        Pool::new(&self.request.target.endpoint, self.request.channels, &self.safeguards.brake)
    }
}

fn default_collation(source: &Source, target: &Target, notes: &Notes) -> String {
    let unheard = Notes::default();
    let heard = if target.collation.is_none() { notes } else { &unheard };
    let collation = Translator { from: &source.dialect, to: &target.dialect, notes: heard }
        .collation(&source.collation, "the database");
    let has_routines = source
        .objects
        .iter()
        .any(|found| matches!(found.object.kind, ObjectKind::Function | ObjectKind::Procedure));
    if let Some(held) = target.collation.as_ref().filter(|held| has_routines && **held != collation)
    {
        notes.add(
            "the database",
            format!(
                "keeps its default {held}, not {collation}, and the variables of routines take it"
            ),
        );
    }
    collation
}
