//! `datax-rs status` and `datax-rs cutover`.

use std::time::Duration;

use datax_copy::Request;
use datax_engine::Result;

use crate::args::{Args, Pair};
use crate::{job_id, log};

pub async fn status(pair: &Pair, as_json: bool) -> Result<()> {
    let status = datax_follow::status(&Request::between(&pair.source, &pair.target)?).await?;
    log::print(if as_json { format!("{:#}", serde_json::json!(status)) } else { status.text() });
    Ok(())
}

pub async fn cut_over(pair: &Pair, timeout: Duration, args: &Args) -> Result<()> {
    log::use_utc();
    let request = Request::between(&pair.source, &pair.target)?;
    let options = args.reliability.run_options(job_id::of_entry(&request.identity(), 0));
    log::print(datax_follow::cut_over(&request, &options, timeout).await?);
    Ok(())
}
