//! What the target holds before a command.

use std::collections::{BTreeMap, HashMap};

use datax_engine::{Error, Result};
use datax_mysql_client::error::UNKNOWN_DATABASE;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, DbResult, Fault, Grants, NameCase};
use datax_mysql_schema::{
    Catalog, Dialect, Notes, Object, ObjectKind, TableDefinition, prepare_to_define,
};

use crate::databases::Databases;
use crate::pool::Pool;
use crate::provenance::{Provenance, ServerRecords};
use crate::source::{Source, SourceTable, UnreadableTable};
use crate::state::dropped_triggers;
use crate::state::pending::{self, PendingDdl};
use crate::table_map::TableMap;

pub struct Target {
    pub dialect: Dialect,
    pub case: NameCase,
    /// Each database that the map leads to, whether or not it exists.
    pub databases: BTreeMap<String, TargetDatabase>,
    /// The tables that the map leads to and that exist, by the map's spelling of their names.
    pub tables: HashMap<TableName, TargetTable>,
    /// The tables that exist and cannot be read. They are not among the `tables`.
    pub unreadable: Vec<UnreadableTable>,
    unread: TargetDatabase,
}

#[derive(Default)]
pub struct TargetDatabase {
    /// Its default collation; `None` if there is no such database.
    pub collation: Option<String>,
    pub catalog: Catalog,
    /// What an unfinished copy has still to create, by table.
    pub pending: HashMap<String, PendingDdl>,
    /// The triggers that an earlier copy or repair has dropped, by table.
    pub dropped_triggers: HashMap<String, Vec<Object>>,
    pub provenance: Provenance,
}

#[derive(Clone)]
pub struct TargetTable {
    pub definition: TableDefinition,
    /// With an origin column, the condition for the rows of this command's sources.
    pub own_rows: Option<String>,
    /// Whether it has such rows, and whether it has any others.
    pub has_rows: bool,
    pub has_other_rows: bool,
    pub triggers: Vec<Object>,
}

impl Target {
    /// Needs no database.
    pub(crate) async fn of_server(conn: &mut Connection, source: &Source) -> DbResult<Self> {
        prepare_to_define(conn).await?;
        let mut case = NameCase::fetch(conn).await?;
        let names = source
            .databases
            .iter()
            .flat_map(|database| database.table_names.iter().chain([&database.target]));
        case.learn(conn, names.chain(source.tables.iter().map(|table| &table.target.table)))
            .await?;
        let (databases, tables, unreadable, unread) = Default::default();
        Ok(Self {
            dialect: Dialect::fetch(conn).await?,
            case,
            databases,
            tables,
            unreadable,
            unread,
        })
    }

    /// The form in which the server compares a name of the source's or of its own.
    pub fn fold<'a>(&'a self, name: &'a str) -> &'a str {
        self.case.fold(name)
    }

    pub fn fold_table(&self, name: &TableName) -> TableName {
        self.case.fold_table(name)
    }

    pub fn database(&self, name: &str) -> &TargetDatabase {
        self.databases.get(name).unwrap_or(&self.unread)
    }

    /// The database of a table.
    pub fn around(&self, table: &TableName) -> &TargetDatabase {
        self.database(&table.database)
    }

    /// The database of one of the source's objects.
    pub fn around_object(&self, object: &Object) -> (&str, &TargetDatabase) {
        let found = match &object.database {
            Some(name) => self.databases.get_key_value(name),
            None => self.databases.first_key_value(),
        };
        found.map_or(("", &self.unread), |(name, database)| (name, database))
    }

    pub fn has_object(&self, object: &Object) -> bool {
        self.around_object(object).1.catalog.has(object)
    }

    /// The triggers that an earlier copy or repair has dropped from a table.
    pub fn dropped_triggers(&self, table: &TableName) -> Option<&Vec<Object>> {
        self.around(table).dropped_triggers.get(&table.table)
    }

