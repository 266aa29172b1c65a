//! Where files are kept. Every call blocks.

mod api;
#[cfg(feature = "hadoop")]
mod hdfs;
mod local;

pub use api::{Cursor, Entry, Output, STAGING_PREFIX, Storage, cannot, join};
#[cfg(feature = "hadoop")]
pub use hdfs::{Hdfs, Kerberos};
pub use local::Local;
