//! How far a run has come, by the rows that its tasks are expected to have.

use super::journal::TaskRecord;

/// Gives about how many rows one of the `tasks` has still to read, if that can be told.
pub fn rows_left(tasks: &[TaskRecord]) -> impl Fn(&TaskRecord) -> Option<u64> + Copy {
    // A task without an estimate is taken to be like those that have finished.
    let finished: Vec<_> =
        tasks.iter().filter(|task| task.is_complete).map(|task| task.counters.read).collect();
    let usual = finished.iter().sum::<u64>().checked_div(finished.len() as u64);
    // The optimiser counts up to twice the rows of a key range, which the finished tasks show.
    let known = tasks
        .iter()
        .filter(|task| task.is_complete)
        .filter_map(|task| Some((task.counters.read, task.estimate?)));
    let (read, estimated) = known.fold((1, 1), |sums, task| (sums.0 + task.0, sums.1 + task.1));
    let corrected = move |estimate: u64| (estimate as f64 * read as f64 / estimated as f64) as u64;
    move |task: &TaskRecord| match task.is_complete {
        true => Some(0),
        false => Some(
            task.estimate
                .map(corrected)
                .or(usual)?
                .saturating_sub(task.counters.read)
                .max(task.counters.read / 50 + 1),
        ),
    }
}

/// The share of the rows that is done, from 0 to 1; of the tasks while their rows cannot be told.
pub fn share_done(tasks: &[TaskRecord]) -> f64 {
    let read: u64 = tasks.iter().map(|task| task.counters.read).sum();
    match tasks.iter().map(rows_left(tasks)).sum::<Option<u64>>() {
        Some(left @ 1..) => read as f64 / (read + left) as f64,
        _ => {
            tasks.iter().filter(|task| task.is_complete).count() as f64 / tasks.len().max(1) as f64
        }
    }
}
