//! A run's metrics in Prometheus's text format, for node_exporter's textfile collector.

use super::journal::Journal;

pub fn metrics(journal: &Journal) -> String {
    let totals = journal.totals();
    let complete = journal.tasks.iter().filter(|task| task.is_complete).count();
    let all = [
        ("running", "1 until the run ends.", f64::from(journal.outcome.is_none())),
        (
            "success",
            "1 once the run has succeeded.",
            f64::from(matches!(journal.outcome, Some(Ok(())))),
        ),
        (
            "start_time_seconds",
            "When the run started, since 1970.",
            journal.started_at.as_second() as f64,
        ),
        (
            "timestamp_seconds",
            "When these metrics were written, since 1970.",
            jiff::Timestamp::now().as_second() as f64,
        ),
        ("duration_seconds", "How long it has run.", journal.elapsed().as_secs_f64()),
        ("tasks", "Tasks in its plan.", journal.tasks.len() as f64),
        ("tasks_complete", "Tasks whose rows are all committed.", complete as f64),
        ("rows_read_total", "Rows written or dirty.", totals.read as f64),
        ("rows_written_total", "Rows committed to the target.", totals.written() as f64),
        ("rows_dirty_total", "Rows that could not be written.", totals.dirty as f64),
        ("rows_filtered_total", "Rows that a transformer dropped.", totals.filtered as f64),
        ("read_bytes_total", "Bytes read, by DataX's measure.", totals.read_bytes as f64),
        (
            "reader_wait_seconds_total",
            "Time that writers waited for readers.",
            totals.waited_for_reader.as_secs_f64(),
        ),
        (
            "writer_wait_seconds_total",
            "Time that readers waited for writers.",
            totals.waited_for_writer.as_secs_f64(),
        ),
        (
            "rate_limit_wait_seconds_total",
            "Time that channels waited for a rate limit.",
            journal.held_by_rate.as_secs_f64(),
        ),
        (
            "busy_server_wait_seconds_total",
            "Time that channels paused for a busy server.",
            journal.held_by_load.as_secs_f64(),
        ),
    ];
    // Prometheus keeps the label `job` for itself.
    let label = journal.title.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let lines = |(name, help, value): (&str, &str, f64)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!(
            "# HELP datax_{name} {help}\n# TYPE datax_{name} {kind}\ndatax_{name}{{datax_job=\"{label}\"}} {value}\n"
        )
    };
    let following = journal.following.iter().flat_map(|progress| {
        [
            (
                "follow_lag_seconds",
                "The age of the oldest change that is not applied.",
                progress.lag_seconds,
            ),
            ("follow_rows_total", "Changes of rows applied.", progress.rows as f64),
            (
                "follow_stale_tables",
                "Tables that await repair.",
                progress.stale_tables.len() as f64,
            ),
        ]
    });
    all.into_iter().chain(following).map(lines).collect()
}
