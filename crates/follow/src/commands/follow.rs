//! `copy --follow`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use datax_copy::{CopyRequest, CopySummary};
use datax_database::Databases;
use datax_engine::api::RunOptions;
use datax_engine::{Backoff, Error, ErrorKind, Result, Transfer, unless_cancelled};
use datax_mysql_client::connection::CONNECT_WINDOW;
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::{Connection, LogPosition};
use tokio::time::Instant;
use tracing::{info, warn};

use super::first_copy::{begin, copy, new_state};
use super::records::{self, Given};
use super::reverse;
use super::session::{inspect, take_over};
use crate::align::SourceWrites;
use crate::apply::{Replay, Until};
use crate::lag::{self, Progress};
use crate::owner::Role;
use crate::resync::Unchanged;
use crate::state::{Phase, Record};

/// How often it looks up from the log, for a command that waits or a table to resync.
const TICK: Duration = Duration::from_millis(250);
const INSPECTION_INTERVAL: Duration = Duration::from_secs(10);
const BLOCKED_PAUSE: Duration = Duration::from_secs(10);
/// DDL in the source can fail an attempt in many ways, so only a lasting failure stops the follower.
const RESYNC_ATTEMPTS: u32 = 4;

struct Follower<'a> {
    databases: &'a Databases,
    is_strict: bool,
    options: &'a RunOptions,
    progress: &'a RefCell<Progress>,
    lock: Option<JobLock>,
    unchanged: Option<Unchanged>,
    /// Under `--until-caught-up`, the server and where its log ended at the start.
    goal: Option<(String, LogPosition)>,
    failed_resyncs: u32,
    backoff: Backoff,
}

#[derive(Clone, Copy)]
pub struct FollowRequest {
    pub until_caught_up: bool,
    /// The source has been cut over from the target, which is now followed back.
    pub is_reverse: bool,
}

impl FollowRequest {
    /// Finds the follower's record. Under `--reverse`, gives the copy the tables and names of the cutover.
    pub async fn complete(self, request: &mut CopyRequest) -> Result<()> {
        if self.is_reverse {
            reverse::take_map(&mut request.databases).await?;
        }
        request.databases = records::locate(&request.databases, Given::Flags).await?;
        Ok(())
    }
}

