//! The report as one page. It has no script and loads nothing, and maud escapes all text.

use std::collections::BTreeSet;

use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

use super::ending;
use super::journal::Journal;

/// Both charts share one time axis, in these units of their view box.
const LEFT: f64 = 150.0;
const PLOT_WIDTH: f64 = 810.0;
const CHART_HEIGHT: f64 = 160.0;
const LANE_HEIGHT: f64 = 20.0;
const MARGIN: f64 = 10.0;

pub fn html(journal: &Journal) -> String {
    let status = journal.status();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "datax-rs: " (journal.title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (journal.title) ": " span class=(status) { (status) } }
                p.faint { "datax-rs " (env!("CARGO_PKG_VERSION")) ", started " (journal.started_at.strftime("%F %T UTC")) }
                (summary(journal))
                h2 { "Verification" }
                @if journal.verifications.is_empty() { p.faint { "None was run; --verify asks for one." } }
                @for outcome in &journal.verifications {
                    @match outcome {
                        Ok(verification) => @for line in verification.lines() { p.succeeded { (line) } },
                        Err(differences) => pre.failed { (differences) },
                    }
                }
                @if !journal.tasks.is_empty() {
                    h2 { "Throughput" } (throughput(journal))
                    h2 { "Timeline of tasks" } (timeline(journal))
                    h2 { "Dirty records" } (dirty_samples(journal))
                    h2 { "Targets" }
                    table {
                        tr { th { "Target" } th.count { "Rows written" } }
                        @for (name, rows) in journal.targets() { tr { td { (name) } td.count { (HumanCount(rows)) } } }
                    }
                }
            }
        }
    };
    page.into_string()
}

fn summary(journal: &Journal) -> Markup {
    html! {
        @if let Some(Err(error)) = &journal.outcome { pre.failed { (error) } }
        @for line in journal.created.iter().chain(&ending::moved(journal)).chain(&ending::positions(journal)) { p { (line) } }
        @if let Some(bottleneck) = ending::bottleneck(journal) { p { (bottleneck.sentence) " Most likely to help: " (bottleneck.advice) "." } }
        @for (heading, notes) in [("Lost", &journal.remarks.lost), ("Adapted", &journal.remarks.adapted)] {
            @if !notes.is_empty() {
                h2 { "Left out or changed: " (heading) }
                ul { @for note in notes { li { (note) } } }
            }
        }
        @if let Some(line) = super::remarks::losses(&journal.remarks, journal.copy_kind) { p.failed { (line) } }
    }
}

fn throughput(journal: &Journal) -> Markup {
    let (axis, width) = (TimeAxis::of(journal), journal.throughput.width().as_secs_f64());
    let max = journal.throughput.buckets().map(|(_, rows)| rows).max().unwrap_or(0).max(1) as f64;
    let plot = html! {
        @for share in [0.0, 0.5, 1.0] {
            @let y = MARGIN + CHART_HEIGHT * (1.0 - share);
            line x1=(LEFT) x2=(LEFT + PLOT_WIDTH) y1=(y) y2=(y) {}
            text x=(LEFT - 8.0) y=(y + 4.0) text-anchor="end" { (HumanCount((max * share / width) as u64)) " rows/s" }
        }
        @for (start, rows) in journal.throughput.buckets() {
            @let height = (CHART_HEIGHT * rows as f64 / max).round();
            rect x=(axis.x(start)) width=(axis.width(start, start + width)) y=(MARGIN + CHART_HEIGHT - height) height=(height) {
                title { (start) " s: " (HumanCount((rows as f64 / width) as u64)) " rows/s" }
            }
        }
    };
    axis.frame("Rows written each second", CHART_HEIGHT, plot)
}

fn timeline(journal: &Journal) -> Markup {
    let axis = TimeAxis::of(journal);
    let attempts = || {
        journal
            .tasks
            .iter()
            .flat_map(|task| task.attempts.iter().map(move |attempt| (task, attempt)))
    };
    let lanes = Vec::from_iter(
        attempts().map(|(task, attempt)| (task.group, attempt.channel)).collect::<BTreeSet<_>>(),
    );
    let top = |lane: (usize, usize)| {
        MARGIN + lanes.binary_search(&lane).unwrap_or(0) as f64 * LANE_HEIGHT
    };
    let plot = html! {
        @for &(group, channel) in &lanes {
            text x=(LEFT - 8.0) y=(top((group, channel)) + 12.0) text-anchor="end" { "group " (group) ", channel " (channel) }
        }
        @for (task, attempt) in attempts() {
            @let (start, end) = (attempt.start.as_secs_f64(), attempt.end.unwrap_or(journal.elapsed()).as_secs_f64());
            @let is_last = task.attempts.last().is_some_and(|last| std::ptr::eq(last, attempt));
            rect.unfinished[!(task.is_complete && is_last)] x=(axis.x(start)) width=(axis.width(start, end)) y=(top((task.group, attempt.channel))) height=(LANE_HEIGHT - 4.0) {
                title { "Task " (task.id) ": " (HumanCount(task.counters.written())) " rows to " (task.writes) (format!(" in {:.2} s", end - start)) }
            }
        }
    };
    html! {
        (axis.frame("Tasks on each channel", lanes.len() as f64 * LANE_HEIGHT, plot))
        p.faint { "Point at a task to name it. Red ones did not finish." }
    }
}

fn dirty_samples(journal: &Journal) -> Markup {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    html! {
        @if journal.dirty_samples.is_empty() { p.faint { "None in this run." } } @else {
            p.faint { "The first " (journal.dirty_samples.len()) "; --dirty-file keeps them all." }
            table {
                tr { th { "Task" } th { "Reason" } th { "Row" } }
                @for sample in &journal.dirty_samples {
                    tr {
                        td { (sample["task"]) }
                        td { (text(&sample["reason"])) }
                        td { @for cell in sample["columns"].as_array().into_iter().flatten() {
                            div {
                                span.faint { (text(&cell["name"])) " " }
                                @if let Some(hex) = cell.get("hex") { "0x" (text(hex)) } @else { (text(&cell["value"])) }
                            }
                        } }
                    }
                }
            }
        }
    }
}

struct TimeAxis {
    seconds: f64,
}

impl TimeAxis {
    fn of(journal: &Journal) -> Self {
        Self { seconds: journal.elapsed().as_secs_f64() }
    }

    fn x(&self, seconds: f64) -> f64 {
        ((LEFT + PLOT_WIDTH * (seconds / self.seconds).min(1.0)) * 10.0).round() / 10.0
    }

    /// Leaves a gap, so that neighbours can be told apart.
    fn width(&self, start: f64, end: f64) -> String {
        format!("{:.1}", (self.x(end) - self.x(start) - 1.0).max(0.6))
    }

    fn frame(&self, label: &str, height: f64, plot: Markup) -> Markup {
        let digits = if self.seconds < 20.0 { 2 } else { 0 };
        html! {
            svg role="img" aria-label=(label) viewBox=(format!("0 0 {} {}", LEFT + PLOT_WIDTH + 30.0, height + 3.0 * MARGIN)) {
                @for at in (0..=4).map(|quarter| self.seconds * f64::from(quarter) / 4.0) {
                    line x1=(self.x(at)) x2=(self.x(at)) y1=(MARGIN) y2=(MARGIN + height) {}
                    text x=(self.x(at)) y=(height + 2.7 * MARGIN) text-anchor="middle" { (format!("{at:.digits$} s")) }
                }
                (plot)
            }
        }
    }
}
