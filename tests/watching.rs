//! What a run shows: bars, its ending, reports, metrics and JSON logs.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{DatabasePair, KEYED, Outcome, datax};

const HOSTILE: &str = "</td><script>alert(1)</script>";

/// 200 rows, of which one does not fit the target.
fn pair() -> DatabasePair {
    let pair = DatabasePair::inserting();
    pair.create_unlike(KEYED, "id INT PRIMARY KEY, v VARCHAR(9)");
    pair.fill(200, &format!("n, IF(n = 7, '{HOSTILE}', n)"));
    pair
}

/// Runs `flag FILE`, and reads the file.
fn written(flag: &str, name: &str, run: impl FnOnce(&[&str]) -> Outcome) -> String {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    run(&[flag, path.to_str().unwrap()]);
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn the_report_tells_of_success_and_of_failure() {
    let pair = pair();
    let job = pair.job().tolerant().writer(json!({"preSql": ["truncate t"]}));
    let text = written("--report", "r.json", |flags| {
        job.command(flags).counts(200, 1).says("Moved 199 rows")
    });
    assert!(!text.contains(&pair.target.address.password));
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&report["version"], &report["status"]), (&json!(1), &json!("succeeded")));
    assert_eq!(
        (&report["totals"]["written"], &report["totals"]["dirty"]),
        (&json!(199), &json!(1))
    );
    let buckets = report["throughput"].as_array().unwrap();
    assert_eq!(buckets.iter().map(|bucket| bucket["rows"].as_u64().unwrap()).sum::<u64>(), 199);
    assert_eq!(report["tasks"][0]["attempts"][0]["channel"], 0);
    assert!(report["dirtySamples"][0].to_string().contains(HOSTILE));

    let failing = |flags: &[&str]| job.command(&[flags, &["--verify"]].concat()).fails();
    let report: Value = serde_json::from_str(&written("--report", "r.json", failing)).unwrap();
    assert_eq!(
        (&report["status"], &report["verification"]["passed"]),
        (&json!("failed"), &json!(false))
    );
    let page = written("--report", "r.html", failing);
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script"), "{page}");
    assert!(page.matches("<svg").count() >= 2 && !page.contains("src="));

    let broken = job.clone().writing(json!({"table": ["missing"]}));
    assert!(
        written("--report", "r.json", |flags| broken.command(flags).fails()).contains("missing")
    );
    job.command(&["--report", "/nonexistent/r.json"]).fails().says("--report: cannot write");
}

#[test]
fn the_ending_names_a_rate_limit_or_a_slow_side() {
    let pair = DatabasePair::inserting();
    pair.create(KEYED);
    pair.fill(20, "n, n");
    let job = pair.job().writer(json!({"preSql": ["truncate t"]}));
    let limited = job.clone().with("/job/setting/speed", json!({"record": 10}));
    limited.run().says("The rate limit held it back").says("Most likely to help: raise or remove");
    job.clone()
        .queries(&["SELECT * FROM t WHERE SLEEP(0.1) = 0"])
        .run()
        .says("The source held it back");
    pair.at_target("CREATE TRIGGER slow BEFORE INSERT ON t FOR EACH ROW SET @idle = SLEEP(0.1)");
    job.run().says("The target held it back");
}

#[test]
fn metrics_and_json_logs_carry_the_counts() {
    let pair = pair();
    let metrics = written("--metrics-file", "job.prom", |flags| {
        let outcome =
            pair.job().tolerant().command(&[flags, &["--log-format", "json"]].concat()).succeeds();
        let lines: Vec<Value> =
            outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(lines.iter().any(|line| line["read"] == 200 && line["dirty"] == 1));
        outcome
    });
    for (name, value) in
        [("success", 1), ("running", 0), ("rows_written_total", 199), ("rows_dirty_total", 1)]
    {
        assert!(
            metrics.contains(&format!("\ndatax_{name}{{datax_job=\"standard input\"}} {value}\n")),
            "{metrics}"
        );
    }
}

