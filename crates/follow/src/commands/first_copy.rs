//! What `copy --follow` does before it follows: its checks, and the copy or a restart.

use std::sync::Arc;
use std::time::Duration;

use datax_copy::Survey;
use datax_copy::{
    CopySummary, IfExists, Place, Provenance, Request, Source, abandon_copy, restore_abandoned,
    run_copy,
};
use datax_engine::api::RunOptions;
use datax_engine::{Cause, Error, ErrorKind, Result, Transfer, unless_cancelled};
use datax_mysql_client::Connection;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::sql::identifier;
use datax_mysql_schema::{Notes, ObjectKind, compare_tables};
use tracing::warn;

use super::restart;
use super::session::{is_cut_over, look};
use crate::owner::{Owner, Role};
use crate::requirements;
use crate::settle::cascades;
use crate::source::SourceServer;
use crate::state::{Phase, Record, State, literal};

/// Checks all that it can before a write. Also says whether the copy is over.
pub async fn begin(
    request: &Request,
    options: &RunOptions,
) -> Result<(JobLock, SourceServer, bool)> {
    let mut server = SourceServer::connect(&request.source.endpoint).await?;
    let mut target = Connection::connect(&request.target.endpoint.without_database()).await?;
    requirements::check(&mut server, &mut target, request).await?;
    target.close().await;
    let lock = Role::Follower.lock(&request.target).await?;
    let Some((record, _)) = look(request).await? else {
        check_new_pair(request, options).await?;
        return Ok((lock, server, false));
    };
    if !(options.restart && request.rules.extends(&record.state.rules)) {
        record.check_rules(request)?;
    }
    if options.restart {
        restart(request, options, &server).await?;
    } else if record.phase == Phase::CutOver {
        return Err(is_cut_over(request, "--follow"));
    } else if (&record.state.tables, &record.state.exclude) != (&request.tables, &request.exclude) {
        let State { tables, exclude, .. } = &record.state;
        return Err(Error::fatal(format_args!(
            "--follow: the target is followed with --tables {tables:?} and --exclude {exclude:?}; give the same, or add --restart to change them"
        )));
    } else {
        server.check(&record).await?;
        accept_losses(request, &record).await?;
    }
    Ok((lock, server, options.restart || record.phase != Phase::Copying))
}

/// The same command must not exit 0 the second time, with the same things lost.
async fn accept_losses(request: &Request, record: &Record) -> Result<()> {
    if record.state.lost.is_empty() {
        return Ok(());
    } else if request.is_strict {
        return record.state.check_losses();
    }
    let (mut owner, record) = Owner::take_over(&request.target, Role::Follower).await?;
    let state = State { lost: Vec::new(), ..record.state };
    owner.commit(&format!(", state = {}", literal(&state))).await?;
    owner.conn.close().await;
    Ok(())
}

/// The source, and the databases that it follows in turn.
async fn upstream(request: &Request) -> Result<Vec<Place>> {
    let mut conn = Connection::connect(&request.source.endpoint).await?;
    let source = Provenance::read(&mut conn, &request.source.endpoint).await?;
    conn.close().await;
    let further = source.follower().map(|followed| followed.upstream()).unwrap_or_default();
    Ok([vec![source.place], further].concat())
}

async fn check_new_pair(request: &Request, options: &RunOptions) -> Result<()> {
    let source = Source::preview(request).await?;
    cascades(&source)?;
    let mut conn = Connection::connect(&request.target.endpoint.without_database()).await?;
    if source
        .objects
        .iter()
        .any(|found| matches!(found.object.kind, ObjectKind::Trigger | ObjectKind::Function))
    {
        requirements::warn_of_distrust(&mut conn).await?;
    }
    let has_database =
        unless_refused(conn.run(&format!("USE {}", identifier(&request.target.database))).await)?
            .is_some();
    conn.close().await;
    if !has_database || request.if_exists == IfExists::Recreate {
        return Ok(());
    }
    // A follower gives each table the source's definition, which would undo one that the user has chosen.
    let (survey, ignored) = (Survey::for_writing(request, options).await?, Notes::default());
    let comparing =
        survey.target_pool.each(&survey.source.tables, async |conn, table| {
            match survey.target.tables.get(&table.name) {
                Some(held) => Ok(compare_tables(
                    conn,
                    survey.translator(&ignored),
                    &table.name,
                    &table.definition,
                    &held.definition,
                )
                .await?),
                None => Ok(Vec::new()),
            }
        });
    let drifts = comparing
        .await?
        .into_iter()
        .flatten()
        .filter(|drift| drift.concerns_rows || !drift.is_missing);
    survey.close().await;
    match drifts
        .map(|drift| format!("\n{}: {}", drift.subject, drift.difference))
        .collect::<String>()
    {
        lines if lines.is_empty() => Ok(()),
        lines => Err(Error::fatal(format_args!(
            "--follow: nothing was written, as these tables are defined in another way in the target; drop them there, or leave them out with --exclude.{lines}"
        ))),
    }
}

