//! Lists the source's databases and tables, and reads the definitions of those that are chosen.

use std::cmp::Reverse;

use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, DbResult, Grants, Identity, NameCase, is_state_table};
use datax_mysql_schema::{Catalog, Dialect, ListedTable, Notes, ObjectKind};

use super::{Source, SourceDatabase, SourceTable, UnreadableTable, objects};
use crate::databases::Databases;
use crate::patterns::{is_glob, matches};
use crate::pool::Pool;
use crate::rules::TableRules;
use crate::sequences::Sequence;
use crate::table_map::{TableMap, is_system_database};

impl Source {
    /// Goes on past a table whose definition cannot be read. The rules are not applied yet.
    pub(crate) async fn read_catalog(
        pool: &Pool,
        databases: &Databases,
        notes: &Notes,
    ) -> Result<Self> {
        let map = &databases.map;
        let asking = pool.with(async |conn| {
            Ok((
                Dialect::fetch(conn).await?,
                Identity::fetch(conn).await?,
                list_databases(conn, databases, notes).await?,
            ))
        });
        let (dialect, server, mut chosen) = asking.await?;
        let listing = pool.each(&chosen, async |conn, database| {
            conn.enter(&database.name).await?;
            for (kinds, privilege) in hidden_kinds(conn).await? {
                // There may be none, so this is no loss.
                notes.add(
                    kinds,
                    format!(
                        "any that the source's login cannot see are left out; grant it {privilege}"
                    ),
                );
            }
            Ok(Catalog::list(conn, &database.name, true).await?)
        });
        let (catalogs, mut listed, mut listed_objects, mut sequences) =
            (listing.await?, Vec::new(), Vec::new(), Vec::new());
        if !databases.is_continued {
            let names = chosen.iter().zip(&catalogs).flat_map(|(database, catalog)| {
                catalog.names().map(|name| TableName::new(&database.name, name))
            });
            check_patterns(
                databases,
                &Vec::from_iter(names.filter(|name| !is_state_table(&name.table))),
            )?;
        }
        for (database, mut catalog) in chosen.iter_mut().zip(catalogs) {
            catalog.tables.retain(|table| !is_state_table(&table.name.table));
            let views = catalog.objects.iter().filter(|object| object.kind == ObjectKind::View);
            database.table_names.extend(
                catalog
                    .tables
                    .iter()
                    .map(|table| &table.name.table)
                    .chain(views.map(|view| &view.name))
                    .cloned(),
            );
            for (kind, name) in catalog.others {
                if kind == "sequence" {
                    database.table_names.push(name.clone());
                    sequences.push(([database.name.clone(), database.target.clone()], name));
                } else {
                    notes.add_loss(
                        map.key_in(&database.name, &name),
                        format!("left out, as a {kind} is not copied"),
                    );
                }
            }
            listed.extend(catalog.tables.into_iter().filter(|table| is_taken(table, map, notes)));
            listed_objects
                .extend(catalog.objects.into_iter().map(|object| (database.name.clone(), object)));
        }
        let fetching = pool.each(&sequences, async |conn, ([from, to], name)| {
            Ok(Sequence::fetch(conn, [from, to], name).await?)
        });
        let mut sequences = fetching.await?;

        let refused = pool.load_definitions(listed.iter_mut().collect()).await?;
        let unreadable = |(source, cause)| {
            map.target_of(&source).map(|target| UnreadableTable {
                name: map.key(&target),
                target,
                cause,
            })
        };
        let unreadable_tables = Vec::from_iter(refused.into_iter().filter_map(unreadable));
        listed.sort_by_key(|table| Reverse(table.bytes));
        let mapped = |ListedTable { name, bytes, definition, .. }| {
            let (target, rules) = (map.target_of(&name)?, TableRules::default());
            Some(SourceTable {
                source: name,
                name: map.key(&target),
                target,
                rules,
                bytes,
                definition: definition?,
                shard: None,
                lost_keys: Vec::new(),
            })
        };
        let mut tables = Vec::from_iter(listed.into_iter().filter_map(mapped));
        // The other shards alone would pass for the whole table.
        tables.retain(|table| unreadable_tables.iter().all(|other| other.target != table.target));
        let is_default = |name: &TableName| {
            let (call, mut own) = (
                format!("({})", identifier(&name.table)),
                tables.iter().filter(|table| table.source.database == name.database),
            );
            own.any(|table| table.definition.without_counter().contains(&call))
        };
        sequences.retain(|sequence| {
            let name = TableName::new(&sequence.databases[0], &sequence.name);
            map.chooses(&name) || is_default(&name)
        });
        let (objects, unreadable) =
            objects::read(pool, listed_objects, &tables, map, notes).await?;
        let learning = pool.with(async |conn| {
            let mut case = NameCase::fetch(conn).await?;
            case.learn(
                conn,
                chosen
                    .iter()
                    .flat_map(|database| database.table_names.iter().chain([&database.name])),
            )
            .await?;
            case.learn(conn, objects.iter().flat_map(|found| found.object.names())).await?;
            Ok(case)
        });
        let case = learning.await?;
        let server = server.map_or(databases.source.endpoint.to_string(), |server| server.name);
        Ok(Self {
            dialect,
            case,
            server,
            databases: chosen,
            tables,
            objects,
            sequences,
            unreadable,
            unmergeable: Vec::new(),
            unreadable_tables,
            subset: None,
        })
    }
}

