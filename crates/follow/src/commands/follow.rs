//! `copy --follow`.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use datax_copy::{CopySummary, IfExists, Request, Source, abandon_copy, run_copy};
use datax_engine::api::RunOptions;
use datax_engine::{Backoff, Error, ErrorKind, Result, Transfer, unless_cancelled};
use datax_mysql_client::connection::CONNECT_WINDOW;
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::{Connection, LogPosition};
use tokio::time::Instant;
use tracing::{info, warn};

use super::session::{is_cut_over, look, take_over};
use crate::apply::{Replay, Until};
use crate::lag::{self, Progress};
use crate::owner::{Owner, Role};
use crate::requirements;
use crate::settle::{SourceWrites, cascades};
use crate::source::SourceServer;
use crate::state::{Phase, Record, State, literal};

/// How often it looks up from the log, for a command that waits or a table to settle.
const TICK: Duration = Duration::from_millis(250);
/// DDL in the source can fail an attempt in many ways, so only a lasting failure stops the follower.
const SETTLE_ATTEMPTS: u32 = 4;

struct Follower<'a> {
    request: &'a Request,
    options: &'a RunOptions,
    progress: &'a RefCell<Progress>,
    lock: Option<JobLock>,
    /// Under `--until-caught-up`, where the log ended at the start.
    goal: Option<LogPosition>,
    failed_settlings: u32,
    backoff: Backoff,
}

/// Ends without an error when the target is cut over, or has caught up if that is asked for.
pub async fn follow(
    request: &Request,
    options: &RunOptions,
    until_caught_up: bool,
    transfer: Transfer<'_>,
    summary: &mut CopySummary,
    show: &dyn Fn(&Progress),
) -> Result<()> {
    let (mut options, mut log_end, mut backoff) =
        (options.clone(), None, Backoff::new(options.retry_window));
    let began = Instant::now();
    let lock = loop {
        let copying = async {
            let (lock, mut server, is_copied) =
                unless_cancelled(transfer.stop, begin(request, &options)).await?;
            log_end.get_or_insert(server.log_end().await?);
            options.restart = false;
            let state = new_state(request, &server);
            server.conn.close().await;
            if is_copied != Some(true) {
                copy(request, &options, state, is_copied.is_some(), transfer, summary).await?;
            }
            Ok::<_, Error>(lock)
        };
        match copying.await {
            // A server that has never answered is more likely misspelt than restarting.
            Err(error)
                if error.is_retryable()
                    && (log_end.is_some() || began.elapsed() < CONNECT_WINDOW) =>
            {
                unless_cancelled(
                    transfer.stop,
                    backoff.retry(Error::transient(error), "Continuing the copy"),
                )
                .await?
            }
            outcome => break outcome?,
        }
    };
    let (options, goal) = (&options, log_end.filter(|_| until_caught_up));
    let _watch = transfer.watch(Some(&request.servers()), options).await?;
    let progress = RefCell::default();
    let backoff = Backoff::new(options.retry_window);
    let mut follower = Follower {
        request,
        options,
        progress: &progress,
        lock: Some(lock),
        goal,
        failed_settlings: 0,
        backoff,
    };
    let following = async {
        tokio::select! {
            outcome = follower.run() => outcome,
            never = lag::watch(&request.source.endpoint, &progress, show) => never,
        }
    };
    let outcome = unless_cancelled(transfer.stop, following).await;
    let last = progress.into_inner();
    show(&Progress { lag_seconds: if outcome.is_ok() { 0.0 } else { last.lag_seconds }, ..last });
    outcome
}

/// Checks all that it can before a write. If the target is followed, says whether the copy is over.
async fn begin(
    request: &Request,
    options: &RunOptions,
) -> Result<(JobLock, SourceServer, Option<bool>)> {
    let mut server = SourceServer::connect(&request.source.endpoint).await?;
    let mut target = Connection::connect(&request.target.endpoint.without_database()).await?;
    requirements::check(&mut server, &mut target, request).await?;
    target.close().await;
    let lock = Role::Follower.lock(&request.target).await?;
    let Some((record, _)) = look(request).await? else {
        cascades(&Source::preview(request).await?)?;
        return Ok((lock, server, None));
    };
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
    }
    Ok((lock, server, Some(options.restart || record.phase != Phase::Copying)))
}

