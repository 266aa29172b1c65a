//! `datax-rs cluster manifest`: a ConfigMap with the job, an Indexed Job of workers that each
//! prepare first, and a Job that waits for them and finishes. That one prepares too, so that it fails
//! as they do if the job cannot be prepared. It connects to no server.

mod public_job;

use std::time::Duration;

use datax_engine::{Error, Result};
use datax_job::{Diagnostics, Json};
use serde_json::{Value, json};

use crate::args::{Args, ClusterArgs};
use crate::job::containers;
use crate::{job_file, job_id, log};

const MAX_CONFIG_MAP_BYTES: usize = 1 << 20;
/// A plain `kubectl apply` repeats the object in an annotation, which holds 256 KiB.
const MAX_CLIENT_APPLY_BYTES: usize = 250 << 10;
/// The exit status that is retried: EX_TEMPFAIL. Status 1 and 2 are not retried.
const TRANSIENT_STATUS: u8 = 75;
const USUAL_WAIT: Duration = Duration::from_secs(3600);
/// Leaves room in 63 characters for the hash, the step, and a pod's index and suffix.
const SLUG_LENGTH: usize = 24;

pub async fn manifest(cluster: &ClusterArgs, args: &Args) -> Result<()> {
    let problems = Diagnostics::default();
    let document = job_file::read(&cluster.job, &args.variables, &problems).await;
    let (job, read) = document.as_ref().map(|json| public_job::read(json, args, &problems)).unzip();
    let entry = super::steps::only_entry(containers(&cluster.job, job, &problems)?)?;
    let public = public_job::without_passwords(read.unwrap_or(Json::Null), "")?;
    // What was left out still counts for the job's identity, by which its file finds the run.
    let original_hash = document
        .map(|original| job_id::content_hash(&original))
        .filter(|hash| *hash != job_id::content_hash(&public));
    let is_large = |text: &String| json!(text).to_string().len() > MAX_CLIENT_APPLY_BYTES;
    let mut job_text = printable(&serde_json::to_string_pretty(&public).map_err(Error::fatal)?);
    if is_large(&job_text) {
        job_text = printable(&serde_json::to_string(&public).map_err(Error::fatal)?);
    }
    if job_text.len() >= MAX_CONFIG_MAP_BYTES {
        return Err(Error::fatal(
            "the job is larger than the 1 MiB that a ConfigMap holds; use table ranges, or split it",
        ));
    }
    if is_large(&job_text) {
        tracing::warn!(target: "Engine", "The job is too large for a plain kubectl apply, which would start the Jobs without it; use kubectl apply --server-side.");
    }
    let reader_has_login = entry.reader.descriptor.has_login;
    let name = name(&cluster.run_id, &job_text);
    let pods = Pods { cluster, args, name, reader_has_login, original_hash };
    let wait = format!("--wait={}s", cluster.wait.unwrap_or(USUAL_WAIT).as_secs());
    let finish_flags = [
        Some(&wait[..]),
        args.run.verify.then_some("--verify"),
        (args.run.use_checksums == Some(true)).then_some("--use-checksums"),
        cluster.allow_missing.then_some("--allow-missing"),
    ];
    let finish_flags: Vec<_> = finish_flags.into_iter().flatten().collect();
    let prepare = |cpu, memory| {
        pods.container(
            "prepare",
            args.run.create_table.then_some("--create-table").as_slice(),
            cpu,
            memory,
        )
    };
    log::print(format_args!(
        include_str!("manifest/run.yaml"),
        name = pods.name,
        metadata = indented(&pods.metadata(), 2),
        job = indented(&job_text, 4),
        groups = entry.settings.max_groups(),
        retries = indented(
            &format!(include_str!("manifest/retries.yaml"), transient = TRANSIENT_STATUS),
            2
        ),
        pod = indented(&pods.template(), 2),
        prepare = prepare("1", "512Mi"),
        prepare_to_finish = prepare("100m", "128Mi"),
        work = pods.container("work", &[], "1", "512Mi"),
        finish = pods.container("finish", &finish_flags, "100m", "128Mi"),
    ));
    Ok(())
}

