//! The arguments of `status` and `cutover`.

use std::time::Duration;

use super::shared::ReadingFlags;

#[derive(clap::Args)]
pub struct Urls {
    /// As for copy --follow
    #[arg(value_name = "SRC_URL")]
    pub source: String,

    /// As for copy --follow
    #[arg(value_name = "DST_URL")]
    pub target: String,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub urls: Urls,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct CutoverArgs {
    #[command(flatten)]
    pub urls: Urls,

    /// How long to wait for the source's writes to stop
    #[arg(long, default_value = "30s", value_parser = super::duration::duration, value_name = "TIME")]
    pub timeout: Duration,

    #[command(flatten)]
    pub reading: ReadingFlags,
}
