//! A throwaway HDFS with two NameNodes: Hadoop's MiniDFSCluster, from Maven.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::provider::{cache_directory, run};

const TOOL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/hdfs");

/// The cluster ends when its standard input closes, which happens however this process ends.
pub struct Hdfs {
    child: Child,
    answers: BufReader<ChildStdout>,
    ports: Vec<String>,
    directory: tempfile::TempDir,
}

fn jars() -> Result<PathBuf> {
    let jars = cache_directory()?.join("hadoop-3.4.1");
    if !jars.exists() {
        let partial = tempfile::tempdir_in(cache_directory()?)?;
        let mut maven = Command::new("mvn");
        maven
            .args(["--batch-mode", "--file"])
            .arg(Path::new(TOOL).join("pom.xml"))
            .arg("dependency:copy-dependencies");
        run(maven.arg(format!("-DoutputDirectory={}", partial.path().display())))
            .context("cannot fetch Hadoop; install Maven and a JDK")?;
        std::fs::rename(partial.keep(), &jars)?;
    }
    Ok(jars)
}

impl Hdfs {
    pub fn start() -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("datax-rs-").tempdir()?;
        let mut java = Command::new("java");
        java.args([
            "-XX:TieredStopAtLevel=1",
            "--add-opens",
            "java.base/java.lang=ALL-UNNAMED",
            "-cp",
        ])
        .arg(jars()?.join("*"));
        java.arg(Path::new(TOOL).join("MiniCluster.java"))
            .arg(directory.path().join("data"))
            .current_dir(&directory);
        let log = std::fs::File::create(directory.path().join("log"))?;
        let mut child = java
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .context("cannot run java; install a JDK")?;
        let answers = BufReader::new(child.stdout.take().context("java has no output")?);
        let mut hdfs = Self { child, answers, ports: Vec::new(), directory };
        hdfs.ports = hdfs.answer()?;
        Ok(hdfs)
    }

    /// The keys with which a job reaches the cluster as a name service.
    pub fn job_keys(&self) -> Value {
        let address = |at: usize| format!("127.0.0.1:{}", self.ports[at]);
        json!({
            "defaultFS": "hdfs://pair",
            "hadoopConfig": {
                "dfs.nameservices": "pair",
                "dfs.ha.namenodes.pair": "one,two",
                "dfs.namenode.rpc-address.pair.one": address(0),
                "dfs.namenode.rpc-address.pair.two": address(1),
                "dfs.client.failover.proxy.provider.pair": "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
            }
        })
    }

    /// The URL of the NameNode that is active at the start.
    pub fn first_url(&self) -> String {
        format!("hdfs://127.0.0.1:{}", self.ports[0])
    }

    /// Has Hadoop's own client run `failover`, `mkdir PATH`, `ls PATH` or `get PATH LOCAL_PATH`.
    pub fn run(&mut self, command: &str) -> Result<Vec<String>> {
        writeln!(self.child.stdin.as_mut().context("java has no input")?, "{command}")?;
        self.answer()
    }

    fn answer(&mut self) -> Result<Vec<String>> {
        let mut line = String::new();
        ensure!(
            self.answers.read_line(&mut line)? > 0,
            "HDFS has ended:\n{}",
            std::fs::read_to_string(self.directory.path().join("log"))?
        );
        Ok(line.split_whitespace().map(str::to_owned).collect())
    }
}

impl Drop for Hdfs {
    fn drop(&mut self) {
        // Waiting closes the child's input first, which ends the cluster.
        let _ = self.child.wait();
    }
}
