//! Gives a stale table the definition that the source has now, by applying the difference.

use std::collections::{BTreeMap, BTreeSet};

use datax_database::{DdlStep, Source, SourceTable, Survey, TableMap};
use datax_engine::{Error, Result};
use datax_mysql::target::Fence;
use datax_mysql_client::error::unless_refused;
use datax_mysql_schema::{Drift, ItemKind, Notes, ObjectKind, TableDefinition};

use super::reshape::{alter, is_alike, remove, reshape};
use crate::apply::Replay;
use crate::cascades;
use crate::state::{Shards, short_hash};

impl Replay<'_> {
    /// Makes a table stale if its definition is not the source's, as after DDL that has had another
    /// effect in the target. Gives the `settled` tables that are stale or new.
    pub(super) async fn check_definitions<'s>(
        &mut self,
        survey: &Survey,
        settled: &[&'s SourceTable],
    ) -> Result<Vec<&'s SourceTable>> {
        let names = BTreeSet::from_iter(settled.iter().map(|table| &table.name));
        let mut all = self.record.state.cascades.clone();
        all.retain(|cascade| {
            !names.contains(&cascade.child)
                && self.record.state.followed.contains_key(&cascade.child)
        });
        for table in settled {
            all.extend(cascades::into_table(&survey.source, table, &self.databases.map)?);
        }
        self.record.state.cascades = all;
        let mut shards = shards_by_table(&survey.source, &self.databases.map);
        for table in settled {
            let (name, held) = (&table.name, survey.target.tables.get(&table.target));
            if let Some(own) =
                shards.remove(name).filter(|own| self.record.state.shards.get(name) != Some(own))
            {
                self.record.state.shards.insert(name.clone(), own);
                if self.record.state.followed.contains_key(name) {
                    self.mark_stale(name, "its shards have changed");
                }
            }
            let (state, own) = (&self.record.state, Some(fingerprint(&table.definition)));
            let Some(known) = state.followed.get(name) else {
                if held.is_some_and(|held| held.has_rows) {
                    return Err(Error::fatal(format_args!(
                        "the source has a new table {name}, and the target has rows in one of that name; rename or drop the target's"
                    )));
                }
                continue;
            };
            if state.stale.contains(name) || held.is_some() && *known == own {
                continue;
            }
            let comparing =
                survey.target_pool.with(async |conn| Ok(is_alike(conn, survey, table).await?));
            match comparing.await? {
                true => drop(self.record.state.followed.insert(name.clone(), own)),
                false => self.mark_stale(name, "its definition has changed"),
            }
        }
        let state = &self.record.state;
        let is_due =
            |name: &String| state.stale.contains(name) || !state.followed.contains_key(name);
        Ok(settled.iter().copied().filter(|table| is_due(&table.name)).collect())
    }

    /// Drops, creates and alters tables, so that the `due` ones can take their rows. Gives those that
    /// the target had defined otherwise, or not at all.
    pub(super) async fn reshape_tables<'s>(
        &mut self,
        survey: &Survey,
        due: &[&'s SourceTable],
        notes: &Notes,
    ) -> Result<Vec<&'s SourceTable>> {
        let followed = &self.record.state.followed;
        let is_new = |table: &&&SourceTable| {
            !survey.target.tables.contains_key(&table.target)
                || followed.get(&table.name) != Some(&Some(fingerprint(&table.definition)))
        };
        let new = Vec::from_iter(due.iter().filter(is_new).copied());
        let alike = survey
            .target_pool
            .each(&new, async |conn, table| Ok(is_alike(conn, survey, table).await?));
        let (alike, mut reshaped) = (alike.await?, Vec::new());
        for (table, is_alike) in new.into_iter().zip(alike) {
            let (name, held) = (&table.name, survey.target.tables.get(&table.target));
            self.record_columns(name, &table.definition, held.map(|held| &held.definition))?;
            self.record
                .state
                .followed
                .insert(name.clone(), is_alike.then(|| fingerprint(&table.definition)));
            self.record.state.stale.insert(name.clone());
            reshaped.extend((!is_alike).then_some(table));
        }
        self.commit("").await?;

        let (epoch, state, databases) =
            (self.owner.epoch(), &self.record.state, self.databases.clone());
        let is_gone = |name: &&String| {
            state.followed.contains_key(*name)
                && !self.altered.contains(*name)
                && survey.source.tables.iter().all(|table| table.name != **name)
        };
        let (gone, objects) =
            (Vec::from_iter(state.stale.iter().filter(is_gone).cloned()), state.objects.clone());
        let sources =
            Vec::from_iter(gone.iter().map(|name| state.sources_of(name, &databases.map)));
        let reshaping = survey.target_pool.with(async |conn| {
            for (name, sources) in gone.iter().zip(&sources) {
                epoch.admit(conn, name).await?;
                remove(conn, &databases, name, sources).await?;
            }
            for table in &reshaped {
                epoch.admit(conn, &table.name).await?;
                if objects.contains(&ObjectKind::View.label(&table.name)) {
                    let step = DdlStep::DropObject(ObjectKind::View, &table.target);
                    unless_refused(step.run(conn, &databases.target, notes).await)?;
                }
                let reshaping = reshape(conn, survey, &databases, table, notes).await;
                reshaping.map_err(|error| error.at(format_args!("defining {}", table.name)))?;
            }
            Ok(())
        });
        self.alongside(reshaping).await?;
        let state = &mut self.record.state;
        for name in &gone {
            state.followed.remove(name);
            state.columns.remove(name);
            state.shards.remove(name);
            state.stale.remove(name);
        }
        state.cascades.retain(|cascade| !gone.contains(&cascade.child));
        Ok(reshaped)
    }

    /// Fails if the target has a column of its own, which a new definition would drop.
    fn record_columns(
        &mut self,
        name: &str,
        wanted: &TableDefinition,
        held: Option<&TableDefinition>,
    ) -> Result<()> {
        let held = held.map(column_names).unwrap_or_default();
        let known =
            self.record.state.columns.entry(name.to_owned()).or_insert_with(|| held.clone());
        known.extend(column_names(wanted));
        match held.difference(known).find(|column| *column != "my_row_id") {
            None => Ok(()),
            Some(column) => Err(Error::fatal(format_args!(
                "the source has changed the definition of {name}, and only the target has its column {column}; save that column's data, and drop it"
            ))),
        }
    }

    /// Adds the keys that old rows stood in the way of.
    pub(super) async fn finish_tables(
        &mut self,
        survey: &Survey,
        reshaped: &[&SourceTable],
        notes: &Notes,
    ) -> Result<()> {
        let epoch = self.owner.epoch();
        let finishing = survey.target_pool.with(async |conn| {
            for table in reshaped {
                epoch.admit(conn, &table.name).await?;
                for Drift { subject, difference, .. } in alter(conn, survey, table).await? {
                    notes.add_loss(subject, format!("{difference}, and cannot be made equal"));
                }
            }
            Ok(())
        });
        self.alongside(finishing).await?;
        let finished =
            reshaped.iter().map(|table| (table.name.clone(), Some(fingerprint(&table.definition))));
        self.record.state.followed.extend(finished);
        Ok(())
    }
}

fn shards_by_table<'s>(source: &'s Source, map: &TableMap) -> BTreeMap<&'s String, Shards> {
    let mut all = BTreeMap::<_, Shards>::new();
    for (table, shard) in
        source.tables.iter().filter_map(|table| Some((table, table.shard.as_ref()?)))
    {
        all.entry(&table.name).or_default().insert(map.key(&table.source), shard.columns.clone());
    }
    all
}

/// In lower case.
pub fn column_names(table: &TableDefinition) -> BTreeSet<String> {
    table.of_kind(ItemKind::Column).map(|column| column.name.to_lowercase()).collect()
}

pub fn fingerprint(definition: &TableDefinition) -> String {
    short_hash(definition.without_counter())
}
