//! What is printed: a case, and the counts.

use std::collections::BTreeMap;

use anyhow::Result;
use regex::Regex;

use super::case::{Case, InterruptionKind, Method};
use super::definitions::{Outcome, Schema};
use super::host::Pairing;
use super::settings::Setting;
use super::trial::{FaultKind, Finding, Trial};

const MAX_ROWS_SHOWN: usize = 20;
const LOG_LINES_SHOWN: usize = 8;

fn print_servers(pairing: Pairing, settings: &[Setting]) {
    println!("From {} to {}", pairing.source.version, pairing.target.version);
    for Setting { on_source, name, value } in settings {
        println!(
            "SET GLOBAL {name} = {value}; -- {}",
            if *on_source { "source" } else { "target" }
        );
    }
}

pub fn print_schema(pairing: Pairing, settings: &[Setting], schema: &Schema, outcome: &Outcome) {
    print_servers(pairing, settings);
    schema.statements().iter().for_each(|statement| println!("{statement};"));
    if let Outcome::Fault(detail) | Outcome::Refused(detail) = outcome {
        println!("{detail}\n");
    }
}

pub fn print_case(pairing: Pairing, settings: &[Setting], case: &Case, trial: &Trial) {
    print_servers(pairing, settings);
    let print_rows = |rows: &[Vec<String>]| {
        let shown = rows.len().min(MAX_ROWS_SHOWN);
        println!(
            "{}; -- {shown} of {} rows",
            case.table.insert_statement(&rows[..shown]),
            rows.len()
        );
    };
    println!("{};", case.table.create_statement());
    if let Method::Copy { if_exists: Some(_) } = case.method {
        print_rows(&case.table.earlier_rows());
        println!("-- After a plain copy, the source is emptied and gets:");
    }
    print_rows(&case.table.rows);
    println!("datax-rs {}", trial.invocation.arguments.join(" "));
    trial.invocation.job.iter().for_each(|job| println!("{job}"));
    if !trial.landed.is_empty() {
        println!("Interrupted by {:?}", trial.landed);
    }
    if let Finding::Fault(kind, detail) = &trial.verdict {
        println!("{kind:?}: {detail}");
    }
    if let Finding::Refused(_) | Finding::Fault(FaultKind::Crash | FaultKind::Hang, _) =
        trial.verdict
    {
        let lines: Vec<_> = trial.log.lines().filter(|line| !line.contains(" INFO ")).collect();
        let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        last.iter().for_each(|line| println!("  {line:.400}"));
    }
}

/// How often each normalised message came, and the flags of its first case.
type Causes = BTreeMap<String, (usize, String)>;

#[derive(Default)]
pub struct Summary {
    tables: usize,
    exact: usize,
    schemas: usize,
    alike: usize,
    listed: usize,
    rows: usize,
    split: usize,
    landed: Vec<InterruptionKind>,
    stops: Vec<(String, String)>,
    refusals: Vec<(String, String)>,
    pub faults: usize,
}

impl Summary {
    pub fn add(&mut self, trial: &Trial, place: &str) {
        let located = |message: &String| (message.clone(), place.to_owned());
        self.tables += 1;
        self.rows += trial.rows;
        self.split += usize::from(trial.is_split);
        self.landed.extend(&trial.landed);
        self.stops.extend(trial.stops.iter().map(located));
        match &trial.verdict {
            Finding::Exact => self.exact += 1,
            Finding::Invalid(error) | Finding::Refused(error) => self.refusals.push(located(error)),
            Finding::Fault(..) => self.faults += 1,
        }
    }

    pub fn add_schema(&mut self, outcome: &Outcome, place: &str) {
        self.schemas += 1;
        match outcome {
            Outcome::Alike => self.alike += 1,
            Outcome::Listed => self.listed += 1,
            Outcome::Refused(error) => self.refusals.push((error.clone(), place.to_owned())),
            Outcome::Fault(_) => self.faults += 1,
        }
    }

    pub fn print(&self, rounds: usize) -> Result<()> {
        print_causes("Interrupted runs that exited 1, and were run again", &self.stops)?;
        print_causes("Refusals", &self.refusals)?;
        let count = |kind| self.landed.iter().filter(|&&landed| landed == kind).count();
        let (reader, kills) = (count(InterruptionKind::CutReader), count(InterruptionKind::Kill));
        let writer = self.landed.len() - reader - kills;
        let Self { tables, rows, split, exact, faults, schemas, alike, listed, .. } = self;
        println!("\n{rounds} rounds, {tables} tables ({split} split), {rows} rows");
        println!("{reader} cuts of a reader, {writer} of a writer, {kills} kills");
        println!("{schemas} schemas: {alike} behave alike, {listed} differ as listed");
        println!("{exact} exact, {} refused, {faults} faults", self.refusals.len());
        Ok(())
    }
}

fn print_causes(title: &str, messages: &[(String, String)]) -> Result<()> {
    // Masks queries, details in brackets, names, values and numbers; an error code stays.
    let particulars = Regex::new(
        r"(\(MySQL error \d+\))|\[select .*\]|\([^)]*\)|[\d.:]+/dataxrs\w+|dataxrs\w+|`[^`]*`|\B'.*'|\d+",
    )?;
    let mut causes = Causes::new();
    for (message, place) in messages {
        let line = message.replace(char::is_control, " ");
        let line = line.replace("; check that the server is up and can be reached", "");
        let cause = particulars.replace_all(&line, |found: &regex::Captures| {
            found.get(1).map_or("_", |code| code.as_str()).to_owned()
        });
        causes.entry(format!("{cause:.240}")).or_insert_with(|| (0, place.clone())).0 += 1;
    }
    if !causes.is_empty() {
        println!("\n{title}:");
    }
    causes.iter().for_each(|(cause, (count, place))| println!("{count:>5}  {cause} [{place}]"));
    Ok(())
}
