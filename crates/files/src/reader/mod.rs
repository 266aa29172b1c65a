//! The reader that txtfilereader and hdfsreader share. Each file is one task.

mod format;
mod job;
mod listing;
mod selection;

pub use format::{Description, FileRows, ReadFormat};
pub use job::FileReader;
pub use listing::{Paths, Wildcards};
pub use selection::{FieldType, Origin, PendingValue, Selected, Selection};
