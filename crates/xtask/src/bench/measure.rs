//! Time, CPU and memory of one copy.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use datax_testdb::Server;
use serde::Serialize;
use wait4::Wait4;

/// The kernel reports a process's CPU time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

/// The figures of one copy. `None` is a figure that cannot be measured here.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Sample {
    pub wall_seconds: f64,
    pub client_cpu_seconds: Option<f64>,
    pub source_cpu_seconds: Option<f64>,
    pub target_cpu_seconds: Option<f64>,
    pub peak_memory_mb: Option<f64>,
    /// The part of this machine's CPU time that its hypervisor gave to others.
    pub stolen_share: Option<f64>,
    pub exact: bool,
}

/// Times `work`, which returns the client's own figures. The `servers` are the source and the target.
pub fn measure(servers: [&Server; 2], work: impl FnOnce() -> Result<Sample>) -> Result<Sample> {
    let server_cpu = || servers.map(|server| cpu_seconds(server.process_id()?));
    let machine_times = || std::fs::read_to_string("/proc/stat").unwrap_or_default();
    let (times_before, cpu_before, started) = (machine_times(), server_cpu(), Instant::now());
    let client = work()?;
    let wall_seconds = started.elapsed().as_secs_f64();
    let cpu_after = server_cpu();
    let used = |side: usize| Some(cpu_after[side]? - cpu_before[side]?);
    Ok(Sample {
        wall_seconds,
        source_cpu_seconds: used(0),
        target_cpu_seconds: used(1),
        stolen_share: stolen_share(&times_before, &machine_times()),
        ..client
    })
}

/// CPU covers the command's children too; memory is that of the largest process among them.
pub fn run_client(mut command: Command, scratch: &Path) -> Result<Sample> {
    let log_path = scratch.join("client.log");
    let log = std::fs::File::create(&log_path)?;
    let used =
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?.wait4()?;
    let last_words = || {
        let log =
            String::from_utf8_lossy(&std::fs::read(&log_path).unwrap_or_default()).into_owned();
        log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().to_owned()
    };
    ensure!(used.status.success(), "failed ({}): {:.200}", used.status, last_words());
    Ok(Sample {
        client_cpu_seconds: Some((used.rusage.utime + used.rusage.stime).as_secs_f64()),
        peak_memory_mb: Some(used.rusage.maxrss as f64 / 1e6),
        ..Sample::default()
    })
}

fn cpu_seconds(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let user_and_system = status.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS_PER_SECOND)).sum()
}

/// The share of CPU time stolen between two readings of `/proc/stat`, whose first line has steal as
/// its eighth figure.
fn stolen_share(before: &str, after: &str) -> Option<f64> {
    let ticks = |text: &str| -> Option<Vec<f64>> {
        text.split_whitespace().skip(1).take(8).map(|figure| figure.parse().ok()).collect()
    };
    let (before, after) = (ticks(before)?, ticks(after)?);
    let total = after.iter().sum::<f64>() - before.iter().sum::<f64>();
    let stolen = after.get(7)? - before.get(7)?;
    (total > 0.0).then(|| stolen / total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steal_is_a_share_of_the_time_between_two_readings() {
        let before = "cpu  100 0 50 800 10 0 5 35 7 0\ncpu0 1 2 3";
        let after = "cpu  200 0 80 820 10 0 5 85 9 0\ncpu0 4 5 6";
        assert_eq!(stolen_share(before, after), Some(0.25));
        assert_eq!(stolen_share(before, before), None);
        assert_eq!(stolen_share("", ""), None);
    }
}
