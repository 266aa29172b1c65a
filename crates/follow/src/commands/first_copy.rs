//! What `copy --follow` does before it follows: its checks, and the copy or a restart.

use std::sync::Arc;
use std::time::Duration;

use datax_copy::{CopyRequest, CopySummary, Handover, IfExists, abandon_copy, run_copy};
use datax_database::guard::Writes;
use datax_database::state::followed::{Followed, TABLE};
use datax_database::{Databases, Place, ServerRecords, Source, SourceDatabase};
use datax_engine::api::RunOptions;
use datax_engine::{Cause, Error, ErrorKind, Result, Transfer, unless_cancelled};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::{Connection, json_literal};
use datax_mysql_schema::{Notes, ObjectKind};
use tracing::warn;

use super::session::{is_cut_over, look};
use super::{restart, reverse};
use crate::owner::{Owner, Role};
use crate::server::Server;
use crate::state::{Collations, Phase, Record, State};
use crate::survey::{self, FOLLOWING};
use crate::{cascades, requirements};

/// What a follower promises its first copy.
pub const HANDOVER: Handover = Handover {
    source_trigger: "waits for the cutover",
    target_triggers: "has triggers in the target, which would change or double the followed rows; drop them, and the cutover creates the source's",
};

/// Checks all that it can before a write. Also says whether the copy is over.
pub async fn begin(
    request: &CopyRequest,
    options: &RunOptions,
    is_reverse: bool,
) -> Result<(JobLock, Server, bool)> {
    let databases = &request.databases;
    let mut server = Server::connect(&databases.source.endpoint).await?;
    let mut target = Connection::connect(&databases.target.endpoint.without_database()).await?;
    if let Err(lack) = requirements::check(&mut server, &mut target, databases).await {
        if !is_reverse {
            reverse::refuse_swapped(databases, &mut server).await?;
        }
        return Err(lack);
    }
    target.close().await;
    let lock = Role::Follower.lock(databases).await?;
    if is_reverse {
        reverse::begin(request, options, &mut server).await?;
    }
    let Some((mut record, _)) = look(databases).await? else {
        if request.if_exists == IfExists::Refuse {
            reverse::refuse_unasked(databases, &mut server).await?;
        }
        check_new_pair(request, options).await?;
        return Ok((lock, server, false));
    };
    if record.phase == Phase::CutOver && !options.restart {
        reverse::refuse_unasked(databases, &mut server).await?;
    }
    if !(options.restart && databases.map.rules.extends(&record.state.rules)) {
        record.check_rules(databases)?;
    }
    if options.restart {
        restart::restart(request, options, &server).await?;
    } else if record.phase == Phase::CutOver {
        return Err(is_cut_over(databases, "--follow"));
    } else if !record.state.chooses_as(&databases.map) {
        let State { chosen_databases, tables, exclude, .. } = &record.state;
        let first = if databases.map.is_server() {
            format!("--databases {chosen_databases:?}, ")
        } else {
            String::new()
        };
        return Err(Error::fatal(format_args!(
            "--follow: the target is followed with {first}--tables {tables:?} and --exclude {exclude:?}; give the same, or add --restart to change them"
        )));
    } else {
        server.resume(&mut record).await?;
        accept_flags(request, options, &record).await?;
    }
    Ok((lock, server, options.restart || record.phase != Phase::Copying))
}

/// Clears an earlier run's losses, or fails on them if the copy is strict: the same command must not
/// exit 0 the second time, with the same things lost. Also acts on a new `--users`.
async fn accept_flags(request: &CopyRequest, options: &RunOptions, record: &Record) -> Result<()> {
    if request.is_strict {
        record.state.check_losses()?;
    }
    if record.state.lost.is_empty() && record.state.copies_users >= request.copies_users {
        return Ok(());
    }
    if request.copies_users && record.phase != Phase::Copying {
        let databases = record.followed(&request.databases);
        let survey = survey::for_resync(&databases, options).await?;
        for remark in datax_copy::update_accounts(&survey, &databases).await? {
            warn!(target: "Follow", "--users: {remark}");
        }
        survey.close().await;
    }
    let (mut owner, record) = Owner::take_over(&request.databases, Role::Follower).await?;
    let copies_users = record.state.copies_users || request.copies_users;
    let state = State { lost: Vec::new(), has_new_schema: true, copies_users, ..record.state };
    owner.commit(&format!(", state = {}", json_literal(&state))).await?;
    owner.conn.close().await;
    Ok(())
}

/// A first copy or a restart has no log that could have traced the source's DDL.
pub fn first_writes(request: &CopyRequest) -> Writes {
    Writes { discards_rows: request.if_exists.discards_rows(), redefines_tables: true, ..FOLLOWING }
}

/// The source, and the databases that it follows in turn.
pub async fn upstream(databases: &Databases) -> Result<Vec<Place>> {
    let mut conn = Connection::connect(&databases.source.endpoint).await?;
    let records = ServerRecords::read(&mut conn, &databases.source.endpoint).await?;
    let source = if databases.map.is_server() {
        records.into_provenance()
    } else {
        records.of_current(&mut conn).await?
    };
    conn.close().await;
    let further = source
        .followers
        .iter()
        .filter(|follower| !follower.is_cut_over)
        .flat_map(Followed::upstream)
        .collect();
    Ok([vec![source.place], further].concat())
}

