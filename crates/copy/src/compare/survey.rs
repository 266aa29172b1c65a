//! What two databases hold, for a comparison.

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::{Connection, Identity};
use datax_mysql_schema::{Notes, Translator};
use datax_verify::{Subject, Verdict};

use super::repairs::Action;
use super::{definitions, triggers};
use crate::guard::Writer;
use crate::locks::TableLocks;
use crate::origins::Provenance;
use crate::pool::Pool;
use crate::request::Request;
use crate::source::{Source, SourceTable};
use crate::survey::lock_tables;
use crate::target::Target;
use crate::{bulk, guard, objects};

pub struct Survey {
    /// Its objects are translated for the target.
    pub source: Source,
    pub target: Target,
    pub source_pool: Pool,
    pub target_pool: Pool,
    /// What was not chosen, or cannot be read.
    pub left_out: Vec<String>,
    /// What the source's state tables say, if the survey is for a write.
    pub provenance: Provenance,
}

impl Survey {
    /// Fails if the guard refuses, or a table cannot be read. The caller keeps other writers out.
    pub async fn for_writing(request: &Request, options: &RunOptions) -> Result<Self> {
        let survey =
            Self::of_readable(request, options, &mut Verdict::new(Subject::Database)).await?;
        survey.source.require_readable()?;
        survey.target.require_readable().map(|()| survey)
    }

    /// Like [`Self::for_writing`], but leaves out the tables that cannot be read, and tells the `verdict`.
    pub async fn of_readable(
        request: &Request,
        options: &RunOptions,
        verdict: &mut Verdict,
    ) -> Result<Self> {
        Ok(Self::take(request, options, true, false, verdict).await?.0)
    }

    pub(super) async fn for_action(
        request: &Request,
        options: &RunOptions,
        action: Action<'_>,
        verdict: &mut Verdict,
    ) -> Result<(Self, Option<TableLocks>)> {
        let (guards, locks) = (action.keeps_differences(), matches!(action, Action::Repair));
        Self::take(request, options, guards, locks, verdict).await
    }

    async fn take(
        request: &Request,
        options: &RunOptions,
        guards: bool,
        locks: bool,
        verdict: &mut Verdict,
    ) -> Result<(Self, Option<TableLocks>)> {
        let pools = [&request.source, &request.target]
            .map(|side| Pool::new(&side.endpoint, request.channels, &options.pause_signal));
        let [from, to] = &pools;
        let server = request.target.endpoint.without_database();
        let (mut source_conn, mut conn) = futures_util::try_join!(
            Connection::connect(&request.source.endpoint),
            Connection::connect(&server)
        )?;
        let (left_out, notes) = (Notes::default(), Notes::default());
        let mut source = Source::survey_readable(from, request, &left_out).await?;
        let mut target = Target::of_server(&mut conn, &source, request).await?;
        let locks = match locks {
            true => {
                Some(lock_tables(request, options, &source, &target).await?.without_regaining())
            }
            false => None,
        };
        target.survey(&mut conn, to, &source, request, &Notes::default()).await?;
        if target.collation.is_none() {
            return Err(Error::fatal(format_args!(
                "{} does not exist; check the name, or make it with datax-rs copy",
                request.target.endpoint
            )));
        }
        let mut provenance = Provenance::default();
        // A follower's state holds its rules.
        if !request.follows {
            check_rules(&source, &target, guards)?;
        }
        source.recall_clocks(&target.recorded_rules);
        if guards {
            let conns = [&mut source_conn, &mut conn];
            provenance = guard::check(conns, request, &source, &target, Writer::Repair).await?;
        } else if Identity::fetch(&mut conn).await?.is_some_and(|server| {
            source.identity == format!("{}/{}", server.name, target.fold(&request.target.database))
        }) {
            verdict.notes.push(
                "both URLs lead to the same database, so it was compared with itself".to_owned(),
            );
        }
        if locks.is_some() {
            bulk::restore_abandoned(request).await?;
        }
        bulk::report_redo_log(&mut conn, verdict).await?;
        // An unfinished copy creates its own, after the rows.
        let is_due = |table: &String| {
            locks.is_some()
                && target.tables.contains_key(table)
                && !target.pending.contains_key(table)
        };
        let dropped: Vec<_> =
            target.dropped_triggers.iter().filter(|(table, _)| is_due(table)).collect();
        for (table, recorded) in &dropped {
            to.with(async |conn| triggers::restore(conn, table, recorded, &notes).await).await?;
            to.close().await;
            notes.add(*table, "has its triggers again, which an unfinished repair had dropped");
        }
        if !dropped.is_empty() {
            target.survey(&mut conn, to, &source, request, &Notes::default()).await?;
        }
        verdict.notes.extend(notes.lines());
        for (name, error) in source.unreadable_tables.iter().chain(&target.unreadable) {
            verdict.add_unreadable(name, error);
            source.tables.retain(|table| table.name != *name);
        }
        futures_util::join!(conn.close(), source_conn.close());
        objects::translate(&mut source, &target, request, &Notes::default());
        let [source_pool, target_pool] = pools;
        Ok((
            Self {
                source,
                target,
                source_pool,
                target_pool,
                left_out: left_out.lines(),
                provenance,
            },
            locks,
        ))
    }

