//! `datax-rs status` and `datax-rs cutover`.

use datax_database::Databases;
use datax_engine::Result;

use crate::args::{Args, CutoverArgs, StatusArgs};
use crate::{job_id, log};

pub async fn status(StatusArgs { urls, json }: &StatusArgs) -> Result<()> {
    let status = datax_follow::status(&Databases::between(&urls.source, &urls.target)?).await?;
    log::print(if *json { format!("{:#}", serde_json::json!(status)) } else { status.text() });
    Ok(())
}

pub async fn cut_over(CutoverArgs { urls, timeout, .. }: &CutoverArgs, args: &Args) -> Result<()> {
    log::use_utc();
    let databases = Databases::between(&urls.source, &urls.target)?;
    let options = args.run_options(job_id::of_entry(&databases.identity(None), 0));
    log::print(datax_follow::cut_over(&databases, &options, *timeout).await?);
    Ok(())
}
