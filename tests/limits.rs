//! Within the stated limits a job fits in 2 GB of address space; past them it is refused.

use std::io::Write;
use std::process::Command;

use datax_testdb::{Flavour, Server};
use serde_json::{Value, json};

use crate::support::{DatabasePair, INSERT, Job, Outcome};

const OFFLINE: &[&str] = &["check", "--offline", "--all-content"];
const URL: &str = "jdbc:mysql://127.0.0.1:1/d";

/// Runs the job's text under `ulimit -v`.
fn limited(job: impl ToString, arguments: &[&str]) -> Outcome {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(job.to_string().as_bytes()).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -v 2000000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_datax-rs")]);
    // Each thread reserves address space, so their number must not depend on the machine.
    command.env("TOKIO_WORKER_THREADS", "2").args(arguments).arg(file.path());
    command.output().unwrap().into()
}

fn of_plugins(reader: Value, writer: Value) -> Job {
    Job(
        json!({"job": {"setting": {"speed": {}}, "content": [{"reader": reader, "writer": writer}]}}),
    )
}

fn discarding() -> Value {
    json!({"name": "streamwriter", "parameter": {"print": false}})
}

fn reading(table: &str) -> Job {
    let parameter = json!({
        "username": "u", "password": "", "column": ["a"], "connection": [{"jdbcUrl": URL, "table": [table]}],
    });
    of_plugins(json!({"name": "mysqlreader", "parameter": parameter}), discarding())
}

fn generating(columns: Vec<Value>, rows: usize) -> Job {
    let parameter = json!({"column": columns, "sliceRecordCount": rows});
    of_plugins(json!({"name": "streamreader", "parameter": parameter}), discarding())
}

fn with_entries(job: Job, count: usize) -> Value {
    let entries = vec![job.0["job"]["content"][0].clone(); count];
    job.with("/job", json!({"content": entries})).0
}

/// The job's text, with `item` repeated to 8 MB in place of the string `LIST`.
fn with_long_list(job: Job, item: &str) -> String {
    let list = format!("{item},").repeat(8_000_000 / (item.len() + 1));
    job.0.to_string().replace("\"LIST\"", &format!("[{list}]"))
}

#[test]
fn tables_are_counted_across_the_job_before_they_are_expanded() {
    let job = reading("t[1-100000]");
    limited(with_entries(job.clone(), 10), OFFLINE).succeeds();
    limited(with_entries(job.clone(), 200), OFFLINE).fails().says("limit of 1000000 tables");
    let connections = vec![json!({"jdbcUrl": URL, "table": ["t[1-99999],u,v"]}); 20_000];
    let job = job.reader(json!({"connection": connections}));
    limited(job.0, OFFLINE).fails().says("limit of 100000;");
    let long_names = reading(&format!("{}[1-100000]", "t".repeat(500)));
    limited(with_entries(long_names, 10), OFFLINE).fails().says("256 MiB");
}

#[test]
fn text_that_tables_or_hosts_share_is_not_multiplied() {
    let (job, long) = (reading("t[1-100000]"), "a".repeat(1 << 20));
    limited(job.clone().reader(json!({"where": long[..2000]})).0, OFFLINE).succeeds();
    for changes in [json!({"where": long}), json!({"column": [long]})] {
        limited(job.clone().reader(changes).0, OFFLINE).fails().says("256 MiB");
    }
    let hosts = |count| json!({"jdbcUrl": format!("jdbc:mysql://{}/{long}", ",".repeat(count))});
    let job = reading("t").reader(json!({"username": long, "password": long}));
    limited(job.clone().reading(hosts(100_000)).0, OFFLINE).succeeds();
    limited(job.clone().reading(hosts(8_000_000)).0, OFFLINE).fails().says("1000000 hosts");
    let connections = vec![json!({"jdbcUrl": format!("{URL}?user=v"), "table": "t"}); 20_000];
    let job = job.reader(json!({"connection": connections, "column": vec!["a"; 5000]}));
    limited(job.0, OFFLINE).succeeds();
}

