//! What a run says of itself: log lines, bars, its ending, the report and the metrics.

mod bars;
mod dirty;
mod dirty_file;
mod ending;
mod html;
mod journal;
mod json;
mod lines;
mod metrics;
mod reporter;
mod throughput;

pub use bars::{Bars, above_bars};
pub use dirty_file::DirtyFile;
pub use ending::text as ending;
pub use html::html;
pub use journal::{Journal, SharedJournal};
pub use json::json;
pub use lines::summary;
pub use metrics::metrics;
pub use reporter::Reporter;
