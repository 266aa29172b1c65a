//! `datax-rs status` and `datax-rs cutover`.

use datax_engine::Result;

use crate::args::{Args, CutoverArgs, StatusArgs};
use crate::{job_id, log};

pub async fn status(StatusArgs { urls, json, max_lag }: &StatusArgs) -> Result<()> {
    let status = datax_follow::status(&urls.databases().await?).await?;
    log::print(if *json { format!("{:#}", serde_json::json!(status)) } else { status.text() });
    status.check(*max_lag)
}

pub async fn cut_over(
    CutoverArgs { urls, timeout, trust_target, .. }: &CutoverArgs,
    args: &Args,
) -> Result<()> {
    log::use_utc();
    let mut databases = urls.databases().await?;
    let mut options = args.run_options(job_id::of_entry(&databases.identity(None), 0));
    databases.adapt_to_servers(true, true, &mut options).await?;
    let request = datax_follow::CutoverRequest { timeout: *timeout, trusts_target: *trust_target };
    log::print(datax_follow::cut_over(&databases, &options, request).await?);
    Ok(())
}
