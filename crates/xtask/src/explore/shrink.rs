//! Makes a failing case smaller for as long as it fails in the same way.

use std::path::Path;

use anyhow::Result;

use super::case::{Case, Method};
use super::host::Pairing;
use super::settings::{self, Setting};
use super::trial::{self, Finding, Trial};

pub struct Failure {
    pub settings: Vec<Setting>,
    pub case: Case,
    pub trial: Trial,
}

struct Shrinker<'a> {
    binary: &'a Path,
    pairing: Pairing<'a>,
    smallest: Failure,
    tries_left: usize,
}

pub fn shrink(binary: &Path, pairing: Pairing, failure: Failure, tries: usize) -> Result<Failure> {
    let mut shrinker = Shrinker { binary, pairing, smallest: failure, tries_left: tries };
    shrinker.remove_items(|settings, _| settings)?;
    shrinker.attempt(|_, case| case.interruptions.clear())?;
    if shrinker.smallest.case.resumes && shrinker.smallest.case.interruptions.is_empty() {
        shrinker.attempt(|_, case| case.resumes = false)?;
    }
    for at in (0..shrinker.smallest.case.table.columns.len()).rev() {
        shrinker.attempt(|_, case| case.table.remove_column(at))?;
    }
    shrinker.attempt(|_, case| (case.table.engine, case.table.partitioning) = ("InnoDB", None))?;
    // An upsert that has lost its key would rightly keep the earlier rows.
    if !matches!(shrinker.smallest.case.method, Method::Copy { if_exists: Some("upsert") }) {
        shrinker.remove_items(|_, case| &mut case.table.indexes)?;
    }
    shrinker.remove_items(|_, case| &mut case.table.rows)?;
    Ok(shrinker.smallest)
}

impl Shrinker<'_> {
    /// Keeps the change if the case still fails, and says so.
    fn attempt(&mut self, change: impl FnOnce(&mut Vec<Setting>, &mut Case)) -> Result<bool> {
        let (mut settings, mut case) = (self.smallest.settings.clone(), self.smallest.case.clone());
        change(&mut settings, &mut case);
        if self.tries_left == 0 || case.table.rows.is_empty() {
            return Ok(false);
        }
        self.tries_left -= 1;
        let run = || trial::run(self.binary, self.pairing, &case);
        let trial = settings::with(self.pairing, &settings, run)?;
        let still_fails = matches!(
            (&trial.verdict, &self.smallest.trial.verdict),
            (Finding::Fault(now, _), Finding::Fault(before, _)) if now == before
        );
        if still_fails {
            self.smallest = Failure { settings, case, trial };
        }
        Ok(still_fails)
    }

    /// Tries without the whole list, then without each half, each quarter, and so on.
    fn remove_items<T>(
        &mut self,
        list: impl for<'a> Fn(&'a mut Vec<Setting>, &'a mut Case) -> &'a mut Vec<T>,
    ) -> Result<()> {
        let mut length = list(&mut self.smallest.settings, &mut self.smallest.case).len();
        let mut step = length;
        while step > 0 && self.tries_left > 0 {
            let mut start = 0;
            while start < length {
                let end = length.min(start + step);
                if self.attempt(|settings, case| drop(list(settings, case).drain(start..end)))? {
                    length -= end - start;
                } else {
                    start = end;
                }
            }
            step = if step == 1 { 0 } else { step.div_ceil(2) };
        }
        Ok(())
    }
}
