//! etcd, an API server and a controller manager, on loopback. There is no scheduler or kubelet.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use datax_testdb::{conda_programs, unused_port};
use serde_json::{Value, json};
use tempfile::TempDir;

const PACKAGES: [&str; 3] = ["kubernetes-server", "kubernetes-client", "etcd"];
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub struct ControlPlane {
    programs: PathBuf,
    processes: Vec<Child>,
    directory: TempDir,
}

impl ControlPlane {
    pub fn start() -> Result<Self> {
        let (programs, directory) = (conda_programs("kubernetes", &PACKAGES)?, TempDir::new()?);
        let mut plane = Self { programs, processes: Vec::new(), directory };
        let url = |scheme| anyhow::Ok(format!("{scheme}://127.0.0.1:{}", unused_port()?));
        let (store, peer, port) = (url("http")?, url("http")?, unused_port()?);
        plane.write_credentials(port)?;
        plane.spawn(
            "etcd",
            &format!("--data-dir=etcd --unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"),
        )?;
        plane.spawn(
            "kube-apiserver",
            &format!("--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --cert-dir=certificates \
             --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=datax-rs \
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key"),
        )?;
        plane.await_answer(&["get", "--raw", "/readyz"])?;
        plane.spawn(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false \
             --controllers=job,serviceaccount,garbagecollector,ttl-after-finished",
        )?;
        // A pod is refused until its namespace has a default service account.
        plane.await_answer(&["get", "serviceaccount", "default"])?;
        Ok(plane)
    }

    /// Runs kubectl and returns its standard output. A warning is an error.
    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = self.command("kubectl");
        command.args(["--kubeconfig=kubeconfig", "--cache-dir=cache", "--warnings-as-errors"]);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        child.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes())).transpose()?;
        let output = child.wait_with_output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "kubectl {}: {complaint}", arguments[0]);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn get(&self, what: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&[&["get", "--output=json"], what].concat(), "")?)?)
    }

    fn write_credentials(&self, port: u16) -> Result<()> {
        let token: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "clusters": [{"name": "local", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": "certificates/apiserver.crt",
            }}],
        });
        let key = rcgen::KeyPair::generate()?;
        for (name, text) in [
            ("kubeconfig", config.to_string()),
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
            ("accounts.key", key.serialize_pem()),
            ("accounts.pub", key.public_key_pem()),
        ] {
            fs::write(self.directory.path().join(name), text)?;
        }
        Ok(())
    }

    fn spawn(&mut self, program: &str, arguments: &str) -> Result<()> {
        let log =
            File::options().create(true).append(true).open(self.directory.path().join("log"))?;
        let mut command = self.command(program);
        command.args(arguments.split_whitespace()).stdout(log.try_clone()?).stderr(log);
        self.processes.push(command.spawn()?);
        Ok(())
    }

    /// A command with no environment, so that no setting of the user's, such as a proxy or
    /// KUBECONFIG, can lead it to another cluster.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env_clear().current_dir(&self.directory);
        command
    }

    fn await_answer(&mut self, question: &[&str]) -> Result<()> {
        let started = Instant::now();
        while let Err(error) = self.kubectl(question, "") {
            let all_live =
                self.processes.iter_mut().all(|child| matches!(child.try_wait(), Ok(None)));
            ensure!(
                all_live && started.elapsed() < START_TIMEOUT,
                "the control plane did not start: {error}\n{}",
                fs::read_to_string(self.directory.path().join("log"))?
            );
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        for child in self.processes.iter_mut().rev() {
            let _ = (child.kill(), child.wait());
        }
    }
}
