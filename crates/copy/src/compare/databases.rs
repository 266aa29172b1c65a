//! `verify SRC_URL DST_URL`.

use datax_engine::api::{Ledger, RunOptions};
use datax_engine::{Error, Result, Transfer};
use datax_mysql::reader::{Query, QueryRunner, TableQuery};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, Identity};
use datax_mysql_schema::{Notes, Object};
use datax_verify::{Comparer, PairRequest, Pairing, Verdict};

use super::repairs::{Access, Action, Compared};
use super::{definitions, triggers};
use crate::locks::TableLocks;
use crate::pool::Pool;
use crate::request::Request;
use crate::source::Source;
use crate::survey::lock_tables;
use crate::target::Target;
use crate::{guard, job, objects};

/// Fills in the `verdict`, also if a repair is then refused.
pub async fn verify_databases(
    request: &Request,
    options: &RunOptions,
    action: Action<'_>,
    transfer: Transfer<'_>,
    verdict: &mut Verdict,
) -> Result<()> {
    let _watch = transfer.watch(Some(&request.servers()), options).await?;
    let [from, to] = [&request.source, &request.target]
        .map(|side| Pool::new(&side.endpoint, request.channels, &options.pause_signal));
    let (mut source, target, locks) =
        survey(request, options, action, [&from, &to], verdict).await?;
    objects::translate(&mut source, &target, request, &Notes::default());
    definitions::compare([&from, &to], request, &source, &target, verdict).await?;
    futures_util::join!(from.close(), to.close());

    let names: Vec<_> = source
        .tables
        .iter()
        .map(|table| &table.name)
        .filter(|name| target.tables.contains_key(*name))
        .collect();
    let runners = [&request.source, &request.target].map(|side| {
        QueryRunner::new(&side.endpoint, Vec::new(), names.iter().map(|name| identifier(name)))
    });
    let pair = |name: &&String| PairRequest {
        name: (*name).clone(),
        target: runners[1].clone(),
        table: identifier(name),
        sources: vec![(runners[0].clone(), Query::Table(TableQuery::whole(identifier(name))))],
        pairing: Pairing::ByName,
        counts_extra: true,
    };
    let requests: Vec<_> = names.iter().map(pair).collect();
    let pairs =
        PairRequest::describe_all(&requests, request.channels, options.retry_window).await?;
    if options.snapshot && !pairs.is_empty() {
        runners[0].take_snapshot(request.channels).await?;
    }
    let comparer = Comparer::new(&pairs, request.channels, options, action.keeps_differences());
    let found = comparer.compare_all(&pairs).await?;
    if locks.is_some() && found.iter().any(|found| !found.is_equal()) {
        // Continued after a repair, it would write rows a second time.
        job::ledger(request, options).abandon().await?;
    }
    let access = |name: &&String| Access {
        locks: locks.as_ref(),
        droppable_triggers: if locks.is_some() {
            triggers_of_source(name, &source, &target)
        } else {
            &[]
        },
    };
    let access: Vec<_> = names.iter().map(access).collect();
    let outcome = Compared { comparer: &comparer, pairs: &pairs, found, deletes_extra: true }
        .settle(action, &access, verdict)
        .await;
    futures_util::future::join_all(runners.iter().map(QueryRunner::close)).await;
    outcome
}

async fn survey(
    request: &Request,
    options: &RunOptions,
    action: Action<'_>,
    [from, to]: [&Pool; 2],
    verdict: &mut Verdict,
) -> Result<(Source, Target, Option<TableLocks>)> {
    let server = request.target.endpoint.without_database();
    let (mut source_conn, mut conn) = futures_util::try_join!(
        Connection::connect(&request.source.endpoint),
        Connection::connect(&server)
    )?;
    let (left_out, notes) = (Notes::default(), Notes::default());
    let source = Source::survey(from, request, &left_out).await?;
    verdict.not_compared = left_out.lines();
    let mut target = Target::of_server(&mut conn, &source, request).await?;
    let locks = match action {
        Action::Repair => {
            Some(lock_tables(request, options, &source, &target).await?.without_regaining())
        }
        _ => None,
    };
    target.survey(&mut conn, to, &source, request, &Notes::default()).await?;
    if target.collation.is_none() {
        return Err(Error::fatal(format_args!(
            "{} does not exist; check the name, or make it with datax-rs copy",
            request.target.endpoint
        )));
    }
    if action.keeps_differences() {
        guard::refuse_writes_to_source(
            [&mut source_conn, &mut conn],
            request,
            &source,
            &target,
            "repaired in",
        )
        .await?;
    } else if Identity::fetch(&mut conn).await?.is_some_and(|server| {
        source.identity == format!("{}/{}", server.name, target.fold(&request.target.database))
    }) {
        verdict
            .notes
            .push("both URLs lead to the same database, so it was compared with itself".to_owned());
    }
    // An unfinished copy creates its own, after the rows.
    let is_due = |table: &String| {
        locks.is_some() && target.tables.contains_key(table) && !target.pending.contains_key(table)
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
    futures_util::join!(conn.close(), source_conn.close());
    Ok((source, target, locks))
}

/// The target's triggers on a table, if the source has them all. Their effects are then in its rows.
fn triggers_of_source<'a>(table: &str, source: &Source, target: &'a Target) -> &'a [Object] {
    let is_sources = |held: &Object| {
        source
            .objects
            .iter()
            .any(|own| own.table.as_deref() == Some(table) && own.object.is_like(held))
    };
    target
        .tables
        .get(table)
        .map(|table| &table.triggers[..])
        .filter(|held| held.iter().all(is_sources))
        .unwrap_or_default()
}
