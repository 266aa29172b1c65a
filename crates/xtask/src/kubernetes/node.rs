//! Stands in for a kubelet: runs each pod's containers as local processes, and reports how they end.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::control_plane::ControlPlane;

pub struct Node<'a> {
    plane: &'a ControlPlane,
    /// The program that takes the place of the image.
    binary: &'a Path,
    pub pods: BTreeMap<String, Pod>,
}

pub struct Pod {
    object: Value,
    /// The directory with the pod's volumes and log.
    directory: TempDir,
    process: Option<Child>,
    /// The exit statuses of the containers that have ended, init containers first.
    pub statuses: Vec<i32>,
}

impl<'a> Node<'a> {
    pub fn new(plane: &'a ControlPlane, binary: &'a Path) -> Self {
        Self { plane, binary, pods: BTreeMap::new() }
    }

    /// Starts the pods that are new, stops those being deleted, and reports those that have ended.
    pub fn tend(&mut self) -> Result<()> {
        for object in items(&self.plane.get(&["pods"])?["items"]) {
            let name = text(&object["metadata"]["name"])?;
            let mut pod = match self.pods.remove(name) {
                Some(pod) => pod,
                None => self.admit(object)?,
            };
            if !object["metadata"]["deletionTimestamp"].is_null() {
                pod.kill();
            }
            self.advance(&mut pod)?;
            self.pods.insert(name.to_owned(), pod);
        }
        Ok(())
    }

    fn admit(&self, object: &Value) -> Result<Pod> {
        let directory = TempDir::new()?;
        for volume in items(&object["spec"]["volumes"]) {
            let path = directory.path().join(text(&volume["name"])?);
            fs::create_dir(&path)?;
            let map = self.plane.get(&["configmap", text(&volume["configMap"]["name"])?])?;
            for (file, content) in map["data"].as_object().context("the ConfigMap is empty")? {
                fs::write(path.join(file), text(content)?)?;
            }
        }
        let mut pod =
            Pod { object: object.clone(), directory, process: None, statuses: Vec::new() };
        self.start_next(&mut pod)?;
        self.report(&pod, "Running").map(|()| pod)
    }

    fn advance(&self, pod: &mut Pod) -> Result<()> {
        let Some(status) = pod.process.as_mut().map(Child::try_wait).transpose()?.flatten() else {
            return Ok(());
        };
        pod.process = None;
        pod.statuses.extend(status.code().or(status.signal().map(|signal| 128 + signal)));
        if status.success() && pod.container().is_some() {
            return self.start_next(pod);
        }
        println!(
            "Pod {} has ended with {:?}.",
            text(&pod.object["metadata"]["name"])?,
            pod.statuses
        );
        self.report(pod, if status.success() { "Succeeded" } else { "Failed" })
    }

    fn start_next(&self, pod: &mut Pod) -> Result<()> {
        let container = pod.container().context("the pod has no container")?;
        let mut command = Command::new(self.binary);
        for word in items(&container["command"]).iter().skip(1).chain(items(&container["args"])) {
            let mut word = text(word)?.replace("$$", "$");
            for mount in items(&container["volumeMounts"]) {
                let local = pod.directory.path().join(text(&mount["name"])?);
                word = word.replace(text(&mount["mountPath"])?, &local.to_string_lossy());
            }
            command.arg(word);
        }
        command.env_clear();
        for variable in items(&container["env"]) {
            command.env(text(&variable["name"])?, self.resolve(&variable["valueFrom"], pod)?);
        }
        let log =
            File::options().create(true).append(true).open(pod.directory.path().join("log"))?;
        pod.process = Some(command.stdout(log.try_clone()?).stderr(log).spawn()?);
        Ok(())
    }

    fn resolve(&self, source: &Value, pod: &Pod) -> Result<String> {
        if let Some(secret) = source.get("secretKeyRef") {
            let template = format!(
                "--output=go-template={{{{index .data {} | base64decode}}}}",
                secret["key"]
            );
            return self.plane.kubectl(&["get", "secret", text(&secret["name"])?, &template], "");
        }
        let path = text(&source["fieldRef"]["fieldPath"])?;
        let entry = path
            .strip_prefix("metadata.")
            .and_then(|rest| rest.strip_suffix("']")?.split_once("['"));
        let (section, key) = entry.with_context(|| format!("{path} is no label or annotation"))?;
        Ok(text(&pod.object["metadata"][section][key])?.to_owned())
    }

    fn report(&self, pod: &Pod, phase: &str) -> Result<()> {
        let (mut status, mut ended) = (json!({"phase": phase}), pod.statuses.iter());
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        for (list, key) in
            [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")]
        {
            let describe = |(container, code): (&Value, &i32)| {
                json!({
                    "name": container["name"],
                    "image": container["image"],
                    "imageID": "",
                    "ready": false,
                    "restartCount": 0,
                    "state": {"terminated": {"exitCode": code, "finishedAt": now}},
                })
            };
            status[key] =
                items(&pod.object["spec"][list]).iter().zip(&mut ended).map(describe).collect();
        }
        let (name, patch) =
            (text(&pod.object["metadata"]["name"])?, json!({"status": status}).to_string());
        match self.plane.kubectl(
            &["patch", "pod", name, "--subresource=status", "--type=merge", "--patch", &patch],
            "",
        ) {
            // A Job that has failed deletes its other pods.
            Err(error) if error.to_string().contains("NotFound") => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

impl Pod {
    /// The container that runs now, or is next.
    fn container(&self) -> Option<&Value> {
        let spec = &self.object["spec"];
        items(&spec["initContainers"])
            .iter()
            .chain(items(&spec["containers"]))
            .nth(self.statuses.len())
    }

    pub fn index(&self) -> Option<&str> {
        self.object["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"].as_str()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
    }

    pub fn kill(&mut self) {
        let _ = self.process.as_mut().map(Child::kill);
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("the API server gave {value} for a string"))
}
