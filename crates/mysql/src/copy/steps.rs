//! What a copy does to the target before its rows, and after them.

use datax_engine::{Error, Ledger, Result, retrying};
use tracing::info;

use super::decide::{Opening, TableCopy};
use super::pending::{self, Owed};
use super::watermarks::{self, Watermark};
use super::{DatabaseCopy, objects, orphans};
use crate::error::DbResult;
use crate::link::Link;
use crate::schema::{Item, ItemKind, ObjectKind, TableDefinition, add_parts, create_table};
use crate::sql::identifier;

impl DatabaseCopy {
    /// Creates what the target lacks. No row that it has is touched yet.
    pub async fn create_tables(&self) -> Result<()> {
        if self.continues {
            return Ok(());
        } else if self.has_earlier_run {
            self.ledger().abandon().await?;
        }
        if let Some(statement) = self.database_statement() {
            let endpoint = &self.request.target.endpoint;
            let mut link = Link::connect(&endpoint.without_database()).await?;
            link.run(&statement)
                .await
                .map_err(|error| Error::from(error).at(format_args!("creating {endpoint}")))?;
            link.close().await;
        }
        let pool = self.target_pool();
        pool.with(async |link| Ok(pending::add(link, &self.debts()).await?)).await?;
        let creating =
            pool.each(&self.tables, async |link, TableCopy { name, opening, .. }| match opening {
                Opening::Create(definition) => {
                    let created =
                        create_table(link, &identifier(name), name, definition, &self.notes).await;
                    created.map_err(|error| {
                        Error::from(error)
                            .at(format_args!("creating {name}, which --exclude can leave out"))
                    })
                }
                _ => Ok(()),
            });
        creating.await?;
        pool.close().await;
        Ok(())
    }

    /// Takes the watermarks, and empties the tables that are to start empty.
    pub async fn make_room(&self) -> Result<()> {
        if self.continues {
            return Ok(());
        }
        let (marks, pool) = (self.take_marks().await?, self.target_pool());
        let emptied = self.tables.iter().filter(|table| table.starts_empty());
        let emptied: Vec<_> = emptied.map(|table| table.name.as_str()).collect();
        if !self.target.watermarks.is_empty() {
            pool.with(async |link| Ok(watermarks::forget(link, &emptied).await?)).await?;
        }
        if !marks.is_empty() {
            pool.with(async |link| {
                Ok(watermarks::stage(link, &self.safeguards.job_id, &marks).await?)
            })
            .await?;
        }
        let statements = self.tables.iter().map(|table| self.opening_statements(table));
        let running =
            pool.each(statements.filter(|all| !all.is_empty()), async |link, statements| {
                for statement in statements {
                    link.run_ddl(&statement)
                        .await
                        .map_err(|error| Error::from(error).at(statement))?;
                }
                Ok(())
            });
        running.await?;
        pool.close().await;
        Ok(())
    }

    /// Adds the keys and objects that waited for the rows, and says what the copy has created.
    pub async fn finish_schema(&self) -> Result<Option<String>> {
        let kinds = retrying(self.safeguards.retry_window, || self.add_what_is_missing()).await?;
        let tables =
            self.tables.iter().filter(|table| matches!(table.opening, Opening::Create(_))).count();
        let of_kind = |kind: ObjectKind| {
            (kinds.iter().filter(|created| **created == kind).count(), kind.keyword())
        };
        let counts = std::iter::once((tables, "table"))
            .chain(ObjectKind::ALL.map(of_kind))
            .filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts
            .map(|(count, kind)| format!("{count} {kind}{}", if count == 1 { "" } else { "s" }))
            .collect();
        Ok((!counts.is_empty()).then(|| format!("Created {}.", counts.join(", "))))
    }

    /// Call only when the whole copy has succeeded.
    pub async fn advance_watermarks(&self) -> Result<()> {
        let tables: Vec<_> = self.tables.iter().map(|table| table.name.as_str()).collect();
        let advancing = || async {
            let pool = self.target_pool();
            pool.with(async |link| {
                Ok(watermarks::advance(link, &self.safeguards.job_id, &tables).await?)
            })
            .await?;
            pool.close().await;
            Ok(())
        };
        match self.request.incremental {
            Some(_) => retrying(self.safeguards.retry_window, advancing).await,
            None => Ok(()),
        }
    }

