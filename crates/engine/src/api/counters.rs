//! DataX's counters, for a batch, a task or a job.

use std::num::Wrapping;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Written and dirty records; filtered ones are not counted.
    pub read: u64,
    pub read_bytes: u64,
    pub dirty: u64,
    pub dirty_bytes: u64,
    /// Records that passed the transformers, filtered ones included.
    pub transformed: u64,
    pub transformer_failed: u64,
    pub filtered: u64,
    pub transformer_time: Duration,
    pub waited_for_reader: Duration,
    pub waited_for_writer: Duration,
    /// The sum of a hash of each row's key, for a reader that checks later which rows it has read.
    /// A ledger may lack this field.
    #[serde(default)]
    pub key_sum: Wrapping<u64>,
}

impl Counters {
    pub fn written(&self) -> u64 {
        self.read.saturating_sub(self.dirty)
    }
}

macro_rules! field_by_field {
    ($trait:ident, $method:ident) => {
        impl std::ops::$trait for Counters {
            fn $method(&mut self, other: Self) {
                self.read.$method(other.read);
                self.read_bytes.$method(other.read_bytes);
                self.dirty.$method(other.dirty);
                self.dirty_bytes.$method(other.dirty_bytes);
                self.transformed.$method(other.transformed);
                self.transformer_failed.$method(other.transformer_failed);
                self.filtered.$method(other.filtered);
                self.transformer_time.$method(other.transformer_time);
                self.waited_for_reader.$method(other.waited_for_reader);
                self.waited_for_writer.$method(other.waited_for_writer);
                self.key_sum.$method(other.key_sum);
            }
        }
    };
}

field_by_field!(AddAssign, add_assign);
field_by_field!(SubAssign, sub_assign);
