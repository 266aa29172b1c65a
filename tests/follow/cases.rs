//! Each case's change is applied from a backlog, and the pair is then cut over.

use datax_testdb::{Flavour, Server};
use serde::Deserialize;

use super::{contents, logging_server};
use crate::support::DatabasePair;

/// Only these may need a repair. For any other, a repair would hide a fault of the replay.
const REPAIRED: [&str; 2] = ["partial-images", "savepoints"];

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    setup: String,
    change: String,
    #[serde(default)]
    exclude: String,
    may_stop: Option<String>,
}

fn run(source: &Server, case: &Case) {
    let pair = DatabasePair::to_follow(source, case.setup.trim_end());
    let flags = if case.exclude.is_empty() { &[][..] } else { &["--exclude", &case.exclude] };
    pair.catch_up(flags).succeeds();
    pair.at_source(case.change.trim_end());
    if case.may_stop.is_some() {
        pair.catch_up(flags).fails().says("logged a statement").says("--restart");
        pair.run("cutover", &[]).fails();
        pair.catch_up(&[flags, &["--restart"]].concat()).succeeds();
    }
    let outcome = pair.catch_up(flags).succeeds();
    if !REPAIRED.contains(&case.name.as_str()) {
        outcome.never_says("will be compared");
    }
    assert_eq!(contents(&pair.source, &case.exclude), contents(&pair.target, &case.exclude));
    pair.run("cutover", &[]).succeeds();
    assert_eq!(contents(&pair.source, &case.exclude), contents(&pair.target, &case.exclude));
}

#[test]
fn every_case_arrives_exactly() {
    let Cases { case: cases } = toml::from_str(include_str!("cases.toml")).unwrap();
    let source = logging_server(Flavour::Mysql84, &[]);
    // A follower that starts while another case has an XA transaction prepared must compare.
    let (alone, together): (Vec<_>, Vec<_>) =
        cases.into_iter().partition(|case| case.change.contains("XA PREPARE"));
    for cases in alone.chunks(1).chain(together.chunks(5)) {
        std::thread::scope(|scope| {
            for case in cases {
                std::thread::Builder::new()
                    .name(case.name.clone())
                    .spawn_scoped(scope, || run(&source, case))
                    .unwrap();
            }
        });
    }
}
