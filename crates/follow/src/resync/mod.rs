//! Checks the target's definitions against the source's, and makes the stale tables equal to the
//! source's at one exact position. The other tables are followed meanwhile.

mod databases;
mod masks;
mod objects;
mod reshape;
mod rows;
mod schema;
mod unchanged;

use std::collections::BTreeMap;

use datax_database::{SourceTable, Survey};
use datax_engine::Result;
use datax_mysql_schema::Notes;
use datax_verify::Repaired;
use futures_util::FutureExt;
pub use objects::{drop_triggers, triggers_of};
pub use schema::{column_names, fingerprint};
use tracing::warn;
pub use unchanged::Unchanged;

use crate::align::SourceWrites;
use crate::apply::Replay;
use crate::cascades::references;
use crate::impact::Scope;
use crate::survey;

impl Replay<'_> {
    /// Gives the tables that it has made equal, each with its repair if it needed one. The others,
    /// and those that become stale meanwhile, wait for the next call.
    pub async fn resync(
        &mut self,
        writes: SourceWrites,
    ) -> Result<BTreeMap<String, Option<Repaired>>> {
        if self.record.checkpoint.is_none() {
            self.record.checkpoint = Some(self.server.log_end().await?.into());
        }
        self.catch_up().await?;
        let mut unchanged = self.unchanged.take();
        // Most of the log is read now, so that the snapshot does not grow old meanwhile.
        self.drop_changed(&mut unchanged).await?;
        self.learn_gtids().await?;
        self.altered.clear();
        let (notes, schema_changes) = (Notes::default(), self.schema_changes);
        let survey = self.survey().await?;
        let settled =
            Vec::from_iter(survey.source.first_tables().filter(|table| self.is_settled(table)));
        let is_quiet = self.schema_changes == schema_changes;
        self.create_databases(&survey, &notes).await?;
        self.adopt_masks(&survey, &settled).await?;
        survey.advance_sequences().await?;
        if is_quiet || !self.record.state.has_new_collation {
            self.adopt_collations(&survey, &notes).await?;
        }
        let mut due = self.check_definitions(&survey, &settled).await?;
        let mut reshaped = self.reshape_tables(&survey, &due, &notes).await?;
        self.forget_tables();
        // The comparison needs as many connections, and a login may have few.
        survey.close().await;
        due.retain(|table| self.is_settled(table));
        let aligned = self
            .align(
                &survey.source,
                &Vec::from_iter(due.iter().map(|table| table.name.clone())),
                writes,
            )
            .await?;
        self.hold(aligned.tables.keys());
        // Another release may have stored a value otherwise, which only a comparison shows.
        unchanged.take_if(|_| !survey.source.dialect.is_release_of(&survey.target.dialect));
        self.drop_changed(&mut unchanged).await?;
        let mut equal = unchanged.map(|unchanged| unchanged.tables).unwrap_or_default();
        // Another engine shows a statement's rows before it logs them.
        let others =
            survey.source.tables.iter().filter(|table| table.definition.engine() != "innodb");
        others.chain(reshaped.iter().copied()).for_each(|table| _ = equal.remove(&table.name));
        let mut resynced = self.repair(&aligned, &survey, &equal).await?;
        aligned.sides.close().await;
        reshaped.retain(|table| resynced.contains_key(&table.name));
        self.finish_tables(&survey, &reshaped, &notes).await?;
        self.forget_tables();
        self.catch_up().await?;
        for table in due.iter().filter(|table| !self.is_settled(table)).collect::<Vec<_>>() {
            resynced.remove(&table.name);
            self.mark_stale(&table.name, "the source has run DDL on it");
        }
        self.release().await?;
        if self.schema_changes == schema_changes {
            self.drop_databases(&survey, &notes).await?;
        }
        self.finish_objects(&survey, schema_changes, &notes).await?;
        survey.close().await;
        // A migration may still be on its way, so only `verify` and the cutover fail for these.
        survey.source.unmergeable.iter().for_each(|(label, cause)| notes.add(label, cause));
        notes.lines().iter().for_each(|note| warn!(target: "Follow", "{note}"));
        self.lost.extend(notes.remarks().lost);
        let state = &mut self.record.state;
        state.has_new_schema = self.schema_changes != schema_changes;
        state.waiting_since.take_if(|_| state.stale.is_empty());
        self.commit("").await.map(|()| resynced)
    }

    /// Keeps the tables that are `unchanged` up to the replay's position.
    async fn drop_changed(&mut self, unchanged: &mut Option<Unchanged>) -> Result<()> {
        let Some((unchanged, at)) = unchanged.as_mut().zip(self.record.checkpoint.clone()) else {
            return Ok(());
        };
        let (source, map, state) =
            (self.server.log.clone(), self.databases.map.clone(), self.record.state.clone());
        let scope = Scope { source: &source, map: &map, state: &state };
        self.alongside(unchanged.read_log(scope, at.position).map(Ok)).await
    }

    /// The survey may show DDL that the replay has not met. So the replay then passes all of that.
    async fn survey(&mut self) -> Result<Survey> {
        let databases = self.databases.clone();
        let mut survey = self.alongside(survey::for_resync(&databases, self.options)).await?;
        self.catch_up().await?;
        survey.source.unreadable_tables.retain(|table| !self.altered.contains(&table.name));
        survey.target.unreadable.retain(|table| !self.altered.contains(&table.name));
        survey.require_readable().map(|()| survey)
    }

    /// Whether the survey's definition of the `table` still holds. Renaming a parent changes it too.
    fn is_settled(&self, table: &SourceTable) -> bool {
        let mut names = references(&table.definition)
            .map(|parent| self.databases.map.key(&parent.parent_of(&table.target)))
            .chain([table.name.clone()]);
        self.altered.is_empty() || !names.any(|name| self.altered.contains(&name))
    }
}
