//! Loads a case into new databases, copies it, and judges the result.

use std::path::Path;

use anyhow::Result;
use datax_testdb::Database;

use super::case::{Case, InterruptionKind, Method, Reach};
use super::contents::Contents;
use super::host::{Pairing, neutral_session};
use super::invocation::Invocation;
use super::process::{self, Exit, Interrupter};
use super::table::Table;

#[derive(Default)]
pub enum Finding {
    #[default]
    Exact,
    /// The source does not accept the generated table.
    Invalid(String),
    Refused(String),
    Fault(FaultKind, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    RowsDiffer,
    SourceChanged,
    Crash,
    Hang,
}

#[derive(Default)]
pub struct Trial {
    pub verdict: Finding,
    pub rows: usize,
    pub is_split: bool,
    pub landed: Vec<InterruptionKind>,
    /// The errors of interrupted runs, after each of which the product was run again.
    pub stops: Vec<String>,
    /// The invocation of the last run.
    pub invocation: Invocation,
    pub log: String,
}

pub fn run(binary: &Path, pairing: Pairing, case: &Case) -> Result<Trial> {
    let mut trial = Trial::default();
    trial.verdict = trial.copy_and_judge(binary, pairing, case)?;
    Ok(trial)
}

impl Trial {
    fn copy_and_judge(&mut self, binary: &Path, pairing: Pairing, case: &Case) -> Result<Finding> {
        let invalid = |error: anyhow::Error| Ok(Finding::Invalid(error.root_cause().to_string()));
        let (source, table, tables) =
            (pairing.source.server.database()?, &case.table, case.tables());
        for table in &tables {
            if let Err(error) = neutral_session(&source)?.run(&table.create_statement()) {
                return invalid(error);
            }
        }
        let target = pairing.target.server.database()?;
        let mut interrupter = Interrupter::start(&source, &target)?;
        let follows = matches!(case.method, Method::Follow);
        if follows || matches!(case.method, Method::Copy { if_exists: Some(_) }) {
            if let Err(error) = load(&source, &tables, &table.earlier_rows()) {
                return invalid(error);
            }
            let (from, to) = ((&source, &source.address), (&target, &target.address));
            self.invocation = if follows {
                Invocation::new(case, from, to, false)
            } else {
                Invocation::plain_copy(case, from, to)
            };
            let run = process::run(binary, &self.invocation, &mut interrupter)?;
            self.log = run.log;
            if let Some(verdict) = verdict_of_failure(run.exit) {
                return Ok(verdict);
            }
            for table in &tables {
                neutral_session(&source)?.run(&format!(
                    "{} {}",
                    if follows { "DELETE FROM" } else { "TRUNCATE TABLE" },
                    table.name
                ))?;
            }
        }
        let loaded =
            load(&source, &tables, &table.rows).and_then(|()| Contents::scan(&source, case));
        let expected = match loaded {
            Ok(contents) => contents,
            Err(error) => return invalid(error),
        };
        self.rows = expected.row_count();
        interrupter.table_bytes = expected.bytes();
        interrupter.pending.extend(&case.interruptions);
        let exit = self.copy(binary, case, [&source, &target], &mut interrupter)?;
        if follows && case.reach != Reach::Database {
            // A server has room for only so many followers' records.
            let _ = neutral_session(&target)?.run(&format!(
                "DELETE FROM _datax_rs_server._datax_rs_follow WHERE state LIKE '%{}%'",
                source.name
            ));
        }
        let difference = |database, copies| match Contents::scan(database, case) {
            Ok(actual) => expected.repeated(copies).difference(&actual),
            Err(error) => Some(format!("{error:#}")),
        };
        Ok(if let Some(text) = difference(&source, 1) {
            Finding::Fault(FaultKind::SourceChanged, text)
        } else if let Some(verdict) = verdict_of_failure(exit) {
            verdict
        } else {
            let fault = |text| Finding::Fault(FaultKind::RowsDiffer, text);
            // A repair would hide a fault of the replay.
            let is_repair = |line: &&str| {
                line.contains("will be compared") && !line.contains("many of its rows")
            };
            let repair =
                self.log.lines().find(is_repair).map(|line| Finding::Refused(line.to_owned()));
            difference(&target, tables.len()).map_or(repair.unwrap_or_default(), fault)
        })
    }

    /// Runs the product until a run ends that no interruption has stopped.
    fn copy(
        &mut self,
        binary: &Path,
        case: &Case,
        [source, target]: [&Database; 2],
        interrupter: &mut Interrupter,
    ) -> Result<Exit> {
        loop {
            let (from, to) = (&interrupter.source.address, &interrupter.target.address);
            let is_repeat = !self.landed.is_empty();
            self.invocation = Invocation::new(case, (source, from), (target, to), is_repeat);
            let run = process::run(binary, &self.invocation, interrupter)?;
            self.log.push_str(&run.log);
            self.landed.extend(&run.landed);
            self.is_split |= run.tasks > 1;
            match run.exit {
                Exit::Killed => {}
                Exit::Failed(error) if !run.landed.is_empty() => self.stops.push(error),
                exit => return Ok(exit),
            }
            if !case.resumes {
                interrupter.pending.clear();
            }
        }
    }
}

fn verdict_of_failure(exit: Exit) -> Option<Finding> {
    match exit {
        Exit::Succeeded | Exit::Killed => None,
        Exit::Failed(error) => Some(Finding::Refused(error)),
        Exit::Crashed(cause) => Some(Finding::Fault(FaultKind::Crash, cause)),
        Exit::Hung => Some(Finding::Fault(FaultKind::Hang, "the run did not end".to_owned())),
    }
}

/// ANALYZE gives the product the size by which it decides to split.
fn load(database: &Database, tables: &[Table], rows: &[Vec<String>]) -> Result<()> {
    let mut client = neutral_session(database)?;
    tables.iter().try_for_each(|table| {
        client.run(&table.insert_statement(rows))?;
        client.run(&format!("ANALYZE TABLE {}", table.name))
    })
}
