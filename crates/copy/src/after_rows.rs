//! What a copy does to the target after its rows.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering;

use datax_database::DdlStep;
use datax_database::state::{dropped_triggers, pending, watermarks};
use datax_engine::{Error, Result, retrying};
use datax_mysql_client::Connection;
use datax_mysql_client::error::unless_refused;
use datax_mysql_schema::{Catalog, Object, ObjectKind};

use crate::database_copy::DatabaseCopy;
use crate::request::IfExists;
use crate::steps::Stage;
use crate::table_copy::{TableAction, TableCopy};

impl DatabaseCopy {
    /// Accounts for the rows that an upsert has deleted to make way for others.
    pub(crate) async fn finish_upserts(&self) -> Result<()> {
        let finishing = || async {
            let pool = self.target_pool();
            let upserts =
                self.tables.iter().filter_map(|table| Some((table, table.keyed_upsert.as_ref()?)));
            let finishing = pool.each(upserts, async |conn, (table, upsert)| {
                self.check_locks(conn, &[&table.quoted]).await?;
                let removed = upsert.finish(conn, &table.quoted, &table.columns).await;
                match removed.map_err(|error| Error::from(error).at(&table.name))? {
                    0 => {}
                    rows => self.notes.add(
                        &table.name,
                        format!(
                            "rows that the source lacks were deleted, as other rows now have \
                             their unique values: {rows}"
                        ),
                    ),
                }
                Ok(())
            });
            finishing.await?;
            pool.close().await;
            Ok(())
        };
        retrying(self.run_options.retry_window, finishing).await
    }

    /// Adds the keys and objects that waited for the rows, and says what the copy has created.
    pub(crate) async fn finish_schema(&self) -> Result<Option<String>> {
        // The source may have drawn more values while its rows were read.
        retrying(self.run_options.retry_window, || self.advance_sequences()).await?;
        let kinds = retrying(self.run_options.retry_window, || self.add_what_is_missing()).await?;
        let tables = self
            .first_tables()
            .filter(|table| matches!(table.action, TableAction::Create(_)))
            .count();
        let of_kind = |kind: ObjectKind| {
            (kinds.iter().filter(|created| **created == kind).count(), kind.keyword())
        };
        let databases =
            if self.request.databases.map.is_server() { self.new_databases.len() } else { 0 };
        let counts = [(databases, "database"), (tables, "table")]
            .into_iter()
            .chain(ObjectKind::ALL.map(of_kind))
            .filter(|(count, _)| *count > 0);
        let counts = counts.chain(self.accounts.created_count().map(|count| (count, "account")));
        let counts: Vec<_> = counts
            .map(|(count, kind)| format!("{count} {kind}{}", if count == 1 { "" } else { "s" }))
            .collect();
        Ok((!counts.is_empty()).then(|| format!("Created {}.", counts.join(", "))))
    }

    /// Call only when the whole copy has succeeded.
    pub(crate) async fn advance_watermarks(&self) -> Result<()> {
        let advancing = || async {
            let pool = self.target_pool();
            pool.with(async |conn| {
                self.check_locks(conn, &[]).await?;
                // An attempt that loses only its answer has moved them.
                self.locks.iter().for_each(|locks| locks.expect_marks(None));
                for (database, _, tables) in self.by_database() {
                    conn.enter(database).await?;
                    watermarks::advance(
                        conn,
                        &self.run_options.job_id,
                        &Vec::from_iter(tables.iter().map(|table| table.target.table.as_str())),
                    )
                    .await?;
                }
                Ok(())
            })
            .await?;
            pool.close().await;
            Ok(())
        };
        match self.request.incremental {
            Some(_) => retrying(self.run_options.retry_window, advancing).await,
            None => Ok(()),
        }
    }

