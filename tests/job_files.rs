//! Job files, variables, passwords and JDBC parameters as people write them.

use std::time::Duration;

use datax_testdb::Proxy;
use serde_json::json;

use crate::support::{DatabasePair, Job, Outcome, User, datax};

const STREAM: &str = r#"{"job": {"content": [{
    "reader": {"name": "streamreader", "parameter": {"sliceRecordCount": 1, "column": [{"value": "${word}"}]}},
    "writer": {"name": "streamwriter", "parameter": {}}}]}}"#;

fn run_file(content: impl AsRef<[u8]>, arguments: &[&str]) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    datax().arg(file.path()).args(arguments).output().unwrap().into()
}

fn stream_job() -> Job {
    Job(serde_json::from_str(&STREAM.replace("${word}", "hello")).unwrap())
}

#[test]
fn a_file_saved_on_windows_runs_and_one_in_another_encoding_is_named() {
    run_file(
        format!("\u{feff}# 作业\r\n{}\r\n", STREAM.replace('\n', "\r\n")),
        &["-p", "-Dword=你好"],
    )
    .counts(1, 0)
    .says("\n你好\n");
    let utf16: Vec<u8> =
        format!("\u{feff}{STREAM}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    run_file(utf16, &[]).fails().says("not UTF-8");
}

#[test]
fn an_unset_variable_is_named() {
    run_file(STREAM, &[]).fails().says("line 2: ${word} is unset or blank");
    run_file(STREAM.replace(": 1,", ": ${count},"), &[])
        .fails()
        .says("${count} is unset or blank")
        .says("line 2, column");
}

#[test]
fn bad_usage_exits_2_and_an_unreadable_job_1() {
    let run = |arguments: &[&str]| Outcome::from(datax().args(arguments).output().unwrap());
    run(&[]).exits(2).says("give a job file");
    run(&["--nope", "job.json"]).exits(2);
    run(&["job.json", "-p", "-Da=1", "-Dpassword=hunter2"]).exits(2).never_says("hunter2");
    run(&["no-such-job.json"]).fails().says("no-such-job.json: cannot be read");
    run(&["https://user:hunter2@127.0.0.1:1/job.json"])
        .fails()
        .says("pipe it in")
        .never_says("hunter2");
}

#[test]
fn unsupported_plugins_are_refused_with_the_supported_ones() {
    run_file(STREAM.replace("streamwriter", "oraclewriter"), &[])
        .fails()
        .says("job.content[0].writer.name: oraclewriter is not supported; use one of mysqlwriter, streamwriter");
}

#[test]
fn several_entries_run_only_if_all_are_asked_for() {
    let entry = stream_job().0["job"]["content"][0].to_string();
    let job =
        format!(r#"{{"job": {{"content": [{entry}, {}]}}}}"#, entry.replace("hello", "again"));
    run_file(&job, &[]).fails().says("--all-content").never_says("hello").never_says("again");
    run_file(&job, &["--all-content"]).counts(2, 0).says("\nhello\n").says("\nagain\n");
}

#[test]
fn passwords_come_from_the_environment_or_a_file() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    pair.fill(1, "n");
    let (reader, writer) =
        (User::create(&pair.source, "SELECT"), User::create(&pair.target, "SELECT, INSERT"));
    let job = pair.job().reader(json!({"username": reader.name, "password": null}));
    let job = job.writer(json!({"username": writer.name, "password": "${unset}"}));
    job.run().fails().says("reader.parameter.password: is missing").says("DATAX_WRITER_PASSWORD");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}\r\n", User::PASSWORD)).unwrap();
    let mut command = datax();
    command
        .env("DATAX_READER_PASSWORD", User::PASSWORD)
        .env("DATAX_WRITER_PASSWORD_FILE", file.path());
    Outcome::from(job.start_with(command.arg("--loglevel=trace")))
        .counts(1, 0)
        .never_says(User::PASSWORD);
}

#[test]
fn an_empty_password_logs_in() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    let user = User::create(&pair.source, "SELECT");
    pair.at_source(&format!("ALTER USER {} IDENTIFIED BY ''", user.name));
    pair.job().reader(json!({"username": user.name, "password": ""})).run().counts(0, 0);
}

