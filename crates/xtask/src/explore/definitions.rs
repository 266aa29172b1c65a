//! Copies a generated schema, and judges it by how it behaves: each probe must answer alike on both
//! sides, unless the copy has listed that very feature.

use std::path::Path;

use anyhow::{Result, bail};
use datax_testdb::{Client, Database};

use super::feature::{self, Feature, Place};
use super::host::{Pairing, neutral_session};
use super::invocation::Invocation;
use super::process::{self, Exit, Interrupter};
use super::random::{Choose, Rng};

const MAX_DRAWS: usize = 50;

#[derive(Clone)]
pub struct Schema {
    options: String,
    features: Vec<Feature>,
}

pub enum Outcome {
    Alike,
    /// The sides differ only in what the copy has listed.
    Listed,
    Refused(String),
    Fault(String),
}

/// Draws again while the source refuses the schema. A schema that meets a fault is made smaller.
pub fn explore(binary: &Path, pairing: Pairing, rng: &mut Rng) -> Result<(Schema, Outcome)> {
    for _ in 0..MAX_DRAWS {
        let mut schema = Schema::draw(rng, pairing);
        let Some(mut outcome) = schema.copy_and_judge(binary, pairing)? else { continue };
        for at in (0..schema.features.len()).rev() {
            let mut smaller = schema.clone();
            smaller.features.remove(at);
            if matches!(outcome, Outcome::Fault(_))
                && let Some(fault @ Outcome::Fault(_)) = smaller.copy_and_judge(binary, pairing)?
            {
                (schema, outcome) = (smaller, fault);
            }
        }
        return Ok((schema, outcome));
    }
    bail!("the source accepted none of {MAX_DRAWS} schemas")
}

impl Schema {
    fn draw(rng: &mut Rng, pairing: Pairing) -> Self {
        let options = format!(
            "ENGINE={} CHARSET={}",
            rng.word("InnoDB InnoDB MyISAM"),
            feature::charset(rng)
        );
        let mut features = Vec::<Feature>::new();
        for number in 0..rng.usize(3..=7) {
            let new = feature::draw(rng, pairing.source.flavour, number);
            if features.iter().all(|known| known.name != new.name) {
                features.push(new);
            }
        }
        Self { options, features }
    }

    pub fn statements(&self) -> Vec<String> {
        let at = |place| {
            self.features
                .iter()
                .filter(move |feature| feature.place == place)
                .map(|feature| feature.sql.clone())
        };
        let items: String = at(Place::Item).map(|item| format!(",\n  {item}")).collect();
        let options: Vec<_> = at(Place::Option).chain(at(Place::Partitioning)).collect();
        let table = [
            // InnoDB is lax, like an older server that took options which it could not honour.
            "SET innodb_strict_mode = 0, sql_mode = 'STRICT_ALL_TABLES'".to_owned(),
            format!(
                "CREATE TABLE t (\n  id INT PRIMARY KEY,\n  s VARCHAR(20) DEFAULT 'a'{items}\n) {} {}",
                self.options,
                options.join(" ")
            ),
            "INSERT INTO t (id) VALUES (1)".to_owned(),
        ];
        table.into_iter().chain(at(Place::Object)).collect()
    }

    /// The outcome of a copy; `None` if the source does not accept the schema, or cannot use it.
    fn copy_and_judge(&self, binary: &Path, pairing: Pairing) -> Result<Option<Outcome>> {
        let source = pairing.source.server.database()?;
        let mut client = neutral_session(&source)?;
        if self.statements().iter().any(|statement| client.run(statement).is_err()) {
            return Ok(None);
        }
        let target = pairing.target.server.database()?;
        let invocation =
            Invocation::strict_copy((&source, &source.address), (&target, &target.address));
        let run = process::run(binary, &invocation, &mut Interrupter::start(&source, &target)?)?;
        let expected = self.answers(&source)?;
        if expected.iter().any(|answer| answer.is_err()) {
            return Ok(None);
        }
        let [lost, adapted] = ["Lost:", "Adapted:"].map(|heading| {
            let lines = run.log.lines().skip_while(|line| *line != heading).skip(1);
            lines.take_while(|line| line.starts_with("  ")).collect::<Vec<_>>().join("\n")
        });
        let fault = |text: &str| {
            Ok(Some(Outcome::Fault(format!("{text}\nLost:\n{lost}\nAdapted:\n{adapted}"))))
        };
        match run.exit {
            Exit::Succeeded if lost.is_empty() => {}
            Exit::Succeeded => return fault("exit 0 after a loss"),
            Exit::Failed(_) if !lost.is_empty() && run.log.contains("--no-strict") => {}
            Exit::Failed(error) => return Ok(Some(Outcome::Refused(error))),
            Exit::Crashed(cause) => return fault(&cause),
            Exit::Hung | Exit::Killed => return fault("the run did not end"),
        }
        let mut outcome = Outcome::Alike;
        for ((feature, expected), actual) in
            self.features.iter().zip(expected).zip(self.answers(&target)?)
        {
            let is_listed = lost.contains(&feature.name)
                || feature.place == Place::Option && adapted.contains(&feature.name);
            if actual != expected && !is_listed {
                return fault(&format!("{}: {expected:?} became {actual:?}", feature.name));
            } else if actual != expected {
                outcome = Outcome::Listed;
            }
        }
        Ok(Some(outcome))
    }

    /// The rows of each feature's probes, or their first error.
    fn answers(&self, database: &Database) -> Result<Vec<Result<Vec<String>, String>>> {
        let mut client = neutral_session(database)?;
        let inserted = answer(&mut client, "INSERT INTO t (id) VALUES (2)");
        let answers = |feature: &Feature| {
            inserted.clone()?;
            feature.probes.iter().map(|probe| answer(&mut client, probe)).collect()
        };
        Ok(self.features.iter().map(answers).collect())
    }
}

/// Runs a probe through the binary protocol, in which all servers give a number alike.
fn answer(client: &mut Client, probe: &str) -> Result<String, String> {
    let rows = client.exact_rows(probe).map_err(|error| error.root_cause().to_string())?;
    let cells = rows
        .iter()
        .flatten()
        .map(|cell| String::from_utf8_lossy(cell.as_deref().unwrap_or(b"NULL")));
    Ok(cells.collect::<Vec<_>>().join(" "))
}