    pub async fn compare_definitions(
        &self,
        request: &Request,
        verdict: &mut Verdict,
    ) -> Result<()> {
        verdict.not_compared.clone_from(&self.left_out);
        verdict.not_compared.extend(
            self.source.sequences.iter().map(|sequence| format!("sequence {}", sequence.name)),
        );
        definitions::compare(
            [&self.source_pool, &self.target_pool],
            request,
            &self.source,
            &self.target,
            verdict,
        )
        .await
    }

    pub fn translator<'a>(&'a self, notes: &'a Notes) -> Translator<'a> {
        Translator { from: &self.source.dialect, to: &self.target.dialect, notes }
    }

    pub async fn record_rules(&self) -> Result<()> {
        let rules = self.source.tables.iter().map(|table| (table.name.as_str(), &table.rules));
        self.target.recorded_rules.update(&self.target_pool, rules).await
    }

    pub async fn advance_sequences(&self) -> Result<()> {
        let sequences =
            if self.target.dialect.is_mariadb { &self.source.sequences[..] } else { &[] };
        crate::sequences::advance_all(sequences, [&self.source_pool, &self.target_pool]).await
    }

    /// The chosen ones that both sides have, the largest first.
    pub fn shared_tables(&self) -> Vec<String> {
        self.source
            .tables
            .iter()
            .map(|table| table.name.clone())
            .filter(|name| self.target.tables.contains_key(name))
            .collect()
    }

    pub async fn close(&self) {
        futures_util::join!(self.source_pool.close(), self.target_pool.close());
    }
}

/// Under other masks, even a report would show what they hide. A repair needs all the same rules.
fn check_rules(source: &Source, target: &Target, repairs: bool) -> Result<()> {
    let (recorded, refusals) = (&target.recorded_rules, Notes::default());
    for SourceTable { name, origin, rules, .. } in &source.tables {
        let held = recorded.of(name);
        // Several tables may have been renamed into one.
        let is_origin = held.renamed_from == rules.renamed_from
            || target.provenance.origins(name).iter().any(|known| known.table == *origin);
        let other = match target.tables.contains_key(name) {
            true if repairs && (held.conditions != rules.conditions || !is_origin) => {
                Some(held.describe(name))
            }
            true => recorded.other_masks(name, rules),
            false => recorded
                .renamed(origin)
                .filter(|new| repairs && target.listing.names().any(|held| held == *new))
                .map(|new| recorded.of(new).describe(new)),
        };
        other.into_iter().for_each(|flags| refusals.add(name, format!("was copied with {flags}")));
    }
    match refusals.lines().join("\n") {
        lines if lines.is_empty() => Ok(()),
        lines => Err(Error::fatal(format_args!(
            "Nothing was {}, as the target was copied under other rules; give the same flags as the copy had.\n{lines}",
            if repairs { "repaired" } else { "compared" }
        ))),
    }
}
