//! `datax-rs verify`: exit 0 only if the target holds what the job would copy.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use datax_engine::plugin::CheckLevel;
use datax_engine::{Error, Result};
use datax_mysql::OtherRows;

use crate::args::Args;
use crate::log;
use crate::wiring::Runnable;

pub async fn verify(path: &Path, allow_extra: bool, args: &Args) -> Result<()> {
    let (mut planned, mut entries_by_table) = (Vec::new(), HashMap::<_, usize>::new());
    for mut entry in super::load(path, args).await?.1 {
        super::check_container(&mut entry.container, CheckLevel::BeforeRun).await?;
        let plan = entry.container.plan().await?;
        let tables: HashSet<_> =
            plan.tasks.iter().map(|task| task.writer.summary.clone()).collect();
        tables.into_iter().for_each(|table| *entries_by_table.entry(table).or_default() += 1);
        planned.push((entry, plan));
    }
    let mut failures = Vec::new();
    for (Runnable { mut container, services }, plan) in planned {
        // Another entry's rows are not extra.
        let is_shared = plan.tasks.iter().any(|task| entries_by_table[&task.writer.summary] > 1);
        let other_rows =
            if allow_extra || is_shared { OtherRows::Allowed } else { OtherRows::Extra };
        container.take_snapshot(&plan).await?;
        match services
            .verifier
            .ok_or_else(|| Error::fatal("no proof is possible"))?
            .verify(&plan, other_rows)
            .await
        {
            Ok(verification) => log::print(verification),
            Err(error) => failures.push(error.message),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(Error::fatal(failures.join("\n"))) }
}
