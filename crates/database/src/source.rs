//! What a command takes from the source's catalog.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, DbResult, Fault, Grants, Identity, NameCase, is_state_table};
use datax_mysql_schema::{
    Catalog, Dialect, ListedObject, ListedTable, Notes, Object, ObjectKind, TableDefinition,
};

use crate::databases::Databases;
use crate::pool::Pool;
use crate::rules::{TableRules, matches};
use crate::sequences::Sequence;
use crate::subset::Subset;

pub struct SourceDatabase {
    pub dialect: Dialect,
    /// The database's default collation.
    pub collation: String,
    /// Knows the names of the database and its tables, and those in the objects.
    pub case: NameCase,
    /// Tells the server and the database from any other, however the URL spells them.
    pub identity: String,
    /// The names of all its tables, views and sequences, chosen or not.
    pub table_names: Vec<String>,
    /// The tables, largest first.
    pub tables: Vec<SourceTable>,
    pub objects: Vec<SourceObject>,
    /// The chosen sequences.
    pub sequences: Vec<Sequence>,
    /// The chosen objects whose text the login may not read.
    pub unreadable: Vec<String>,
    /// The chosen tables that are not among the `tables`, each with the cause.
    pub unreadable_tables: Vec<(TableName, Error)>,
    pub subset: Option<Subset>,
}

pub struct SourceTable {
    pub source: TableName,
    pub target: TableName,
    pub rules: TableRules,
    pub bytes: u64,
    pub definition: TableDefinition,
}

pub struct SourceObject {
    pub object: Object,
    /// A trigger's table, as the target names it.
    pub table: Option<String>,
}

impl SourceTable {
    /// The table's entry in [`SourceDatabase::definitions`].
    pub fn summary(&self) -> String {
        format!("{} {}", self.target, self.definition.without_counter())
    }
}

impl SourceDatabase {
    pub fn require_readable(&self) -> Result<()> {
        let failure = |(name, error): &(TableName, Error)| {
            error.clone().at(format_args!("table {}, which --exclude can leave out", name.table))
        };
        self.unreadable_tables.first().map(failure).map_or(Ok(()), Err)
    }

    /// Goes on past a table whose definition cannot be read. The rules are not applied yet.
    pub(crate) async fn read_catalog(
        pool: &Pool,
        databases: &Databases,
        notes: &Notes,
    ) -> Result<Self> {
        let (dialect, collation, (server, database), hidden, mut catalog) = pool
            .with(async |conn| {
                let collation: String = conn.row("SELECT @@collation_database").await?;
                Ok((
                    Dialect::fetch(conn).await?,
                    collation,
                    (Identity::fetch(conn).await?, conn.database().await?),
                    hidden_kinds(conn).await?,
                    Catalog::list(conn, &databases.source.database, true).await?,
                ))
            })
            .await?;
        catalog.tables.retain(|table| !is_state_table(&table.name.table));
        if !databases.is_continued {
            check_patterns(databases, &catalog)?;
        }
        for (kinds, privilege) in hidden {
            // There may be none, so this is no loss.
            notes.add(
                kinds,
                format!(
                    "any that the source's login cannot see are left out; grant it {privilege}"
                ),
            );
        }
        let views = catalog.objects.iter().filter(|object| object.kind == ObjectKind::View);
        let table_names: Vec<_> = catalog
            .tables
            .iter()
            .map(|table| &table.name.table)
            .chain(views.map(|view| &view.name))
            .chain(
                catalog.others.iter().filter(|(kind, _)| kind == "sequence").map(|(_, name)| name),
            )
            .cloned()
            .collect();
        let (sequences, others): (Vec<_>, Vec<_>) =
            catalog.others.iter().partition(|(kind, _)| kind == "sequence");
        others.iter().for_each(|(kind, name)| {
            notes.add_loss(name, format!("left out, as a {kind} is not copied"))
        });
        let mut sequences = pool
            .each(sequences, async |conn, (_, name)| Ok(Sequence::fetch(conn, name).await?))
            .await?;
        catalog.tables.retain(|table| is_taken(table, databases, notes));
        catalog.tables.sort_by_key(|table| Reverse(table.bytes));
        let unreadable_tables = pool.load_definitions(catalog.tables.iter_mut().collect()).await?;
        let mapped = |ListedTable { name, bytes, definition, .. }| {
            let target = databases.map.target_of(&name)?;
            Some(SourceTable {
                source: name,
                target,
                rules: TableRules::default(),
                bytes,
                definition: definition?,
            })
        };
        let tables: Vec<_> = catalog.tables.into_iter().filter_map(mapped).collect();
        let is_default = |name: &str| {
            tables.iter().any(|table| {
                table.definition.without_counter().contains(&format!("({})", identifier(name)))
            })
        };
        sequences.retain(|Sequence { name, .. }| databases.map.chooses(name) || is_default(name));
        let chosen = catalog
            .objects
            .iter()
            .filter(|object| object.table.is_none() && databases.map.chooses(&object.name));
        let mut unreadable: Vec<_> = chosen.map(|object| object.kind.label(&object.name)).collect();
        let objects = read_objects(pool, catalog.objects, &tables, databases, notes).await?;
        unreadable.retain(|label| objects.iter().all(|found| found.object.label() != *label));
        let learning = pool.with(async |conn| {
            let mut case = NameCase::fetch(conn).await?;
            case.learn(conn, table_names.iter().chain([&databases.source.database])).await?;
            case.learn(conn, objects.iter().flat_map(|found| found.object.names())).await?;
            Ok(case)
        });
        let case = learning.await?;
        let server = server.map_or(databases.source.endpoint.to_string(), |server| server.name);
        let identity = format!("{server}/{database}");
        Ok(Self {
            dialect,
            collation,
            case,
            identity,
            table_names,
            tables,
            objects,
            sequences,
            unreadable,
            unreadable_tables,
            subset: None,
        })
    }

