//! What a database's state tables say of its rows.

use std::collections::{BTreeMap, BTreeSet};

use datax_engine::Result;
use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbResult, Endpoint};

use crate::databases::{Databases, SERVER_STATE};
use crate::origin::Origin;
use crate::place::Place;
use crate::pool::Pool;
use crate::source::{Source, SourceTable};
use crate::state::followed::{self, Followed};
use crate::state::origins;
use crate::state::rules::{self, RecordedRules};
use crate::state::watermarks::{self, Watermark};

#[derive(Default)]
pub struct Provenance {
    pub place: Place,
    pub rules: RecordedRules,
    pub watermarks: Vec<Watermark>,
    /// Its own followers, and those of its whole server.
    pub followers: Vec<Followed>,
    /// Whether the server lists its tables in lower case, whatever name a copy gave them.
    ignores_case: bool,
    /// Each table's origins. A table that a plain copy has filled has no record.
    recorded: BTreeMap<String, Vec<Origin>>,
}

/// What all databases of a server share.
pub struct ServerRecords {
    place: Place,
    followers: Vec<Followed>,
    ignores_case: bool,
}

impl ServerRecords {
    pub async fn read(conn: &mut Connection, endpoint: &Endpoint) -> DbResult<Self> {
        let query = format!(
            "SELECT @@lower_case_table_names > 0, EXISTS (SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = '{SERVER_STATE}' AND TABLE_NAME = '{}')",
            followed::TABLE
        );
        let (ignores_case, is_followed) = conn.row(&query).await?;
        let followers =
            if is_followed { Followed::read_all(conn, SERVER_STATE).await? } else { Vec::new() };
        Ok(Self { place: Place::named(conn, endpoint, "").await?, followers, ignores_case })
    }

    /// For the server as a whole.
    pub fn into_provenance(self) -> Provenance {
        Provenance { place: self.place, followers: self.followers, ..Provenance::default() }
    }

    /// For a database that does not exist.
    pub fn of_missing(&self, database: &str) -> Provenance {
        let followers = self
            .followers
            .iter()
            .filter_map(|follower| follower.within(database, self.ignores_case));
        Provenance {
            place: self.place.beside(database),
            followers: followers.collect(),
            ignores_case: self.ignores_case,
            ..Provenance::default()
        }
    }

    /// Reads the connection's current database, as far as the login can see its state tables.
    pub async fn of_current(&self, conn: &mut Connection) -> DbResult<Provenance> {
        let query = "SELECT DATABASE(); SELECT TABLE_NAME FROM information_schema.TABLES \
      WHERE TABLE_SCHEMA = DATABASE() AND LEFT(TABLE_NAME, 10) = '_datax_rs_'";
        let mut names = conn.rows_among::<String>(query).await?.into_iter();
        let mut read = self.of_missing(&names.next().unwrap_or_default());
        for table in names {
            match table.as_str() {
                name if name == origins::TABLE.name => read.recorded = origins::read(conn).await?,
                name if name == rules::TABLE.name => read.rules = RecordedRules::read(conn).await?,
                name if name == watermarks::TABLE.name => {
                    read.watermarks = watermarks::read(conn).await?
                }
                name if name == followed::TABLE.name => {
                    read.followers.extend(Followed::read_all(conn, &read.place.database).await?)
                }
                _ => {}
            }
        }
        Ok(read)
    }
}

impl Provenance {
    /// Whether the current database or one of the `others` has such a table, in one round trip.
    pub async fn exists(conn: &mut Connection, others: &BTreeSet<String>) -> DbResult<bool> {
        let tables = [origins::TABLE, rules::TABLE, watermarks::TABLE, followed::TABLE]
            .map(|table| table.name)
            .join("', '");
        // Only with an equality does MySQL 5.7 look at no other database.
        let query = |database| {
            format!(
                "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = {database} AND TABLE_NAME IN ('{tables}')"
            )
        };
        let databases = others
            .iter()
            .map(String::as_str)
            .chain([SERVER_STATE])
            .map(utf8_literal)
            .chain(["DATABASE()".to_owned()]);
        let queries: Vec<_> = databases.map(query).collect();
        Ok(!conn.rows_among::<u8>(&queries.join("; ")).await?.is_empty())
    }

