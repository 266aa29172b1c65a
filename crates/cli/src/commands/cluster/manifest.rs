//! `datax-rs cluster manifest`: a ConfigMap with the job, an Indexed Job of workers that each
//! prepare first, and a Job that waits for them and finishes. It connects to no server.

use std::time::Duration;

use datax_engine::{Error, Result};
use datax_job::{Diagnostics, Json};
use serde_json::{Value, json};

use crate::args::Args;
use crate::cluster_args::ClusterArgs;
use crate::commands::runnable;
use crate::job_id::{self, is_secret};
use crate::wiring::Job;
use crate::{job_file, log};

const MOST_CONFIG_MAP_BYTES: usize = 1 << 20;
/// EX_TEMPFAIL. Status 1 and 2 are not retried.
const PASSING_STATUS: u8 = 75;
const USUAL_WAIT: Duration = Duration::from_secs(3600);
/// Leaves room in 63 characters for the hash, the step, and a pod's index and suffix.
const SLUG_LENGTH: usize = 24;

pub async fn manifest(cluster: &ClusterArgs, args: &Args) -> Result<()> {
    let problems = Diagnostics::default();
    let document = job_file::read(&cluster.job, &args.variables, &problems).await;
    // The passwords are the Secret's, and need not be known here.
    let job = document.as_ref().map(|json| Job::of(&with_empty_passwords(json), args, &problems));
    let entry = super::only_entry(runnable(&cluster.job, job, &problems)?.1)?;
    let document = without_passwords(&document.unwrap_or(Json::Null), false)?;
    let job_text = printable(&format!("{document:#}"));
    if job_text.len() >= MOST_CONFIG_MAP_BYTES {
        return Err(Error::fatal(
            "the job is larger than the 1 MiB that a ConfigMap holds; use table ranges, or split it",
        ));
    }
    let reads_mysql = document["job"]["content"][0]["reader"]["name"] != "streamreader";
    let pods = Pods { cluster, args, name: name(&cluster.run_id, &job_text), reads_mysql };
    let wait = format!("--wait={}s", cluster.wait.unwrap_or(USUAL_WAIT).as_secs());
    let finish_flags = [
        Some(&wait[..]),
        args.safety.verify.then_some("--verify"),
        cluster.allow_missing.then_some("--allow-missing"),
    ];
    let finish_flags: Vec<_> = finish_flags.into_iter().flatten().collect();
    log::print(format_args!(
        include_str!("manifest/run.yaml"),
        name = pods.name,
        metadata = indented(&pods.metadata(), 2),
        job = indented(&job_text, 4),
        groups = entry.container.settings().most_groups(),
        retries =
            indented(&format!(include_str!("manifest/retries.yaml"), passing = PASSING_STATUS), 2),
        pod = indented(&pods.template(), 2),
        prepare = pods.container(
            "prepare",
            args.create_table.then_some("--create-table").as_slice(),
            "1",
            "512Mi"
        ),
        work = pods.container("work", &[], "1", "512Mi"),
        finish = pods.container("finish", &finish_flags, "100m", "128Mi"),
    ));
    Ok(())
}

struct Pods<'a> {
    cluster: &'a ClusterArgs,
    args: &'a Args,
    name: String,
    reads_mysql: bool,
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
            format!("--passing-status={PASSING_STATUS}"),
            format!("--retry-window={}s", args.safety.retry_window.as_secs()),
            format!("--loglevel={}", args.loglevel),
            format!("--log-format={}", if log::is_json() { "json" } else { "text" }),
        ];
        let words = ["cluster", verb, "/etc/datax-rs/job.json"].into_iter();
        let words = words.chain(flags.iter().map(String::as_str)).chain(own_flags.iter().copied());
        // Kubernetes would expand $(NAME).
        let words: Vec<_> = words.map(|word| word.replace('$', "$$")).collect();
        let password = |side: &str| {
            let source = json!({"secretKeyRef": {"name": cluster.secret, "key": format!("{side}-password")}});
            format!(
                "- name: DATAX_{}_PASSWORD\n  valueFrom: {}\n",
                side.to_uppercase(),
                flow(&source)
            )
        };
        let sides = self.reads_mysql.then_some("reader").into_iter().chain(["writer"]);
        let text = format!(
            include_str!("manifest/container.yaml"),
            verb = verb,
            image = flow(&json!(cluster.image)),
            arguments = flow(&json!(words)),
            passwords = indented(&sides.map(password).collect::<String>(), 4),
            cpu = cpu,
            memory = memory,
        );
        indented(&text, 8)
    }
}

/// The same for the same job and run, so that applying it again changes nothing.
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

fn with_empty_passwords(json: &Json) -> Json {
    match json {
        Json::List(items) => Json::List(items.iter().map(with_empty_passwords).collect()),
        Json::Object(members) => {
            let public = members.iter().filter(|(key, _)| !is_secret(key));
            let mut members: Vec<_> =
                public.map(|(key, value)| (key.clone(), with_empty_passwords(value))).collect();
            if members.iter().any(|(key, _)| key == "username") {
                members.push(("password".to_owned(), Json::Scalar(String::new())));
            }
            Json::Object(members)
        }
        other => other.clone(),
    }
}

fn without_passwords(json: &Json, is_url: bool) -> Result<Value> {
    let has_login = |url: &str| {
        let (place, parameters) = url.split_once('?').unwrap_or((url, ""));
        place.contains('@') || place.contains('=') && is_secret(place) || is_secret(parameters)
    };
    Ok(match json {
        Json::Null => Value::Null,
        Json::Scalar(url) if is_url && has_login(url) => {
            return Err(Error::fatal(
                "a jdbcUrl holds a password, which the manifest would show; remove it from the URL, as \
                 the login's password comes from the Secret",
            ));
        }
        Json::Scalar(text) => text.as_str().into(),
        Json::List(items) => {
            items.iter().map(|item| without_passwords(item, is_url)).collect::<Result<_>>()?
        }
        Json::Object(members) => {
            let public = members.iter().filter(|(key, _)| !is_secret(key));
            public
                .map(|(key, value)| Ok((key, without_passwords(value, key == "jdbcUrl")?)))
                .collect::<Result<_>>()?
        }
    })
}

/// JSON is YAML too, and leaves no doubt of a value's type.
fn flow(value: &Value) -> String {
    printable(&value.to_string())
}

/// Escapes the characters that JSON allows, and that YAML refuses or takes for a line's end.
fn printable(json: &str) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    json.chars().map(escape).collect()
}

fn indented(text: &str, depth: usize) -> String {
    text.lines().map(|line| format!("{:depth$}{line}", "")).collect::<Vec<_>>().join("\n")
}