    pub fn has_trigger(&self, name: &str) -> bool {
        self.objects.iter().any(|found| found.table.is_some() && found.object.name == name)
    }

    /// Differs between two surveys if any definition that is copied does. Call before the objects
    /// are translated.
    pub fn definitions(&self) -> BTreeSet<String> {
        let tables = self.tables.iter().map(SourceTable::summary);
        let objects = self.objects.iter().map(|found| found.object.statement());
        tables.chain(objects).collect()
    }
}

fn check_patterns(databases: &Databases, catalog: &Catalog) -> Result<()> {
    let is_used = |pattern: &str| catalog.names().any(|name| matches(pattern, name));
    let is_a_name = |pattern: &&String| catalog.names().any(|name| name == *pattern);
    let unused = |patterns: &[String]| {
        let mut parts = patterns
            .iter()
            .filter(|pattern| !is_a_name(pattern))
            .flat_map(|pattern| pattern.split(','));
        parts.find(|part| !part.trim().is_empty() && !is_used(part)).map(str::to_owned)
    };
    if let Some(pattern) = unused(&databases.map.exclude) {
        tracing::warn!(target: "Copy", "--exclude: nothing in the source matches {pattern}.");
    }
    let Some(pattern) = unused(&databases.map.tables) else { return Ok(()) };
    let names: Vec<_> = catalog.names().map(String::as_str).collect();
    let remedy = datax_job::nearest(&pattern, &names)
        .map_or("patterns take * and ?, and case counts".to_owned(), |name| {
            format!("did you mean {name}?")
        });
    Err(Error::fatal(format_args!(
        "--tables: nothing in {} matches {pattern}; {remedy}",
        databases.source.endpoint
    )))
}

/// What a login may be unable to see, each with the privilege that would show it.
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

fn is_taken(table: &ListedTable, databases: &Databases, notes: &Notes) -> bool {
    let (name, engine) = (&table.name.table, &table.engine);
    if !databases.map.chooses(name) {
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

async fn read_objects(
    pool: &Pool,
    listed: Vec<ListedObject>,
    tables: &[SourceTable],
    databases: &Databases,
    notes: &Notes,
) -> Result<Vec<SourceObject>> {
    let is_of_copied_table = |object: &ListedObject| {
        object
            .table
            .as_ref()
            .is_none_or(|own| tables.iter().any(|table| table.source.table == *own))
    };
    let is_chosen = |name: &str, table: &Option<String>| {
        databases.map.chooses(name) || table.is_some() && !databases.map.excludes(name)
    };
    let reading = pool.each(
        listed.into_iter().filter(is_of_copied_table),
        async |conn, ListedObject { kind, name, table }| {
            match Object::fetch(conn, kind, &name).await {
                Ok(object) => return Ok(Some(SourceObject { object, table })),
                Err(error) if error.fault() != Fault::Job => return Err(error.into()),
                Err(error) if is_chosen(&name, &table) => {
                    notes.add_loss(kind.label(&name), format!("left out: {error}"))
                }
                Err(_) => notes.add(kind.label(&name), "not chosen"),
            }
            Ok(None)
        },
    );
    let (mut chosen, mut others): (Vec<_>, Vec<_>) = reading
        .await?
        .into_iter()
        .flatten()
        .partition(|found| is_chosen(&found.object.name, &found.table));
    // A view or trigger does not work without the routines that it calls.
    let is_needed = |Object { kind, name, .. }: &Object, chosen: &[SourceObject]| {
        matches!(kind, ObjectKind::Function | ObjectKind::Procedure)
            && !databases.map.excludes(name)
            && chosen.iter().any(|caller| caller.object.mentions(name))
    };
    while let Some(index) = others.iter().position(|other| is_needed(&other.object, &chosen)) {
        chosen.push(others.remove(index));
    }
    others.iter().for_each(|other| notes.add(other.object.label(), "not chosen"));
    Ok(chosen)
}