    pub(super) fn database_statement(&self) -> Option<String> {
        let name = identifier(&self.request.target.database);
        self.target.collation.is_none().then(|| {
            format!("CREATE DATABASE IF NOT EXISTS {name} COLLATE {}", identifier(&self.collation))
        })
    }

    pub(super) fn opening_statements(&self, table: &TableCopy) -> Vec<String> {
        let name = identifier(&table.name);
        let mut statements: Vec<_> = table
            .lifted
            .iter()
            .map(|trigger| format!("DROP TRIGGER {}", identifier(trigger)))
            .collect();
        if matches!(table.opening, Opening::Truncate) {
            statements.push(format!("TRUNCATE TABLE {name}"));
            statements.extend(
                table
                    .definition
                    .counter()
                    .map(|counter| format!("ALTER TABLE {name} AUTO_INCREMENT = {counter}")),
            );
        }
        statements
    }

    fn debts(&self) -> Vec<(&str, Owed)> {
        self.tables.iter().filter_map(|table| Some((table.name.as_str(), table.owed?))).collect()
    }

    async fn take_marks(&self) -> Result<Vec<Watermark>> {
        let Some(incremental) = &self.request.incremental else { return Ok(Vec::new()) };
        let (pool, source) = (self.source_pool(), self.request.source.endpoint.to_string());
        let (utc, earlier) = pool.with(async |link| Ok(watermarks::clocks(link).await?)).await?;
        let taking = pool.each(&self.tables, async |link, table| {
            let mark = match table.tracked.as_ref().and_then(|name| table.definition.column(name)) {
                Some(column) => {
                    let clock = if column.type_name() == "timestamp" { &utc } else { &earlier };
                    watermarks::take(link, &table.name, &column.name, clock).await?
                }
                None => None,
            };
            Ok(Watermark {
                source: source.clone(),
                table: table.name.clone(),
                column: incremental.column.to_lowercase(),
                mark,
            })
        });
        let marks = taking.await?;
        pool.close().await;
        Ok(marks)
    }

    /// Safe to repeat.
    async fn add_what_is_missing(&self) -> Result<Vec<ObjectKind>> {
        let pool = self.target_pool();
        let unfinished =
            self.tables.iter().filter(|table| table.owed == Some(Owed::KeysAndTriggers));
        let adding = pool.each(unfinished, async |link, table| {
            self.add_keys(link, table).await.map_err(|error| {
                Error::from(error).at(format_args!("adding the keys of {}", table.name))
            })
        });
        adding.await?;
        let creating = pool.with(async |link| {
            let created = objects::create_missing(link, &self.objects, &self.notes).await?;
            let names = self.tables.iter().filter(|table| {
                table.owed.is_some() || self.target.pending.contains_key(&table.name)
            });
            pending::settle(link, &names.map(|table| table.name.as_str()).collect::<Vec<_>>())
                .await?;
            Ok(created)
        });
        let created = creating.await?;
        let foreign_keys = self.tables.iter().flat_map(|table| {
            table.definition.of_kind(ItemKind::ForeignKey).map(move |key| (table, key))
        });
        pool.each(foreign_keys, async |link, (table, key)| {
            orphans::report(link, table, key, &self.notes).await
        })
        .await?;
        pool.close().await;
        Ok(created)
    }

    async fn add_keys(&self, link: &mut Link, table: &TableCopy) -> DbResult<()> {
        let name = identifier(&table.name);
        let held = TableDefinition::fetch(link, &name).await?;
        let parts: Vec<_> = missing_keys(&table.definition, &held)
            .map(|key| (key.label(), key.addition()))
            .collect();
        if parts.is_empty() {
            return Ok(());
        }
        info!(target: "Copy", "Adding {} indexes and foreign keys to {}.", parts.len(), table.name);
        add_parts(link, &name, &table.name, &parts, &self.notes).await
    }
}

pub fn missing_keys<'a>(
    whole: &'a TableDefinition,
    held: &TableDefinition,
) -> impl Iterator<Item = &'a Item> {
    let is_key = |item: &&Item| !matches!(item.kind, ItemKind::Column | ItemKind::Check);
    let is_missing = |key: &&Item| held.of_kind(key.kind).all(|theirs| theirs.name != key.name);
    whole.items.iter().filter(is_key).filter(is_missing)
}