/// Ends without an error when the target is cut over, or has caught up if that is asked for.
pub async fn follow(
    request: &CopyRequest,
    options: &RunOptions,
    FollowRequest { until_caught_up, is_reverse }: FollowRequest,
    transfer: Transfer<'_>,
    summary: &mut CopySummary,
    show: &dyn Fn(&Progress),
) -> Result<()> {
    let (mut options, mut log_end, mut backoff) =
        (options.clone(), None, Backoff::new(options.retry_window));
    let (databases, began) = (&request.databases, Instant::now());
    let (lock, unchanged) = loop {
        let copying = async {
            let (lock, mut server, is_copied) =
                unless_cancelled(transfer.stop, begin(request, &options, is_reverse)).await?;
            log_end.get_or_insert((server.log.server.clone(), server.log_end().await?));
            options.restart = false;
            let state = new_state(request, &server);
            let mut unchanged =
                if is_copied { None } else { Unchanged::begin(&mut server).await? };
            server.conn.close().await;
            if !is_copied {
                copy(request, &options, state, transfer, summary).await?;
                summary.check_losses(request)?;
            }
            if let Some(unchanged) = &mut unchanged {
                unchanged.tables.extend(summary.filled.drain(..));
            }
            Ok::<_, Error>((lock, unchanged))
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
    let _watch = transfer.watch(Some(&databases.servers()), options).await?;
    let progress = RefCell::default();
    let backoff = Backoff::new(options.retry_window);
    let mut follower = Follower {
        databases,
        is_strict: request.is_strict,
        options,
        progress: &progress,
        lock: Some(lock),
        unchanged,
        goal,
        failed_resyncs: 0,
        backoff,
    };
    let following = async {
        tokio::select! {
            outcome = follower.run() => outcome,
            never = lag::watch(&databases.source.endpoint, &progress, show) => never,
        }
    };
    let outcome = unless_cancelled(transfer.stop, following).await;
    let last = progress.into_inner();
    show(&Progress { lag_seconds: if outcome.is_ok() { 0.0 } else { last.lag_seconds }, ..last });
    outcome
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
        let target = &self.databases.target;
        let asking = async {
            let mut conn = Connection::connect_once(&target.endpoint).await.ok()?;
            let is_wanted = Role::Command.is_present(&mut conn, self.databases).await.ok()?;
            let record = Record::read(&mut conn, self.databases).await.ok()??;
            conn.close().await;
            Some(is_wanted || record.epoch != epoch?)
        };
        epoch.is_some() && matches!(tokio::time::timeout(20 * TICK, asking).await, Ok(Some(true)))
    }

    async fn own_and_replay(&mut self, epoch: &mut Option<u64>) -> Result<()> {
        if self.lock.take_if(|lock| !lock.is_unbroken()).is_some() || self.lock.is_none() {
            self.lock = Some(Role::Follower.lock(self.databases).await?);
        }
        let mut replay = take_over(
            self.databases,
            self.options,
            Role::Follower,
            self.progress,
            self.unchanged.take(),
        )
        .await?;
        *epoch = Some(replay.record.epoch);
        if replay.record.phase == Phase::CutOver {
            info!(target: "Follow", "The target has been cut over.");
            return Ok(());
        }
        if let Some((server, goal)) = self.goal.clone() {
            match server == replay.server.log.server {
                true => replay.run(Until::Position(goal)).await?,
                false => replay.catch_up().await?,
            }
            replay.learn_gtids().await?;
            self.resync_all_once(&mut replay).await?;
            let lost = std::mem::take(&mut replay.lost);
            replay.record.state.lost.extend(lost.into_iter().filter(|_| self.is_strict));
            replay.commit("").await?;
            return replay.record.state.check_losses();
        }
        let (mut next_resync, mut next_inspection) = (Instant::now(), Instant::now());
        // The tables that have had their turn since the last pause.
        let mut resynced = BTreeSet::new();
        loop {
            if replay.record.checkpoint.is_some() {
                replay.run(Until::Time(Instant::now() + TICK)).await?;
            }
            replay.owner.make_way().await?;
            if Instant::now() >= next_inspection {
                replay.server.reconnect().await?;
                inspect(&mut replay).await?;
                replay.learn_gtids().await?;
                next_inspection = Instant::now() + INSPECTION_INTERVAL;
            }
            if replay.record.state.needs_resync() && Instant::now() >= next_resync {
                let began = Instant::now();
                let pause = match self.resync(&mut replay).await {
                    // Such as a table without a key that is never still.
                    Err(error) if error.kind == ErrorKind::GivenUp => {
                        warn!(target: "Follow", "A repair has to wait, and the other tables are followed meanwhile: {error}");
                        BLOCKED_PAUSE
                    }
                    Err(error) => return Err(error),
                    Ok(done) => {
                        let known = resynced.len();
                        resynced.extend(done);
                        // A round serves only one table that is never still. But constant DDL must not keep
                        // both servers busy with surveys.
                        match resynced.len() > known
                            && !replay.record.state.stale.is_subset(&resynced)
                        {
                            true => Duration::ZERO,
                            false => began.elapsed().clamp(4 * TICK, BLOCKED_PAUSE),
                        }
                    }
                };
                resynced.retain(|_| pause.is_zero());
                next_resync = Instant::now() + pause;
            }
            self.backoff.renew();
        }
    }

    /// Resyncs each table once. One that becomes stale again has only later changes to catch up on.
    async fn resync_all_once(&mut self, replay: &mut Replay<'_>) -> Result<()> {
        let (mut resynced, mut idle_rounds) = (BTreeSet::new(), 0);
        for round in 0.. {
            let state = &replay.record.state;
            let waiting = state.stale.difference(&resynced).next();
            // A second round is for the tables whose foreign keys a renamed parent has changed.
            if waiting.is_none() && (round >= 2 || !state.needs_resync()) {
                break;
            } else if let Some(table) = waiting.filter(|_| idle_rounds >= RESYNC_ATTEMPTS) {
                return Err(Error::transient(format_args!(
                    "the source keeps running DDL on {table}"
                )));
            }
            let known = resynced.len();
            resynced.extend(self.resync(replay).await?);
            idle_rounds = if resynced.len() > known { 0 } else { idle_rounds + 1 };
        }
        Ok(())
    }

    /// Gives the tables that are no longer stale.
    async fn resync(&mut self, replay: &mut Replay<'_>) -> Result<Vec<String>> {
        // What the log itself cannot give is final.
        replay.catch_up().await?;
        let schema_changes = replay.schema_changes;
        let outcome =
            replay.resync(SourceWrites::Continue).await.map(|done| done.into_keys().collect());
        self.failed_resyncs = match &outcome {
            Ok(_) => 0,
            Err(error) => {
                self.failed_resyncs
                    + u32::from(!error.is_retryable() && replay.schema_changes == schema_changes)
            }
        };
        outcome.map_err(|error| match self.failed_resyncs {
            _ if error.is_retryable() => error,
            ..RESYNC_ATTEMPTS => Error::transient(error),
            _ => Error::fatal(format_args!(
                "{error}. Mend that and run the same command again, or leave the table out with --exclude and --restart"
            )),
        })
    }
}
