//! Makes the stale tables equal to the source's at one exact position.

mod masks;
mod objects;
mod schema;

use std::collections::{BTreeMap, BTreeSet};

use datax_copy::{Listing, Sides, Survey};
use datax_engine::{Error, Result};
use datax_mysql_schema::Notes;
use datax_verify::{Comparer, Repair, RepairSession, Repaired, Subject, Verdict};
use tracing::{info, warn};

use crate::apply::{Replay, Until};
use crate::impact::Impact;
use crate::scan::Scan;
use datax_binlog::Event;
pub use objects::{drop_triggers, triggers_of};
pub use schema::cascades;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceWrites {
    /// The stale tables are locked for the moment in which a snapshot begins.
    Continue,
    /// Nothing is locked. If a write comes after all, the tables stay stale.
    HaveStopped,
}

impl Replay<'_> {
    /// Tables that become stale meanwhile wait for the next call. Gives what it has repaired.
    pub async fn settle(&mut self, writes: SourceWrites) -> Result<BTreeMap<String, Repaired>> {
        self.catch_up().await?;
        let (due, changes) = (self.due_tables().await?, self.changes);
        let sides = Sides::new(
            &self.request,
            &self.server.with_cascading_parents(&due, &self.request.rules).await?,
        );
        let position = match writes == SourceWrites::Continue && !due.is_empty() {
            true => sides.source.take_snapshot(self.request.channels).await?,
            false => None,
        };
        let position = match position {
            Some(position) => position,
            None => self.server.log_end().await?,
        };
        self.record.checkpoint.get_or_insert(position.clone().into());
        self.run(Until::Position(position)).await?;

        // DDL after the position may show here already. Its table then stays stale.
        let (survey, notes) =
            (Survey::for_writing(&self.request, self.options).await?, Notes::default());
        let due: Vec<_> = survey
            .source
            .tables
            .iter()
            .map(|table| table.name.clone())
            .filter(|name| due.contains(name))
            .collect();
        if self.request.rules.has_masks() {
            self.altered_since_checkpoint().await?;
        }
        self.adopt_masks(&survey).await?;
        survey.advance_sequences().await?;
        let reshaped = self.reshape_tables(&survey, &due, &notes).await?;
        let repaired = self.repair(&sides, &survey, &due).await?;
        sides.close().await;
        self.finish_schema(&survey, &reshaped, &notes).await?;
        survey.close().await;
        notes.lines().iter().for_each(|note| warn!(target: "Follow", "{note}"));

        let has_new_schema = survey
            .source
            .tables
            .iter()
            .any(|table| !self.record.state.followed.contains_key(&table.name));
        self.record.state.has_new_schema = has_new_schema;
        self.forget_layouts();
        if writes == SourceWrites::HaveStopped {
            self.catch_up().await?;
        }
        let altered = self.altered_since_checkpoint().await?;
        if writes == SourceWrites::Continue || self.changes == changes {
            let state = &mut self.record.state;
            let left = state.stale.iter().filter(|table| {
                (!due.contains(table) || altered.contains(*table))
                    && state.followed.contains_key(*table)
            });
            state.stale = left.flat_map(|table| state.with_descendants(table)).collect();
        }
        self.commit("").await.map(|()| repaired)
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

    /// The source's tables that are stale or new.
    async fn due_tables(&mut self) -> Result<Vec<String>> {
        let mut listing = Listing::fetch(&mut self.server.conn, true).await?;
        listing.tables.retain(|table| table.has_own_rows());
        let state = &self.record.state;
        let is_due =
            |name: &String| state.stale.contains(name) || !state.followed.contains_key(name);
        Ok(listing
            .tables
            .iter()
            .filter_map(|table| self.scope().name_for(&table.name))
            .filter(is_due)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    async fn repair(
        &mut self,
        sides: &Sides,
        survey: &Survey,
        tables: &[String],
    ) -> Result<BTreeMap<String, Repaired>> {
        let pairs = sides.pairs(&self.request, self.options, &survey.source, tables).await?;
        let comparer = Comparer::new(&pairs, self.request.channels, self.options, true);
        let (epoch, mut repaired) = (self.owner.epoch(), BTreeMap::new());
        for (pair, found) in pairs
            .iter()
            .zip(comparer.compare_all(&pairs).await?)
            .filter(|(_, found)| !found.is_equal())
        {
            let repair = Repair { pair, found: &found, comparer: &comparer, deletes_extra: true };
            let repairing = async {
                repair.obstacle().map_or(Ok(()), |obstacle| Err(Error::fatal(obstacle)))?;
                let mut session = RepairSession::on_target(pair, &epoch).await?;
                repair.apply(&mut session).await?;
                session.conn.close().await;
                repair.recheck(false).await
            };
            let left = repairing
                .await
                .map_err(|error| error.at(format_args!("repairing {}", pair.name)))?;
            let counts @ Repaired { inserted, updated, deleted } = repair.counts();
            info!(target: "Follow", "Repaired {}: {inserted} rows inserted, {updated} updated, {deleted} deleted.", pair.name);
            repaired.insert(pair.name.clone(), counts);
            if !left.is_equal() {
                let mut verdict = Verdict::new(Subject::Database, &[]);
                verdict.add(pair, &left, None).await?;
                warn!(target: "Follow", "No repair makes these rows equal, and a cutover will refuse them. {}", verdict.text());
                self.record.verified = None;
                self.commit(", verified = 'null'").await?;
            }
        }
        Ok(repaired)
    }
}
