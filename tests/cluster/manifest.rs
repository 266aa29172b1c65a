//! What the manifest holds. `cargo xtask kubernetes` has a real control plane run it.

use serde_json::{Value, json};

use super::{Run, sharded};
use crate::support::{DatabasePair, Job, Outcome, ROWS, datax};

fn manifest(job: &Job, run_id: &str, flags: &[&str]) -> Outcome {
    Run(job, run_id).spawn("manifest", &[&["--image", "datax-rs:1"], flags].concat()).into()
}

#[test]
fn its_pods_run_the_job_with_passwords_from_the_secret() {
    let proxied = sharded(DatabasePair::loading());
    let (source, target) = (&proxied.pair.source.address, &proxied.pair.target.address);
    let job = proxied.job.clone().reader(json!({"where": "v <> '${odd}' and id >= 0"}));
    let job = job.reader(json!({"pwd": "hunter2"}));
    let flags = ["-p", "-Dodd=\u{85}价$.$a", "--verify", "--secret", "shop"];
    let printed = manifest(&job, "Run: $(HOME)", &flags).succeeds();
    let printed =
        printed.never_says(&source.password).never_says(&target.password).never_says("\u{85}");
    let printed = printed
        .never_says("hunter2")
        .says("  name: datax-run-home-")
        .says("completions: 3")
        .says(r#"{"name":"shop","key":"reader-password"}"#);
    assert_eq!(printed.stdout, manifest(&job, "Run: $(HOME)", &flags).stdout);

    let text = printed.stdout.split_once("job.json: |").unwrap().1.split_once("\n---").unwrap().0;
    let in_pod = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&in_pod, text).unwrap();
    let commands: Vec<Vec<String>> = (printed.stdout.lines())
        .filter_map(|line| serde_json::from_str(line.trim().strip_prefix("args: ")?).ok())
        .collect();
    assert_eq!(
        commands.iter().map(|words| &words[1]).collect::<Vec<_>>(),
        ["prepare", "work", "prepare", "finish"]
    );
    let pod = |step: usize, index: &str| {
        let (mut command, words) = (datax(), commands[step].iter());
        command.args(
            words.filter(|word| !word.ends_with("job.json")).map(|word| word.replace("$$", "$")),
        );
        command
            .env("DATAX_READER_PASSWORD", &source.password)
            .env("DATAX_WRITER_PASSWORD", &target.password);
        command.env("JOB_COMPLETION_INDEX", index).arg(in_pod.path());
        Outcome::from(command.output().unwrap()).succeeds()
    };
    for index in ["0", "1", "2"] {
        pod(0, index);
        pod(1, index);
    }
    pod(2, "0");
    pod(3, "0").counts(ROWS, 0).says("Verified");
    proxied.assert_exact();

    // The job file names the same run.
    let status = Run(&job, "Run: $(HOME)").spawn("status", &flags[..2]);
    Outcome::from(status).succeeds().says("is finished");
}

#[test]
fn it_shows_only_what_the_engine_reads() {
    let job = Job(serde_json::from_str(include_str!("../../configs/orders.json")).unwrap());
    let plain = manifest(&job, "1", &[]).succeeds();
    plain.never_says("left out").never_says("--original-hash");
    let url = "jdbc:mysql://127.0.0.1/d?pwd=hunter2&useSSL=false&hunter2&key=hunter2&maxRows=5";
    let entries =
        json!([job.0["job"]["content"][0], {"reader": {"parameter": {"key": "hunter2"}}}]);
    for job in [
        job.clone().writer(json!({"pwd": "hunter2", "login": {"secret": ["hunter2"]}})),
        job.clone().reader(json!({"fetchSize": "hunter2", "password:hunter2": 1, "u:hunter2": 1})),
        job.clone().reading(json!({"token": "hunter2"})),
        job.clone().with("", json!({"entry": {"jvm": "-Dkey=hunter2"}})),
        job.clone().with("/job", json!({"jobInfo": {"key": "hunter2"}})),
    ] {
        manifest(&job, "1", &[]).succeeds().says("left out of the manifest").never_says("hunter2");
    }
    manifest(&job.clone().with("/job", json!({"content": entries})), "1", &[])
        .fails()
        .says("one entry in each job")
        .never_says("hunter2");
    manifest(&job.clone().reading(json!({"jdbcUrl": [url]})), "1", &[])
        .succeeds()
        .says("/d?useSSL=false&maxRows=5\"")
        .never_says("hunter2");
    let job = job.writer(json!({"username": "dx:hunter2"}));
    manifest(&job, "1", &[]).fails().says("holds a password").never_says("hunter2");
}

#[test]
fn it_needs_no_server_or_password_and_refuses_what_it_could_not_hide_or_hold() {
    let text = include_str!("../../configs/orders.json");
    let job = Job(serde_json::from_str(text).unwrap()).reader(json!({"password": Value::Null}));
    manifest(&job, "1", &[]).succeeds().says("completionMode: Indexed");
    for url in
        ["h/d?password=hunter2", "h/d?trustCertificateKeyStorePassword=hunter2", "me:hunter2@h/d"]
    {
        let job = job.clone().writing(json!({"jdbcUrl": format!("jdbc:mysql://{url}")}));
        manifest(&job, "1", &[]).fails().says("password").never_says("hunter2");
    }
    let large = job.clone().reader(json!({"where": "1".repeat(1 << 20)}));
    manifest(&large, "1", &[]).fails().says("1 MiB");
    manifest(&job.clone().writer(json!({"writeMode": "merge"})), "1", &[])
        .fails()
        .says("writeMode");
    manifest(&job, "1", &["--secret", "No"]).exits(2).says("Kubernetes name");
    Run(&job, "1").step("manifest").exits(2).says("--image");
}

#[test]
fn it_takes_resources_and_says_when_a_plain_apply_would_fail() {
    let job = DatabasePair::loading().job();
    let flags = ["--pod-cpu", "250m", "--pod-memory-limit", "1Gi"];
    manifest(&job, "r", &flags)
        .succeeds()
        .says("cpu: \"250m\"")
        .never_says("cpu: \"1\"")
        .says("limits:")
        .says("memory: \"1Gi\"")
        .never_says("--server-side");
    manifest(&job, "r", &["--pod-cpu", "1\""]).exits(2);
    manifest(&job.reader(json!({"where": "id + ".repeat(60_000) + "1"})), "r", &[])
        .succeeds()
        .says("--server-side");
}

#[test]
fn finish_does_not_wait_its_hour_for_a_worker_that_has_failed() {
    let proxied = sharded(DatabasePair::loading());
    let run = Run(&proxied.job, "r");
    run.step("prepare").succeeds();
    proxied.pair.at_source("RENAME TABLE s0 TO gone, s1 TO gone1, s2 TO gone2");
    run.work(0).fails();
    Outcome::from(run.spawn("finish", &["--wait", "1h"])).fails().says("is not complete");
    proxied.pair.at_source("RENAME TABLE gone TO s0, gone1 TO s1, gone2 TO s2");
    run.work_all(0..3);
    run.step("finish").succeeds();
    proxied.assert_exact();
    assert_eq!(proxied.pair.at_target("SELECT COUNT(*) FROM _datax_rs_ledger"), "1");
}