#[test]
#[ignore = "needs Python"]
fn a_terminal_gets_bars_and_a_pipe_plain_lines() {
    let pair = DatabasePair::loading();
    pair.create(KEYED);
    pair.fill(200, "n, n");
    let on_terminal = |no_color: &str| {
        let mut command = Command::new("python3");
        command.args([
            "-c",
            "import pty, sys; pty.spawn(sys.argv[1:])",
            env!("CARGO_BIN_EXE_datax-rs"),
            "copy",
        ]);
        command.args([&pair.source.url(), &pair.target.url(), "--if-exists", "truncate"]);
        command
            .env("TERM", "xterm")
            .env_remove("NO_COLOR")
            .envs((!no_color.is_empty()).then_some(("NO_COLOR", no_color)));
        Outcome::from(command.output().unwrap())
            .says("group 0")
            .says("200 rows,")
            .says("rows/s, done")
            .never_says("Percentage")
    };
    on_terminal("").says("\x1b[32m");
    on_terminal("1").never_says("\x1b[32m");
    pair.copy(&["--if-exists", "truncate"])
        .says("Copied 200 rows (980B), 100% of the work")
        .never_says("\x1b");
}

#[test]
fn a_closed_pipe_does_not_stop_the_rows() {
    let pair = pair();
    let mut child = pair.job().tolerant().start();
    drop(child.stdout.take());
    Outcome::from(child).succeeds().never_says("panicked");
    assert_eq!(pair.at_target("SELECT COUNT(*) FROM t"), "199");
}

#[test]
fn help_has_examples_and_shells_get_completions() {
    let answer =
        |arguments: &[&str]| Outcome::from(datax().args(arguments).output().unwrap()).succeeds();
    answer(&["--help"]).says("Examples:");
    answer(&["copy", "--help"]).says("--incremental updated_at");
    for shell in ["bash", "zsh", "fish"] {
        answer(&["completions", shell]).says("if-exists");
    }
}

#[test]
fn a_commands_help_shows_only_its_own_flags() {
    let answer = |arguments: &[&str]| Outcome::from(datax().args(arguments).output().unwrap());
    let mut help = answer(&["copy", "--help"]).succeeds().says("--resume").says("--report");
    for flag in ["--params", "--jvm", "--reader", "--all-content", "--create-table"] {
        help = help.never_says(flag);
    }
    answer(&["plan", "--help"]).says("--params").never_says("--dirty-file");
}

#[test]
fn log_lines_follow_the_host_and_the_summary_the_job() {
    let pair = DatabasePair::loading();
    pair.create(KEYED);
    let outcome = Outcome::from(pair.job().start_with(datax().env("TZ", "UTC"))).succeeds();
    let hour = |pattern: &str| -> u32 {
        let found = regex::Regex::new(pattern).unwrap().captures(&outcome.stdout).unwrap();
        found[1].parse::<u32>().unwrap() * 60 + found[2].parse::<u32>().unwrap()
    };
    let (line, summary) = (hour(r"^\S+ (\d\d):(\d\d)"), hour(r"任务启动时刻.* (\d\d):(\d\d):"));
    // A minute may end between the two.
    assert!((479..=480).contains(&((summary + 1440 - line) % 1440)), "{}", outcome.stdout);
}

#[test]
fn a_piped_log_counts_the_rows_of_unfinished_tasks() {
    let pair = DatabasePair::loading();
    pair.create(KEYED);
    pair.fill(300, "n, n");
    pair.at_source("ANALYZE TABLE t");
    let job = pair.job().with("/job/setting/speed", json!({"record": 100}));
    let job = job.with("", json!({"core": {"container": {"job": {"reportInterval": 1000}}}}));
    let log = job.run().counts(300, 0).says("Percentage 100.00%").stdout;
    assert!(regex::Regex::new(r"Percentage [1-9]\d\.").unwrap().is_match(&log), "{log}");
}
