//! What a database's state tables say of its rows.

use std::collections::{BTreeMap, BTreeSet};

use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbResult, Endpoint, NameCase};

use crate::origin::Origin;
use crate::place::Place;
use crate::source::SourceTable;
use crate::state::followed::{self, Followed};
use crate::state::origins;
use crate::state::rules::{self, RecordedRules};
use crate::state::watermarks::{self, Watermark};

#[derive(Default)]
pub struct Provenance {
    pub place: Place,
    pub rules: RecordedRules,
    pub watermarks: Vec<Watermark>,
    pub followed: Option<Followed>,
    /// Whether the server lists its tables in lower case, whatever name a copy gave them.
    ignores_case: bool,
    /// Each table's origins. A table that a plain copy has filled has no record.
    recorded: BTreeMap<String, Vec<Origin>>,
}

impl Provenance {
    pub fn empty(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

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
        let databases =
            others.iter().map(|name| utf8_literal(name)).chain(["DATABASE()".to_owned()]);
        let queries: Vec<_> = databases.map(query).collect();
        Ok(!conn.rows_among::<u8>(&queries.join("; ")).await?.is_empty())
    }

    /// Reads the origins in the connection's current database, as far as the login can see its state tables.
    pub async fn read(conn: &mut Connection, endpoint: &Endpoint) -> DbResult<Self> {
        let mut read = Self::empty(Place::fetch(conn, endpoint).await?);
        let query = "SELECT TABLE_NAME FROM information_schema.TABLES \
            WHERE TABLE_SCHEMA = DATABASE() AND LEFT(TABLE_NAME, 10) = '_datax_rs_'";
        let tables = conn.rows::<String>(query).await?;
        // Only recorded names are folded.
        read.ignores_case = !tables.is_empty() && NameCase::fetch(conn).await?.is_ignored;
        for table in tables {
            match table.as_str() {
                name if name == origins::TABLE.name => read.recorded = origins::read(conn).await?,
                name if name == rules::TABLE.name => read.rules = RecordedRules::read(conn).await?,
                name if name == watermarks::TABLE.name => {
                    read.watermarks = watermarks::read(conn).await?
                }
                name if name == followed::TABLE.name => {
                    read.followed = Followed::read(conn).await?
                }
                _ => {}
            }
        }
        Ok(read)
    }

    /// The name under which a `table` has its records.
    pub fn recorded_name<'a>(&'a self, table: &'a str) -> &'a str {
        let followed = self.followed.iter().flat_map(Followed::tables);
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

    /// The origin that a target gets from this source's `table`.
    pub fn origin_of(&self, table: &SourceTable) -> Origin {
        Origin {
            name: String::new(),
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

    /// The follower's record, until the cutover.
    pub fn follower(&self) -> Option<&Followed> {
        self.followed.as_ref().filter(|followed| !followed.is_cut_over)
    }

    /// Why no other command may copy into the database, with the remedy.
    pub fn keeper_objection(&self) -> Option<String> {
        let table = followed::TABLE;
        self.follower().map(|_| format!("is kept up to date by copy --follow; add --follow, or drop its table {table} to give that up"))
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
