//! `cargo xtask kubernetes`: a real control plane runs what `datax-rs cluster manifest` prints.

mod control_plane;
mod node;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use datax_testdb::{Database, Server, example_job};
use serde_json::{Value, json};

use crate::bench::checksum;
use crate::servers::Servers;
use crate::workspace;
use control_plane::ControlPlane;
use node::{Node, items};

const RUN_TIMEOUT: Duration = Duration::from_secs(300);
const KILLED: i32 = 137;

struct Trial {
    plane: ControlPlane,
    binary: PathBuf,
    source: Database,
    target: Database,
    job: tempfile::NamedTempFile,
}

pub fn run(servers: &Servers) -> Result<()> {
    let binary = workspace::binary("dev")?;
    let [source, target] = servers.wanted()?;
    let servers = (Server::obtain(&source, &[])?, Server::obtain(&target, &["--local-infile=1"])?);
    let (source, target) = (servers.0.database()?, servers.1.database()?);
    let trial = Trial {
        plane: ControlPlane::start()?,
        binary,
        source,
        target,
        job: tempfile::NamedTempFile::new()?,
    };
    println!(
        "Using Kubernetes {}.",
        trial.plane.kubectl(&["version"], "")?.lines().last().unwrap_or_default()
    );
    trial.set_up()?;
    trial.survive_a_killed_pod()?;
    trial.stop_at_a_lasting_error()
}

impl Trial {
    /// Sets up a job with three groups of two channels, into a table without a key.
    fn set_up(&self) -> Result<()> {
        let Self { plane, source, target, .. } = self;
        source.run(&format!("SET @rows = 60000; {}", workspace::read("seed/orders.sql")?))?;
        target.run(&workspace::read("seed/target.sql")?)?;
        target.run("ALTER TABLE orders DROP PRIMARY KEY; CREATE TABLE hooks (name CHAR(4))")?;
        let mut job: Value = serde_json::from_str(&example_job(
            &workspace::read("configs/orders.json")?,
            source,
            target,
        )?)?;
        job["core"] = json!({"container": {"taskGroup": {"channel": 2}}});
        // The job is slow enough for a pod to be killed among its rows.
        job["job"]["setting"]["speed"] = json!({"channel": 6, "record": 6000});
        let writer = &mut job["job"]["content"][0]["writer"]["parameter"];
        writer["preSql"] = json!(["truncate table @table", "insert into hooks values ('pre')"]);
        writer["postSql"] = json!(["insert into hooks values ('post')"]);
        std::fs::write(&self.job, job.to_string())?;

        plane.kubectl(
            &["label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"],
            "",
        )?;
        let passwords = json!({
            "reader-password": source.address.password,
            "writer-password": target.address.password
        });
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "datax-rs"},
            "stringData": passwords
        });
        plane.kubectl(&["create", "--filename=-"], &secret.to_string()).map(drop)
    }

    fn survive_a_killed_pod(&self) -> Result<()> {
        let run_id = "2024-01-21T00:00:00+00:00";
        let manifest = self.apply(run_id)?;
        let (mut node, mut has_killed) = (Node::new(&self.plane, &self.binary), false);
        let endings = self.await_jobs(&mut node, 2, |node| {
            let status = self.cluster("status", run_id, &["--json"]).unwrap_or_default();
            let status: Value = serde_json::from_str(&status).unwrap_or_default();
            if !has_killed && status["groups"][1]["read"].as_u64() > Some(0) {
                has_killed = true;
                node.pods
                    .values_mut()
                    .filter(|pod| pod.index() == Some("1"))
                    .for_each(node::Pod::kill);
            }
        })?;
        ensure!(endings == ["Complete CompletionsReached"; 2], "the Jobs ended as {endings:?}");
        let mut statuses: Vec<_> =
            node.pods.values().map(|pod| (pod.index(), &pod.statuses[..])).collect();
        statuses.sort();
        let worker = |index, statuses: &'static [i32]| (Some(index), statuses);
        let expected = [
            (None, &[0][..]),
            worker("0", &[0, 0]),
            worker("1", &[0, 0]),
            worker("1", &[0, KILLED]),
            worker("2", &[0, 0]),
        ];
        ensure!(statuses == expected, "the pods ended with {statuses:?}");
        ensure!(
            node.pods.values().any(|pod| pod.log().contains("Continuing the task group")),
            "no pod continued the killed one"
        );

        let sum = |database| checksum(database, &["orders".to_owned()], "TRUE");
        let copied = sum(&self.target)?;
        ensure!(sum(&self.source)? == copied, "the copy differs from its source");
        let hooks = self.target.value("SELECT GROUP_CONCAT(name) FROM hooks")?;
        ensure!(hooks == "pre,post", "the hooks ran as {hooks}");
        println!(
            "Both Jobs are complete, all {} rows are exact, and each hook ran once.",
            copied.rows
        );
        self.plane.kubectl(&["apply", "--filename=-"], &manifest)?;
        self.plane.kubectl(&["delete", "--cascade=foreground", "--filename=-"], &manifest).map(drop)
    }

    fn stop_at_a_lasting_error(&self) -> Result<()> {
        self.source.run("DROP TABLE orders")?;
        self.apply("no table")?;
        let mut node = Node::new(&self.plane, &self.binary);
        let endings = self.await_jobs(&mut node, 1, |_| {})?;
        ensure!(endings == ["Failed PodFailurePolicy"], "the Job ended as {endings:?}");
        let workers = node.pods.values().filter_map(node::Pod::index).count();
        ensure!(workers == 3, "{workers} pods were made for 3 indexes");
        println!("A missing table failed the Job, and no index was tried again.");
        Ok(())
    }

    fn apply(&self, run_id: &str) -> Result<String> {
        let manifest =
            self.cluster("manifest", run_id, &["--image", "datax-rs:local", "--verify"])?;
        print!(
            "{}",
            self.plane.kubectl(&["apply", "--validate=strict", "--filename=-"], &manifest)?
        );
        Ok(manifest)
    }

    fn cluster(&self, verb: &str, run_id: &str, flags: &[&str]) -> Result<String> {
        let mut command = Command::new(&self.binary);
        let output = command
            .args(["cluster", verb, "--run-id", run_id])
            .args(flags)
            .arg(self.job.path())
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Tends the node until `count` Jobs have ended, and says how they have.
    fn await_jobs(
        &self,
        node: &mut Node<'_>,
        count: usize,
        mut meddle: impl FnMut(&mut Node<'_>),
    ) -> Result<Vec<String>> {
        let started = Instant::now();
        loop {
            node.tend()?;
            meddle(node);
            let jobs = self.plane.get(&["jobs"])?;
            let conditions =
                items(&jobs["items"]).iter().flat_map(|job| items(&job["status"]["conditions"]));
            let endings: Vec<_> = conditions
                .filter(|condition| {
                    condition["type"] == "Complete" || condition["type"] == "Failed"
                })
                .map(|ending| format!("{} {}", ending["type"], ending["reason"]).replace('"', ""))
                .collect();
            if endings.len() >= count {
                return Ok(endings);
            }
            let logs = || node.pods.values().map(node::Pod::log).collect::<String>();
            ensure!(started.elapsed() < RUN_TIMEOUT, "the Jobs did not end:\n{}", logs());
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}
