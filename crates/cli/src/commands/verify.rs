//! `datax-rs verify`: exit 0 only if the target holds what the job would copy.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use datax_engine::api::{CheckLevel, OtherRows};
use datax_engine::{Error, Result};

use crate::args::Args;
use crate::job::load;
use crate::log;

pub async fn verify(path: &Path, allow_extra: bool, args: &Args) -> Result<()> {
    let (mut planned, mut entries_by_table) = (Vec::new(), HashMap::<_, usize>::new());
    for mut entry in load(path, args).await? {
        entry.check(CheckLevel::BeforeRun).await?;
        let plan = entry.plan().await?;
        let tables: HashSet<_> =
            plan.tasks.iter().map(|task| task.writer.summary.clone()).collect();
        tables.into_iter().for_each(|table| *entries_by_table.entry(table).or_default() += 1);
        planned.push((entry, plan));
    }
    let mut failures = Vec::new();
    for (mut container, plan) in planned {
        // Another entry's rows are not extra.
        let is_shared = plan.tasks.iter().any(|task| entries_by_table[&task.writer.summary] > 1);
        let other_rows =
            if allow_extra || is_shared { OtherRows::Allowed } else { OtherRows::Extra };
        container.take_snapshot(&plan).await?;
        match container
            .services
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
