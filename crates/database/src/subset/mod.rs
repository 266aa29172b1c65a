//! `--subset`: some rows of a table, the rows below them, and the parents that all these need.

mod walk;

use std::collections::BTreeSet;

use datax_engine::api::RunOptions;
use datax_engine::{Result, retrying};
use datax_mysql::reader::QueryRunner;
use datax_mysql_client::TableColumn;
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::{ItemKind, Notes, Reference};

use crate::databases::Databases;
use crate::pool::Pool;
use crate::rules::{Columns, Rules, conditions_for};
use crate::source::{Source, SourceTable};
use crate::table_map::TableMap;

/// The tables that foreign keys tie to a seed, in either direction and through any others.
pub struct Subset {
    tables: Vec<Table>,
    links: Vec<Link>,
    /// The longest condition that the source takes.
    max_bytes: usize,
}

struct Table {
    quoted: String,
    columns: Vec<TableColumn>,
    /// Empty if nothing identifies its rows.
    key: Vec<String>,
    seeds: Vec<String>,
    /// The seeds as one condition, and the conditions of `--where`, at the table's time.
    seed_filter: Option<String>,
    filter: Option<String>,
}

/// Columns of one table, by its place and by their names in lower case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    table: usize,
    columns: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    child: Key,
    parent: Key,
}

impl TableMap {
    /// The foreign keys that `--reference` gives a table, each with its own columns, in the source's names.
    pub fn references_from(
        &self,
        table: &TableName,
    ) -> impl Iterator<Item = (Vec<String>, Reference)> {
        let added = self
            .rules
            .references
            .iter()
            .filter(move |[child, _]| self.named(table).is(&child.table));
        added.map(|[child, parent]| {
            let (database, table) = match parent.table.split_once('.').filter(|_| self.is_server())
            {
                Some((database, table)) => (Some(database.to_owned()), table.to_owned()),
                None => (None, parent.table.clone()),
            };
            (
                child.names.clone(),
                Reference {
                    database,
                    table,
                    columns: parent.names.clone(),
                    acts_on_delete: false,
                    acts_on_update: false,
                },
            )
        })
    }
}

impl SourceTable {
    /// Its foreign keys and those of `--reference`, each with its own columns.
    pub(crate) fn foreign_keys(&self, map: &TableMap) -> Vec<(Vec<String>, Reference)> {
        let declared = self
            .definition
            .of_kind(ItemKind::ForeignKey)
            .filter_map(|key| key.columns().zip(key.reference()));
        declared.chain(map.references_from(&self.source)).collect()
    }
}

impl Source {
    /// Finds the subset's rows as they are now, so that each table's rules choose them. Call once the
    /// conditions have their time.
    pub async fn choose_subset(
        &mut self,
        databases: &Databases,
        options: &RunOptions,
    ) -> Result<()> {
        let Some(subset) = &mut self.subset else { return Ok(()) };
        for own in &mut subset.tables {
            if let Some(SourceTable { rules, .. }) =
                self.tables.iter().find(|table| databases.source.quote(&table.source) == own.quoted)
            {
                (own.seed_filter, own.filter) =
                    (rules.joined(&own.seeds, "or"), rules.joined(&rules.conditions, "and"));
            }
        }
        tracing::info!(target: "Copy", "Following the foreign keys of {} tables from the rows of --subset.", subset.tables.len());
        let runner = QueryRunner::new(&databases.source.endpoint, Vec::new(), std::iter::empty());
        let mut chosen = retrying(options.retry_window, || subset.walk(&runner)).await?;
        runner.close().await;
        for table in &mut self.tables {
            table.rules.chosen_rows = chosen.remove(&databases.source.quote(&table.source));
        }
        Ok(())
    }

    /// The place of a foreign key's parent among the tables.
    pub(crate) fn place_of(&self, parent: &TableName) -> Option<usize> {
        let is_same = |one, other| self.case.fold(one) == self.case.fold(other);
        self.tables.iter().position(|SourceTable { source, .. }| {
            is_same(&source.table, &parent.table) && is_same(&source.database, &parent.database)
        })
    }