    /// Reads the databases that exist. For a command on one database, `conn` enters it.
    pub async fn read(
        &mut self,
        conn: &mut Connection,
        pool: &Pool,
        source: &Source,
        databases: &Databases,
        notes: &Notes,
    ) -> Result<()> {
        let at_target = |error| pool.at_server(error);
        let records =
            ServerRecords::read(conn, &databases.target.endpoint).await.map_err(at_target)?;
        let names = Vec::from_iter(source.first_databases().map(|database| &database.target));
        let held = match &databases.target.database {
            // The pool's connections need the database to exist.
            Some(name) => {
                let entering = conn.run(&format!("USE {}", identifier(name))).await;
                vec![
                    TargetDatabase::read(conn, entering, [name, self.fold(name)], &records)
                        .await
                        .map_err(at_target)?,
                ]
            }
            None => {
                pool.each(&names, async |conn, name| {
                    let entering = conn.enter(name).await;
                    Ok(TargetDatabase::read(conn, entering, [name, self.fold(name)], &records)
                        .await?)
                })
                .await?
            }
        };
        self.databases = names.into_iter().cloned().zip(held).collect();
        self.case
            .learn(conn, self.databases.values().flat_map(|database| database.catalog.names()))
            .await?;
        self.read_tables(conn, pool, source, &databases.map).await?;
        if !self.tables.is_empty() {
            let grants = Grants::fetch(conn).await;
            if self.databases.keys().any(|name| !grants.has_on_database("TRIGGER", self.fold(name)))
            {
                notes.add("triggers", "any that the target's login cannot see fire for the copied rows; grant it TRIGGER");
            }
        }
        Ok(())
    }

    pub fn require_readable(&self) -> Result<()> {
        let failure =
            |table: &UnreadableTable| table.cause.clone().at(format_args!("table {}", table.name));
        self.unreadable.first().map(failure).map_or(Ok(()), Err)
    }

