//! Work beside a job's rows that needs both its reader and its writer.

use std::any::Any;

use async_trait::async_trait;

use super::plan::Plan;
use crate::error::Result;
use crate::pause_signal::PauseSignal;

#[derive(Default)]
pub struct JobServices {
    /// Present under `--verify`.
    pub verifier: Option<Box<dyn Verifier>>,
    /// Present under `--create-table`.
    pub table_creator: Option<Box<dyn TableCreator>>,
    pub source_guard: Option<Box<dyn SourceGuard>>,
    pub load_monitor: Option<Box<dyn LoadMonitor>>,
}

#[async_trait(?Send)]
pub trait Verifier {
    /// Says what has been verified, or fails with the differences. Extra rows in the target count
    /// only in a table that began empty.
    async fn verify(&self, plan: &Plan) -> Result<String>;
}

#[async_trait(?Send)]
pub trait TableCreator {
    async fn create_missing(&self) -> Result<()>;
}

#[async_trait(?Send)]
pub trait SourceGuard {
    /// Fails if preparing the target would empty a source. Changes nothing.
    async fn check(&self) -> Result<()>;
}

#[async_trait(?Send)]
pub trait LoadMonitor {
    /// Keeps `signal` on while a server runs more than `max` threads of other clients, until the
    /// returned watch is dropped. The signal is up to date when this returns.
    async fn watch(&self, max: u64, signal: &PauseSignal) -> Result<LoadWatch>;
}

pub type LoadWatch = Box<dyn Any>;