async fn check_new_pair(request: &CopyRequest, options: &RunOptions) -> Result<()> {
    let databases = &request.databases;
    let source = Source::preview(databases, options).await?;
    cascades::check(&source, &databases.map)?;
    let mut conn = Connection::connect(&databases.target.endpoint.without_database()).await?;
    if source
        .objects
        .iter()
        .any(|found| matches!(found.object.kind, ObjectKind::Trigger | ObjectKind::Function))
    {
        requirements::warn_of_distrust(&mut conn).await?;
    }
    let mut has_database = false;
    for database in source.first_databases() {
        has_database =
            has_database || unless_refused(conn.enter(&database.target).await)?.is_some();
    }
    conn.close().await;
    if !has_database || request.if_exists == IfExists::Recreate {
        return Ok(());
    }
    // A follower gives each table the source's definition, which would undo one that the user has chosen.
    let ((survey, _), ignored) =
        (survey::for_writing(databases, options, first_writes(request)).await?, Notes::default());
    let comparing = survey.target_pool.each(survey.source.first_tables(), async |conn, table| {
        match survey.target.tables.get(&table.target) {
            Some(held) => Ok(survey.compare_table(conn, table, &held.definition, &ignored).await?),
            None => Ok(Vec::new()),
        }
    });
    let refusals = Notes::default();
    for table in survey.source.first_tables().filter(|_| request.if_exists == IfExists::Repair) {
        restart::check_rows(&survey, table, &refusals).await?;
    }
    if let Some(refusal) = refusals.lines().first() {
        return Err(Error::fatal(format_args!(
            "--if-exists repair: nothing was written.\n{refusal}"
        )));
    }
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

pub fn new_state(request: &CopyRequest, server: &Server) -> State {
    let databases = &request.databases;
    State {
        copies_users: request.copies_users,
        source: databases.source.endpoint.to_string(),
        server: server.log.server.clone(),
        database: server.log.database.clone(),
        chosen_databases: databases.map.databases.clone(),
        tables: databases.map.tables.clone(),
        exclude: databases.map.exclude.clone(),
        rules: databases.map.rules.clone(),
        has_new_schema: true,
        ..State::default()
    }
}

pub fn unknown_collations(databases: &[SourceDatabase]) -> Collations {
    databases.iter().map(|database| (database.name.clone(), None)).collect()
}

pub fn with_tables(mut state: State, tables: impl Iterator<Item = String>) -> State {
    state.stale = tables.collect();
    state.followed = state.stale.iter().map(|table| (table.clone(), None)).collect();
    state
}

/// Each task reads at its own instant, and the resync that follows makes up for that.
pub async fn copy(
    request: &CopyRequest,
    options: &RunOptions,
    state: State,
    transfer: Transfer<'_>,
    summary: &mut CopySummary,
) -> Result<()> {
    let mut request = CopyRequest { handover: Some(HANDOVER), ..request.clone() };
    if let Some((record, _)) = look(&request.databases).await? {
        // Only the tables on record are known to hold nothing but this copy's rows.
        request.databases.map.only = Some(Arc::new(record.state.followed.into_keys().collect()));
        request.databases.is_continued = true;
        if request.if_exists != IfExists::Repair {
            request.if_exists = IfExists::Truncate;
        }
    }
    let request = Arc::new(request);
    let databases = &request.databases;
    let options = RunOptions {
        resume: true,
        resume_max_age: Duration::MAX,
        verify: false,
        ..options.clone()
    };
    let state = State { upstream: upstream(databases).await?, ..state };
    let mut has_record = databases.is_continued;
    // The record comes first, so that the next run knows the tables of a killed one for its own.
    let copying = run_copy(&request, &options, transfer, summary, async |tables, read| {
        let mut conn = Connection::connect(&databases.home_endpoint()).await?;
        let masks = tables.iter().filter(|(_, rules)| !rules.masks.is_empty());
        let masks = masks.map(|&(name, rules)| (name.to_owned(), rules.masks.clone())).collect();
        Record::create(
            &mut conn,
            databases.record_id,
            with_tables(
                State { masks, databases: unknown_collations(read), ..state },
                tables.into_iter().map(|(name, _)| name.to_owned()),
            ),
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
            } else if !(summary.has_tables || databases.is_continued) {
                // The next run may then choose other tables.
                let mut conn = Connection::connect(&databases.home_endpoint()).await?;
                conn.run(&format!("DELETE FROM {TABLE} WHERE id = {}", databases.record_id))
                    .await?;
                TABLE.drop_if_empty(&mut conn).await?;
                return Err(error);
            }
            // Such as a unique value that has moved between two tasks' rows, or DDL.
            warn!(target: "Follow", "The copy cannot go on, so the rest is compared and repaired instead: {error}");
        }
        let (mut owner, record) = Owner::take_over(databases, Role::Follower).await?;
        if outcome.is_err() {
            abandon_copy(
                databases,
                &options,
                &record.state.followed.keys().map(String::as_str).collect::<Vec<_>>(),
            )
            .await?;
        }
        let lost = if request.is_strict { summary.remarks.lost.clone() } else { Vec::new() };
        let state = json_literal(&State { lost, ..record.state });
        // An adopted table may have the source's triggers, which are then dropped as after a failed cutover.
        let phase = if request.if_exists == IfExists::Repair {
            Phase::CuttingOver
        } else {
            Phase::Following
        };
        owner.commit(&format!(", phase = '{}', state = {state}", phase.name())).await?;
        owner.conn.close().await;
        Ok(())
    };
    unless_cancelled(transfer.stop, finishing).await
}
