//! Keeps a copy at one instant of the source. A snapshot cannot be taken up again, so after a lost
//! one, or `--resume`, the tables that were read earlier are compared with the new one and repaired.

use std::collections::{HashMap, HashSet};

use datax_engine::api::Plan;
use datax_engine::{Backoff, Cause, Error, JobContainer, Result};
use datax_mysql::reader::{OneInstant, Scope};
use datax_verify::{Access, Action, Compared, Comparer, JobPairs, JobSides, Subject, Verdict};
use tracing::info;

use crate::database_copy::DatabaseCopy;
use crate::request::IfExists;
use crate::table_copy::TableCopy;

/// A comparison may outlast `--retry-window`, and still gets this many attempts.
const MIN_ATTEMPTS: usize = 3;

impl DatabaseCopy {
    pub(super) fn name_tables_without_snapshots(&self, container: &JobContainer) {
        for (table, engine) in instant_of(container).iter().flat_map(|own| &own.without_snapshots) {
            self.notes.add(
                table,
                format!("not read at the copy's instant, as {engine} has no snapshots"),
            );
        }
    }

    /// Chooses a subset's rows at the first instant. An earlier run may have found none for a table that
    /// has some now.
    pub(super) async fn choose_subset(&self, container: &JobContainer) -> Result<()> {
        if !self.renew_subset(container).await?.is_empty() && self.continues {
            instant_of(container).inspect(|instant| instant.outdate_all_tables());
        }
        Ok(())
    }

    /// After the target has refused a row, says whether the rest can be repaired instead. A unique
    /// value that has moved between two instants is in two rows.
    pub(super) fn hand_over_to_repair(&self, container: &JobContainer) -> bool {
        let instant = instant_of(container).filter(|instant| instant.has_outdated_tables());
        let instant = instant.filter(|_| self.request.if_exists != IfExists::Append);
        instant.inspect(|instant| instant.outdate_all_tables()).is_some()
    }

    /// Says whether no row is to be copied, as a table is adopted. The repair then fills the others
    /// too, so that all are of one instant.
    pub(super) fn repairs_all_rows(&self, container: &JobContainer) -> bool {
        let instant =
            instant_of(container).filter(|_| self.tables.iter().any(TableCopy::is_adopted));
        instant.inspect(|instant| instant.outdate_all_tables()).is_some()
    }

    pub(super) async fn repair_earlier_rows(
        &self,
        container: &JobContainer,
        plan: &Plan,
    ) -> Result<()> {
        let Some(instant) = instant_of(container) else { return Ok(()) };
        let (mut backoff, mut origins) =
            (Backoff::new(self.run_options.retry_window), HashSet::new());
        for attempt in 0.. {
            // Other tables' DDL must neither fail a copy that cannot be repaired, nor keep one going.
            let heeds_any_ddl = attempt < 2
                && !self.request.fire_triggers
                && !matches!(self.request.if_exists, IfExists::Append | IfExists::Upsert);
            origins.extend(instant.take_outdated_tables(heeds_any_ddl).await?);
            origins.extend(self.renew_subset(container).await?);
            if origins.is_empty() {
                break;
            } else if attempt >= MIN_ATTEMPTS && !backoff.pause().await {
                return Err(not_one_instant(Error::given_up("each new snapshot is lost too")));
            }
            info!(target: "Copy", "The tables that have older rows are compared with the source's snapshot: {} of {}.", origins.len(), self.tables.len());
            match self.repair(container, plan, &origins).await {
                Ok(()) => origins.clear(),
                // What was found at two instants may contradict itself.
                Err(_) if instant.has_outdated_tables() => {}
                Err(mut error)
                    if !error.is_retryable() && self.tables.iter().any(TableCopy::is_adopted) =>
                {
                    error.message += "\nThe flags of a repair are those of datax-rs verify --repair. To replace the rows instead, use --if-exists truncate.";
                    return Err(error);
                }
                Err(error) => {
                    backoff.retry(error, "Repairing again").await.map_err(not_one_instant)?
                }
            }
        }
        Ok(())
    }

