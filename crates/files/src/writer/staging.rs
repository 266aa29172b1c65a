//! The hidden directory that holds a job's files until it has succeeded.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use datax_engine::{Error, Result};
use tracing::{info, warn};
use uuid::Uuid;

use super::destination::Destination;
use crate::storage::{STAGING_PREFIX, cannot, join};

/// How long a storage that does not answer may delay the end of a job.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);

/// A staging directory, which is removed when this value is dropped.
pub struct Staging {
    destination: Arc<Destination>,
    pub path: String,
    /// Whether the directory must stay, as it holds old files that could not be put back.
    is_kept: bool,
}

impl Staging {
    pub fn create(destination: Arc<Destination>) -> Result<Self> {
        let (storage, directory) = (&destination.storage, &destination.directory);
        storage.create_directories(directory).map_err(cannot("create", directory))?;
        let real_path = storage.real_path(directory).map_err(cannot("read", directory))?;
        let parent = real_path
            .rsplit_once('/')
            .map_or("/", |(parent, _)| if parent.is_empty() { "/" } else { parent });
        let prefix = format!(
            "{STAGING_PREFIX}{:08x}-",
            crc32fast::hash(join(&real_path, &destination.file_name).as_bytes())
        );
        let neighbours = [directory, parent]
            .into_iter()
            .flat_map(|place| storage.list(place).unwrap_or_default());
        for left in neighbours.filter(|entry| entry.name().starts_with(&prefix)) {
            warn!(
                target: "FileWriter",
                "{} holds the files of a run that was killed or is still running. If none is running, remove it.",
                left.path
            );
        }
        // Made inside the destination, the staging directory inherits its group and access rules.
        // It then moves out if it may, because Java's readers take even hidden files for data.
        let name = prefix + &Uuid::new_v4().simple().to_string();
        let (inside, beside) = (join(directory, &name), join(parent, &name));
        storage.create_directories(&inside).map_err(cannot("write to", directory))?;
        let path = if storage.rename(&inside, &beside).is_ok() { beside } else { inside };
        Ok(Self { destination, path, is_kept: false })
    }

    /// Moves the files with these `names` into view, and the files that they replace out of it.
    /// After a failure the destination is as it was, unless a move cannot be undone.
    pub fn publish(&mut self, names: &[String]) -> Result<()> {
        let Destination { storage, directory, .. } = self.destination.as_ref();
        let replaced = self.destination.survey()?.replaced;
        let out = replaced.iter().map(|old| (old.path.clone(), join(&self.path, old.name())));
        let moves: Vec<_> = out
            .chain(names.iter().map(|name| (join(&self.path, name), join(directory, name))))
            .collect();
        for (done, (from, to)) in moves.iter().enumerate() {
            let Err(error) = storage.rename(from, to) else { continue };
            let error = cannot("move", from)(error);
            self.is_kept = moves[..done]
                .iter()
                .rev()
                .try_for_each(|(from, to)| storage.rename(to, from))
                .is_err();
            return Err(match self.is_kept {
                true => Error::fatal(format_args!(
                    "{error}. Some old and new files are in {directory}, and the rest in {}; run the job again with writeMode truncate, or sort them by hand",
                    self.path
                )),
                false => error,
            });
        }
        info!(
            target: "FileWriter",
            "Wrote {} files to {directory}, and removed {} old ones.",
            names.len(),
            replaced.len()
        );
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        let (storage, path) = (Arc::clone(&self.destination.storage), self.path.clone());
        let (sender, receiver) = mpsc::channel();
        // A task that was stopped may still be creating its file.
        let remove =
            move || storage.remove_directory(&path).or_else(|_| storage.remove_directory(&path));
        _ = std::thread::Builder::new().spawn(move || sender.send(remove()));
        if !receiver.recv_timeout(REMOVAL_TIMEOUT).is_ok_and(|removed| removed.is_ok()) {
            warn!(
                target: "FileWriter",
                "{} could not be removed. Nothing in it is needed, so remove it by hand.",
                self.path
            );
        }
    }
}
