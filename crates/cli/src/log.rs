//! Log lines in DataX's layout: `time [thread] LEVEL Logger - message`.

use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;

use datax_engine::data::Formats;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

static JOB_ZONE: OnceLock<TimeZone> = OnceLock::new();

pub fn start(level: &str, on_stdout: bool) {
    let level = level.parse().unwrap_or(LevelFilter::INFO);
    let level = if on_stdout { level } else { level.min(LevelFilter::WARN) };
    let writer =
        if on_stdout { BoxMakeWriter::new(io::stdout) } else { BoxMakeWriter::new(io::stderr) };
    // Our loggers have Java's capitalised names; the drivers' own lines could show a password.
    let ours = filter_fn(move |line| {
        *line.level() <= level && line.target().starts_with(char::is_uppercase)
    });
    let layer = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .event_format(DataxLayout)
        .with_writer(writer);
    tracing_subscriber::registry().with(layer.with_filter(ours)).init();
}

/// As in Java, times are shown in the job's `common.column.timeZone`.
pub fn use_zone(zone: &TimeZone) {
    JOB_ZONE.get_or_init(|| zone.clone());
}

pub fn wall_clock(at: Timestamp) -> jiff::civil::DateTime {
    JOB_ZONE.get().unwrap_or(&Formats::DEFAULT_ZONE).to_datetime(at)
}

/// Prints without a prefix. A reader that has closed the pipe is no reason to fail a job.
pub fn print(text: impl fmt::Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

struct DataxLayout;

impl<S, N> FormatEvent<S, N> for DataxLayout
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let now = wall_clock(Timestamp::now());
        let thread = std::thread::current();
        let thread = thread
            .name()
            .map_or("main", |name| if name.starts_with("tokio") { "channel" } else { name });
        let (level, logger) = (event.metadata().level().as_str(), event.metadata().target());
        write!(
            line,
            "{} [{thread}] {level:<5} {logger} - ",
            now.strftime("%Y-%m-%d %H:%M:%S%.3f")
        )?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
