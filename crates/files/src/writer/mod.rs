//! The writer that txtfilewriter and hdfswriter share. Each task writes one file out of sight, and
//! all of them appear when the job has succeeded.

mod destination;
mod format;
mod job;
mod losses;
mod staging;

pub use destination::{Conventions, Destination};
pub use format::{FileWriter, WriteFormat};
pub use job::{DirectoryWriter, Fit};
pub use losses::{Loss, Losses, RowLosses};
