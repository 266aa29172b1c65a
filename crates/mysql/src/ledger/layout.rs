//! How a cluster run shares out its tasks, epochs and locks. The run's own row stores it.

use std::ops::Range;

use datax_engine::Result;
use datax_engine::api::{ClusterRole, MAX_EXTRA_WRITERS, Plan, TaskGroup};
use datax_mysql_client::locks::writer_lock;
use serde::{Deserialize, Serialize};

use super::ledger_table::{Epochs, damaged};

/// The number of epochs: one for each microsecond of two years.
const EPOCHS: i64 = 1 << 46;

#[derive(Clone, Serialize, Deserialize)]
pub struct TaskLayout {
    pub run_id: String,
    /// Random, so that no worker of another run can stamp this run's rows.
    pub first_epoch: i64,
    pub groups: Vec<TaskGroup>,
}

impl TaskLayout {
    pub fn new(role: &ClusterRole, plan: &Plan, first_epoch: i64) -> Self {
        Self { run_id: role.run_id.clone(), first_epoch, groups: plan.groups.clone() }
    }

    /// Fails unless each of that many tasks is in exactly one group.
    pub fn check(&self, tasks: usize) -> Result<()> {
        let mut dealt: Vec<_> =
            self.groups.iter().flat_map(|group| &group.tasks).copied().collect();
        dealt.sort_unstable();
        let is_sound = |(id, group): (usize, &TaskGroup)| {
            group.id == id && (1..=group.tasks.len()).contains(&group.channels)
        };
        match dealt.into_iter().eq(0..tasks) && self.groups.iter().enumerate().all(is_sound) {
            true => Ok(()),
            false => Err(damaged("its groups do not match its tasks")),
        }
    }

    pub fn epochs(&self) -> Epochs {
        self.first_epoch..=self.first_epoch.saturating_add(EPOCHS)
    }

    /// Writer lock 0 is for preSql and postSql.
    pub fn writer_locks_of(&self, group: usize) -> Range<usize> {
        let max_channels = self.groups.iter().map(|group| group.channels).max().unwrap_or(0);
        let each = max_channels * (1 + MAX_EXTRA_WRITERS);
        1 + group * each..1 + (group + 1) * each
    }

    pub fn writer_locks(&self) -> usize {
        self.writer_locks_of(self.groups.len()).start
    }
}

/// The named lock that says that a worker of the group is alive.
pub fn presence_name(job_id: &str, group: usize) -> String {
    format!("{}:g{group}", writer_lock::job_lock_name(job_id))
}
