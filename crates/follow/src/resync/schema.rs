//! Gives the target the definitions that the source has now. The source's DDL is never run, as it
//! may depend on its session, its version or its clock; the difference is applied instead.

use std::collections::BTreeSet;

use datax_database::{DdlStep, Location, SourceDatabase, SourceTable, Survey};
use datax_engine::{Error, Result};
use datax_mysql::target::Fence;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::{Drift, ItemKind, Notes, ObjectKind, TableDefinition, compare_tables};
use sha2::{Digest, Sha256};
use tracing::info;

use super::objects::update_objects;
use crate::apply::Replay;
use crate::state::Cascade;

/// One clause may have to wait for another, as a column does for the foreign key on it.
const PASSES: usize = 2;

impl Replay<'_> {
    /// Drops, creates and alters tables, so that the `due` ones can take their rows. Gives those whose
    /// definitions were new.
    pub(super) async fn reshape_tables(
        &mut self,
        survey: &Survey,
        due: &[String],
        notes: &Notes,
    ) -> Result<Vec<String>> {
        let Survey { source, target, .. } = survey;
        self.record.state.cascades = cascades(source)?;
        let mut reshaped = Vec::new();
        for table in &source.tables {
            let (name, held) = (&table.target.table, target.tables.get(&table.target));
            let known = self.record.state.followed.get(name);
            if known.is_none() && held.is_some_and(|held| held.has_rows) {
                return Err(Error::fatal(format_args!(
                    "the source has a new table {name}, and the target has rows in one of that name; rename or drop the target's"
                )));
            } else if held.is_some_and(|held| !held.triggers.is_empty()) {
                return Err(Error::fatal(format_args!(
                    "{name} has triggers in the target, which would change or double the followed rows; drop them, and the cutover creates the source's"
                )));
            } else if held.is_some() && known == Some(&Some(fingerprint(&table.definition))) {
            } else if due.contains(name) {
                self.record_columns(name, &table.definition, held.map(|held| &held.definition))?;
                self.record.state.followed.insert(name.clone(), None);
                self.record.state.stale.insert(name.clone());
                reshaped.push(name.clone());
            } else if known.is_some() {
                self.mark_stale(name, "its definition has changed");
            }
        }
        self.commit("").await?;

        let (epoch, state, databases) =
            (self.owner.epoch(), &mut self.record.state, &self.databases);
        let is_gone = |name: &&String| {
            state.stale.contains(*name)
                && source.tables.iter().all(|table| table.target.table != **name)
        };
        let gone: Vec<_> = state.followed.keys().filter(is_gone).cloned().collect();
        let reshaping = survey.target_pool.with(async |conn| {
            for name in &gone {
                epoch.admit(conn, name, 0).await?;
                info!(target: "Follow", "Dropping {name}, which the source no longer has.");
                DdlStep::DropTable(&databases.in_target(name))
                    .run(conn, &databases.target, notes)
                    .await?;
            }
            for table in source.tables.iter().filter(|table| reshaped.contains(&table.target.table))
            {
                epoch.admit(conn, &table.target.table, 0).await?;
                if state.objects.contains(&ObjectKind::View.label(&table.target.table)) {
                    let step = DdlStep::DropObject(ObjectKind::View, &table.target.table);
                    unless_refused(step.run(conn, &databases.target, notes).await)?;
                }
                let reshaping = reshape(conn, survey, &databases.target, table, notes).await;
                reshaping.map_err(|error| {
                    Error::from(error).at(format_args!("defining {}", table.target.table))
                })?;
            }
            Ok(())
        });
        reshaping.await?;
        state.followed.retain(|name, _| !gone.contains(name));
        state.columns.retain(|name, _| !gone.contains(name));
        Ok(reshaped)
    }

    /// Fails if the target has a column of its own, which a new definition would drop.
    fn record_columns(
        &mut self,
        name: &str,
        wanted: &TableDefinition,
        held: Option<&TableDefinition>,
    ) -> Result<()> {
        let names = |table: &TableDefinition| {
            table
                .of_kind(ItemKind::Column)
                .map(|column| column.name.to_lowercase())
                .collect::<BTreeSet<_>>()
        };
        let held = held.map(names).unwrap_or_default();
        let known =
            self.record.state.columns.entry(name.to_owned()).or_insert_with(|| held.clone());
        known.extend(names(wanted));
        match held.difference(known).find(|column| *column != "my_row_id") {
            None => Ok(()),
            Some(column) => Err(Error::fatal(format_args!(
                "the source has changed the definition of {name}, and only the target has its column {column}; save that column's data, and drop it"
            ))),
        }
    }

    /// Adds the keys that old rows stood in the way of, and brings the other objects up to date.
    pub(super) async fn finish_schema(
        &mut self,
        survey: &Survey,
        reshaped: &[String],
        notes: &Notes,
    ) -> Result<()> {
        let (epoch, state, target) =
            (self.owner.epoch(), &mut self.record.state, &self.databases.target);
        let finishing = survey.target_pool.with(async |conn| {
            epoch.admit(conn, "", 0).await?;
            for table in
                survey.source.tables.iter().filter(|table| reshaped.contains(&table.target.table))
            {
                for Drift { subject, difference, .. } in
                    alter(conn, survey, &table.target.table, &table.definition).await?
                {
                    notes.add_loss(subject, format!("{difference}, and cannot be made equal"));
                }
                state
                    .followed
                    .insert(table.target.table.clone(), Some(fingerprint(&table.definition)));
            }
            state.objects = update_objects(conn, survey, target, &state.objects, notes).await?;
            Ok(())
        });
        finishing.await
    }
}

