//! The tables of one round, several at a time.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow, bail};

use super::case::Case;
use super::host::Pairing;
use super::random;
use super::settings::{self, Setting};
use super::trial::{self, Trial, Verdict};

/// More than there are cores, as an interrupted run spends most of its time in pauses.
const WORKERS: usize = 8;
const MAX_DRAWS: usize = 30;

pub struct Round<'a> {
    pub binary: &'a Path,
    pub pairing: Pairing<'a>,
    pub settings: Vec<Setting>,
    pub seed: u64,
}

impl Round<'_> {
    /// The results come in the order of the tables' numbers.
    pub fn run(&self, tables: RangeInclusive<usize>) -> Result<Vec<(usize, Case, Trial)>> {
        let next = AtomicUsize::new(*tables.start());
        let work = || -> Result<Vec<_>> {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|number| tables.contains(number))
                .map(|number| self.try_table(number))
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
    fn try_table(&self, number: usize) -> Result<(usize, Case, Trial)> {
        let (mut rng, mut last_error) = (random::derive(self.seed, number), String::new());
        for _ in 0..MAX_DRAWS {
            let case = Case::draw(&mut rng, self.pairing);
            let trial = trial::run(self.binary, self.pairing, &case)?;
            match trial.verdict {
                Verdict::Invalid(error) => last_error = error,
                _ => return Ok((number, case, trial)),
            }
        }
        bail!("the source accepted none of {MAX_DRAWS} tables: {last_error}")
    }
}
