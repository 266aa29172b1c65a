//! Keeps the target's databases and their default collations as the source has them.

use datax_database::{DdlStep, Survey};
use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::is_state_table;
use datax_mysql_client::sql::identifier;
use datax_mysql_schema::{Catalog, Notes};
use tracing::info;

use crate::apply::Replay;

impl Replay<'_> {
    pub(super) async fn create_databases(&mut self, survey: &Survey, notes: &Notes) -> Result<()> {
        for database in survey
            .source
            .first_databases()
            .filter(|own| survey.target.database(&own.target).collation.is_none())
        {
            let label = self.databases.map.database_label(&database.target);
            let collation = &survey.translator(notes).collation(&database.collation, &label);
            self.commit("").await?;
            info!(target: "Follow", "Creating the {label}.");
            let step = DdlStep::CreateDatabase { name: &database.target, collation };
            step.run(&mut self.owner.conn, &self.databases.target, notes).await?;
        }
        for database in &survey.source.databases {
            self.record.state.databases.entry(database.name.clone()).or_default();
        }
        Ok(())
    }

    /// A database of the target keeps a default collation of its own until the source changes its own.
    pub(super) async fn adopt_collations(&mut self, survey: &Survey, notes: &Notes) -> Result<()> {
        for database in survey.source.first_databases() {
            let (state, label) =
                (&self.record.state, self.databases.map.database_label(&database.target));
            let known = state.databases.get(&database.name).and_then(Option::as_ref);
            if known.map_or(state.has_new_collation, |known| *known != database.collation) {
                let collation = survey.translator(notes).collation(&database.collation, &label);
                let statement = format!(
                    "ALTER DATABASE {} COLLATE {}",
                    identifier(&database.target),
                    identifier(&collation)
                );
                self.commit("").await?;
                if unless_refused(self.owner.conn.run_ddl(&statement).await)?.is_none() {
                    notes.add_loss(label, format!("the target refuses {statement}"));
                }
            }
        }
        let state = &mut self.record.state;
        state.databases.extend(
            survey
                .source
                .databases
                .iter()
                .map(|own| (own.name.clone(), Some(own.collation.clone()))),
        );
        state.has_new_collation = false;
        Ok(())
    }

    /// Drops those that the source has dropped, unless they hold anything that did not come from it.
    pub(super) async fn drop_databases(&mut self, survey: &Survey, notes: &Notes) -> Result<()> {
        let (map, state) = (self.databases.map.clone(), &self.record.state);
        let gone = state
            .databases
            .keys()
            .filter(|name| map.is_server() && survey.source.database(name).is_none());
        let gone = Vec::from_iter(
            gone.filter(|name| !state.sources(&map).any(|table| table.database == **name)).cloned(),
        );
        for source in gone {
            let target = map.target_database(&source).filter(|name| {
                !survey.target.databases.contains_key(*name) && map.rules.label().is_none()
            });
            if let Some(name) = target {
                let listing = survey.target_pool.with(async |conn| {
                    match unless_refused(conn.enter(name).await)? {
                        Some(()) => Ok(Catalog::list(conn, name, false).await?),
                        None => Ok(Catalog::default()),
                    }
                });
                let (Catalog { tables, objects, .. }, known) =
                    (listing.await?, &self.record.state.objects);
                if tables.iter().all(|table| is_state_table(&table.name.table))
                    && objects.iter().all(|object| {
                        known.contains(&object.kind.label(&map.key_in(name, &object.name)))
                    })
                {
                    self.commit("").await?;
                    info!(target: "Follow", "Dropping the database {name}, which the source no longer has.");
                    self.owner
                        .conn
                        .run_ddl(&format!("DROP DATABASE IF EXISTS {}", identifier(name)))
                        .await?;
                } else {
                    notes.add(map.database_label(name), "stays, though the source has dropped it, as it holds something of the target's own");
                }
            }
            self.record.state.databases.remove(&source);
        }
        Ok(())
    }
}