async fn reshape(
    conn: &mut Connection,
    survey: &Survey,
    target: &Location,
    table: &SourceTable,
    notes: &Notes,
) -> DbResult<()> {
    let (name, wanted) = (&table.target.table, &table.definition);
    // A table that was just dropped may have had this name in another case.
    if unless_refused(TableDefinition::fetch(conn, &target.quote(&table.target)).await)?.is_some() {
        if !alter(conn, survey, name, wanted).await?.iter().any(|drift| drift.concerns_rows) {
            return Ok(());
        }
        DdlStep::DropTable(&table.target).run(conn, target, notes).await?;
    }
    info!(target: "Follow", "Creating {name}.");
    let definition = survey.translator(notes).table(name, wanted);
    DdlStep::CreateTable(&table.target, &definition).run(conn, target, notes).await.map(drop)
}

/// Gives what still differs.
async fn alter(
    conn: &mut Connection,
    survey: &Survey,
    name: &str,
    wanted: &TableDefinition,
) -> DbResult<Vec<Drift>> {
    let (ignored, mut passes) = (Notes::default(), 0);
    loop {
        let held = TableDefinition::fetch(conn, &identifier(name)).await?;
        let drifts = compare_tables(conn, survey.translator(&ignored), name, wanted, &held).await?;
        if drifts.is_empty() || passes == PASSES {
            return Ok(drifts);
        }
        passes += 1;
        for ddl in drifts.iter().filter_map(|drift| drift.ddl.as_deref()) {
            if unless_refused(conn.run_ddl(ddl.trim_end_matches(';')).await)?.is_some() {
                info!(target: "Follow", "Ran {ddl}");
            }
        }
    }
}

/// Fails if a parent is not followed, as its cascades would go unseen.
pub fn cascades(source: &SourceDatabase) -> Result<Vec<Cascade>> {
    let mut cascades = Vec::new();
    for table in &source.tables {
        let references =
            table.definition.of_kind(ItemKind::ForeignKey).filter_map(|key| key.reference());
        for reference in
            references.filter(|reference| reference.acts_on_delete || reference.acts_on_update)
        {
            let is_parent = |name: &&String| {
                reference.database.is_none()
                    && source.case.fold(name) == source.case.fold(&reference.table)
            };
            let on_update =
                if reference.acts_on_update { reference.columns.clone() } else { Vec::new() };
            match source.tables.iter().map(|table| &table.target.table).find(is_parent) {
                Some(parent) => cascades.push(Cascade {
                    parent: parent.clone(),
                    child: table.target.table.clone(),
                    on_delete: reference.acts_on_delete,
                    on_update,
                }),
                // A parent that does not exist cascades nothing.
                None if reference.database.is_none()
                    && !source.table_names.iter().any(|name| is_parent(&name)) => {}
                None => {
                    return Err(Error::fatal(format_args!(
                        "--follow: {} has a cascading foreign key to {}, which is not followed, and the source does not log cascades; follow both tables or neither",
                        table.target.table, reference.table
                    )));
                }
            }
        }
    }
    Ok(cascades)
}

fn fingerprint(definition: &TableDefinition) -> String {
    hex::encode(&Sha256::digest(definition.without_counter())[..8])
}