#[test]
fn ten_thousand_tasks_share_the_channels_connections() {
    let pair = DatabasePair::loading();
    pair.create("id INT");
    let proxy = Proxy::start(&pair.source.address, Duration::ZERO).unwrap();
    let queries: Vec<_> =
        (0..10_000).map(|task| format!("select {task} from dual where {task} % 100 = 0")).collect();
    let job = pair
        .job()
        .channels(3)
        .queries(&queries)
        .reading(json!({"jdbcUrl": pair.source.jdbc_url_at(&proxy.address)}));
    assert_eq!(job.plan()["tasks"], 10_000);
    job.command(&["--loglevel", "warn"]).counts(100, 0);
    // The plan's, the check's with each driver, the guard's, and one for each channel.
    assert_eq!(proxy.connections(), 1 + 2 + 1 + 3);
    pair.job()
        .reading(json!({"table": "t_[0-999999999999]"}))
        .run()
        .fails()
        .says("limit of 100000");
}

#[test]
fn jdbc_parameters_that_change_results_are_honoured_or_refused() {
    let pair = DatabasePair::loading();
    pair.create("v VARCHAR(30)");
    pair.fill(5, "n");
    let reading = |parameters: &str, query: &str| {
        let url = format!("{}&{parameters}", pair.source.jdbc_url());
        pair.job()
            .queries(&[query])
            .reading(json!({"jdbcUrl": url}))
            .writer(json!({"preSql": "delete from t"}))
            .run()
    };
    for (parameters, query, expected) in [
        (
            "sessionVariables=time_zone='%2B03:00';@a='x;y'",
            "select concat(@@time_zone, @a)",
            "+03:00x;y",
        ),
        ("connectionCollation=utf8mb4_bin", "select 'a' = 'A'", "0"),
        ("maxRows=2", "select v from t order by v", "0\n1"),
        (
            "cachePrepStmts=true&zeroDateTimeBehavior=round&serverTimezone=UTC",
            "select timestamp('2024-01-01')",
            "2024-01-01 00:00:00",
        ),
        (
            "useLegacyDatetimeCode=false&serverTimezone=Asia/Shanghai",
            "select timestamp('2024-01-01')",
            "2024-01-01 00:00:00",
        ),
    ] {
        reading(parameters, query).succeeds();
        assert_eq!(pair.at_target("SELECT * FROM t"), expected, "{parameters}");
    }
    reading("useLegacyDatetimeCode=false&serverTimezone=UTC", "select now()")
        .fails()
        .says("Java would shift");
    reading("useTimezone=true&serverTimezone=UTC", "select 'no date'").counts(1, 0);
    reading("padCharsWithSpace=true", "select 1")
        .fails()
        .says("padCharsWithSpace is not supported");
    reading("socketTimeout=200", "select sleep(60)").fails().says("socketTimeout");
    reading("user=nobody&password=hunter2", "select 1")
        .fails()
        .says("check username")
        .never_says("hunter2");
}

#[test]
fn reader_probes_choose_the_url() {
    let (pair, standby) = (DatabasePair::loading(), DatabasePair::loading());
    pair.create("id INT");
    pair.fill(1, "0");
    standby.create("id INT");
    standby.fill(1, "1");
    let job =
        pair.job().reading(json!({"jdbcUrl": [standby.source.jdbc_url(), pair.source.jdbc_url()]}));
    job.clone().reader(json!({"preSql": ["select id from t"]})).run().counts(1, 0).says("Skipped");
    job.reader(json!({"checkSlave": true})).run().counts(1, 0).never_says("Skipped");
    assert_eq!(pair.at_target("SELECT * FROM t"), "0\n1");
}

#[test]
fn wrong_transformer_paras_make_records_dirty_and_an_unusable_pattern_fails() {
    let transformer = json!({"transformer": [{"name": "dx_pad", "parameter": {"columnIndex": 0, "paras": ["up", "3", "x"]}}]});
    stream_job()
        .with("/job/content/0", transformer)
        .with("/job", json!({"setting": {"errorLimit": {"record": 1}}}))
        .run()
        .counts(1, 1)
        .says("every record will be dirty")
        .says(r#""type":"reader""#);
    let pattern = json!({"transformer": [{"name": "dx_filter", "parameter": {"columnIndex": 0, "paras": ["like", "\\p{InTibetan}"]}}]});
    stream_job()
        .with("/job/content/0", pattern)
        .run()
        .fails()
        .says("transformer[0].parameter.paras: the regular expression");
}

#[test]
fn a_byte_limit_holds_for_each_channel() {
    let job = stream_job().reader(json!({"sliceRecordCount": 200}));
    let job = job.with("", json!({"core": {"transport": {"channel": {"speed": {"byte": 1000}}}}}));
    let started = std::time::Instant::now();
    job.run().counts(200, 0).says("Total 200 records, 1000 bytes");
    assert!(started.elapsed() >= Duration::from_secs(1));
}
