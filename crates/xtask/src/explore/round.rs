//! The tables of one round, several at a time.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow, bail};

use super::case::Case;
use super::definitions::{self, Outcome, Schema};
use super::host::Pairing;
use super::random;
use super::settings::{self, Setting};
use super::trial::{self, Finding, Trial};

/// More workers than cores, as an interrupted run spends most of its time in pauses.
const WORKERS: usize = 8;
const MAX_DRAWS: usize = 30;

pub struct Round<'a> {
    pub binary: &'a Path,
    pub pairing: Pairing<'a>,
    pub settings: Vec<Setting>,
    pub seed: u64,
}

impl Round<'_> {
    pub fn run(&self, tables: RangeInclusive<usize>) -> Result<Vec<(usize, (Case, Trial))>> {
        self.each(tables, |number| self.try_table(number))
    }

    pub fn run_schemas(
        &self,
        schemas: RangeInclusive<usize>,
    ) -> Result<Vec<(usize, (Schema, Outcome))>> {
        self.each(schemas, |number| {
            definitions::explore(self.binary, self.pairing, &mut random::derive(!self.seed, number))
        })
    }

    /// The results come in the order of their numbers.
    fn each<T: Send>(
        &self,
        numbers: RangeInclusive<usize>,
        attempt: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<(usize, T)>> {
        let next = AtomicUsize::new(*numbers.start());
        let work = || -> Result<Vec<_>> {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|number| numbers.contains(number))
                .map(|number| Ok((number, attempt(number)?)))
                .collect()
        };
        settings::with(self.pairing, &self.settings, || {
            std::thread::scope(|scope| {
                let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
                let mut results = Vec::new();
                for worker in workers {
                    results.extend(worker.join().map_err(|_| anyhow!("a thread panicked"))??);
                }
                results.sort_by_key(|result| result.0);
                Ok(results)
            })
        })
    }

    /// Draws again while the source refuses the table, which is simpler than knowing its rules.
    fn try_table(&self, number: usize) -> Result<(Case, Trial)> {
        let (mut rng, mut last_error) = (random::derive(self.seed, number), String::new());
        for _ in 0..MAX_DRAWS {
            let case = Case::draw(&mut rng, self.pairing);
            let trial = trial::run(self.binary, self.pairing, &case)?;
            match trial.verdict {
                Finding::Invalid(error) => last_error = error,
                _ => return Ok((case, trial)),
            }
        }
        bail!("the source accepted none of {MAX_DRAWS} tables: {last_error}")
    }
}
