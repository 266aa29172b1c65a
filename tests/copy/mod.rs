//! `datax-rs copy`.

mod accounts;
mod bulk;
mod changed_facts;
mod definitions;
mod existing;
mod far;
mod fit;
mod hosted;
mod incremental;
mod instant;
mod locks;
mod losses;
mod old_schemas;
mod origins;
mod schema;
mod showing;
mod staging;
mod subset;
mod triggers;
mod versions;

use std::process::{Child, Stdio};

use datax_testdb::{Database, Direction, Fault};

use crate::support::{DatabasePair, Outcome, ProxiedJob, datax, eventually};

pub fn copy(source: &Database, target: &Database, flags: &[&str]) -> Outcome {
    copy_between(&source.url(), &target.url(), flags)
}

pub fn copy_between(source: &str, target: &str, flags: &[&str]) -> Outcome {
    datax().args(["copy", source, target]).args(flags).output().unwrap().into()
}

impl DatabasePair {
    pub fn copy(&self, flags: &[&str]) -> Outcome {
        copy(&self.source, &self.target, flags)
    }

    /// Runs `copy`, `verify` or the like, with this key for masks.
    pub fn with_key(&self, key: &str, command: &str, flags: &[&[&str]]) -> Outcome {
        let mut datax = datax();
        datax.env("DATAX_MASK_KEY", key).args([command, &self.source.url(), &self.target.url()]);
        datax.args(flags.concat()).output().unwrap().into()
    }

    /// The target's tables and views.
    fn copied_names(&self) -> String {
        self.at_target("SHOW TABLES").replace('\n', " ")
    }
}

impl ProxiedJob {
    /// Starts a copy through both proxies.
    fn start_copy(&self, flags: &[&str]) -> Child {
        let DatabasePair { source, target, .. } = &self.pair;
        let urls = [source.url_at(&self.source.address), target.url_at(&self.target.address)];
        let mut command = datax();
        command.arg("copy").args(urls).args(flags);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn copy(&self, flags: &[&str]) -> Outcome {
        self.start_copy(flags).into()
    }

    /// Starts a copy, and returns once the target is about to get a statement with this text.
    fn copy_until(&self, text: &'static str, flags: &[&str]) -> Child {
        self.target.hold(text);
        let child = self.start_copy(flags);
        eventually(text, || self.target.is_holding());
        child
    }

    /// Runs a copy with `--resume` until `kill -9` ends it after some of its commits.
    fn kill_copy_midway(&self, flags: &[&str]) {
        self.target.inject(Fault::Silence, Direction::ToServer, 3_000_000);
        let child = self.start_copy(&[flags, &["--resume", "--channels", "1"]].concat());
        eventually("the writer hangs", || self.target.has_injected());
        kill(child);
    }
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// A source whose table `t` has 20,000 rows of 200 bytes, and an empty target.
fn large_table(pair: DatabasePair, columns: &str) -> ProxiedJob {
    pair.at_source(&format!("CREATE TABLE t ({columns})"));
    pair.fill(20_000, "n, RPAD(n, 190, '.')");
    pair.at_source("ANALYZE TABLE t");
    ProxiedJob::over(pair)
}

/// The database keeps its name, and is cleaned up as before.
fn remove(database: &Database) {
    database.run(&format!("DROP DATABASE {}", database.name)).unwrap();
}
