//! Makes the stale tables equal to the source's at one exact position.

mod masks;
mod objects;
mod schema;

use std::collections::{BTreeMap, BTreeSet};

use datax_database::Survey;
use datax_engine::{Error, Result};
use datax_mysql_schema::Notes;
use datax_verify::{
    Comparer, Destination, Findings, Repair, RepairSession, Repaired, Subject, TablePair, Verdict,
};
use tracing::{info, warn};

use crate::align::{Aligned, SourceWrites};
use crate::apply::Replay;
use crate::impact::Impact;
use crate::scan::Scan;
use crate::survey::{self, FOLLOWING};
use datax_binlog::Event;
pub use objects::{drop_triggers, triggers_of};
pub use schema::cascades;

impl Replay<'_> {
    /// Gives the tables that are no longer stale, each with its repair if it needed one. The others,
    /// and those that become stale meanwhile, wait for the next call.
    pub async fn resync(
        &mut self,
        writes: SourceWrites,
    ) -> Result<BTreeMap<String, Option<Repaired>>> {
        if self.record.checkpoint.is_none() {
            self.record.checkpoint = Some(self.server.log_end().await?.into());
        }
        self.catch_up().await?;
        // DDL after the checkpoint may show here already. Its table then stays stale.
        let (survey, _) = survey::for_writing(&self.databases, self.options, FOLLOWING).await?;
        let (notes, schema_changes) = (Notes::default(), self.schema_changes);
        let state = &self.record.state;
        let is_due =
            |name: &String| state.stale.contains(name) || !state.followed.contains_key(name);
        let due: Vec<_> = survey
            .source
            .tables
            .iter()
            .map(|table| table.target.table.clone())
            .filter(is_due)
            .collect();
        if self.databases.map.rules.has_masks() {
            self.altered_since_checkpoint().await?;
        }
        self.adopt_masks(&survey).await?;
        survey.advance_sequences().await?;
        let mut reshaped = self.reshape_tables(&survey, &due, &notes).await?;
        self.forget_tables();
        let aligned = self.align(&due, writes).await?;
        let mut resynced = self.repair(&aligned, &survey).await?;
        aligned.sides.close().await;
        reshaped.retain(|table| resynced.contains_key(table));
        self.finish_schema(&survey, &reshaped, &notes).await?;
        survey.close().await;
        notes.lines().iter().for_each(|note| warn!(target: "Follow", "{note}"));
        self.lost.extend(notes.remarks().lost);
        self.forget_tables();
        let state = &mut self.record.state;
        state.has_new_schema = self.schema_changes != schema_changes;
        let left = state
            .stale
            .iter()
            .filter(|table| !resynced.contains_key(*table) && state.followed.contains_key(*table));
        state.stale = left.flat_map(|table| state.with_descendants(table)).collect();
        resynced.retain(|table, _| !state.stale.contains(table));
        self.commit("").await.map(|()| resynced)
    }

    /// A snapshot does not hide DDL, so such a table may have been read as it was later. Also traces
    /// the masks through that DDL.
    async fn altered_since_checkpoint(&mut self) -> Result<BTreeSet<String>> {
        let (end, mut altered) = (self.server.log_end().await?, BTreeSet::new());
        let Some(from) = &self.record.checkpoint else { return Ok(altered) };
        let mut scan = Scan::start(self.scope(), from, end).await?;
        while let Some(event) = scan.next().await? {
            if let Event::Statement(statement) = event
                && let Impact::Schema(tables) = self.scope().impact(&statement)
            {
                self.record.state.trace_masks(&tables, &statement.text);
                altered.extend(tables);
            }
        }
        Ok(altered)
    }

    /// Gives the tables that are now as the source had them at the replay's position.
    async fn repair(
        &mut self,
        aligned: &Aligned,
        survey: &Survey,
    ) -> Result<BTreeMap<String, Option<Repaired>>> {
        let pairs = aligned.pairs(&self.databases, self.options, &survey.source).await?;
        let comparer = Comparer::new(&pairs, self.databases.channels, self.options, true);
        let findings = comparer.compare_all(&pairs).await?;
        let (altered, mut resynced) = (self.altered_since_checkpoint().await?, BTreeMap::new());
        for (pair, found) in
            pairs.iter().zip(&findings).filter(|(pair, _)| !altered.contains(&pair.name))
        {
            let in_doubt = aligned.tables.get(&pair.name).and_then(Option::as_ref);
            if let Some(rows) = in_doubt {
                self.owner.delete_rows_in_doubt(rows).await?;
            }
            let mut repaired = None;
            if !found.is_equal() {
                // The repair's own connection must not wait for those rows.
                self.commit("").await?;
                repaired = Some(self.repair_table(pair, found, &comparer).await?);
            }
            if let Some(rows) = in_doubt {
                self.owner.insert_last_images(rows).await?;
            }
            resynced.insert(pair.name.clone(), repaired);
        }
        self.commit("").await.map(|()| resynced)
    }

    async fn repair_table(
        &self,
        pair: &TablePair,
        found: &Findings,
        comparer: &Comparer,
    ) -> Result<Repaired> {
        let epoch = self.owner.epoch();
        let repair = Repair { pair, found, comparer, deletes_extra: true };
        let repairing = async {
            repair.obstacle().map_or(Ok(()), |obstacle| Err(Error::fatal(obstacle)))?;
            let mut session = RepairSession::open(pair, Destination::Target(&epoch)).await?;
            repair.apply(&mut session).await?;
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
}
