//! What the target holds before a copy.

use std::collections::{BTreeMap, HashMap};

use datax_engine::{Error, Result};
use datax_mysql_client::error::UNKNOWN_DATABASE;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, Grants, NameCase};
use datax_mysql_schema::{Dialect, Notes, Object, ObjectKind, TableDefinition, prepare_to_define};

use crate::dropped_triggers;
use crate::listing::Listing;
use crate::origins::{Provenance, TableOrigins};
use crate::pending::{self, PendingDdl};
use crate::pool::Pool;
use crate::request::Request;
use crate::rules::RecordedRules;
use crate::source::Source;
use crate::watermarks::Watermark;

pub struct Target {
    pub dialect: Dialect,
    pub case: NameCase,
    /// The database's default; `None` if there is no such database.
    pub collation: Option<String>,
    pub listing: Listing,
    /// By the source's name, those of its tables that the target has too.
    pub tables: HashMap<String, TargetTable>,
    /// Those that are to be dropped, and are no longer among the `tables`.
    pub replaced: BTreeMap<String, TargetTable>,
    pub recorded_rules: RecordedRules,
    pub pending: HashMap<String, PendingDdl>,
    /// By table, those that an earlier copy has on record.
    pub dropped_triggers: HashMap<String, Vec<Object>>,
    pub watermarks: Vec<Watermark>,
    pub provenance: Provenance,
    /// By the table, what a copy would add to that.
    pub origins: HashMap<String, TableOrigins>,
    /// Those that it has too, and that are not among the `tables`, each with the cause.
    pub unreadable: Vec<(String, Error)>,
}

pub struct TargetTable {
    pub definition: TableDefinition,
    pub has_rows: bool,
    pub triggers: Vec<Object>,
}

impl Target {
    /// Needs no database.
    pub async fn of_server(
        conn: &mut Connection,
        source: &Source,
        request: &Request,
    ) -> DbResult<Self> {
        prepare_to_define(conn).await?;
        let mut case = NameCase::fetch(conn).await?;
        case.learn(
            conn,
            source
                .table_names
                .iter()
                .chain(source.tables.iter().map(|table| &table.name))
                .chain([&request.target.database]),
        )
        .await?;
        Ok(Self {
            dialect: Dialect::fetch(conn).await?,
            case,
            collation: None,
            listing: Listing::default(),
            tables: HashMap::new(),
            replaced: BTreeMap::new(),
            recorded_rules: RecordedRules::default(),
            pending: HashMap::new(),
            dropped_triggers: HashMap::new(),
            watermarks: Vec::new(),
            provenance: Provenance::default(),
            origins: HashMap::new(),
            unreadable: Vec::new(),
        })
    }

    /// The form in which the server compares a name of the source's or of its own.
    pub fn fold<'a>(&'a self, name: &'a str) -> &'a str {
        self.case.fold(name)
    }

    /// Enters the database on `conn`, if it exists.
    pub async fn survey(
        &mut self,
        conn: &mut Connection,
        pool: &Pool,
        source: &Source,
        request: &Request,
        notes: &Notes,
    ) -> Result<()> {
        let database = &request.target.database;
        match conn.run(&format!("USE {}", identifier(database))).await {
            Err(error) if error.code() == Some(UNKNOWN_DATABASE) => return Ok(()),
            outcome => {
                outcome.map_err(|error| Error::from(error).at(request.target.endpoint.place()))?
            }
        }
        self.collation = Some(conn.row("SELECT @@collation_database").await?);
        self.listing = Listing::fetch(conn, false).await?;
        self.case.learn(conn, self.listing.names()).await?;
        let has = |name| self.listing.tables.iter().any(|table| table.name == name);
        if has(pending::TABLE) {
            self.pending = pending::read(conn).await?;
        }
        if has(dropped_triggers::TABLE) {
            self.dropped_triggers = dropped_triggers::read(conn).await?;
        }
        self.provenance = Provenance::read(conn, &request.target.endpoint).await?;
        self.recorded_rules = self.provenance.rules.clone();
        self.watermarks = self.provenance.watermarks.clone();
        let names: std::collections::HashSet<_> =
            self.listing.tables.iter().map(|table| self.fold(&table.name)).collect();
        let shared = source
            .tables
            .iter()
            .map(|table| &table.name)
            .filter(|name| names.contains(self.fold(name)));
        let shared: Vec<_> = shared.cloned().collect();
        let reading =
            pool.try_each(&shared, async |conn, name| Ok(self.read_table(conn, name).await?));
        let read = reading.await?;
        self.unreadable.clear();
        for (name, table) in shared.into_iter().zip(read) {
            match table {
                Ok(table) => drop(self.tables.insert(name, table)),
                Err(error) => self.unreadable.push((name, error)),
            }
        }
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
        let failure =
            |(name, error): &(String, Error)| error.clone().at(format_args!("table {name}"));
        self.unreadable.first().map(failure).map_or(Ok(()), Err)
    }

    /// From now on, its tables count as missing, and so do their triggers.
    pub fn replace_tables(&mut self, source: &Source, notes: &Notes) {
        self.replaced = std::mem::take(&mut self.tables).into_iter().collect();
        for trigger in self.replaced.values().flat_map(|table| &table.triggers) {
            self.listing
                .objects
                .retain(|listed| listed.table.is_none() || listed.name != trigger.name);
            if !source.has_trigger(&trigger.name) {
                notes.add(
                    trigger.label(),
                    "only the target has it, and it is dropped with its table",
                );
            }
        }
    }

    async fn read_table(&self, conn: &mut Connection, name: &str) -> DbResult<TargetTable> {
        let mut triggers = Vec::new();
        for listed in &self.listing.objects {
            if listed.table.as_ref().is_some_and(|table| self.fold(table) == self.fold(name)) {
                triggers.push(Object::fetch(conn, ObjectKind::Trigger, &listed.name).await?);
            }
        }
        let table = identifier(name);
        let has_rows = conn.row(&format!("SELECT EXISTS (SELECT 1 FROM {table})")).await?;
        Ok(TargetTable {
            definition: TableDefinition::fetch(conn, &table).await?,
            has_rows,
            triggers,
        })
    }
}