    /// The name under which a `table` has its records.
    pub fn recorded_name<'a>(&'a self, table: &'a str) -> &'a str {
        let followed = self.followers.iter().flat_map(Followed::tables);
        let marked = self.watermarks.iter().map(|mark| &mark.table);
        let names = self.recorded.keys().chain(self.rules.tables()).chain(followed).chain(marked);
        let mut names = names.take_while(|_| self.ignores_case);
        names.find(|name| name.to_lowercase() == table.to_lowercase()).map_or(table, |name| name)
    }

    /// Where none is recorded, the table's watermarks name them.
    pub fn origins(&self, table: &str) -> Vec<Origin> {
        if let Some(origins) = self.recorded.get(table) {
            return origins.clone();
        }
        let rules = self.rules.of(table);
        let origin = |mark: &Watermark| Origin {
            name: mark.source.clone(),
            place: Place { url: mark.source.clone(), ..Place::default() },
            table: rules.renamed_from.clone().unwrap_or(table.to_owned()),
            conditions: rules.choice(),
            is_masked: !rules.kinds.is_empty(),
        };
        self.watermarks.iter().filter(|mark| mark.table == table).map(origin).collect()
    }

    pub fn all_origins(&self) -> impl Iterator<Item = &Origin> {
        self.recorded.values().flatten()
    }

    fn origin_of(&self, table: &SourceTable) -> Origin {
        Origin {
            name: table
                .shard
                .as_ref()
                .map(|_| format!("{}.{}", self.place.url, table.source.table))
                .unwrap_or_default(),
            place: self.place.clone(),
            table: table.source.table.clone(),
            conditions: table.rules.choice(),
            is_masked: !table.rules.kinds.is_empty()
                || self.is_masked(self.recorded_name(&table.source.table)),
        }
    }

    pub fn is_masked(&self, table: &str) -> bool {
        !self.rules.of(table).kinds.is_empty()
            || self.recorded.get(table).into_iter().flatten().any(|origin| origin.is_masked)
    }

    /// Whether a follower keeps the `table` up to date.
    pub fn is_kept(&self, table: &str) -> bool {
        self.followers.iter().any(|follower| !follower.is_cut_over && follower.has(table))
    }

    /// Why a command may not write to the database, with the remedy. `is_follower` says that it acts for
    /// the follower of these `databases`.
    pub fn keeper_objection(&self, databases: &Databases, is_follower: bool) -> Option<String> {
        let is_harmless = |follower: &&Followed| {
            follower.is_cut_over
                || is_follower && follower.is_own(databases)
                || follower.has_other_label(&databases.map.rules)
        };
        let keeper = self.followers.iter().find(|follower| !is_harmless(follower))?;
        let remedy = match keeper.is_own(databases) {
            true => "add --follow".to_owned(),
            false => format!(
                "give the URLs and flags of that command, whose source is {}. For two sources, give each its own --origin-column NAME=LABEL",
                keeper.source
            ),
        };
        Some(format!(
            "is kept up to date by copy --follow; {remedy}, or {} to give that up",
            keeper.removal()
        ))
    }

    pub fn has_on_record(&self, table: &str, origins: &[Origin]) -> bool {
        self.recorded.get(table).map_or(&[][..], Vec::as_slice) == origins
    }

    /// Makes these the origins of their tables.
    pub async fn record(
        &self,
        conn: &mut Connection,
        tables: &[(&str, Vec<Origin>)],
    ) -> DbResult<()> {
        let held = |table: &str| self.recorded.get(table).map_or(&[][..], Vec::as_slice);
        let changes = tables.iter().map(|(table, origins)| (*table, held(table), &origins[..]));
        origins::update(conn, changes).await
    }
}

/// The provenance of each of the source's databases.
#[derive(Default)]
pub struct Provenances {
    all: BTreeMap<String, Provenance>,
    unread: Provenance,
}

impl Provenances {
    pub async fn read(
        conn: &mut Connection,
        pool: &Pool,
        source: &Source,
        databases: &Databases,
    ) -> Result<Self> {
        let records = ServerRecords::read(conn, &databases.source.endpoint)
            .await
            .map_err(|error| pool.at_server(error))?;
        let reading = pool.each(&source.databases, async |conn, database| {
            conn.enter(&database.name).await?;
            Ok((database.name.clone(), records.of_current(conn).await?))
        });
        Ok(Self { all: reading.await?.into_iter().collect(), unread: Provenance::default() })
    }

    pub fn of(&self, database: &str) -> &Provenance {
        self.all.get(database).unwrap_or(&self.unread)
    }

    /// The origin that a target gets from this source's `table`.
    pub fn origin_of(&self, table: &SourceTable) -> Origin {
        self.of(&table.source.database).origin_of(table)
    }
}
