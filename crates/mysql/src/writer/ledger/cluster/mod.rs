//! A run whose task groups are worked by separate processes, which share only the ledger.
//!
//! Whoever prepares or finishes it holds the job's claim. A worker stamps only its group's rows.

mod layout;
mod receipt;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datax_engine::{Error, Intent, Result, retrying};

use super::MysqlLedger;
use super::book::{Entry, RUN};
use super::record::{self, Header};
use crate::link::Link;
use crate::locks::claim::{CONTEST, Claim};
use crate::locks::seat;
pub use layout::Layout;
use layout::presence_name;
use receipt::Receipt;
pub use receipt::{GroupProgress, Progress};

const TURN: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(100);

pub struct ClusterRun(Arc<MysqlLedger>);

pub enum Phase {
    /// `is_busy` while some process holds the job's claim.
    Unprepared {
        is_busy: bool,
    },
    Open(Progress),
    Finished(Progress),
}

/// What the run's own row and its receipt say.
enum Front {
    Unprepared,
    Open { began: i64, tasks: usize, layout: Layout },
    Finished(Progress),
}

impl ClusterRun {
    pub(crate) fn of(ledger: &Arc<MysqlLedger>) -> Option<Self> {
        ledger.safeguards.cluster.as_ref().map(|_| Self(Arc::clone(ledger)))
    }

    /// Fails soon if the first target is not there, where the other steps would outlast that.
    pub async fn reach(&self) -> Result<()> {
        Link::connect(self.0.first_endpoint()?).await?.close().await;
        Ok(())
    }

    /// Changes nothing, and waits for nobody. Fails if the run has been abandoned.
    pub async fn look(&self) -> Result<Phase> {
        let (ledger, mut front) = (&self.0, self.0.front().await?);
        let mut entries = BTreeMap::new();
        if let Front::Open { layout, .. } = &front {
            entries = ledger.standings(layout).await?;
            // The run may have ended meanwhile, and taken these rows with it.
            front = ledger.front().await?;
        }
        Ok(match front {
            Front::Unprepared => {
                let claim = [seat::claim_name(&ledger.safeguards.job_id)];
                Phase::Unprepared { is_busy: ledger.are_held(&claim).await? == [true] }
            }
            Front::Open { began, tasks, layout } => {
                let standings = record::standings(&entries, tasks)?;
                let groups = layout.groups.iter().zip(ledger.live_groups(&layout).await?);
                let groups =
                    groups.map(|(group, is_live)| GroupProgress::new(group, &standings, is_live));
                Phase::Open(Progress { began, ended: None, groups: groups.collect() })
            }
            Front::Finished(progress) => Phase::Finished(progress),
        })
    }

    /// Takes the job's claim, unless another process still holds it after a moment.
    pub async fn try_claim(&self) -> Result<bool> {
        let ledger = &self.0;
        let (first, name) = (ledger.first_endpoint()?, seat::claim_name(&ledger.safeguards.job_id));
        let contest = || Claim::contest(first, &name, TURN);
        let claim = retrying(ledger.safeguards.retry_window, contest).await?;
        let mut tenure = ledger.tenure();
        tenure.claim = claim;
        Ok(tenure.claim.is_some())
    }

    /// Fails if this may be an unfinished run's job after an edit, as all its rows would be copied again.
    pub async fn refuse_edited_job(&self, run_id: &str) -> Result<()> {
        let has_same_id =
            |other: &Header| other.cluster.as_ref().is_some_and(|run| run.run_id == run_id);
        match self.0.namesakes().await?.into_iter().find(has_same_id) {
            None => Ok(()),
            Some(Header { first_table, .. }) => Err(Error::fatal(format_args!(
                "an unfinished run {run_id:?} writes to {first_table} for a job with other content; if that \
                 was this job, undo the edit to continue it, or else give another --run-id, which copies every row"
            ))),
        }
    }

    /// With the claim, takes a run whose `progress` is complete, to finish it.
    pub async fn adopt(&self, progress: Progress) -> Result<()> {
        let ledger = &self.0;
        let Front::Open { layout, .. } = ledger.front().await? else {
            return Err(super::overtaken());
        };
        // A worker reads the ledger once more after its last commit.
        ledger.outwait_workers(&layout).await?;
        let seats = layout.seats();
        for endpoint in 0..ledger.books.len() {
            // A frozen worker's open transaction would hold postSql up.
            let clearing = ledger.fenced(endpoint, |_, mut link| async move {
                Ok((ledger.clear_seats(&mut link, 0..seats).await?, link))
            });
            clearing.await?;
        }
        let mut tenure = ledger.tenure();
        tenure.epoch = layout.first_epoch;
        (tenure.layout, tenure.ending) = (Some(layout), Some(progress));
        Ok(())
    }
}

impl MysqlLedger {
    /// Fails unless a cluster run of the job, if there is one, may be taken over whole. Returns how
    /// many seats it has.
    pub(super) async fn displace_cluster_run(&self, intent: Intent) -> Result<usize> {
        let [own, _] = self.front_entries().await?;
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
        match self.outwait_workers(&layout).await? {
            true => Ok(layout.seats()),
            false => Err(Error::given_up(format_args!(
                "{run} has workers that are writing; wait until it has finished, or stop them"
            ))),
        }
    }

    async fn front(&self) -> Result<Front> {
        let [own, receipt] = self.front_entries().await?;
        let Some(receipt) = receipt else { return Ok(Front::Unprepared) };
        let Receipt { run_id, ending } = record::definition(&receipt)?;
        if let Some(progress) = ending {
            return Ok(Front::Finished(progress));
        }
        match own.as_ref().map(record::definition).transpose()? {
            Some(Header { began, tasks, cluster: Some(layout), .. })
                if layout.run_id == run_id
                    && own.is_some_and(|own| own.epoch == layout.first_epoch) =>
            {
                layout.check(tasks).map(|()| Front::Open { began, tasks, layout })
            }
            _ => Err(Error::fatal(format_args!(
                "run {run_id:?} was abandoned when a later run of this job began; follow that one, or \
                 prepare a new one under another --run-id"
            ))),
        }
    }

    async fn front_entries(&self) -> Result<[Option<Entry>; 2]> {
        let receipt_id = self.safeguards.cluster.as_ref().map_or("", |role| &role.receipt_id);
        self.at(
            0,
            |book, mut link| async move { Ok((book.front(&mut link, receipt_id).await?, link)) },
        )
        .await
    }

    /// By task.
    async fn standings(&self, layout: &Layout) -> Result<BTreeMap<i64, Entry>> {
        let reading = self.gather(|book, mut link| async move {
            Ok((book.standings(&mut link, layout.epochs()).await?, link))
        });
        let mut entries = reading.await?;
        entries.remove(&RUN);
        Ok(entries)
    }

    /// False if a worker is still alive when a frozen or dead one's lock would have lapsed.
    async fn outwait_workers(&self, layout: &Layout) -> Result<bool> {
        let started = Instant::now();
        while self.live_groups(layout).await?.contains(&true) {
            if started.elapsed() >= CONTEST {
                return Ok(false);
            }
            tokio::time::sleep(GLANCE).await;
        }
        Ok(true)
    }

    async fn live_groups(&self, layout: &Layout) -> Result<Vec<bool>> {
        let name = |group| presence_name(&self.safeguards.job_id, group);
        self.are_held(&(0..layout.groups.len()).map(name).collect::<Vec<_>>()).await
    }

    async fn are_held(&self, names: &[String]) -> Result<Vec<bool>> {
        self.at(0, |_, mut link| async move { Ok((seat::are_held(&mut link, names).await?, link)) })
            .await
    }
}