    /// Adds what the target still lacks after the rows. Safe to repeat.
    async fn add_what_is_missing(&self) -> Result<Vec<ObjectKind>> {
        let pool = self.target_pool();
        self.run_stage(&pool, Stage::AddingKeys).await?;
        let creating = pool.with(async |conn| {
            let with_triggers = self.tables.iter().filter(|table| table.gets_triggers_later);
            self.check_locks(
                conn,
                &with_triggers.map(|table| table.quoted.as_str()).collect::<Vec<_>>(),
            )
            .await?;
            // An object keeps its definer only if that account exists, and a grant needs its object.
            let accounts = self.accounts.create(conn, &self.notes).await?;
            let created = self.create_objects(conn).await?;
            self.accounts.grant(conn, &accounts, &self.target.dialect, &self.notes).await?;
            self.clear_records(conn).await?;
            Ok(created)
        });
        let created = creating.await?;
        self.report_orphans(&pool).await?;
        pool.close().await;
        Ok(created)
    }

    /// Takes the tables that are whole off the record, and fails if a dropped trigger is still missing.
    async fn clear_records(&self, conn: &mut Connection) -> Result<()> {
        let mut missing = Vec::new();
        for (database, held, tables) in self.by_database() {
            let mut whole = tables.clone();
            if tables.iter().any(|table| !table.to_restore.is_empty()) {
                conn.enter(database).await?;
                let now = Catalog::list(conn, database, false).await?;
                let triggers = tables
                    .iter()
                    .filter(|table| table.is_first())
                    .flat_map(|table| &table.to_restore);
                missing.extend(triggers.filter(|trigger| !now.has(trigger)).map(Object::full_name));
                whole.retain(|table| table.to_restore.iter().all(|trigger| now.has(trigger)));
            }
            let finished = |is_on_record: &dyn Fn(&TableCopy) -> bool| {
                Vec::from_iter(
                    whole
                        .iter()
                        .filter(|table| is_on_record(table))
                        .map(|table| table.target.table.as_str()),
                )
            };
            let restored = finished(&|table| {
                !table.triggers_to_drop.is_empty()
                    || held.dropped_triggers.contains_key(&table.target.table)
            });
            dropped_triggers::TABLE.within(database).forget(conn, &restored).await?;
            let completed = finished(&|table| {
                table.pending_ddl.is_some() || held.pending.contains_key(&table.target.table)
            });
            pending::TABLE.within(database).forget(conn, &completed).await?;
        }
        self.lacks_triggers.store(!missing.is_empty(), Ordering::Relaxed);
        match missing.join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::fatal(format_args!(
                "every row is copied, but the triggers {names} could not be created again, for \
                 the reason listed above"
            ))),
        }
    }

    /// Gives the kinds of the objects that it has created.
    async fn create_objects(&self, conn: &mut Connection) -> Result<Vec<ObjectKind>> {
        let (target, mut created) = (&self.request.databases.target, Vec::new());
        if self.objects.is_empty() {
            return Ok(created);
        }
        let mut catalogs = HashMap::new();
        for database in BTreeSet::from_iter(
            self.objects.iter().map(|object| self.target.around_object(object).0),
        ) {
            conn.enter(database).await?;
            catalogs.insert(database, Catalog::list(conn, database, false).await?);
        }
        let is_held = |object: &Object| catalogs[self.target.around_object(object).0].has(object);
        let keeps_held = self.request.if_exists != IfExists::Recreate;
        for object in self.objects.iter().filter(|object| keeps_held && is_held(object)) {
            object.enter(conn).await?;
            let theirs = unless_refused(Object::fetch(conn, object.kind, &object.name).await)?;
            if !theirs.is_some_and(|theirs| theirs.is_like(object)) {
                self.notes.add(
                    object.label(),
                    "left as the target has it, which may differ from the source's",
                );
            }
        }
        for step in self.object_steps(is_held) {
            if let (true, DdlStep::CreateObject(object) | DdlStep::ReplaceObject(object)) =
                (step.run(conn, target, &self.notes).await?, step)
            {
                created.push(object.kind);
            }
        }
        DdlStep::end_objects(conn).await?;
        Ok(created)
    }
}
