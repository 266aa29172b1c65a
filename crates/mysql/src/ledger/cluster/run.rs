//! A cluster run as a whole: its phase, and who may prepare, finish or displace it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datax_engine::api::{ClusterRun, GroupProgress, Intent, Phase, RunProgress, WorkerFailure};
use datax_engine::{Error, Result, retrying};
use datax_mysql_client::Connection;
use datax_mysql_client::locks::LOCK_WAIT;
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::locks::writer_lock;

use super::receipt::Receipt;
use crate::ledger::layout::{TaskLayout, presence_name};
use crate::ledger::ledger_table::{Entry, RUN};
use crate::ledger::record::{self, Header};
use crate::ledger::store::MysqlLedger;

const CLUSTER_LOCK_WAIT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct MysqlClusterRun(pub Arc<MysqlLedger>);

/// What the run's own row and its receipt say.
pub(super) enum RunState {
    Unprepared,
    Open { began: i64, tasks: usize, layout: TaskLayout },
    Finished(RunProgress),
}

#[async_trait]
impl ClusterRun for MysqlClusterRun {
    async fn reach(&self) -> Result<()> {
        Connection::connect(self.0.first_endpoint()?).await?.close().await;
        Ok(())
    }

    async fn look(&self) -> Result<Phase> {
        let (ledger, mut run_state) = (&self.0, self.0.run_state().await?);
        let mut entries = BTreeMap::new();
        if let RunState::Open { layout, .. } = &run_state {
            entries = ledger.progress_by_task(layout).await?;
            // The run may have ended meanwhile, and taken these rows with it.
            run_state = ledger.run_state().await?;
        }
        Ok(match run_state {
            RunState::Unprepared => {
                let job_lock = [writer_lock::job_lock_name(&ledger.run_options.job_id)];
                Phase::Unprepared { is_busy: ledger.are_held(&job_lock).await? == [true] }
            }
            RunState::Open { began, tasks, layout } => {
                let progress_by_task = record::progress_by_task(&entries, tasks)?;
                let groups = layout.groups.iter().zip(ledger.live_groups(&layout).await?);
                let groups = groups
                    .map(|(group, is_live)| GroupProgress::new(group, &progress_by_task, is_live));
                Phase::Open(RunProgress { began, ended: None, groups: groups.collect() })
            }
            RunState::Finished(progress) => Phase::Finished(progress),
        })
    }

    async fn try_job_lock(&self) -> Result<bool> {
        let ledger = &self.0;
        let (first, name) =
            (ledger.first_endpoint()?, writer_lock::job_lock_name(&ledger.run_options.job_id));
        let try_acquire = || JobLock::try_acquire(first, &name, CLUSTER_LOCK_WAIT);
        let job_lock = retrying(ledger.run_options.retry_window, try_acquire).await?;
        let mut ownership = ledger.ownership();
        ownership.job_lock = job_lock;
        Ok(ownership.job_lock.is_some())
    }

    async fn refuse_edited_job(&self, run_id: &str) -> Result<()> {
        let has_same_id =
            |other: &Header| other.cluster.as_ref().is_some_and(|run| run.run_id == run_id);
        match self.0.other_runs_into_table().await?.into_iter().find(has_same_id) {
            None => Ok(()),
            Some(Header { first_table, .. }) => Err(Error::fatal(format_args!(
                "an unfinished run {run_id:?} writes to {first_table} for a job with other content; if that \
                 was this job, undo the edit to continue it, or else give another --run-id, which copies every row"
            ))),
        }
    }

    async fn set_failure(&self, group: usize, failure: Option<WorkerFailure>) -> Result<()> {
        self.0.set_worker_failure(group, failure).await
    }

    async fn failures(&self) -> Result<Vec<(usize, WorkerFailure)>> {
        self.0.worker_failures().await
    }