async fn list_databases(
    conn: &mut Connection,
    databases: &Databases,
    notes: &Notes,
) -> Result<Vec<SourceDatabase>> {
    let map = &databases.map;
    let mut all: Vec<(String, String)> = match &databases.source.database {
        Some(name) => vec![(name.clone(), conn.row("SELECT @@collation_database").await?)],
        None => {
            conn.rows("SELECT SCHEMA_NAME, DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA")
                .await?
        }
    };
    all.retain(|(name, _)| !map.is_server() || !is_system_database(name));
    all.sort();
    if map.is_server()
        && (map.databases.is_empty() || map.databases.iter().any(|pattern| is_glob(pattern)))
    {
        let grants = Grants::fetch(conn).await;
        if !grants.has_everywhere("SELECT") && !grants.has_globally("SHOW DATABASES") {
            let other = if map.databases.is_empty() {
                ", or name those that you want with --databases"
            } else {
                ""
            };
            notes.add_as(map.databases.is_empty(), "databases", format!("any that the source's login cannot see are left out; grant it SHOW DATABASES{other}"));
        }
    }
    let names = Vec::from_iter(all.iter().map(|(name, _)| name.as_str()));
    if let Some(pattern) =
        unused(&map.databases, |pattern| names.iter().any(|name| matches(pattern, name)))
            .filter(|_| !databases.is_continued)
    {
        return Err(matches_nothing("--databases", &pattern, &names, databases));
    }
    let chosen = |(name, collation): (String, String)| {
        let target = map.target_database(&name).map(str::to_owned);
        if target.is_none() {
            notes.add(map.database_label(&name), "not chosen");
        }
        Some(SourceDatabase { target: target?, name, collation, table_names: Vec::new() })
    };
    Ok(all.into_iter().filter_map(chosen).collect())
}

fn check_patterns(databases: &Databases, names: &[TableName]) -> Result<()> {
    let map = &databases.map;
    let is_used = |pattern: &str| names.iter().any(|name| map.named(name).matches(pattern));
    // A database that is left out whole is not listed.
    if let Some(pattern) = unused(&map.exclude, |pattern| {
        is_used(pattern) || map.is_server() && pattern.ends_with(".*")
    }) {
        tracing::warn!(target: "Copy", "--exclude: nothing in the source matches {pattern}.");
    }
    let Some(pattern) = unused(&map.tables, is_used) else { return Ok(()) };
    let names = Vec::from_iter(names.iter().map(|name| map.key(name)));
    Err(matches_nothing(
        "--tables",
        &pattern,
        &Vec::from_iter(names.iter().map(String::as_str)),
        databases,
    ))
}

/// The first part of a pattern that is not used.
fn unused(patterns: &[String], is_used: impl Fn(&str) -> bool) -> Option<String> {
    // A name may hold a comma, and then none of its parts matches.
    let is_a_name = |pattern: &&String| is_used(pattern) && !pattern.split(',').any(&is_used);
    let mut parts = patterns
        .iter()
        .filter(|pattern| !is_a_name(pattern))
        .flat_map(|pattern| pattern.split(','));
    parts.find(|part| !part.trim().is_empty() && !is_used(part)).map(str::to_owned)
}

fn matches_nothing(flag: &str, pattern: &str, names: &[&str], databases: &Databases) -> Error {
    let remedy = datax_job::nearest(pattern, names)
        .map_or("patterns take * and ?, and case counts".to_owned(), |name| {
            format!("did you mean {name}?")
        });
    Error::fatal(format_args!(
        "{flag}: nothing in {} matches {pattern}; {remedy}",
        databases.source.endpoint
    ))
}

/// What a login may be unable to see in the current database, each with the privilege that would show it.
pub async fn hidden_kinds(conn: &mut Connection) -> DbResult<Vec<(&'static str, &'static str)>> {
    let (grants, database) = (Grants::fetch(conn).await, conn.database().await?);
    let has = |privilege| grants.has_on_database(privilege, &database);
    let sees_routines = ["EXECUTE", "ALTER ROUTINE", "CREATE ROUTINE"].into_iter().any(has)
        || ["SELECT", "SHOW_ROUTINE"].into_iter().any(|privilege| grants.has_globally(privilege))
        // MySQL 5.7 and MariaDB keep their routines there.
        || unless_refused(conn.run("SELECT * FROM mysql.proc LIMIT 0").await)?.is_some();
    Ok([
        (has("SELECT"), "tables", "SELECT on the whole database"),
        (has("TRIGGER"), "triggers", "TRIGGER"),
        (
            sees_routines,
            "routines",
            "SHOW_ROUTINE, or before MySQL 8 and on MariaDB, SELECT on mysql.proc",
        ),
        (has("EVENT"), "events", "EVENT"),
    ]
    .into_iter()
    .filter_map(|(sees, kinds, privilege)| (!sees).then_some((kinds, privilege)))
    .collect())
}

fn is_taken(table: &ListedTable, map: &TableMap, notes: &Notes) -> bool {
    let (name, engine) = (map.key(&table.name), &table.engine);
    if !map.chooses(&table.name) {
        notes.add(name, "not chosen");
        return false;
    } else if !table.has_own_rows() {
        notes.add_loss(name, format!("left out, as a {engine} table has no rows of its own"));
        return false;
    } else if table.has_history {
        notes.add_loss(name, "only the current rows are copied, without their history");
    }
    true
}
