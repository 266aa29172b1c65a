//! `datax-rs verify`.

mod databases;
mod job_repairs;
mod jobs;
pub mod mutations;
mod repairs;

use datax_testdb::Database;

use crate::support::{DatabasePair, Outcome, datax};

pub fn verify(source: &Database, target: &Database, flags: &[&str]) -> Outcome {
    verify_between(&source.url(), &target.url(), flags)
}

fn verify_between(source: &str, target: &str, flags: &[&str]) -> Outcome {
    datax().args(["verify", source, target]).args(flags).output().unwrap().into()
}

impl DatabasePair {
    pub fn verify(&self, flags: &[&str]) -> Outcome {
        verify(&self.source, &self.target, flags)
    }

    /// A source made by these statements, and its copy.
    fn copy_of(statements: &str) -> Self {
        let pair = Self::inserting();
        pair.at_source(statements);
        pair.copy(&[]).succeeds();
        pair
    }
}
