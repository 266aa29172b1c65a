//! What the manifest holds. `cargo xtask kubernetes` has a real control plane run it.

use serde_json::{Value, json};

use super::{Run, sharded};
use crate::support::{Job, Outcome, ROWS, Scene, datax};

fn manifest(job: &Job, run_id: &str, flags: &[&str]) -> Outcome {
    Run(job, run_id).spawn("manifest", &[&["--image", "datax-rs:1"], flags].concat()).into()
}

#[test]
fn its_pods_run_the_job_with_passwords_from_the_secret() {
    let drill = sharded(Scene::loading());
    let (source, target) = (&drill.scene.source.address, &drill.scene.target.address);
    let job = drill.job.clone().reader(json!({"where": "v <> '${odd}' and id >= 0"}));
    let flags = ["-p", "-Dodd=\u{85}价$", "--verify", "--secret", "shop"];
    let printed = manifest(&job, "Run: $(HOME)", &flags).succeeds();
    let printed =
        printed.never_says(&source.password).never_says(&target.password).never_says("\u{85}");
    let printed = printed
        .says("  name: datax-run-home-")
        .says("completions: 3")
        .says(r#"{"name":"shop","key":"reader-password"}"#);
    assert_eq!(printed.stdout, manifest(&job, "Run: $(HOME)", &flags).stdout);

    let text = printed.stdout.split_once("job.json: |").unwrap().1.split_once("\n---").unwrap().0;
    let in_pod = Job(serde_json::from_str(text).unwrap());
    let commands: Vec<Vec<String>> = (printed.stdout.lines())
        .filter_map(|line| serde_json::from_str(line.trim().strip_prefix("args: ")?).ok())
        .collect();
    assert_eq!(
        commands.iter().map(|words| &words[1]).collect::<Vec<_>>(),
        ["prepare", "work", "finish"]
    );
    let pod = |step: usize, index: &str| {
        let (mut command, words) = (datax(), commands[step].iter());
        command.args(
            words.filter(|word| !word.ends_with("job.json")).map(|word| word.replace("$$", "$")),
        );
        command
            .env("DATAX_READER_PASSWORD", &source.password)
            .env("DATAX_WRITER_PASSWORD", &target.password);
        Outcome::from(in_pod.start_with(command.env("JOB_COMPLETION_INDEX", index))).succeeds()
    };
    for index in ["0", "1", "2"] {
        pod(0, index);
        pod(1, index);
    }
    pod(2, "0").counts(ROWS, 0).says("Verified");
    drill.assert_exact();

    // The job file names the same run.
    let status = Run(&job, "Run: $(HOME)").spawn("status", &flags[..2]);
    Outcome::from(status).succeeds().says("is finished");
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