struct Pods<'a> {
    cluster: &'a ClusterArgs,
    args: &'a Args,
    name: String,
    reader_has_login: bool,
    original_hash: Option<String>,
}

impl Pods<'_> {
    fn metadata(&self) -> String {
        let run_id = flow(&json!(self.cluster.run_id));
        format!(include_str!("manifest/metadata.yaml"), name = self.name, run_id = run_id)
    }

    fn template(&self) -> String {
        format!(
            include_str!("manifest/pod.yaml"),
            name = self.name,
            metadata = indented(&self.metadata(), 4)
        )
    }

    fn container(&self, verb: &str, own_flags: &[&str], cpu: &str, memory: &str) -> String {
        let Self { cluster, args, .. } = self;
        let flags = [
            format!("--run-id={}", cluster.run_id),
            format!("--passing-status={TRANSIENT_STATUS}"),
            format!("--retry-window={}s", args.run.retry_window.as_secs()),
            format!("--loglevel={}", args.loglevel),
            format!("--log-format={}", if log::is_json() { "json" } else { "text" }),
        ];
        let hash = self.original_hash.as_ref().map(|hash| format!("--original-hash={hash}"));
        let flags: Vec<_> = flags.into_iter().chain(hash).collect();
        let words = ["cluster", verb, "/etc/datax-rs/job.json"].into_iter();
        let words = words.chain(flags.iter().map(String::as_str)).chain(own_flags.iter().copied());
        // Kubernetes would expand $(NAME).
        let words: Vec<_> = words.map(|word| word.replace('$', "$$")).collect();
        let password = |side: &str| {
            let source = json!({"secretKeyRef": {"name": cluster.secret.as_deref().unwrap_or("datax-rs"), "key": format!("{side}-password")}});
            format!(
                "- name: DATAX_{}_PASSWORD\n  valueFrom: {}\n",
                side.to_uppercase(),
                flow(&source)
            )
        };
        let sides = self.reader_has_login.then_some("reader").into_iter().chain(["writer"]);
        let limits = [("cpu", &cluster.pod_cpu_limit), ("memory", &cluster.pod_memory_limit)];
        let limits: String = limits
            .iter()
            .filter_map(|(name, limit)| Some(format!("\n      {name}: \"{}\"", limit.as_ref()?)))
            .collect();
        let text = format!(
            include_str!("manifest/container.yaml"),
            verb = verb,
            image = flow(&json!(cluster.image)),
            arguments = flow(&json!(words)),
            passwords = indented(&sides.map(password).collect::<String>(), 4),
            cpu = cluster.pod_cpu.as_deref().or(cluster.pod_cpu_limit.as_deref()).unwrap_or(cpu),
            memory = cluster
                .pod_memory
                .as_deref()
                .or(cluster.pod_memory_limit.as_deref())
                .unwrap_or(memory),
            limits =
                if limits.is_empty() { String::new() } else { format!("\n    limits:{limits}") },
        );
        indented(&text, 8)
    }
}

/// A name that depends only on the job and the run, so that applying the manifest again changes nothing.
fn name(run_id: &str, job_text: &str) -> String {
    let run_words =
        run_id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<_> = ["datax"].into_iter().chain(run_words).collect();
    let start = format!(
        "{:.length$}",
        words.join("-").to_lowercase(),
        length = "datax-".len() + SLUG_LENGTH
    );
    format!("{}-{:.10}", start.trim_end_matches('-'), job_id::of_run(job_text, run_id))
}

/// JSON is YAML too, and leaves no doubt of a value's type.
fn flow(value: &Value) -> String {
    printable(&value.to_string())
}

/// Escapes what a pod would take for a variable, and what YAML refuses or takes for a line's end.
fn printable(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in datax_job::escape_variables(json).chars() {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => text += &format!("\\u{:04x}", u32::from(c)),
            _ => text.push(c),
        }
    }
    text
}

fn indented(text: &str, depth: usize) -> String {
    text.lines().map(|line| format!("{:depth$}{line}", "")).collect::<Vec<_>>().join("\n")
}