    async fn read_tables(
        &mut self,
        conn: &mut Connection,
        pool: &Pool,
        source: &Source,
        map: &TableMap,
    ) -> Result<()> {
        let mut wanted = HashMap::<_, Vec<&SourceTable>>::new();
        for table in &source.tables {
            wanted.entry(self.fold_table(&table.target)).or_default().push(table);
        }
        let Self { case, databases, .. } = self;

        let listed = databases.values_mut().flat_map(|database| &mut database.catalog.tables);
        let refused = pool
            .load_definitions(
                listed.filter(|table| wanted.contains_key(&case.fold_table(&table.name))).collect(),
            )
            .await?;

        let (mut shared, mut unreadable, mut listed_triggers) =
            (Vec::new(), Vec::new(), Vec::new());
        let failed = |table: &SourceTable, cause: Error| UnreadableTable {
            target: table.target.clone(),
            name: table.name.clone(),
            cause,
        };
        for (name, TargetDatabase { catalog, provenance, .. }) in databases.iter_mut() {
            for listed in &mut catalog.tables {
                let Some(shards) = wanted.get(&case.fold_table(&listed.name)) else { continue };
                // Two tables whose names differ only in case may both lead to it.
                let (firsts, mut held) = (
                    Vec::from_iter(shards.iter().filter(|table| table.is_first())),
                    listed.definition.take(),
                );
                for (at, table) in firsts.iter().enumerate().rev() {
                    match if at == 0 { held.take() } else { held.clone() } {
                        Some(definition) => shared.push((
                            **table,
                            own_rows(shards, &definition, provenance, map),
                            definition,
                        )),
                        None => unreadable.extend(
                            refused
                                .iter()
                                .filter(|(own, _)| *own == listed.name)
                                .map(|(_, error)| failed(table, error.clone())),
                        ),
                    }
                }
            }
            let triggers = catalog.objects.iter().filter_map(|object| {
                Some((
                    case.fold_table(&TableName::new(name, object.table.as_ref()?)),
                    name,
                    &object.name,
                ))
            });
            listed_triggers.extend(triggers.filter(|(table, ..)| wanted.contains_key(table)));
        }
        let query = |(table, own, _): &(&SourceTable, Option<String>, _)| {
            let any = |condition: &str| {
                format!(
                    "(SELECT 1 FROM {} WHERE {condition} LIMIT 1) IS NOT NULL",
                    table.target.quoted()
                )
            };
            match own {
                Some(own) => {
                    format!("SELECT {}, {}", any(own), any(&format!("({own}) IS NOT TRUE")))
                }
                None => format!("SELECT {}, FALSE", any("TRUE")),
            }
        };
        let answers = conn.answers(&Vec::from_iter(shared.iter().map(query))).await?;
        let fetching = pool.each(listed_triggers, async |conn, (table, database, name)| {
            conn.enter(database).await?;
            match Object::fetch(conn, ObjectKind::Trigger, name).await {
                Err(error) if !matches!(error.fault(), Fault::Job | Fault::Row) => {
                    Err(error.into())
                }
                trigger => Ok((table, trigger)),
            }
        });
        let mut triggers = HashMap::<_, Vec<_>>::new();
        for (table, trigger) in fetching.await? {
            triggers.entry(table).or_default().push(trigger);
        }
        let mut tables = HashMap::new();
        for ((table, own_rows, definition), answer) in shared.into_iter().zip(answers) {
            let own = triggers.get(&case.fold_table(&table.target)).into_iter().flatten().cloned();
            let reading = answer.and_then(|rows| {
                let says =
                    |at: usize| rows.first().and_then(|row| row.get_opt(at)) != Some(Ok(false));
                let triggers = own.collect::<DbResult<_>>()?;
                Ok(TargetTable {
                    definition,
                    own_rows,
                    has_rows: says(0),
                    has_other_rows: says(1),
                    triggers,
                })
            });
            match reading {
                Ok(held) => drop(tables.insert(table.target.clone(), held)),
                Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
                    unreadable.push(failed(table, pool.at_server(error)))
                }
                Err(error) => return Err(pool.at_server(error)),
            }
        }
        (self.tables, self.unreadable) = (tables, unreadable);
        Ok(())
    }
}

impl TargetDatabase {
    /// `entering` is how the attempt to make it the current database has ended.
    async fn read(
        conn: &mut Connection,
        entering: DbResult<()>,
        [name, folded]: [&str; 2],
        records: &ServerRecords,
    ) -> DbResult<Self> {
        match entering {
            Err(error) if error.code() == Some(UNKNOWN_DATABASE) => {
                return Ok(Self { provenance: records.of_missing(folded), ..Self::default() });
            }
            outcome => outcome?,
        }
        let collation = Some(conn.row("SELECT @@collation_database").await?);
        let mut read =
            Self { collation, catalog: Catalog::list(conn, name, false).await?, ..Self::default() };
        let has = |name| read.catalog.tables.iter().any(|table| table.name.table == name);
        if has(pending::TABLE.name) {
            read.pending = pending::read(conn).await?;
        }
        if has(dropped_triggers::TABLE.name) {
            read.dropped_triggers = dropped_triggers::read(conn).await?;
        }
        read.provenance = records.of_current(conn).await?;
        Ok(read)
    }
}

/// The rows of a shard that is on record and has been dropped are still this command's.
fn own_rows(
    shards: &[&SourceTable],
    held: &TableDefinition,
    provenance: &Provenance,
    map: &TableMap,
) -> Option<String> {
    let first = shards.first().filter(|table| table.rules.origin_column.is_some())?;
    let column = map.rules.origin_column().filter(|column| held.column(&column.name).is_some())?;
    let recorded =
        provenance.origins(&first.target.table).into_iter().map(|origin| origin.source());
    let dropped = Vec::from_iter(
        recorded.filter(|source| map.target_of(source).as_ref() == Some(&first.target)),
    );
    Some(column.condition(shards.iter().map(|table| &table.source).chain(&dropped)))
}
