//! `datax-rs copy`.

mod existing;
mod incremental;
mod schema;
mod showing;
mod versions;

use datax_testdb::Database;

use crate::support::{Outcome, Scene, datax};

pub fn copy(source: &Database, target: &Database, flags: &[&str]) -> Outcome {
    copy_between(&source.url(), &target.url(), flags)
}

fn copy_between(source: &str, target: &str, flags: &[&str]) -> Outcome {
    datax().args(["copy", source, target]).args(flags).output().unwrap().into()
}

impl Scene {
    pub fn copy(&self, flags: &[&str]) -> Outcome {
        copy(&self.source, &self.target, flags)
    }

    /// The target's tables and views.
    fn copied_names(&self) -> String {
        self.at_target("SHOW TABLES").replace('\n', " ")
    }
}

/// The database keeps its name, and is cleaned up as before.
fn remove(database: &Database) {
    database.run(&format!("DROP DATABASE {}", database.name)).unwrap();
}
