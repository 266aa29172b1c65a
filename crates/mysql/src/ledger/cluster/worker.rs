//! A worker's hold on one task group. Its epoch is the time at which it started, so of two workers
//! the newer wins, even where the target has lost the stamp of one.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use datax_engine::api::{RecordedRun, Share, TaskProgress};
use datax_engine::{Error, Result, retrying};
use datax_mysql_client::locks::job_lock::JobLock;

use super::run::RunState;
use crate::ledger::commits::ownership_lost;
use crate::ledger::layout::{TaskLayout, presence_name};
use crate::ledger::ledger_table::{Entry, damaged};
use crate::ledger::record;
use crate::ledger::store::{MICROSECONDS, MysqlLedger};

/// After this long, whoever holds a row is looked for again.
const SHORT_LOCK_WAIT: &str = "SET innodb_lock_wait_timeout = 2";

impl MysqlLedger {
    pub(in crate::ledger) fn own_group(&self) -> Option<usize> {
        self.run_options.cluster.as_ref()?.group
    }

    /// A rewind keeps the worker's epoch, and so never takes the group back from a newer one.
    pub(in crate::ledger) async fn take_group_over(&self, group: usize) -> Result<()> {
        let (began, layout) = match self.run_state().await? {
            RunState::Open { began, layout, .. } if group < layout.groups.len() => (began, layout),
            RunState::Finished(_) => return Err(replaced(group)),
            _ => return Err(damaged("it is gone")),
        };
        let (tasks, writer_locks) = (&layout.groups[group].tasks, &layout.writer_locks_of(group));
        let entries = self.progress_by_task(&layout).await?;
        let stamps = tasks.iter().filter_map(|&task| entries.get(&(task as i64)));
        let latest = stamps.map(|entry| entry.epoch).max().unwrap_or(layout.first_epoch);
        if self.ownership().layout.is_none() {
            self.register(&layout, group, began, latest).await?;
        }
        if latest > self.epoch() {
            return Err(replaced(group));
        }
        self.ownership().last_writer_lock = writer_locks.start - 1;
        let first_epoch = layout.first_epoch;
        for endpoint in 0..self.ledger_tables.len() {
            self.at(endpoint, |ledger_table, mut conn| async move {
                conn.run(SHORT_LOCK_WAIT).await?;
                // First for the older worker's locks on the ledger, then for those on the rows
                // that it has written since.
                self.kill_writers(&mut conn, writer_locks.clone()).await?;
                ledger_table.stamp_tasks(&mut conn, tasks, first_epoch..=self.epoch()).await?;
                Ok((self.kill_writers(&mut conn, writer_locks.clone()).await?, conn))
            })
            .await?;
        }
        Ok(())
    }

    async fn register(
        &self,
        layout: &TaskLayout,
        group: usize,
        began: i64,
        latest: i64,
    ) -> Result<()> {
        let age = self.microseconds().await?.saturating_sub(began.saturating_mul(MICROSECONDS));
        // The clock may have gone back.
        let after_latest = latest.saturating_add(fastrand::i64(1..1000));
        let (first, name) =
            (self.first_endpoint()?, presence_name(&self.run_options.job_id, group));
        let presence =
            retrying(self.run_options.retry_window, || JobLock::when_free(first, &name)).await?;
        let mut ownership = self.ownership();
        ownership.epoch = layout.first_epoch.saturating_add(age).max(after_latest);
        (ownership.job_lock, ownership.layout) = (Some(presence), Some(layout.clone()));
        Ok(())
    }

    /// The run as the worker of `group` sees it. Fails unless its tasks are still its own.
    pub(in crate::ledger) fn share_of(
        &self,
        group: usize,
        entries: BTreeMap<i64, Entry>,
        now: i64,
    ) -> Result<RecordedRun> {
        let groups =
            self.ownership().layout.clone().map(|layout| layout.groups).unwrap_or_default();
        let own = groups.get(group).ok_or_else(ownership_lost)?;
        for &task in &own.tasks {
            match entries.get(&(task as i64)).map(|entry| entry.epoch.cmp(&self.epoch())) {
                Some(Ordering::Equal) => {}
                Some(Ordering::Greater) => return Err(replaced(group)),
                Some(Ordering::Less) | None => return Err(ownership_lost()),
            }
        }
        let mut run = record::assemble(entries, now)?.ok_or_else(ownership_lost)?;
        for other in groups.iter().filter(|other| other.id != group) {
            other
                .tasks
                .iter()
                .for_each(|&task| run.progress_by_task[task] = TaskProgress::default());
        }
        let job_channels = groups.iter().map(|group| group.channels).sum();
        Ok(RecordedRun { share: Some(Share { group: own.clone(), job_channels }), ..run })
    }
}

fn replaced(group: usize) -> Error {
    Error::given_up(format_args!(
        "a newer worker has taken task group {group} over, so this one stops; nothing is lost or doubled"
    ))
}
