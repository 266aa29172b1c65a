//! How a plugin crate presents itself to the registry.

use std::sync::Arc;

use datax_job::Node;
use datax_record::Formats;

use super::reader::Reader;
use super::run_options::RunOptions;
use super::services::JobServices;
use super::writer::Writer;

/// All that one crate adds.
pub struct Plugin {
    pub readers: &'static [Descriptor<dyn Reader>],
    pub writers: &'static [Descriptor<dyn Writer>],
    /// Is shown both sides of every job, and adds what it can do for them.
    pub add_services: Option<AddServices>,
}

pub type AddServices = fn(&mut JobServices, &dyn Reader, &dyn Writer, &RunOptions);

/// A reader or a writer.
pub struct Descriptor<T: ?Sized> {
    /// As job files name it.
    pub name: &'static str,
    /// A flag that asks for any other feature is refused.
    pub supports: &'static [Feature],
    /// Whether it takes a password.
    pub has_login: bool,
    /// The `parameter` that `-r` and `-w` print.
    pub template: fn() -> serde_json::Value,
    /// Records each fault of the job's on its node, and connects to nothing.
    pub build: fn(&PluginContext<'_>) -> Box<T>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Feature {
    Resume,
    Snapshot,
    Verify,
    Cluster,
    CreateTable,
}

pub struct PluginContext<'a> {
    pub parameter: &'a Node<'a>,
    pub formats: &'a Arc<Formats>,
    pub channels: usize,
    pub run_options: &'a RunOptions,
}
