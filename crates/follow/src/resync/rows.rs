//! Compares the stale tables with a snapshot of the source, and repairs them.

use std::collections::{BTreeMap, BTreeSet};

use datax_database::Survey;
use datax_engine::{Error, Result};
use datax_verify::{
    Comparer, Destination, Findings, Repair, RepairSession, Repaired, Subject, TablePair, Verdict,
};
use tracing::info;

use crate::align::Aligned;
use crate::apply::Replay;
use crate::owner::RepairFence;

impl Replay<'_> {
    /// Gives the tables that are now as the source had them where it was `aligned`. Those that are known
    /// to be `equal` there are not read.
    pub(super) async fn repair(
        &mut self,
        aligned: &Aligned,
        survey: &Survey,
        equal: &BTreeSet<String>,
    ) -> Result<BTreeMap<String, Option<Repaired>>> {
        if aligned.tables.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (databases, options) = (self.databases.clone(), self.options);
        let pairs = self.alongside(aligned.pairs(&databases, options, survey)).await?;
        let (skipped, pairs): (Vec<_>, Vec<_>) =
            pairs.into_iter().partition(|pair| equal.contains(&pair.name));
        if !skipped.is_empty() {
            info!(target: "Follow", "The log shows no change to {} of {} tables during the copy, so those are not read again.", skipped.len(), aligned.tables.len());
        }
        let comparer = Comparer::new(&pairs, databases.channels, options, true);
        let findings = self.alongside(comparer.compare_each(&pairs)).await?;
        // A snapshot does not hide DDL, so such a table may have been read as it was later.
        self.catch_up().await?;
        let (fences, mut resynced) = (self.owner.repair_fences(), BTreeMap::new());
        let no_findings = skipped.iter().map(|pair| (pair, Ok(Findings::default())));
        let mut waiting = pairs.iter().zip(findings).chain(no_findings).peekable();
        while waiting.peek().is_some() {
            let unaltered = waiting.by_ref().filter(|(pair, _)| !self.altered.contains(&pair.name));
            let group = unaltered
                .take(comparer.repairs_at_once(pairs.len()).min(fences.len()))
                .map(|(pair, found)| Ok((pair, found?)));
            let group: Vec<_> = group.collect::<Result<_>>()?;
            let in_doubt =
                || group.iter().filter_map(|(pair, _)| aligned.tables.get(&pair.name)).flatten();
            for rows in in_doubt() {
                self.owner.delete_rows_in_doubt(rows).await?;
            }
            resynced.extend(group.iter().map(|(pair, _)| (pair.name.clone(), None)));
            let differing = Vec::from_iter(group.iter().filter(|(_, found)| !found.is_equal()));
            if !differing.is_empty() {
                // The repairs' own connections must not wait for those rows.
                self.commit("").await?;
                let repairing =
                    differing.iter().zip(&fences).map(async |((pair, found), fence)| {
                        Ok((
                            pair.name.clone(),
                            Some(repair_table(pair, found, &comparer, fence).await?),
                        ))
                    });
                resynced
                    .extend(self.alongside(futures_util::future::try_join_all(repairing)).await?);
            }
            // The result then does not depend on how a server has read the condition for the other rows.
            for rows in in_doubt() {
                self.owner.delete_rows_in_doubt(rows).await?;
            }
            for rows in in_doubt() {
                self.owner.insert_last_images(rows).await?;
            }
        }
        self.commit("").await.map(|()| resynced)
    }
}

async fn repair_table(
    pair: &TablePair,
    found: &Findings,
    comparer: &Comparer,
    fence: &RepairFence,
) -> Result<Repaired> {
    let repair = Repair { pair, found, comparer, deletes_extra: true };
    let repairing = async {
        repair.obstacle().map_or(Ok(()), |obstacle| Err(Error::fatal(obstacle)))?;
        let mut session = RepairSession::open(pair, Destination::Target(fence)).await?;
        repair.apply(&mut session).await.map_err(|error| repair.with_remedy(error))?;
        session.conn.close().await;
        repair.recheck(false).await
    };
    let left =
        repairing.await.map_err(|error| error.at(format_args!("repairing {}", pair.name)))?;
    let counts = repair.counts();
    info!(target: "Follow", "Repaired {}: {counts}.", pair.name);
    if !left.is_equal() {
        let mut verdict = Verdict::new(Subject::Database);
        verdict.add(pair, &left, None).await?;
        return Err(Error::fatal(format_args!(
            "no repair makes these rows equal: {}",
            verdict.text()
        )));
    }
    Ok(counts)
}
