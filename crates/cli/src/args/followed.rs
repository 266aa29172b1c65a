//! The arguments of `status` and `cutover`.

use std::time::Duration;

use datax_database::Databases;
use datax_engine::Result;

use super::shared::ReadingFlags;

#[derive(clap::Args)]
pub struct Urls {
    /// As for copy --follow
    #[arg(value_name = "SRC_URL")]
    pub source: String,

    /// As for copy --follow
    #[arg(value_name = "DST_URL")]
    pub target: String,
    /// As for copy --follow, if one server has several followers
    #[arg(long, value_name = "GLOB")]
    databases: Vec<String>,
}

impl Urls {
    pub async fn databases(&self) -> Result<Databases> {
        let mut databases = Databases::between(&self.source, &self.target).await?;
        databases.map.databases.clone_from(&self.databases);
        Ok(databases)
    }
}

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub urls: Urls,

    /// Print JSON
    #[arg(long)]
    pub json: bool,

    /// Until the cutover, exit 1 if no follower is running, or its lag is more than this
    #[arg(long, value_parser = super::duration::duration, value_name = "TIME")]
    pub max_lag: Option<Duration>,
}

#[derive(clap::Args)]
pub struct CutoverArgs {
    #[command(flatten)]
    pub urls: Urls,

    /// How long to wait for the source's writes to stop
    #[arg(long, default_value = "30s", value_parser = super::duration::duration, value_name = "TIME")]
    pub timeout: Duration,

    /// Rely on the last verify even if the target's log cannot show that nothing else wrote to it
    #[arg(long)]
    pub trust_target: bool,

    #[command(flatten)]
    pub reading: ReadingFlags,
}
