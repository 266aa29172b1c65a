//! The command line.

mod cluster;
mod copy;
mod duration;
mod help;
mod params;
mod reliability;
mod root;
mod rules;
mod verify;

pub use cluster::{ClusterArgs, Verb};
pub use copy::CopyArgs;
pub use root::{Args, Command, Pair};
pub use verify::VerifyArgs;
