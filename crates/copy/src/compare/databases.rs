//! `verify SRC_URL DST_URL`.

use datax_engine::api::{Ledger, RunOptions};
use datax_engine::{Result, Transfer};
use datax_mysql_schema::Object;
use datax_verify::{Comparer, Verdict};

use super::repairs::{Access, Action, Compared};
use super::sides::Sides;
use super::survey::Survey;
use crate::job;
use crate::request::Request;
use crate::source::Source;
use crate::target::Target;

/// Fills in the `verdict`, also if a repair is then refused.
pub async fn verify_databases(
    request: &Request,
    options: &RunOptions,
    action: Action<'_>,
    transfer: Transfer<'_>,
    verdict: &mut Verdict,
) -> Result<()> {
    let _watch = transfer.watch(Some(&request.servers()), options).await?;
    let (survey, locks) = Survey::for_action(request, options, action, verdict).await?;
    survey.compare_definitions(request, verdict).await?;
    survey.close().await;
    let (Survey { source, target, .. }, names) = (&survey, survey.shared_tables());
    let sides = Sides::new(request, &names);
    let pairs = sides.pairs(request, options, source, &names).await?;
    if options.snapshot && !pairs.is_empty() {
        sides.source.take_snapshot(request.channels).await?;
    }
    let comparer = Comparer::new(&pairs, request.channels, options, action.keeps_differences());
    let found = comparer.compare_all(&pairs).await?;
    if locks.is_some() && found.iter().any(|found| !found.is_equal()) {
        // Continued after a repair, it would write rows a second time.
        job::ledger(request, options).abandon().await?;
    }
    let access = |name: &String| Access {
        locks: locks.as_ref(),
        is_reloaded: false,
        droppable_triggers: if locks.is_some() {
            triggers_of_source(name, source, target)
        } else {
            &[]
        },
    };
    let access: Vec<_> = names.iter().map(access).collect();
    let outcome = Compared { comparer: &comparer, pairs: &pairs, found, deletes_extra: true }
        .settle(action, &access, verdict)
        .await;
    sides.close().await;
    outcome
}

/// The target's triggers on a table, if the source has them all. Their effects are then in its rows.
fn triggers_of_source<'a>(table: &str, source: &Source, target: &'a Target) -> &'a [Object] {
    let is_sources = |held: &Object| {
        source
            .objects
            .iter()
            .any(|own| own.table.as_deref() == Some(table) && own.object.is_like(held))
    };
    target
        .tables
        .get(table)
        .map(|table| &table.triggers[..])
        .filter(|held| held.iter().all(is_sources))
        .unwrap_or_default()
}
