//! The steps of a copy, in order.

mod one_instant;

use std::sync::Arc;

use datax_database::state::pending;
use datax_database::{Databases, SourceDatabase, TableRules};
use datax_engine::api::{CheckLevel, Counters, Ledger, RunOptions};
use datax_engine::{Cause, Error, JobContainer, Result, Transfer, unless_cancelled};
use datax_mysql_client::Connection;
use futures_util::future::OptionFuture;
use tracing::{info, warn};

use crate::bulk::{self, Bulk};
use crate::database_copy::DatabaseCopy;
use crate::request::CopyRequest;
use crate::summary::CopySummary;
use crate::table_copy::TableCopy;

const MAX_SURVEYS: usize = 3;

/// `before_tables` is told the target's tables with their rules, and the source's databases, once the
/// target's databases exist.
pub async fn run_copy(
    request: &Arc<CopyRequest>,
    options: &RunOptions,
    transfer: Transfer<'_>,
    summary: &mut CopySummary,
    before_tables: impl AsyncFnOnce(Vec<(&str, &TableRules)>, &[SourceDatabase]) -> Result<()>,
) -> Result<()> {
    summary.filled.clear();
    let _watch = transfer.watch(Some(&request.databases.servers()), options).await?;
    let restore = || {
        datax_database::bulk::restore_abandoned(&request.databases.target.endpoint, request.is_bulk)
    };
    // Only `--bulk` plans by the target's settings, so any other copy need not wait for them.
    if request.is_bulk {
        unless_cancelled(transfer.stop, restore()).await?;
    }
    let restoring = OptionFuture::from((!request.is_bulk).then(restore));
    let request = &unless_cancelled(transfer.stop, bulk::skipping_log(request)).await?;
    let bulk = unless_cancelled(transfer.stop, Bulk::acquire(request)).await?;
    let planning = async {
        let (restored, planned) = futures_util::join!(restoring, plan(request, options));
        restored.transpose().and(planned)
    };
    let (copy, container) = unless_cancelled(transfer.stop, planning).await?;
    let running = async {
        unless_cancelled(transfer.stop, copy.create_database()).await?;
        if let Some(bulk) = &bulk {
            // A change that a signal cut short could take effect after it has been put back.
            bulk.apply(&copy).await?;
        }
        let tables = copy.first_tables().map(|table| (table.name.as_str(), &table.rules));
        unless_cancelled(transfer.stop, before_tables(tables.collect(), &copy.source_databases))
            .await?;
        request.databases.log_in_ahead();
        unless_cancelled(transfer.stop, copy.create_tables()).await?;
        summary.has_tables = true;
        run(&copy, container, transfer, &mut summary.created).await
    };
    let mut outcome = running.await;
    if let Some(bulk) = bulk {
        outcome = bulk.end(outcome, options, transfer.stop).await;
    }
    summary.remarks = copy.remarks();
    if outcome.is_ok() && !copy.continues {
        let filled = copy.first_tables().filter(|table| table.starts_empty());
        summary.filled = filled.map(|table| table.name.clone()).collect();
    }
    outcome.map_err(|error| copy.with_advice(error))
}

/// Under `--snapshot`, repeats the survey until its definitions are those of the snapshot's instant.
async fn plan(
    request: &Arc<CopyRequest>,
    options: &RunOptions,
) -> Result<(DatabaseCopy, Option<JobContainer>)> {
    for _ in 0..MAX_SURVEYS {
        info!(target: "Copy", "Reading the definitions on both sides.");
        let copy = DatabaseCopy::plan(Arc::clone(request), options).await?;
        let Some(container) = copy.container() else { return Ok((copy, None)) };
        if copy.take_snapshot(&container).await? {
            return Ok((copy, Some(container)));
        }
        warn!(target: "Copy", "--snapshot: the source's definitions changed as the copy began, so they are read again.");
    }
    Err(Error::fatal(
        "--snapshot: nothing was copied, as the source's definitions keep changing; copy when no migration is running",
    ))
}

async fn run(
    copy: &DatabaseCopy,
    container: Option<JobContainer>,
    transfer: Transfer<'_>,
    created: &mut Option<String>,
) -> Result<()> {
    let stop = transfer.stop;
    let Some(mut container) = container else {
        if copy.tables.is_empty() {
            warn!(target: "Copy", "There is no table to copy.");
        }
        unless_cancelled(stop, copy.empty_tables()).await?;
        *created = unless_cancelled(stop, copy.finish_schema()).await?;
        return Ok(());
    };
    let earlier =
        unless_cancelled(stop, container.take_over_ledger(copy.run_options.restart)).await?;
    copy.admit(earlier.as_ref())?;
    info!(target: "Copy", "Checking {} tables, and planning their tasks.", copy.tables.len());
    unless_cancelled(stop, container.check(CheckLevel::BeforeRun)).await?;
    transfer.observer.checked(earlier.is_some())?;
    unless_cancelled(stop, copy.empty_tables()).await?;
    let start = unless_cancelled(stop, container.prepare(earlier)).await?;
    copy.name_tables_without_snapshots(&container);
    let plan = start.plan.clone();
    let running = async {
        unless_cancelled(stop, copy.choose_subset(&container)).await?;
        let moving = async {
            match copy.repairs_all_rows(&container) {
                true => Ok(Counters::default()),
                false => transfer.move_rows(&container, start).await,
            }
        };
        let moved = match moving.await {
            Err(error) if error.cause != Some(Cause::DirtyRecords) => return Err(error),
            Err(_) if copy.hand_over_to_repair(&container) => {
                warn!(target: "Copy", "A row of the new instant may clash with an older one, so the rest is compared and repaired instead.");
                Counters::default()
            }
            moved => moved.map_err(|_| refused_rows(copy))?,
        };
        unless_cancelled(stop, copy.finish_upserts()).await?;
        let verifying = async {
            unless_cancelled(stop, copy.check_source()).await?;
            unless_cancelled(stop, copy.repair_earlier_rows(&container, &plan)).await?;
            transfer.verify(&container, &plan).await
        };
        let verified = verifying.await;
        // A copy that differs from its source still needs a whole schema.
        unless_cancelled(stop, container.finish(&moved)).await?;
        *created = unless_cancelled(stop, copy.finish_schema()).await?;
        verified?;
        unless_cancelled(stop, copy.advance_watermarks()).await
    };
    running.await.map_err(|error| container.with_resume_advice(error))?;
    transfer.end_ledgers(container.ledger().into_iter()).await
}

/// A copy has no job file whose limit could be raised.
fn refused_rows(copy: &DatabaseCopy) -> Error {
    let may_collide =
        |table: &TableCopy| table.shard.is_some() && table.rules.origin_column.is_none();
    let collisions = match copy.tables.iter().any(may_collide) {
        true => {
            ". If two shards have the same key, add --origin-column NAME, which keeps them apart, and --if-exists recreate"
        }
        false => "",
    };
    Error::fatal(format_args!(
        "the target refused the rows that the log shows as dirty, and a copy leaves none out; \
         mend those rows or the target's table, or leave the table out with --exclude{collisions}"
    ))
}

/// Forgets an unfinished copy, for a caller that finishes its `tables` in another way.
pub async fn abandon_copy(
    databases: &Databases,
    options: &RunOptions,
    tables: &[&str],
) -> Result<()> {
    databases.ledger(options).abandon().await?;
    let mut conn = Connection::connect(&databases.target.endpoint).await?;
    databases.forget(&mut conn, pending::TABLE, tables).await?;
    conn.close().await;
    Ok(())
}