/// Forgets the position, so that every table is compared and repaired in place.
async fn restart(request: &Request, options: &RunOptions, server: &SourceServer) -> Result<()> {
    let survey = Survey::for_writing(request, options).await?;
    let source = &survey.source;
    cascades(source)?;
    let (mut owner, record) = Owner::take_over(&request.target, Role::Follower).await?;
    restart::check(request, &survey, &record.state).await?;
    survey.close().await;
    restore_abandoned(request).await?;
    if record.phase == Phase::CutOver {
        warn!(target: "Follow", "--restart: the target had been cut over. Its newer writes are now undone, and its triggers dropped.");
    }
    let tables: Vec<_> = record.state.followed.keys().map(String::as_str).collect();
    abandon_copy(&record.request(request), options, &tables).await?;
    let still_chosen = tables
        .iter()
        .filter(|table| request.chooses(request.rules.origin(table)))
        .map(|table| (*table).to_owned());
    let tables = still_chosen.chain(source.tables.iter().map(|table| table.name.clone()));
    let state = State {
        masks: record.state.masks.clone(),
        exposed: record.state.exposed.clone(),
        upstream: upstream(request).await?,
        objects: record
            .state
            .objects
            .iter()
            .filter(|label| label.split_once(' ').is_some_and(|(_, name)| request.chooses(name)))
            .cloned()
            .collect(),
        ..with_tables(new_state(request, server), tables)
    };
    let phase = if matches!(record.phase, Phase::CutOver | Phase::CuttingOver) {
        Phase::CuttingOver
    } else {
        Phase::Following
    };
    owner
        .commit(&format!(
            ", phase = '{}', checkpoint = 'null', verified = 'null', receipt = NULL, state = {}",
            phase.name(),
            literal(&state)
        ))
        .await?;
    owner.conn.close().await;
    Ok(())
}

pub fn new_state(request: &Request, server: &SourceServer) -> State {
    State {
        source: request.source.endpoint.to_string(),
        server: server.id.clone(),
        database: server.source.database.clone(),
        tables: request.tables.clone(),
        exclude: request.exclude.clone(),
        rules: request.rules.clone(),
        has_new_schema: true,
        ..State::default()
    }
}

fn with_tables(mut state: State, tables: impl Iterator<Item = String>) -> State {
    state.stale = tables.collect();
    state.followed = state.stale.iter().map(|table| (table.clone(), None)).collect();
    state
}

/// Each task reads at its own instant, and the settling that follows makes up for that.
pub async fn copy(
    request: &Request,
    options: &RunOptions,
    state: State,
    transfer: Transfer<'_>,
    summary: &mut CopySummary,
) -> Result<()> {
    let request = Arc::new(match look(request).await? {
        // Only the tables on record are known to hold nothing but this copy's rows.
        Some((record, _)) => Request {
            // No pattern at all would choose every table.
            tables: record
                .state
                .followed
                .keys()
                .map(|name| request.rules.origin(name).to_owned())
                .chain([String::new()])
                .collect(),
            if_exists: IfExists::Truncate,
            is_continued: true,
            ..request.clone()
        },
        None => request.clone(),
    });
    let options = RunOptions {
        resume: true,
        resume_max_age: Duration::MAX,
        verify: false,
        ..options.clone()
    };
    let state = State { upstream: upstream(&request).await?, ..state };
    let mut has_record = request.is_continued;
    let copying = run_copy(&request, &options, transfer, summary, async |tables| {
        let mut conn = Connection::connect(&request.target.endpoint).await?;
        let masks = tables.iter().filter(|(_, masks)| !masks.is_empty()).cloned().collect();
        Record::create(
            &mut conn,
            &with_tables(State { masks, ..state }, tables.into_iter().map(|(name, _)| name)),
        )
        .await?;
        conn.close().await;
        has_record = true;
        Ok(())
    });
    let outcome = copying.await;
    let finishing = async {
        let is_lasting = |error: &Error| {
            error.kind == ErrorKind::Fatal && has_record && error.cause != Some(Cause::TargetBusy)
        };
        if let Err(error) = outcome.as_ref().map_err(Clone::clone) {
            if !is_lasting(&error) {
                return Err(error);
            }
            // Such as a unique value that has moved between two tasks' rows, or DDL.
            warn!(target: "Follow", "The copy cannot go on, so the rest is compared and repaired instead: {error}");
        }
        let (mut owner, record) = Owner::take_over(&request.target, Role::Follower).await?;
        if outcome.is_err() {
            abandon_copy(
                &request,
                &options,
                &record.state.followed.keys().map(String::as_str).collect::<Vec<_>>(),
            )
            .await?;
        }
        let lost = if request.is_strict { summary.remarks.lost.clone() } else { Vec::new() };
        let state = literal(&State { lost, ..record.state });
        owner.commit(&format!(", phase = '{}', state = {state}", Phase::Following.name())).await?;
        owner.conn.close().await;
        Ok(())
    };
    unless_cancelled(transfer.stop, finishing).await
}
