//! Which keys of a job were read, so that the others can be left out of a copy that is printed.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use crate::json::Json;

/// The keys that were read, each known by the address of its value.
#[derive(Default)]
pub struct ReadKeys(Mutex<HashSet<usize>>);

impl ReadKeys {
    pub fn insert(&self, value: &Json) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(address(value));
    }

    pub fn contains(&self, value: &Json) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(&address(value))
    }
}

fn address(value: &Json) -> usize {
    std::ptr::from_ref(value).addr()
}