    async fn adopt(&self, progress: RunProgress) -> Result<()> {
        let ledger = &self.0;
        let RunState::Open { layout, .. } = ledger.run_state().await? else {
            return Err(crate::ledger::commits::ownership_lost());
        };
        // A worker reads the ledger once more after its last commit.
        ledger.wait_for_workers_to_end(&layout).await?;
        let writer_locks = layout.writer_locks();
        for endpoint in 0..ledger.ledger_tables.len() {
            // A frozen worker's open transaction would hold postSql up.
            let clearing = ledger.fenced(endpoint, |_, mut conn| async move {
                Ok((ledger.kill_writers(&mut conn, 0..writer_locks).await?, conn))
            });
            clearing.await?;
        }
        let mut ownership = ledger.ownership();
        ownership.epoch = layout.first_epoch;
        (ownership.layout, ownership.ending) = (Some(layout), Some(progress));
        Ok(())
    }
}

impl MysqlLedger {
    /// Fails unless a cluster run of the job, if there is one, may be taken over whole. Returns how
    /// many writer locks it has.
    pub(in crate::ledger) async fn displace_cluster_run(&self, intent: Intent) -> Result<usize> {
        let [own, _] = self.state_entries().await?;
        // A run that cannot be read can still be abandoned.
        let layout = own.and_then(|own| {
            let header: Header = record::definition(&own).ok()?;
            header.cluster.filter(|layout| layout.check(header.tasks).is_ok())
        });
        let Some(layout) = layout else { return Ok(0) };
        let run = format!("another run of this job, the cluster run {:?},", layout.run_id);
        if intent == Intent::Continue {
            return Err(Error::fatal(format_args!(
                "{run} is unfinished; continue it with `datax-rs cluster work`, or add --restart to abandon it"
            )));
        }
        match self.wait_for_workers_to_end(&layout).await? {
            true => Ok(layout.writer_locks()),
            false => Err(Error::given_up(format_args!(
                "{run} has workers that are writing; wait until it has finished, or stop them"
            ))),
        }
    }

    pub(super) async fn run_state(&self) -> Result<RunState> {
        let [own, receipt] = self.state_entries().await?;
        let Some(receipt) = receipt else { return Ok(RunState::Unprepared) };
        let Receipt { run_id, ending } = record::definition(&receipt)?;
        if let Some(progress) = ending {
            return Ok(RunState::Finished(progress));
        }
        match own.as_ref().map(record::definition).transpose()? {
            Some(Header { began, tasks, cluster: Some(layout), .. })
                if layout.run_id == run_id
                    && own.is_some_and(|own| own.epoch == layout.first_epoch) =>
            {
                layout.check(tasks).map(|()| RunState::Open { began, tasks, layout })
            }
            _ => Err(Error::fatal(format_args!(
                "run {run_id:?} was abandoned when a later run of this job began; follow that one, or \
                 prepare a new one under another --run-id"
            ))),
        }
    }

    async fn state_entries(&self) -> Result<[Option<Entry>; 2]> {
        let receipt_id = self.run_options.cluster.as_ref().map_or("", |role| &role.receipt_id);
        self.at(0, |ledger_table, mut conn| async move {
            Ok((ledger_table.run_state(&mut conn, receipt_id).await?, conn))
        })
        .await
    }

    /// The ledger's entries, by task.
    pub(super) async fn progress_by_task(
        &self,
        layout: &TaskLayout,
    ) -> Result<BTreeMap<i64, Entry>> {
        let reading = self.gather(|ledger_table, mut conn| async move {
            Ok((ledger_table.progress_by_task(&mut conn, layout.epochs()).await?, conn))
        });
        let mut entries = reading.await?;
        entries.remove(&RUN);
        Ok(entries)
    }

    /// False if a worker is still alive when a frozen or dead one's lock would have lapsed.
    async fn wait_for_workers_to_end(&self, layout: &TaskLayout) -> Result<bool> {
        let started = Instant::now();
        while self.live_groups(layout).await?.contains(&true) {
            if started.elapsed() >= LOCK_WAIT {
                return Ok(false);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(true)
    }

    async fn live_groups(&self, layout: &TaskLayout) -> Result<Vec<bool>> {
        let name = |group| presence_name(&self.run_options.job_id, group);
        self.are_held(&(0..layout.groups.len()).map(name).collect::<Vec<_>>()).await
    }

    async fn are_held(&self, names: &[String]) -> Result<Vec<bool>> {
        self.at(0, |_, mut conn| async move {
            Ok((writer_lock::are_held(&mut conn, names).await?, conn))
        })
        .await
    }
}