    /// Finds the subset's tables. Call while the definitions have the source's names.
    pub(crate) async fn outline_subset(
        &mut self,
        pool: &Pool,
        databases: &Databases,
        now: &str,
        refusals: &Notes,
    ) -> Result<()> {
        let (map, rules) = (&databases.map, &databases.map.rules);
        self.check_references(map, refusals);
        if !rules.has_subset() {
            return Ok(());
        }
        let seeds = |table: &SourceTable| conditions_for(&rules.seeds, map.named(&table.source));
        let links = self.links(map);
        let mut places = Vec::from_iter(
            (0..self.tables.len()).filter(|&at| !seeds(&self.tables[at]).is_empty()),
        );
        let mut next = 0;
        while let Some(&reached) = places.get(next) {
            let ends = links.iter().map(|link| [link.child.table, link.parent.table]);
            let new: BTreeSet<_> = ends
                .filter(|ends| ends.contains(&reached))
                .flatten()
                .filter(|at| !places.contains(at))
                .collect();
            places.extend(new);
            next += 1;
        }
        let names = Vec::from_iter(
            places.iter().map(|&at| databases.source.quote(&self.tables[at].source)),
        );
        let asking = pool.with(async |conn| {
            Ok((
                TableColumn::list_each(conn, &names).await?,
                conn.row::<usize>("SELECT @@max_allowed_packet").await?,
            ))
        });
        let ((columns, max_packet), flags, mut tables) = (asking.await?, flags(rules), Vec::new());
        for ((&at, quoted), columns) in places.iter().zip(names).zip(columns) {
            let table = &mut self.tables[at];
            (table.rules.subset, table.rules.now) = (flags.clone(), Some(now.to_owned()));
            let key = table.definition.identifying_key().unwrap_or_default();
            tables.push(Table {
                quoted,
                columns: columns.map_err(|error| pool.at_server(error))?,
                key: key.iter().map(|column| column.name.to_lowercase()).collect(),
                seeds: seeds(table),
                seed_filter: None,
                filter: None,
            });
        }
        let moved =
            |key: Key| Some(Key { table: places.iter().position(|&at| at == key.table)?, ..key });
        let links = links.into_iter().filter_map(|link| {
            Some(Link { child: moved(link.child)?, parent: moved(link.parent)? })
        });
        // The rest of a statement needs room too.
        self.subset =
            Some(Subset { tables, links: links.collect(), max_bytes: max_packet / 4 * 3 });
        Ok(())
    }

    /// The foreign keys between the chosen tables.
    fn links(&self, map: &TableMap) -> BTreeSet<Link> {
        let key = |table, names: &[String]| Key {
            table,
            columns: names.iter().map(|name| name.to_lowercase()).collect(),
        };
        let mut links = BTreeSet::new();
        for (at, table) in self.tables.iter().enumerate() {
            links.extend(table.foreign_keys(map).iter().filter_map(|(own, parent)| {
                Some(Link {
                    child: key(at, own),
                    parent: key(self.place_of(&parent.parent_of(&table.source))?, &parent.columns),
                })
            }));
        }
        links
    }

    fn check_references(&self, map: &TableMap, refusals: &Notes) {
        let rules = &map.rules;
        for [child, parent] in &rules.references {
            let refuse =
                |cause: String| refusals.add(format!("--reference {child}={parent}"), cause);
            if !rules.has_subset() {
                refuse("only guides a subset; add --subset, or leave it out".to_owned());
            }
            for Columns { table: name, names } in [child, parent] {
                let Some(table) =
                    self.tables.iter().find(|table| map.named(&table.source).is(name))
                else {
                    refuse(format!("no table {name} is copied; check its name and case"));
                    continue;
                };
                for column in names {
                    match table.definition.column(column).map(|found| found.type_name()).as_deref()
                    {
                        None => refuse(format!("{name} has no column {column}; check its name")),
                        Some("json") => refuse(format!(
                            "{name}.{column} is JSON, which is no key; name another column"
                        )),
                        Some(_) => {}
                    }
                }
            }
        }
    }
}

fn flags(rules: &Rules) -> Vec<String> {
    let seeds = rules.seeds.iter().flat_map(|(tables, conditions)| {
        conditions.iter().map(move |condition| format!("--subset \"{tables}: {condition}\""))
    });
    let references =
        rules.references.iter().map(|[child, parent]| format!("--reference {child}={parent}"));
    seeds.chain(references).collect()
}
