//! `datax-rs verify`: exit 0 only if the target holds what the job would copy.

use std::path::Path;

use datax_engine::plugin::Scrutiny;
use datax_engine::{Error, Result};
use datax_mysql::OtherRows;

use crate::args::Args;
use crate::log;
use crate::wiring::Runnable;

pub async fn verify(path: &Path, allow_extra: bool, args: &Args) -> Result<()> {
    let other_rows = if allow_extra { OtherRows::Allowed } else { OtherRows::Extra };
    let mut failures = Vec::new();
    for Runnable { mut container, verifier } in super::load(path, args).await?.1 {
        super::check_container(&mut container, Scrutiny::BeforeRun).await?;
        let plan = container.plan().await?;
        container.take_snapshot(&plan).await?;
        match verifier
            .ok_or_else(|| Error::fatal("no proof is possible"))?
            .verify(&plan, other_rows)
            .await
        {
            Ok(proof) => log::print(proof),
            Err(error) => failures.push(error.message),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(Error::fatal(failures.join("\n"))) }
}
