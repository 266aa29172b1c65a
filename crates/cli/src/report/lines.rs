//! Progress lines, and DataX's summary. A job's are DataX's to the letter, as schedulers parse them.

use std::time::Duration;

use datax_engine::api::Counters;
use indicatif::HumanCount;
use jiff::Timestamp;

/// Speeds cover the `seconds` since `earlier`; `done` is the share of the work finished.
pub fn progress(
    now: &Counters,
    earlier: &Counters,
    seconds: f64,
    done: f64,
    has_transformers: bool,
) -> String {
    let rate = |now: u64, earlier: u64| (now.saturating_sub(earlier) as f64 / seconds) as u64;
    let transformers = format!(
        "Transfermor Success {} records | Transformer Error {} records | Transformer Filter {} records | \
         Transformer usedTime {:.3}s | ",
        now.transformed,
        now.transformer_failed,
        now.filtered,
        now.transformer_time.as_secs_f64()
    );
    format!(
        "Total {} records, {} bytes | Speed {}/s, {} records/s | Error {} records, {} bytes |  \
         All Task WaitWriterTime {:.3}s |  All Task WaitReaderTime {:.3}s | {}Percentage {:.2}%",
        now.read,
        now.read_bytes,
        size(rate(now.read_bytes, earlier.read_bytes)),
        rate(now.read, earlier.read),
        now.dirty,
        now.dirty_bytes,
        now.waited_for_writer.as_secs_f64(),
        now.waited_for_reader.as_secs_f64(),
        if has_transformers { &transformers } else { "" },
        done * 100.0
    )
}

/// A copy is no DataX job, so its progress line is plain English.
pub fn copy_progress(now: &Counters, earlier: &Counters, seconds: f64, done: f64) -> String {
    let rate = (now.read.saturating_sub(earlier.read) as f64 / seconds) as u64;
    let (rows, size, percent) = (HumanCount(now.read), size(now.read_bytes), done * 100.0);
    format!(
        "Copied {rows} rows ({size}), {percent:.0}% of the work, at {} rows/s.",
        HumanCount(rate)
    )
}

pub fn summary(
    totals: &Counters,
    started: Timestamp,
    ended: Timestamp,
    transfer: Duration,
) -> String {
    let clock = |at| crate::log::summary_clock(at).strftime("%Y-%m-%d %H:%M:%S").to_string();
    // Java divides by whole seconds, which would overstate the speed of a job this short.
    let rate = |amount: u64| (amount as f64 / transfer.as_secs_f64().max(1.0)) as u64;
    let mut rows = vec![
        ("任务启动时刻", clock(started)),
        ("任务结束时刻", clock(ended)),
        ("任务总计耗时", format!("{}s", ended.duration_since(started).as_secs())),
        ("任务平均流量", format!("{}/s", size(rate(totals.read_bytes)))),
        ("记录写入速度", format!("{}rec/s", rate(totals.read))),
        ("读出记录总数", totals.read.to_string()),
        ("读写失败总数", totals.dirty.to_string()),
    ];
    if totals.transformed + totals.transformer_failed > 0 {
        rows.extend([
            ("Transformer成功记录总数", totals.transformed.to_string()),
            ("Transformer失败记录总数", totals.transformer_failed.to_string()),
            ("Transformer过滤记录总数", totals.filtered.to_string()),
        ]);
    }
    rows.iter().map(|(label, value)| format!("\n{label:<26}: {value:>19}")).collect()
}

pub fn size(bytes: u64) -> String {
    let units = [("TB", 40), ("GB", 30), ("MB", 20), ("KB", 10)];
    match units.into_iter().find(|&(_, shift)| bytes >> shift > 0) {
        Some((unit, shift)) => format!("{:.2}{unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes}B"),
    }
}
