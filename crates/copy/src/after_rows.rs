//! What a copy does to the target after its rows.

use std::sync::atomic::Ordering;

use datax_engine::{Error, Result, retrying};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::{ItemKind, ObjectKind, TableDefinition, add_parts};
use tracing::info;

use crate::database_copy::DatabaseCopy;
use crate::listing::Listing;
use crate::pending::{self, PendingDdl};
use crate::request::IfExists;
use crate::table_copy::{TableAction, TableCopy};
use crate::{dropped_triggers, objects, orphans, watermarks};

impl DatabaseCopy {
    /// Settles the rows that an upsert has deleted to make way for others.
    pub(crate) async fn finish_upserts(&self) -> Result<()> {
        let finishing = || async {
            let pool = self.target_pool();
            let upserts =
                self.tables.iter().filter_map(|table| Some((table, table.keyed_upsert.as_ref()?)));
            let finishing = pool.each(upserts, async |conn, (table, upsert)| {
                self.check_locks(conn, &[&table.name]).await?;
                let removed = upsert.finish(conn, &identifier(&table.name), &table.columns).await;
                match removed.map_err(|error| Error::from(error).at(&table.name))? {
                    0 => {}
                    rows => self.notes.add(
                        &table.name,
                        format!("rows that the source lacks were deleted, as other rows now have their unique values: {rows}"),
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
            .tables
            .iter()
            .filter(|table| matches!(table.action, TableAction::Create(_)))
            .count();
        let of_kind = |kind: ObjectKind| {
            (kinds.iter().filter(|created| **created == kind).count(), kind.keyword())
        };
        let counts = std::iter::once((tables, "table"))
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
        let tables: Vec<_> = self.tables.iter().map(|table| table.name.as_str()).collect();
        let advancing = || async {
            let pool = self.target_pool();
            pool.with(async |conn| {
                self.check_locks(conn, &[]).await?;
                // An attempt that loses only its answer has moved them.
                self.locks.iter().for_each(|locks| locks.expect_marks(None));
                Ok(watermarks::advance(conn, &self.run_options.job_id, &tables).await?)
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

    /// Safe to repeat.
    async fn add_what_is_missing(&self) -> Result<Vec<ObjectKind>> {
        let pool = self.target_pool();
        let unfinished = self
            .tables
            .iter()
            .filter(|table| table.pending_ddl == Some(PendingDdl::KeysAndTriggers));
        let adding = pool.each(unfinished, async |conn, table| {
            self.check_locks(conn, &[&table.name]).await?;
            self.add_keys(conn, table).await.map_err(|error| {
                Error::from(error).at(format_args!("adding the keys of {}", table.name))
            })
        });
        adding.await?;
        let creating = pool.with(async |conn| {
            let with_triggers = self.tables.iter().filter(|table| table.gets_triggers_later);
            self.check_locks(
                conn,
                &with_triggers.map(|table| table.name.as_str()).collect::<Vec<_>>(),
            )
            .await?;
            // An object keeps its definer only if that account exists, and a grant needs its object.
            let accounts = self.accounts.create(conn, &self.notes).await?;
            let replaces = self.request.if_exists == IfExists::Recreate;
            let created =
                objects::create_missing(conn, &self.objects, replaces, &self.notes).await?;
            self.accounts.grant(conn, &accounts, &self.target.dialect, &self.notes).await?;
            self.settle_records(conn).await?;
            Ok(created)
        });
        let created = creating.await?;
        let foreign_keys =
            self.tables.iter().filter(|_| !self.request.schema_only).flat_map(|table| {
                table.definition.of_kind(ItemKind::ForeignKey).map(move |key| (table, key))
            });
        pool.each(foreign_keys, async |conn, (table, key)| {
            orphans::report(conn, table, key, &self.notes).await
        })
        .await?;
        pool.close().await;
        Ok(created)
    }

    /// Takes the tables that are whole off the record, and fails if a dropped trigger is still missing.
    async fn settle_records(&self, conn: &mut Connection) -> Result<()> {
        let mut missing = Vec::new();
        if self.tables.iter().any(|table| !table.to_restore.is_empty()) {
            let held = Listing::fetch(conn, false).await?;
            for table in &self.tables {
                let lacking =
                    table.to_restore.iter().filter(|trigger| !objects::is_held(trigger, &held));
                missing.extend(lacking.map(|trigger| (&table.name, trigger.name.as_str())));
            }
        }
        let settled = |is_on_record: &dyn Fn(&TableCopy) -> bool| {
            let whole = self
                .tables
                .iter()
                .filter(|table| missing.iter().all(|(name, _)| **name != table.name));
            whole
                .filter(|table| is_on_record(table))
                .map(|table| table.name.as_str())
                .collect::<Vec<_>>()
        };
        let target = &self.target;
        let restored = settled(&|table| {
            !table.triggers_to_drop.is_empty() || target.dropped_triggers.contains_key(&table.name)
        });
        dropped_triggers::settle(conn, &restored).await?;
        pending::settle(
            conn,
            &settled(&|table| {
                table.pending_ddl.is_some() || target.pending.contains_key(&table.name)
            }),
        )
        .await?;
        self.lacks_triggers.store(!missing.is_empty(), Ordering::Relaxed);
        match missing.iter().map(|(_, trigger)| *trigger).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::fatal(format_args!(
                "every row is copied, but the triggers {names} could not be created again, for the reason listed above"
            ))),
        }
    }

    async fn add_keys(&self, conn: &mut Connection, table: &TableCopy) -> DbResult<()> {
        let name = identifier(&table.name);
        let held = TableDefinition::fetch(conn, &name).await?;
        let parts: Vec<_> = table
            .definition
            .keys_missing_in(&held)
            .map(|key| (key.label(), key.addition()))
            .collect();
        if parts.is_empty() {
            return Ok(());
        }
        info!(target: "Copy", "Adding {} indexes and foreign keys to {}.", parts.len(), table.name);
        add_parts(conn, &name, &table.name, &held, &parts, &self.notes).await
    }
}
