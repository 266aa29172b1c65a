//! Progress bars for the job and each task group, on a terminal.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{
    FormattedDuration, HumanCount, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle,
};

use super::journal::TaskRecord;

pub const REDRAW: Duration = Duration::from_millis(200);
/// More would not fit a screen, and each takes a pass over all tasks to draw.
const MAX_GROUP_BARS: usize = 40;
const STEPS: u64 = 1000;
const TEMPLATE: &str = "{prefix:8} {bar:18.green/dim} {percent:>3}% {wide_msg}";

pub struct Bars {
    /// Each bar with its group, or none for the job, and the rows that it had at the start.
    bars: Vec<(Option<usize>, u64, ProgressBar)>,
    started: Instant,
}

impl Bars {
    pub fn are_possible() -> bool {
        std::io::stdout().is_terminal()
            && !crate::log::is_json()
            && std::env::var("TERM").as_deref() != Ok("dumb")
    }

    pub fn show(tasks: &[TaskRecord]) -> Self {
        // indicatif's own target would draw nothing under NO_COLOR.
        let terminal =
            ProgressDrawTarget::term_like_with_hz(Box::new(console::Term::buffered_stdout()), 20);
        let all = MultiProgress::with_draw_target(terminal);
        let style =
            ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        let groups: std::collections::BTreeSet<_> =
            tasks.iter().map(|task| Some(task.group)).collect();
        let bar = |group: Option<usize>| {
            let prefix = group.map_or("job".to_owned(), |id| format!("group {id}"));
            let bar =
                all.add(ProgressBar::new(STEPS).with_style(style.clone()).with_prefix(prefix));
            (group, of_group(tasks, group).map(|task| task.counters.read).sum(), bar)
        };
        let shown = if groups.len() <= MAX_GROUP_BARS { groups.len() } else { 0 };
        let bars = std::iter::once(None).chain(groups.into_iter().take(shown)).map(bar).collect();
        crate::log::set_bars(Some(all));
        Self { bars, started: Instant::now() }
    }

    pub fn draw(&self, tasks: &[TaskRecord]) {
        let remaining = super::progress::rows_left(tasks);
        for (group, carried_over, bar) in &self.bars {
            let rows: u64 = of_group(tasks, *group).map(|task| task.counters.read).sum();
            let left: Option<u64> = of_group(tasks, *group).map(remaining).sum();
            let rate =
                rows.saturating_sub(*carried_over) as f64 / self.started.elapsed().as_secs_f64();
            let time = match left
                .and_then(|left| Duration::try_from_secs_f64((left as f64 / rate).ceil()).ok())
            {
                _ if left == Some(0) => "done".to_owned(),
                Some(time) => format!("{} left", FormattedDuration(time)),
                None => "time left unknown".to_owned(),
            };
            if !bar.is_finished() {
                bar.set_position(
                    left.map_or(0, |left| (rows * STEPS).checked_div(rows + left).unwrap_or(STEPS)),
                );
                bar.set_message(format!(
                    "{} rows, {} rows/s, {time}",
                    HumanCount(rows),
                    HumanCount(rate as u64)
                ));
            }
            if left == Some(0) {
                bar.abandon();
            }
        }
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.bars.iter().for_each(|(.., bar)| bar.abandon());
        crate::log::set_bars(None);
        crate::log::print("");
    }
}

fn of_group(tasks: &[TaskRecord], group: Option<usize>) -> impl Iterator<Item = &TaskRecord> {
    tasks.iter().filter(move |task| group.is_none_or(|id| id == task.group))
}
