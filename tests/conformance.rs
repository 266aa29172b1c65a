//! Runs the cases in `cases/`, whose README describes them, on both write paths.

use std::collections::HashMap;
use std::time::Instant;

use datax_testdb::Server;
use regex::RegexBuilder;
use serde::Deserialize;

use crate::support::{INSERTING, LOADING, Outcome, datax};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    about: String,
    java: String,
    exit: String,
    setup: String,
    job: String,
    input: String,
    lines: Vec<String>,
    args: Vec<String>,
    tz: Option<String>,
    needs_hosts: Vec<String>,
    min_seconds: f64,
    output: Vec<String>,
    output_count: HashMap<String, usize>,
    files: HashMap<String, String>,
    check: Vec<Check>,
    control: Option<Check>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Check {
    old: String,
    new: String,
    sql: String,
    rows: Vec<Vec<String>>,
}

fn run_file(text: &str) {
    let cases = toml::from_str::<HashMap<String, Vec<Case>>>(text).unwrap().remove("case").unwrap();
    for case in &cases {
        // Only mysqlwriter has two write paths.
        let paths = if case.job.contains("mysqlwriter") { 2 } else { 1 };
        for server in [&LOADING, &INSERTING].into_iter().take(paths) {
            println!(
                "{} on port {}: {} (Java: {})",
                case.name, server.address.port, case.about, case.java
            );
            run_case(case, server);
            if let Some(control) = &case.control {
                let (job, check) =
                    (case.job.replace(&control.old, &control.new), vec![control.clone()]);
                let (setup, args) = (case.setup.clone(), case.args.clone());
                run_case(
                    &Case {
                        exit: "success".to_owned(),
                        job,
                        check,
                        setup,
                        args,
                        ..Case::default()
                    },
                    server,
                );
            }
        }
    }
}

fn run_case(case: &Case, server: &Server) {
    let (source, target, directory) =
        (server.database().unwrap(), server.database().unwrap(), tempfile::tempdir().unwrap());
    let address = &server.address;
    let mut values = vec![
        ("{{src_url}}".to_owned(), source.jdbc_url()),
        ("{{dst_url}}".to_owned(), target.jdbc_url()),
        ("{{src}}".to_owned(), source.name.clone()),
        ("{{dst}}".to_owned(), target.name.clone()),
        ("{{host}}".to_owned(), address.host.clone()),
        ("{{port}}".to_owned(), address.port.to_string()),
        ("{{user}}".to_owned(), address.user.clone()),
        ("{{password}}".to_owned(), address.password.clone()),
        ("{{tmp}}".to_owned(), directory.path().display().to_string()),
    ];
    // A mark is the host's text, so other spellings of 127.0.0.1 stand in for further addresses,
    // which not every system or server has.
    let spellings = [("127.0.0.2", "localhost"), ("127.0.0.3", "LOCALHOST")];
    let needed =
        spellings.iter().filter(|(host, _)| case.needs_hosts.iter().any(|needed| needed == host));
    values.extend(needed.map(|(host, spelling)| (format!("//{host}:"), format!("//{spelling}:"))));
    let fill = |text: &str| {
        values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    };

    if !case.setup.is_empty() {
        source.run(&fill(&case.setup)).unwrap();
    }
    std::fs::write(directory.path().join("input"), &case.input).unwrap();
    std::fs::create_dir(directory.path().join("output")).unwrap();
    let path = directory.path().join("job.json");
    std::fs::write(&path, fill(&case.job)).unwrap();
    let started = Instant::now();
    let output = datax()
        .args(&case.args)
        .arg(path)
        .env("TZ", case.tz.as_deref().unwrap_or("Asia/Shanghai"))
        .output();
    assert!(started.elapsed().as_secs_f64() >= case.min_seconds, "the rate limit did not hold");
    let outcome = Outcome::from(output.unwrap())
        .exits(i32::from(case.exit != "success"))
        .never_says(&address.password);

    for check in &case.check {
        assert_eq!(
            target.connect().unwrap().rows(&fill(&check.sql)).unwrap(),
            check.rows,
            "{}",
            outcome.text
        );
    }
    for (name, content) in &case.files {
        assert_eq!(std::fs::read_to_string(directory.path().join(name)).unwrap(), *content);
    }
    let outputs = directory
        .path()
        .join("output")
        .read_dir()
        .unwrap()
        .map(|entry| std::fs::read_to_string(entry.unwrap().path()));
    if !case.lines.is_empty() {
        assert_eq!(
            outputs.collect::<Result<String, _>>().unwrap().lines().collect::<Vec<_>>(),
            case.lines
        );
    }
    let matches = |pattern: &str| {
        RegexBuilder::new(pattern)
            .multi_line(true)
            .build()
            .unwrap()
            .find_iter(&outcome.text)
            .count()
    };
    for pattern in &case.output {
        assert!(matches(pattern) > 0, "no /{pattern}/ in:\n{}", outcome.text);
    }
    for (pattern, &count) in &case.output_count {
        assert_eq!(matches(pattern), count, "/{pattern}/ in:\n{}", outcome.text);
    }
}

macro_rules! case_files {
    ($($(#[$only:meta])? $test:ident: $file:literal,)*) => {$(
        $(#[$only])?
        #[test]
        fn $test() {
            run_file(include_str!(concat!("cases/", $file)));
        }
    )*};
}

case_files! {
    bad_jobs: "bad-jobs.toml",
    conversions: "conversions.toml",
    cross_types: "cross-type.toml",
    dirty: "dirty.toml",
    field: "field.toml",
    #[cfg(feature = "hadoop")]
    files: "files.toml",
    job_files: "job-files.toml",
    planning: "planning.toml",
    splitting: "splitting.toml",
    stream: "stream.toml",
    transformers: "transformers.toml",
    types: "types.toml",
    writing: "writing.toml",
}