    /// `origins` are the source's quoted names.
    async fn repair(
        &self,
        container: &JobContainer,
        plan: &Plan,
        origins: &HashSet<String>,
    ) -> Result<()> {
        let sides =
            JobSides::of(&*container.reader.plugin, &*container.writer.plugin, &self.run_options);
        let sides = sides
            .ok_or_else(|| Error::fatal("internal error: a copy is not between MySQL servers"))?;
        let is_outdated = |table: &&TableCopy| {
            origins.contains(&self.request.databases.source.quote(&table.source))
        };
        let tables: HashMap<_, _> = self
            .tables
            .iter()
            .filter(is_outdated)
            .map(|table| (table.quoted.clone(), table))
            .collect();
        let mut job = sides
            .pairs_among(plan, |table| tables.contains_key(table), |began_empty| began_empty)
            .await?;
        let tables: Vec<_> = job.pairs.iter().map(|pair| tables[&pair.table]).collect();
        let written = instant_of(container).and_then(OneInstant::rows_read);
        let outcome = self.repair_pairs(&mut job, &tables, written.as_ref()).await;
        job.close().await;
        outcome
    }

    /// `written` has the rows that the run has written, by origin, unless it was cut short.
    async fn repair_pairs(
        &self,
        job: &mut JobPairs,
        tables: &[&TableCopy],
        written: Option<&HashMap<String, u64>>,
    ) -> Result<()> {
        let mut counts = Vec::new();
        for (pair, table) in job.pairs.iter_mut().zip(tables) {
            pair.target.filter.clone_from(&table.own_rows);
            let query = pair.target.select("COUNT(*)", None);
            let held: u64 = pair.target.runner.ask(async |conn| conn.row(&query).await).await?;
            let own = written.and_then(|written| {
                let shards = self.tables.iter().filter(|shard| shard.target == table.target);
                shards
                    .map(|shard| written.get(&self.request.databases.source.quote(&shard.source)))
                    .sum::<Option<u64>>()
            });
            // No row may be deleted from a table that holds anyone else's.
            let owns_rows = table.own_rows.is_some() && self.request.needs_tables_alone();
            pair.counts_extra =
                (pair.counts_extra || owns_rows || table.starts_empty() || table.is_adopted())
                    && own.map_or(!table.can_be_shared(&self.request), |own| held <= own);
            counts.push((own, held));
        }
        let comparer =
            Comparer::new(&job.pairs, self.request.databases.channels, &self.run_options, true);
        let found = job.compare(&comparer).await?;
        for ((pair, found), (own, held)) in job.pairs.iter().zip(&found).zip(counts) {
            // The run's rows that the source still has, unless a new one has met a row of the target's own.
            let kept = found.source_rows.saturating_sub(found.missing);
            let adds_up = held == kept
                || own.is_some_and(|own| {
                    own == kept || own < kept && self.request.if_exists == IfExists::Upsert
                });
            // `--incremental` never sees deletes.
            if !(pair.counts_extra || adds_up || self.request.incremental.is_some()) {
                return Err(Error::fatal(format_args!(
                    "the source no longer has some rows that were copied to {}, and they cannot be told from the target's own",
                    pair.name
                )));
            }
        }
        let access = |table: &&TableCopy| {
            // An earlier run that had all its rows may have created the triggers already.
            let held = self.target.tables.get(&table.target);
            let held =
                held.filter(|_| !self.request.fire_triggers && table.triggers_to_drop.is_empty());
            let droppable_triggers = held.map_or(&[][..], |held| &held.triggers);
            Access {
                locks: self.locks.as_deref(),
                droppable_triggers,
                limits_deletes: table.is_adopted().then_some(&[]),
                is_reloaded: table.starts_empty(),
            }
        };
        let found = found.into_iter().map(Ok).collect();
        let mut verdict = Verdict::new(Subject::Job);
        Compared { comparer: &comparer, pairs: &job.pairs, found, deletes_extra: true }
            .conclude(Action::Repair, &tables.iter().map(access).collect::<Vec<_>>(), &mut verdict)
            .await?;
        for table in &verdict.tables {
            table
                .repaired
                .inspect(|repaired| info!(target: "Copy", "Repaired {}: {repaired}.", table.name));
        }
        verdict.notes.iter().for_each(|note| self.notes.add("the repair", note));
        if verdict.is_equal() { Ok(()) } else { Err(Error::fatal(verdict.text())) }
    }
}

/// `None` under `--snapshot` and `--no-snapshot`.
fn instant_of(container: &JobContainer) -> Option<&OneInstant> {
    let reader = crate::job::reader_of(container);
    Some(&reader?.instant).filter(|instant| instant.scope == Scope::AllTables)
}

fn not_one_instant(error: Error) -> Error {
    let mut error = error.at("the rows of two instants could not be brought to one");
    error.message +=
        "\nCopy again from the start, or add --no-snapshot to accept rows of several instants.";
    error.caused_by(Cause::SeveralInstants)
}
