//! A task, and the halves of it that its reader and its writer define. Ledgers store these types.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// One plugin's half of a task. It holds no password and runs without being split again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskConfig {
    /// DataX's `loadBalanceResourceMark`: tasks with the same mark load the same machine.
    pub mark: Option<String>,
    /// The SQL, table or file, for people to read.
    pub summary: String,
    /// How the task goes on after an interruption. Only the reader's half gives it a meaning.
    pub recovery: Recovery,
    /// The index of the task's source among those of the reader's check. Known only to a reader
    /// that has just split.
    #[serde(skip)]
    pub source: usize,
    config: JsonText,
}

/// JSON kept as shared text, as a tree would take ten times the memory for each task.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "serde_json::Value", into = "serde_json::Value")]
struct JsonText(Arc<str>);

impl From<serde_json::Value> for JsonText {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string().into())
    }
}

impl From<JsonText> for serde_json::Value {
    fn from(text: JsonText) -> Self {
        text.0.parse().unwrap_or_default()
    }
}

/// How a reader can go on with a task after an interruption. `why` says why it has no position.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Recovery {
    /// Each batch but the last has a position.
    FromPosition,
    FromStart {
        why: String,
    },
    /// A second reading may give the same rows other values.
    Unrepeatable {
        why: String,
    },
}

impl TaskConfig {
    pub fn new(summary: impl Into<String>, config: &impl Serialize) -> Result<Self> {
        let config = JsonText(serde_json::to_string(config).map_err(Error::fatal)?.into());
        Ok(Self {
            mark: None,
            summary: summary.into(),
            recovery: Recovery::FromPosition,
            source: 0,
            config,
        })
    }

    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.config.0)
            .map_err(|error| Error::fatal(error).at("unreadable task"))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub id: usize,
    pub reader: TaskConfig,
    pub writer: TaskConfig,
    /// Writers beyond the first, on channels that no task has.
    pub extra_writers: usize,
    pub sharing: Sharing,
}

/// Whether several writers may take a task's batches.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sharing {
    /// Why the order of writing could change the result.
    pub obstacle: Option<String>,
    /// The column for whose NULL or 0 the target generates an id, which makes order matter.
    pub generated_key: Option<usize>,
}

impl Sharing {
    pub fn refused(reason: &str) -> Self {
        Self { obstacle: Some(reason.to_owned()), generated_key: None }
    }
}
