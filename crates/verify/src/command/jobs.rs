//! `verify JOB`.

use std::collections::{BTreeMap, HashMap};

use datax_database::{LockNames, TableLocks, bulk, guard};
use datax_engine::api::{CheckLevel, Ledger};
use datax_engine::{Error, ErrorKind, JobContainer, Result, Transfer};
use datax_mysql::ledger::MysqlLedger;
use datax_mysql::write_reaching_source;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Clock, Connection, Identity, NameCase};

use super::repairs::{Access, Compared};
use super::request::{Action, ExtraRows};
use super::survey::report_redo_log;
use crate::job::{JobPairs, JobSides};
use crate::rows::{Comparer, Findings, TablePair};
use crate::verdict::{Subject, Verdict};

/// A table as its server knows it, however the job spells the two.
type ServerTable = (String, TableName);

/// Adds a verdict for each entry, also if its repair is then refused.
pub async fn verify_job(
    entries: Vec<JobContainer>,
    extra_rows: ExtraRows,
    action: Action<'_>,
    transfer: Transfer<'_>,
    verdicts: &mut Vec<Verdict>,
) -> Result<()> {
    let (mut described, mut writers) = (Vec::new(), HashMap::<ServerTable, usize>::new());
    for mut entry in entries {
        let sides = JobSides::of(&*entry.reader.plugin, &*entry.writer.plugin, &entry.run_options);
        let sides = sides.ok_or_else(|| Error::fatal("no proof is possible"))?;
        entry.check(CheckLevel::BeforeRun).await?;
        let plan = entry.plan().await?;
        let job = sides.pairs(&plan, |_| extra_rows != ExtraRows::Allow).await?;
        let places = places(&job.pairs).await?;
        places.iter().for_each(|place| *writers.entry(place.clone()).or_default() += 1);
        if action.keeps_differences() {
            check_repairable(&entry, &sides, &job.pairs)
                .await
                .map_err(|error| error.at("Nothing was repaired"))?;
        }
        job.close().await;
        described.push((entry, sides, plan, job, places));
    }
    let may_share = writers.values().any(|&count| count > 1);
    if may_share && extra_rows == ExtraRows::Delete {
        return Err(Error::fatal(
            "--delete-extra: nothing was repaired, as it could delete the rows of another entry of the job; give each table a job of one entry",
        ));
    } else if matches!(action, Action::Script(_))
        && writers.keys().any(|place| writers.keys().next().is_some_and(|first| first.0 != place.0))
    {
        return Err(Error::fatal(
            "--sql: the job writes to several servers, and a script runs on one; give each server a job of its own",
        ));
    }
    for (mut entry, sides, plan, mut job, places) in described {
        // Another entry's rows are not extra.
        job.pairs
            .iter_mut()
            .zip(&places)
            .for_each(|(pair, place)| pair.counts_extra &= writers[place] == 1);
        let _watch =
            transfer.watch(entry.services.load_monitor.as_deref(), &entry.run_options).await?;
        let locks = if matches!(action, Action::Repair) {
            lock(&job, &places).await?
        } else {
            HashMap::new()
        };
        entry.take_snapshot(&plan).await?;
        let comparer = Comparer::new(
            &job.pairs,
            plan.concurrent_channels(),
            &sides.options,
            action.keeps_differences(),
        );
        let compared = Compared {
            comparer: &comparer,
            pairs: &job.pairs,
            found: compare_readable(&job, &comparer).await?,
            deletes_extra: extra_rows == ExtraRows::Delete,
        };
        if !locks.is_empty() && compared.has_differences() {
            // Continued after a repair, it would write rows a second time.
            MysqlLedger::new(&sides.targets, &sides.options, 1).abandon().await?;
        }
        let access = |(server, table): &ServerTable| Access {
            locks: locks.get(&(server.clone(), table.database.clone())),
            droppable_triggers: &[],
            limits_deletes: None,
            is_reloaded: !sides.targets.pre_sql.is_empty(),
        };
        let mut verdict = Verdict::new(Subject::Job);
        for endpoint in &sides.targets.endpoints {
            if matches!(action, Action::Repair) {
                bulk::restore_abandoned(endpoint, false).await?;
            }
            let mut conn = Connection::connect(endpoint).await?;
            report_redo_log(&mut conn, &mut verdict).await?;
            conn.close().await;
        }
        let outcome = compared
            .conclude(action, &places.iter().map(access).collect::<Vec<_>>(), &mut verdict)
            .await;
        if action.keeps_differences()
            && verdict.tables.iter().any(|table| table.extra > 0)
            && extra_rows == ExtraRows::Report
        {
            verdict
                .notes
                .push("extra rows stay, as other jobs may have written them; --delete-extra deletes them, and --allow-extra accepts them".to_owned());
        }
        verdicts.extend((!(verdict.tables.is_empty() && verdict.is_equal())).then_some(verdict));
        job.close().await;
        outcome?;
    }
    Ok(())
}