#[test]
fn a_list_of_8_megabytes_fits_wherever_it_stands() {
    let (job, list) = (reading("t"), |key: &str| json!({key: "LIST"}));
    for item in ["1", "[[[[[[[[1]]]]]]]]"] {
        let text = with_long_list(job.clone().reader(list("notes")), item);
        limited(text, OFFLINE).succeeds().says("notes: unknown key");
    }
    limited(with_long_list(job.clone().reader(list("column")), "1"), OFFLINE).succeeds();
    for (job, cause) in [
        (job.clone().with("/job", list("content")), "the limit is 100000"),
        (job.clone().reader(list("connection")), "must be an object"),
        (job.clone().reading(list("querySql")), "limit of 1000000 tables and queries"),
    ] {
        limited(with_long_list(job, "1"), OFFLINE).fails().says(cause);
    }
}

#[test]
fn very_many_unknown_keys_get_a_hundred_warnings() {
    let keys = (0..500_000).map(|number| (format!("key{number}"), json!(0))).collect();
    let connections = vec![json!({"jdbcUrl": URL, "table": "t"}); 20_000];
    let job = reading("t").reader(Value::Object(keys)).reader(json!({"connection": connections}));
    assert_eq!(limited(job.0, OFFLINE).succeeds().text.matches("unknown key").count(), 100);
}

#[test]
fn the_most_channels_run_with_their_whole_plan() {
    let job = generating(vec![json!({"value": "v"})], 2).channels(100_000);
    limited(&job.0, &[])
        .counts(200_000, 0)
        .says("Scheduler starts [20000] taskGroups.")
        .says("At most [64] channels run at a time")
        .says("taskGroupId=[19999] start [5] channels for [5] tasks.");
    let one_group = json!({"core": {"container": {"taskGroup": {"channel": 100_000}}}});
    limited(job.clone().with("", one_group).0, &[])
        .counts(200_000, 0)
        .says("start [100000] channels for [100000] tasks.");
    limited(job.channels(100_001).0, &[]).fails().says("the limit is 100000");
}

#[test]
fn the_most_channels_copy_a_table_within_a_servers_connections() {
    let server = Server::local(Flavour::Mysql84, &["--max-connections=151"]).unwrap();
    let pair = DatabasePair::new(&server, &server, INSERT);
    pair.create("id INT PRIMARY KEY");
    pair.fill(400, "n");
    let job = pair.job().reader(json!({"splitPk": "id"})).channels(100_000);
    limited(job.0, &["--verify"]).counts(400, 0).says("splits to [400] tasks").says("Verified");
    pair.assert_same("id");
}

#[test]
fn large_rows_and_batches_are_not_multiplied_by_channels() {
    let text = |bytes| json!({"value": "v".repeat(bytes)});
    limited(generating(vec![text(10_000)], 400).channels(1000).0, &[]).counts(400_000, 0);
    limited(generating(vec![text(30_000); 100], 3).channels(1000).0, &[]).counts(3000, 0);
    let huge = generating(vec![json!({"random": "60000000,60000000"}); 100], 1);
    limited(huge.0, &[]).fails().says("limit of 256 MiB");
}

#[test]
fn what_is_added_to_each_row_is_not_multiplied_by_a_batch() {
    let job = generating(vec![json!({"value": "v"}); 2], 3000);
    let pad =
        json!({"name": "dx_pad", "parameter": {"columnIndex": 0, "paras": ["r", 16 << 20, "p"]}});
    let transformed =
        |steps: Vec<Value>| job.clone().with("/job/content/0", json!({"transformer": steps}));
    let long_text = json!({"name": "dx_replace", "parameter": {"columnIndex": 0, "paras": [0, 1, "r".repeat(1 << 20)]}});
    limited(transformed(vec![long_text]).0, &[]).counts(3000, 0);
    limited(transformed(vec![pad; 17]).0, &[]).fails().says("limit of 256 MiB");
    let long = "-".repeat(1 << 20);
    let format = json!({"common": {"column": {"datetimeFormat": long}}});
    for job in [job.clone().writer(json!({"fieldDelimiter": long})), job.with("", format)] {
        limited(job.0, &[]).fails().says("limit of 256 bytes");
    }
}
