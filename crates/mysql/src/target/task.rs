//! The writer's half of a task. Ledgers store it, so a change needs a new ledger format.

use serde::{Deserialize, Serialize};

use super::config::WriteMode;
use super::initial_state::InitialState;

#[derive(Clone, Serialize, Deserialize)]
pub struct WriteTask {
    pub endpoint: usize,
    pub table: String,
    /// `None` is the table's own visible columns.
    pub columns: Option<Vec<String>>,
    pub mode: WriteMode,
    #[serde(rename = "origin")]
    pub initial_state: Option<InitialState>,
}
