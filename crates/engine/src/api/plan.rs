//! Planning, as DataX does it: tasks are dealt to task groups, and channels shared among them.
//! Planning is pure, so the same tasks always give the same plan.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::task::{Task, TaskConfig};

/// One reader cannot keep more writers than this busy.
pub const MAX_EXTRA_WRITERS: usize = 15;

/// More channels than this are more connections than a server takes.
const MAX_CONCURRENT_CHANNELS: usize = 1000;
/// The channels that work at once in a job that asks for too many. Both sides then fit in MySQL's
/// default `max_connections`.
const CHANNELS_OF_OVERSIZED_JOB: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskGroup {
    pub id: usize,
    pub channels: usize,
    /// Task ids in starting order.
    pub tasks: Vec<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub wanted_channels: usize,
    pub tasks: Vec<Task>,
    pub groups: Vec<TaskGroup>,
}

impl Plan {
    pub fn new(tasks: Vec<Task>, wanted_channels: usize, channels_per_group: usize) -> Self {
        let marks = |side: fn(&Task) -> &TaskConfig| -> Vec<_> {
            tasks.iter().map(|task| side(task).mark.as_deref()).collect()
        };
        let (readers, writers) = (marks(|task| &task.reader), marks(|task| &task.writer));
        let busier =
            if by_mark(&writers).len() > by_mark(&readers).len() { writers } else { readers };
        let groups = assign(&busier, wanted_channels, channels_per_group);
        Self { wanted_channels, tasks, groups }
    }

    pub fn channels(&self) -> usize {
        self.groups.iter().map(|group| group.channels).sum()
    }

    /// How many of the channels that the job asked for may work at once.
    pub fn concurrent_channels(&self) -> usize {
        match self.wanted_channels {
            wanted @ ..=MAX_CONCURRENT_CHANNELS => wanted,
            _ => CHANNELS_OF_OVERSIZED_JOB,
        }
    }

    /// The tasks of the plan's groups, in order of id. A worker's plan has only its own group.
    pub fn assigned_tasks(&self) -> Vec<(&Task, &TaskGroup)> {
        let mut tasks = Vec::new();
        for group in &self.groups {
            tasks.extend(group.tasks.iter().map(|&task| (&self.tasks[task], group)));
        }
        tasks.sort_by_key(|(task, _)| task.id);
        tasks
    }

    /// Channels that the job asked for and the plan cannot use.
    pub fn idle_channels(&self) -> usize {
        self.wanted_channels
            - self.channels()
            - self.tasks.iter().map(|task| task.extra_writers).sum::<usize>()
    }

    /// Shares the idle channels among the tasks that can take more writers.
    pub(crate) fn lend_idle_channels(&mut self) {
        let idle = self.idle_channels();
        let takers: Vec<_> =
            self.tasks.iter_mut().filter(|task| task.sharing.obstacle.is_none()).collect();
        let count = takers.len();
        for (index, task) in takers.into_iter().enumerate() {
            task.extra_writers = share(idle, count, index).min(MAX_EXTRA_WRITERS);
        }
    }
}

/// Deals the tasks, whose marks are given by task id, to as many groups as the channels need.
pub fn assign(
    marks: &[Option<&str>],
    wanted_channels: usize,
    channels_per_group: usize,
) -> Vec<TaskGroup> {
    let channels = wanted_channels.max(1).min(marks.len());
    let count = channels.div_ceil(channels_per_group.max(1));
    let mut groups: Vec<_> = (0..count)
        .map(|id| TaskGroup { id, channels: share(channels, count, id), tasks: Vec::new() })
        .collect();
    let mut lists = by_mark(marks);
    let mut dealt = 0;
    while let Some(mut list) = lists.pop_front() {
        if let Some(task) = list.pop_front() {
            groups[dealt % count].tasks.push(task);
            dealt += 1;
            lists.push_back(list);
        }
    }
    groups
}

/// Part `index` of `total` split evenly `among` parts, the first ones taking the remainder.
fn share(total: usize, among: usize, index: usize) -> usize {
    total / among + usize::from(index < total % among)
}

/// Each mark's tasks, marks in order of first appearance.
fn by_mark(marks: &[Option<&str>]) -> VecDeque<VecDeque<usize>> {
    let mut lists: VecDeque<VecDeque<usize>> = VecDeque::new();
    let mut places = HashMap::new();
    for (task, mark) in marks.iter().enumerate() {
        let place = *places.entry(mark).or_insert_with(|| {
            lists.push_back(VecDeque::new());
            lists.len() - 1
        });
        lists[place].push_back(task);
    }
    lists
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn layout(groups: Vec<TaskGroup>) -> Vec<(usize, Vec<usize>)> {
        groups.into_iter().map(|group| (group.channels, group.tasks)).collect()
    }

    #[test]
    fn the_first_groups_take_the_spare_channels() {
        assert_eq!(
            layout(assign(&[None; 5], 10, 2)),
            [(2, vec![0, 3]), (2, vec![1, 4]), (1, vec![2])]
        );
    }

    #[test]
    fn tasks_are_dealt_column_first_by_mark() {
        let marks = ["a", "a", "a", "b", "b", "c", "c", "c"].map(Some);
        let expected = [[0, 4], [3, 6], [5, 2], [1, 7]].map(|tasks| (2, tasks.to_vec()));
        assert_eq!(layout(assign(&marks, 8, 2)), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_plan_is_complete_and_even(
            marks in prop::collection::vec(prop::option::of("[a-e]"), 0..200),
            wanted in 1usize..64,
            per_group in 1usize..12,
        ) {
            let marks: Vec<_> = marks.iter().map(Option::as_deref).collect();
            let groups = assign(&marks, wanted, per_group);
            let channels = wanted.min(marks.len());

            let mut tasks: Vec<_> = groups.iter().flat_map(|group| group.tasks.clone()).collect();
            tasks.sort_unstable();
            prop_assert_eq!(tasks, (0..marks.len()).collect::<Vec<_>>());
            prop_assert_eq!(groups.len(), channels.div_ceil(per_group));
            prop_assert_eq!(groups.iter().map(|group| group.channels).sum::<usize>(), channels);
            for group in &groups {
                prop_assert!((1..=per_group.min(group.tasks.len())).contains(&group.channels));
                prop_assert!(group.tasks.len().abs_diff(groups[0].tasks.len()) <= 1);
                prop_assert!(group.channels.abs_diff(groups[0].channels) <= 1);
            }
        }
    }
}
