//! The directory that a job fills, and what `writeMode` does to the files that it holds.

use std::sync::Arc;

use datax_engine::{Error, Result};
use datax_job::Node;

use crate::storage::{Entry, Storage, cannot};

/// The longest `fileName` that, with the UUID and an extension, stays under the usual 255 bytes.
const MAX_NAME_BYTES: usize = 200;

/// Where Java's two writers differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conventions {
    Txtfile,
    /// The directory must exist, and an empty file is left out.
    #[cfg(feature = "hadoop")]
    Hadoop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteMode {
    Append,
    NonConflict,
    Truncate,
}

pub struct Destination {
    pub storage: Arc<dyn Storage>,
    pub directory: String,
    pub file_name: String,
    pub conventions: Conventions,
    extension: &'static str,
    mode: WriteMode,
}

/// What the directory holds now.
#[derive(Default)]
pub struct Existing {
    pub replaced: Vec<Entry>,
    /// Entries that stay, though Java's `truncate` would remove them.
    pub spared: Vec<Entry>,
}

impl Destination {
    pub const KEYS: &[&str] = &["path", "fileName", "writeMode"];

    pub fn read(
        parameter: &Node<'_>,
        storage: Arc<dyn Storage>,
        conventions: Conventions,
        extension: &'static str,
    ) -> Self {
        let (name, mode) = (parameter.key("fileName"), parameter.key("writeMode"));
        let file_name = name.required("the start of each file's name").unwrap_or_default();
        if file_name.contains('/') || file_name.len() > MAX_NAME_BYTES {
            name.error(format_args!(
                "must have no / and at most {MAX_NAME_BYTES} bytes; put directories in path"
            ));
        }
        let modes = [
            ("append", WriteMode::Append),
            ("nonConflict", WriteMode::NonConflict),
            ("truncate", WriteMode::Truncate),
        ];
        Self {
            storage,
            directory: parameter.key("path").required("a directory").unwrap_or_default().to_owned(),
            file_name: file_name.to_owned(),
            conventions,
            extension,
            mode: mode
                .required("append, nonConflict or truncate")
                .and(mode.choice(&modes))
                .unwrap_or(WriteMode::Append),
        }
    }

    pub fn name_with(&self, id: &str) -> String {
        format!("{}__{id}{}", self.file_name, self.extension)
    }

    /// Finds the files that the job would replace. Fails if it may not write to the directory.
    pub fn survey(&self) -> Result<Existing> {
        let (directory, is_txtfile) = (&self.directory, self.conventions == Conventions::Txtfile);
        let mut similar = match self.storage.entry(directory).map_err(cannot("read", directory))? {
            None if is_txtfile => Vec::new(),
            None => {
                return Err(Error::fatal(format_args!(
                    "the directory {directory} does not exist; create it, or its Hive table or partition, first"
                )));
            }
            Some(entry) if !entry.is_directory => {
                return Err(Error::fatal(format_args!(
                    "{directory} is a file; give a directory, and the name in fileName"
                )));
            }
            Some(_) => self.storage.list(directory).map_err(cannot("list", directory))?,
        };
        let is_own = |entry: &Entry| {
            entry.name().strip_prefix(&self.file_name).is_some_and(|rest| {
                match rest.strip_prefix("__") {
                    // Further underscores belong to a longer `fileName`.
                    Some(id) => {
                        !(is_txtfile && entry.is_directory
                            || id.starts_with('_')
                            || id.contains("__"))
                    }
                    None => is_txtfile && rest.is_empty() && !entry.is_directory,
                }
            })
        };
        similar.retain(|entry| {
            entry
                .name()
                .strip_prefix(&self.file_name)
                .is_some_and(|rest| is_txtfile || rest.starts_with("__"))
        });
        match (self.mode, similar.first()) {
            (WriteMode::NonConflict, Some(entry)) => Err(Error::fatal(format_args!(
                "{} exists, and writeMode is nonConflict; move it away, or use another fileName or writeMode",
                entry.path
            ))),
            (WriteMode::Truncate, _) => {
                let (replaced, spared) = similar.into_iter().partition(is_own);
                Ok(Existing { replaced, spared })
            }
            _ => Ok(Existing::default()),
        }
    }
}
