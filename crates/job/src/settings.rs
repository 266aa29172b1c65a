//! `job.setting` and `core`, resolved with DataX's defaults.

use std::time::Duration;

use crate::diagnostic::Diagnostics;
use crate::json::Json;
use crate::node::Node;

const MAX_CHANNELS: u64 = 100_000;

#[derive(Debug, Clone)]
pub struct Settings {
    /// Channels asked for, before the cap at the number of tasks.
    pub channels: usize,
    pub channel_source: ChannelSource,
    pub channels_per_group: usize,
    pub channel_rate: Rate,
    /// Limits on all channels together: `speed.byte` or `speed.record` with no per-channel value.
    pub job_rate: Rate,
    pub error_limit: ErrorLimit,
    pub dry_run: bool,
    pub task_retry: TaskRetry,
    pub report_interval: Duration,
    pub queue_bytes: u64,
    /// Dirty records logged for each task and side; `None` logs them all.
    pub logged_dirty_records: Option<u64>,
}

/// Which keys set the number of channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChannelSource {
    Count,
    Rate(Rate),
}

/// Limits per second; `None` is unlimited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Rate {
    pub bytes: Option<u64>,
    pub records: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorLimit {
    /// The good rows are written, and then any dirty record fails the job.
    Unset,
    Records(u64),
    Fraction(f64),
}

#[derive(Debug, Clone, Copy)]
pub struct TaskRetry {
    pub attempts: u64,
    pub pause: Duration,
}

impl Settings {
    /// DataX's defaults, but with no dirty record allowed.
    pub fn exact(channels: usize) -> Self {
        let problems = Diagnostics::default();
        let unset = Node::root(&Json::Null, &problems);
        Self { channels, error_limit: ErrorLimit::Records(0), ..Self::read(&unset, &unset) }
    }

    /// The most task groups that the job can have. A job that splits into few tasks has fewer.
    pub fn max_groups(&self) -> usize {
        self.channels.div_ceil(self.channels_per_group)
    }

    pub(crate) fn read(job: &Node<'_>, core: &Node<'_>) -> Self {
        let setting = job.section("setting", &["speed", "errorLimit", "dryRun", "keyVersion"]);
        let speed = setting.section("speed", &["channel", "byte", "record"]);
        core.expect_keys(&["container", "transport", "statistics", "dataXServer"]);
        let container = core.section("container", &["job", "taskGroup", "task", "trace", "model"]);
        let job_container =
            container.section("job", &["sleepInterval", "reportInterval", "id", "mode"]);
        let group = container.section("taskGroup", &["channel", "sleepInterval", "reportInterval"]);
        let fail_over = container
            .section("task", &["failOver"])
            .section("failOver", &["maxRetryTimes", "retryIntervalInMsec", "maxWaitInMsec"]);
        let channel = core.section("transport", &["channel", "exchanger", "record"]).section(
            "channel",
            &["speed", "flowControlInterval", "capacity", "byteCapacity", "class"],
        );
        let collector = core
            .section("statistics", &["collector"])
            .section("collector", &["plugin"])
            .section("plugin", &["maxDirtyNumber", "taskClass"]);
        channel.key("capacity").at_least(1);

        let asked = Rate::read(&speed);
        // DolphinScheduler writes a `channel` here, which DataX ignores.
        let channel_rate = Rate::read(&channel.section("speed", &["byte", "record", "channel"]));
        let (channels, channel_source) = count_channels(&speed, asked, channel_rate);
        let milliseconds =
            |node: Node<'_>| Duration::from_millis(node.at_least(0).unwrap_or(10_000));
        let max_dirty = collector.key("maxDirtyNumber").integer(i64::MIN..=i64::MAX).unwrap_or(10);
        Self {
            channels,
            channel_source,
            channels_per_group: group.key("channel").at_least(1).unwrap_or(5).min(MAX_CHANNELS)
                as usize,
            channel_rate,
            job_rate: Rate {
                bytes: asked.bytes.filter(|_| channel_rate.bytes.is_none()),
                records: asked.records.filter(|_| channel_rate.records.is_none()),
            },
            error_limit: ErrorLimit::read(
                &setting.section("errorLimit", &["record", "percentage"]),
            ),
            dry_run: setting.key("dryRun").boolean().unwrap_or(false),
            task_retry: TaskRetry {
                attempts: positive(&fail_over.key("maxRetryTimes")).unwrap_or(1),
                pause: milliseconds(fail_over.key("retryIntervalInMsec")),
            },
            report_interval: milliseconds(job_container.key("reportInterval"))
                .clamp(Duration::from_millis(100), Duration::from_secs(86_400)),
            queue_bytes: channel.key("byteCapacity").at_least(1).unwrap_or(64 << 20),
            // DataX logs one fewer than the key says.
            logged_dirty_records: u64::try_from(max_dirty).ok().map(|max| max.saturating_sub(1)),
        }
    }
}

fn positive(node: &Node<'_>) -> Option<u64> {
    node.integer(i64::MIN..=i64::MAX).filter(|&number| number > 0).map(i64::unsigned_abs)
}

fn count_channels(speed: &Node<'_>, asked: Rate, each: Rate) -> (usize, ChannelSource) {
    let fitting = |all: Option<u64>, each: Option<u64>| Some((all? / each?).max(1));
    let (by_bytes, by_records) =
        (fitting(asked.bytes, each.bytes), fitting(asked.records, each.records));
    let by_count = positive(&speed.key("channel"));
    let (channels, source) = match by_bytes.into_iter().chain(by_records).min() {
        Some(channels) => {
            let rate =
                Rate { bytes: by_bytes.and(asked.bytes), records: by_records.and(asked.records) };
            (channels, ChannelSource::Rate(rate))
        }
        None => (by_count.unwrap_or(1), ChannelSource::Count),
    };
    if channels > MAX_CHANNELS {
        speed.error(format_args!("asks for {channels} channels; the limit is {MAX_CHANNELS}"));
    }
    (channels.min(MAX_CHANNELS) as usize, source)
}

impl Rate {
    /// The share of this rate that falls to `part` of `whole` channels.
    pub fn share(self, part: usize, whole: usize) -> Self {
        let share =
            |all: u64| (u128::from(all) * part as u128 / whole.max(1) as u128).max(1) as u64;
        Self { bytes: self.bytes.map(share), records: self.records.map(share) }
    }

    fn read(speed: &Node<'_>) -> Self {
        Self { bytes: positive(&speed.key("byte")), records: positive(&speed.key("record")) }
    }
}

impl ErrorLimit {
    fn read(limit: &Node<'_>) -> Self {
        let percentage = limit.key("percentage");
        let fraction = percentage.trimmed().and_then(|text| {
            let fraction = text.parse().ok().filter(|number| (0.0..=1.0).contains(number));
            let remedy =
                || format!("is \"{text}\"; give a fraction from 0 to 1, such as 0.02 for 2%");
            percentage.accept(fraction.ok_or_else(remedy))
        });
        match (limit.key("record").at_least(0), fraction) {
            (Some(records), _) => Self::Records(records),
            (None, Some(fraction)) => Self::Fraction(fraction),
            (None, None) => Self::Unset,
        }
    }
}