/// A table that cannot be read must not hide what the others hold.
async fn compare_readable(job: &JobPairs, comparer: &Comparer) -> Result<Vec<Result<Findings>>> {
    match job.compare(comparer).await {
        Err(error) if error.kind == ErrorKind::Fatal && job.pairs.len() > 1 => {
            let found = comparer.compare_each(&job.pairs).await?;
            if found.iter().any(Result::is_err) { Ok(found) } else { Err(error) }
        }
        found => Ok(found?.into_iter().map(Ok).collect()),
    }
}

async fn places(pairs: &[TablePair]) -> Result<Vec<ServerTable>> {
    let mut places = Vec::new();
    for TablePair { target, resolved, .. } in pairs {
        let asking = target.runner.ask(async |conn| {
            let mut case = NameCase::fetch(conn).await?;
            case.learn(conn, [&resolved.database, &resolved.table]).await?;
            Ok((Identity::fetch(conn).await?, case.fold_table(resolved)))
        });
        let (server, table) = asking.await?;
        places.push((
            server.map_or(target.runner.endpoint()?.to_string(), |server| server.name),
            table,
        ));
    }
    Ok(places)
}

async fn check_repairable(
    entry: &JobContainer,
    sides: &JobSides,
    pairs: &[TablePair],
) -> Result<()> {
    if !sides.targets.post_sql.is_empty() {
        return Err(Error::fatal(
            "the job has postSql, whose changes a repair would undo; run the job instead",
        ));
    }
    guard::jobs::check(&sides.sources, &sides.targets, true).await?;
    for pair in pairs {
        for runner in pair.sides().map(|side| &side.runner) {
            let endpoint = runner.endpoint()?;
            if runner
                .ask(async |conn| Clock::fetch(conn, endpoint, &entry.formats).await)
                .await?
                .shifted_zone
                .is_some()
            {
                return Err(Error::fatal(
                    "jdbcUrl has the job move dates between time zones, which a repair would undo; run the job instead",
                ));
            }
        }
        let written = std::slice::from_ref(&pair.resolved);
        if let Some(overlap) = pair
            .target
            .runner
            .ask(async |conn| Ok(write_reaching_source(&sides.sources, conn, written).await))
            .await??
        {
            return Err(Error::fatal(format_args!("{overlap}; {}", overlap.remedy)));
        }
    }
    Ok(())
}

/// Locks the job's target tables, and gives the locks by server and database.
async fn lock(
    job: &JobPairs,
    places: &[ServerTable],
) -> Result<HashMap<(String, String), TableLocks>> {
    let mut databases = BTreeMap::<_, Vec<_>>::new();
    for (pair, (server, table)) in job.pairs.iter().zip(places) {
        databases.entry((server, &table.database)).or_default().push((pair, table));
    }
    let mut locks = HashMap::new();
    for ((server, database), tables) in databases {
        let names = LockNames::new(tables.iter().map(|&(_, folded)| folded.clone()), "a repair");
        let locking = TableLocks::acquire(
            tables[0].0.target.runner.endpoint()?,
            names,
            tables.iter().map(|(pair, _)| pair.table.clone()).collect(),
            true,
            None,
        );
        locks.insert((server.clone(), database.clone()), locking.await?.without_regaining());
    }
    Ok(locks)
}
