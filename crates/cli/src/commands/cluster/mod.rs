//! `datax-rs cluster`.

mod manifest;
mod status;
mod steps;

pub use manifest::manifest;
pub use status::status;
pub use steps::take_part;
