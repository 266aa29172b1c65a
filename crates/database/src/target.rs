//! What the target holds before a command.

use std::collections::{HashMap, HashSet};

use datax_engine::{Error, Result};
use datax_mysql_client::error::UNKNOWN_DATABASE;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, DbResult, Fault, Grants, NameCase};
use datax_mysql_schema::{
    Catalog, Dialect, Notes, Object, ObjectKind, TableDefinition, prepare_to_define,
};

use crate::databases::Databases;
use crate::pool::Pool;
use crate::provenance::Provenance;
use crate::source::SourceDatabase;
use crate::state::dropped_triggers;
use crate::state::pending::{self, PendingDdl};

pub struct TargetDatabase {
    pub dialect: Dialect,
    pub case: NameCase,
    /// The database's default collation; `None` if there is no such database.
    pub collation: Option<String>,
    pub catalog: Catalog,
    /// The tables that the map leads to and that exist, by the map's spelling of their names.
    pub tables: HashMap<TableName, TargetTable>,
    /// The tables that exist and cannot be read, each with the cause. They are not among the `tables`.
    pub unreadable: Vec<(TableName, Error)>,
    /// What an unfinished copy has still to create, by table.
    pub pending: HashMap<String, PendingDdl>,
    /// The triggers that an earlier copy or repair has dropped, by table.
    pub dropped_triggers: HashMap<String, Vec<Object>>,
    pub provenance: Provenance,
}

#[derive(Clone)]
pub struct TargetTable {
    pub definition: TableDefinition,
    pub has_rows: bool,
    pub triggers: Vec<Object>,
}

impl TargetDatabase {
    /// Needs no database.
    pub(crate) async fn of_server(
        conn: &mut Connection,
        source: &SourceDatabase,
        databases: &Databases,
    ) -> DbResult<Self> {
        prepare_to_define(conn).await?;
        let mut case = NameCase::fetch(conn).await?;
        let mapped = source.tables.iter().map(|table| &table.target.table);
        case.learn(
            conn,
            source.table_names.iter().chain(mapped).chain([&databases.target.database]),
        )
        .await?;
        Ok(Self {
            dialect: Dialect::fetch(conn).await?,
            case,
            collation: None,
            catalog: Catalog::default(),
            tables: HashMap::new(),
            unreadable: Vec::new(),
            pending: HashMap::new(),
            dropped_triggers: HashMap::new(),
            provenance: Provenance::default(),
        })
    }

    /// The form in which the server compares a name of the source's or of its own.
    pub fn fold<'a>(&'a self, name: &'a str) -> &'a str {
        self.case.fold(name)
    }

    /// Enters the database on `conn` and reads it, if it exists.
    pub async fn read(
        &mut self,
        conn: &mut Connection,
        pool: &Pool,
        source: &SourceDatabase,
        databases: &Databases,
        notes: &Notes,
    ) -> Result<()> {
        let (database, endpoint) = (&databases.target.database, &databases.target.endpoint);
        match conn.run(&format!("USE {}", identifier(database))).await {
            Err(error) if error.code() == Some(UNKNOWN_DATABASE) => return Ok(()),
            outcome => outcome.map_err(|error| Error::from(error).at(endpoint.place()))?,
        }
        self.collation = Some(conn.row("SELECT @@collation_database").await?);
        self.catalog = Catalog::list(conn, database, false).await?;
        self.case.learn(conn, self.catalog.names()).await?;
        let has = |name| self.catalog.tables.iter().any(|table| table.name.table == name);
        if has(pending::TABLE.name) {
            self.pending = pending::read(conn).await?;
        }
        if has(dropped_triggers::TABLE.name) {
            self.dropped_triggers = dropped_triggers::read(conn).await?;
        }
        self.provenance = Provenance::read(conn, endpoint).await?;
        self.read_tables(conn, pool, source).await?;
        if !self.tables.is_empty()
            && !Grants::fetch(conn).await.has_on_database("TRIGGER", self.fold(database))
        {
            notes.add(
                "triggers",
                "any that the target's login cannot see fire for the copied rows; grant it TRIGGER",
            );
        }
        Ok(())
    }

    pub fn require_readable(&self) -> Result<()> {
        let failure = |(name, error): &(TableName, Error)| {
            error.clone().at(format_args!("table {}", name.table))
        };
        self.unreadable.first().map(failure).map_or(Ok(()), Err)
    }

    async fn read_tables(
        &mut self,
        conn: &mut Connection,
        pool: &Pool,
        source: &SourceDatabase,
    ) -> Result<()> {
        let Self { case, catalog, .. } = self;
        let wanted: HashSet<_> =
            source.tables.iter().map(|table| case.fold(&table.target.table)).collect();
        let listed =
            catalog.tables.iter_mut().filter(|table| wanted.contains(case.fold(&table.name.table)));
        let refused = pool.load_definitions(listed.collect()).await?;
        let held: HashMap<_, _> =
            catalog.tables.iter().map(|table| (case.fold(&table.name.table), table)).collect();
        let names = source.tables.iter().map(|table| &table.target);
        let shared: Vec<_> =
            names.filter_map(|name| Some((name, *held.get(case.fold(&name.table))?))).collect();
        let query = |name: &TableName| format!("SELECT 1 FROM {} LIMIT 1", name.quoted());
        let first_rows =
            conn.answers(&Vec::from_iter(shared.iter().map(|(name, _)| query(name)))).await?;
        let names: HashSet<_> = shared.iter().map(|(name, _)| case.fold(&name.table)).collect();
        let listed = catalog.objects.iter().filter_map(|object| {
            Some((*names.get(case.fold(object.table.as_ref()?))?, &object.name))
        });
        let fetching = pool.each(listed, async |conn, (table, name)| {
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
        let (mut tables, mut unreadable) = (HashMap::new(), Vec::new());
        for ((name, listed), first_row) in shared.into_iter().zip(first_rows) {
            let Some(definition) = listed.definition.clone() else {
                let causes = refused.iter().filter(|(table, _)| *table == listed.name);
                unreadable.extend(causes.map(|(_, error)| (name.clone(), error.clone())));
                continue;
            };
            let own = triggers.get(case.fold(&name.table)).into_iter().flatten().cloned();
            let reading = first_row.and_then(|rows| {
                let triggers = own.collect::<DbResult<_>>()?;
                Ok(TargetTable { definition, has_rows: !rows.is_empty(), triggers })
            });
            match reading {
                Ok(table) => drop(tables.insert(name.clone(), table)),
                Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
                    unreadable.push((name.clone(), pool.at_server(error)))
                }
                Err(error) => return Err(pool.at_server(error)),
            }
        }
        (self.tables, self.unreadable) = (tables, unreadable);
        Ok(())
    }
}
