//! The benchmark's figures, as a table and as JSON.

use clap::ValueEnum;
use serde::Serialize;

use super::contender::Contender;
use super::link::Link;
use super::measure::Sample;
use super::shape::Shape;

/// Above this share of stolen CPU time, a run's wall time says more of the host than of the copy.
pub const DISTURBING_STEAL: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Settings {
    /// A 4 GB buffer pool and no binary log
    Tuned,
    /// As shipped. local_infile is on only for the contenders that use it
    Stock,
    #[value(skip)]
    Given,
}

#[derive(Serialize)]
pub struct Scenario {
    pub shape: Shape,
    pub rows: u64,
    /// `None` leaves them to each tool.
    pub channels: Option<u64>,
    pub settings: Settings,
    #[serde(flatten)]
    pub link: Link,
    pub entries: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    pub contender: Contender,
    /// Why the contender did not run, or how it failed.
    pub absent: Option<String>,
    pub has_failed: bool,
    pub samples: Vec<Sample>,
}

impl Entry {
    pub fn is_exact(&self) -> bool {
        !self.has_failed && self.samples.iter().all(|sample| sample.exact)
    }

    fn sorted(&self, figure: fn(&Sample) -> Option<f64>) -> Vec<f64> {
        let mut figures: Vec<_> =
            self.samples.iter().filter(|_| self.absent.is_none()).filter_map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    }

    fn median(&self, figure: fn(&Sample) -> Option<f64>) -> Option<f64> {
        let figures = self.sorted(figure);
        Some((figures.get(figures.len() / 2)? + figures.get((figures.len() - 1) / 2)?) / 2.0)
    }

    pub fn seconds(&self) -> Option<f64> {
        self.median(|sample| Some(sample.wall_seconds))
    }

    /// The shortest and the longest time.
    pub fn spread(&self) -> Option<(f64, f64)> {
        let times = self.sorted(|sample| Some(sample.wall_seconds));
        Some((*times.first()?, *times.last()?))
    }
}

pub fn seconds_text(seconds: f64) -> String {
    format!("{seconds:.*}", if seconds < 1.0 { 3 } else { 2 })
}

impl Scenario {
    pub fn title(&self) -> String {
        let channels = self.channels.map_or("default".to_owned(), |count| count.to_string());
        let settings = format!("{:?}", self.settings).to_lowercase();
        format!(
            "{}: {} rows, channels: {channels}, {settings} servers{}",
            self.shape.name(),
            self.rows,
            self.link.remark()
        )
    }

    /// The scenario's figures as a Markdown table: medians, but the highest peak of memory.
    pub fn table(&self) -> String {
        let [floor, ours] = [Contender::Floor, Contender::DataxRs].map(|contender| {
            self.entries.iter().find(|entry| entry.contender == contender).and_then(Entry::seconds)
        });
        let headings = [
            "Method",
            "Wall s",
            "Spread s",
            "Over floor",
            "Over ours",
            "Rows/s",
            "Client CPU s",
            "Source CPU s",
            "Target CPU s",
            "Peak MB",
            "Exact",
        ];
        let mut rows = vec![headings.map(str::to_owned)];
        let mut notes = String::new();
        for entry in &self.entries {
            let label = entry.contender.label();
            let (Some(seconds), Some((min, max))) = (entry.seconds(), entry.spread()) else {
                notes +=
                    &format!("{label}: n/a, {}\n", entry.absent.as_deref().unwrap_or_default());
                continue;
            };
            let show = |figure: Option<f64>, digits: usize| {
                figure.map_or("n/a".to_owned(), |figure| format!("{figure:.digits$}"))
            };
            rows.push([
                label.replace('|', "\\|"),
                seconds_text(seconds),
                format!("{}-{}", seconds_text(min), seconds_text(max)),
                show(floor.map(|floor| seconds / floor), 2),
                show(ours.map(|ours| seconds / ours), 2),
                show(Some(self.rows as f64 / seconds), 0),
                show(entry.median(|sample| sample.client_cpu_seconds), 2),
                show(entry.median(|sample| sample.source_cpu_seconds), 1),
                show(entry.median(|sample| sample.target_cpu_seconds), 1),
                show(entry.sorted(|sample| sample.peak_memory_mb).last().copied(), 0),
                if entry.is_exact() { "yes" } else { "NO" }.to_owned(),
            ]);
        }
        let samples = self.entries.iter().flat_map(|entry| &entry.samples);
        let stolen = samples.filter_map(|sample| sample.stolen_share).fold(0.0, f64::max);
        if stolen > DISTURBING_STEAL {
            notes += &format!(
                "The hypervisor took up to {:.0}% of a run's CPU time; repeat on a quiet host.\n",
                stolen * 100.0
            );
        }
        let widths: [usize; 11] =
            std::array::from_fn(|at| rows.iter().map(|row| row[at].len()).max().unwrap_or(0));
        rows.insert(1, widths.map(|width| "-".repeat(width)));
        let line = |row: &[String; 11]| {
            row.iter()
                .zip(widths)
                .map(|(cell, width)| format!("| {cell:width$} "))
                .collect::<String>()
                + "|\n"
        };
        format!("{}\n\n{}{notes}", self.title(), rows.iter().map(line).collect::<String>())
    }
}
