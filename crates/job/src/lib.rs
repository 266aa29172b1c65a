//! Turns the text of a DataX job file into typed settings. Nothing here touches a database.
//!
//! [`Json::from_file`] substitutes the [`Variables`] and parses the lenient JSON. A [`Node`] walks
//! the result and records every problem, with its key's path, in [`Diagnostics`]. From the root
//! node, [`JobSpec::read`] gives the job's [`Settings`] and a [`Content`] for each entry. Each
//! plugin then reads its own `parameter` from its [`PluginSpec`], with the help of [`Login`] and
//! [`read_tables`].

mod diagnostic;
mod document;
mod json;
mod login;
mod near_miss;
mod node;
mod parser;
mod pieces;
mod quota;
mod read_keys;
pub mod secrets;
mod settings;
mod spec;
mod tables;
mod variables;

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use json::Json;
pub use login::Login;
pub use node::{Node, nearest};
pub use quota::{MAX_FILE_BYTES, MAX_SQL_BYTES, Resource};
pub use settings::{ChannelSource, ErrorLimit, Rate, Settings, TaskRetry};
pub use spec::{Content, JobSpec, PluginSpec};
pub use tables::{MAX_TABLES, expand_tables, read_tables, split_at_commas};
pub use variables::{Variables, escape_variables};
