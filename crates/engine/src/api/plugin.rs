//! How a plugin crate presents itself to the registry.

use std::sync::Arc;

use datax_job::Node;
use datax_record::Formats;

use super::reader::Reader;
use super::run_options::RunOptions;
use super::services::JobServices;
use super::writer::Writer;

/// The readers, writers and services that one crate adds.
pub struct Plugin {
    pub readers: &'static [Descriptor<dyn Reader>],
    pub writers: &'static [Descriptor<dyn Writer>],
    /// A hook that is shown both sides of every job, and adds the services that it has for them.
    pub add_services: Option<AddServices>,
}

pub type AddServices = fn(&mut JobServices, &dyn Reader, &dyn Writer, &RunOptions);

/// A reader or a writer.
pub struct Descriptor<T: ?Sized> {
    /// The name that job files use.
    pub name: &'static str,
    /// The features that the plugin has. A flag that asks for any other is refused.
    pub supports: &'static [Feature],
    /// Whether the plugin takes a password.
    pub has_login: bool,
    /// The `parameter` that `-r` and `-w` print.
    pub template: fn() -> serde_json::Value,
    /// Builds the plugin. Records each fault of the job on its node, and connects to nothing.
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
