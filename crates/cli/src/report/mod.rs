//! What a run says of itself: log lines, bars, its ending, the report and the metrics.

mod bars;
mod dirty;
mod dirty_file;
mod ending;
mod file;
mod following;
mod html;
mod journal;
mod json;
mod lines;
mod metrics;
mod outputs;
mod progress;
mod recorder;
mod remarks;
mod reporter;
mod throughput;

pub use ending::text as ending;
pub use file::replace_file;
pub use following::FollowReporter;
pub use journal::SharedJournal;
pub use lines::summary;
pub use outputs::Outputs;
pub use recorder::Recorder;
pub use remarks::{CopyKind, lines as remarks};