/// Forgets the position, so that every table is compared and repaired in place.
async fn restart(request: &Request, options: &RunOptions, server: &SourceServer) -> Result<()> {
    let source = Source::preview(request).await?;
    cascades(&source)?;
    let (mut owner, record) = Owner::take_over(&request.target, Role::Follower).await?;
    if record.phase == Phase::CutOver {
        warn!(target: "Follow", "--restart: the target had been cut over. Its newer writes are now undone, and its triggers dropped.");
    }
    let tables: Vec<_> = record.state.followed.keys().map(String::as_str).collect();
    abandon_copy(&record.request(request), options, &tables).await?;
    let still_chosen =
        tables.iter().filter(|table| request.chooses(table)).map(|table| (*table).to_owned());
    // A table that is chosen again may hold the rows that it had when it was left.
    let tables = still_chosen.chain(source.tables.iter().map(|table| table.name.clone()));
    let state = State {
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

fn new_state(request: &Request, server: &SourceServer) -> State {
    State {
        source: request.source.endpoint.to_string(),
        server: server.id.clone(),
        database: server.source.database.clone(),
        tables: request.tables.clone(),
        exclude: request.exclude.clone(),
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
async fn copy(
    request: &Request,
    options: &RunOptions,
    state: State,
    continues: bool,
    transfer: Transfer<'_>,
    summary: &mut CopySummary,
) -> Result<()> {
    let if_exists = if continues { IfExists::Truncate } else { request.if_exists };
    let request = Arc::new(Request { if_exists, is_continued: continues, ..request.clone() });
    let options = RunOptions {
        resume: true,
        resume_max_age: Duration::MAX,
        verify: false,
        ..options.clone()
    };
    let mut has_record = continues;
    let copying = run_copy(&request, &options, transfer, summary, async |tables| {
        let mut conn = Connection::connect(&request.target.endpoint).await?;
        Record::create(&mut conn, &with_tables(state, tables.into_iter())).await?;
        conn.close().await;
        has_record = true;
        Ok(())
    });
    let outcome = copying.await;
    let finishing = async {
        let is_lasting = |error: &Error| {
            error.kind == ErrorKind::Fatal
                && has_record
                && !error.message.contains("another run of this job")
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
        owner.commit(&format!(", phase = '{}'", Phase::Following.name())).await?;
        owner.conn.close().await;
        Ok(())
    };
    unless_cancelled(transfer.stop, finishing).await
}

impl Follower<'_> {
    async fn run(&mut self) -> Result<()> {
        loop {
            let mut epoch = None;
            let Err(error) = self.own_and_replay(&mut epoch).await else { return Ok(()) };
            if self.has_made_way(epoch).await {
                info!(target: "Follow", "Another datax-rs command is working on the target, and this one waits for it.");
            } else if error.is_retryable() {
                self.backoff
                    .retry(Error::transient(error), "Following again from the last commit")
                    .await?;
            } else {
                return Err(error);
            }
        }
    }

    async fn has_made_way(&self, epoch: Option<u64>) -> bool {
        let target = &self.request.target;
        let asking = async {
            let mut conn = Connection::connect_once(&target.endpoint).await.ok()?;
            let is_wanted = Role::Command.is_present(&mut conn, target).await.ok()?;
            let record = Record::read(&mut conn, &target.database).await.ok()??;
            conn.close().await;
            Some(is_wanted || record.epoch != epoch?)
        };
        epoch.is_some() && matches!(tokio::time::timeout(20 * TICK, asking).await, Ok(Some(true)))
    }

    async fn own_and_replay(&mut self, epoch: &mut Option<u64>) -> Result<()> {
        if self.lock.take_if(|lock| !lock.is_unbroken()).is_some() || self.lock.is_none() {
            self.lock = Some(Role::Follower.lock(&self.request.target).await?);
        }
        let mut replay =
            take_over(self.request, self.options, Role::Follower, self.progress).await?;
        *epoch = Some(replay.record.epoch);
        if replay.record.phase == Phase::CutOver {
            info!(target: "Follow", "The target has been cut over.");
            return Ok(());
        }
        if let Some(goal) = self.goal.clone() {
            replay.run(Until::Position(goal)).await?;
            // A second round is for the tables whose foreign keys a renamed parent has changed.
            for _ in 0..2 {
                if replay.record.state.needs_settling() {
                    self.settle(&mut replay).await?;
                }
            }
            return replay.commit("").await;
        }
        let mut next_settling = Instant::now();
        loop {
            if replay.record.checkpoint.is_some() {
                replay.run(Until::Time(Instant::now() + TICK)).await?;
            }
            replay.owner.make_way().await?;
            if replay.record.state.needs_settling() && Instant::now() >= next_settling {
                let began = Instant::now();
                self.settle(&mut replay).await?;
                // The other tables get at least half of the time.
                next_settling = Instant::now() + began.elapsed().max(4 * TICK);
            }
            self.backoff.renew();
        }
    }

    async fn settle(&mut self, replay: &mut Replay<'_>) -> Result<()> {
        // What the log itself cannot give is final.
        replay.catch_up().await?;
        let outcome = replay.settle(SourceWrites::Continue).await.map(drop);
        self.failed_settlings = match &outcome {
            Ok(()) => 0,
            Err(error) => self.failed_settlings + u32::from(!error.is_retryable()),
        };
        outcome.map_err(|error| {
            if self.failed_settlings < SETTLE_ATTEMPTS { Error::transient(error) } else { error }
        })
    }
}
