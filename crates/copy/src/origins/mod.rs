//! Where a database's rows came from, as its state tables tell it.

mod of_copy;
mod record;
mod sample;

use std::collections::BTreeMap;

use datax_mysql_client::{Connection, DbResult, Endpoint, Identity};
use serde::{Deserialize, Serialize};

use crate::followed::{self, Followed};
use crate::rules::{self, RecordedRules};
use crate::watermarks::{self, Watermark};

pub use of_copy::TableOrigins;
pub use record::TABLE;

/// A database on a server.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The server's own name for itself. Empty if it is not known.
    pub server: String,
    pub database: String,
    /// `host:port/database`, as a URL has spelt it.
    pub url: String,
}

/// A table from which a table has got rows. The default stands for rows of unknown origin.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Unique among the origins of a table. It is also the `source` of its watermark.
    #[serde(skip)]
    pub name: String,
    pub place: Place,
    pub table: String,
    /// Those of `--where`.
    pub conditions: Vec<String>,
    /// By this copy, or by one further up a chain.
    pub is_masked: bool,
}

#[derive(Default)]
pub struct Provenance {
    pub place: Place,
    pub rules: RecordedRules,
    pub watermarks: Vec<Watermark>,
    pub followed: Option<Followed>,
    /// By table. One that a plain copy has filled has no record.
    recorded: BTreeMap<String, Vec<Origin>>,
}

impl Place {
    /// The connection's current database.
    pub async fn fetch(conn: &mut Connection, endpoint: &Endpoint) -> DbResult<Self> {
        let database = conn.database().await?;
        Self::named(conn, endpoint, &database).await
    }

    /// The `database` need not exist.
    pub async fn named(
        conn: &mut Connection,
        endpoint: &Endpoint,
        database: &str,
    ) -> DbResult<Self> {
        let server = Identity::fetch(conn).await?.map(|server| server.name.trim().to_owned());
        let address = endpoint.without_database().to_string();
        Ok(Self {
            server: server.unwrap_or_default(),
            database: database.to_owned(),
            url: format!("{}/{database}", address.trim_end_matches('/')),
        })
    }

    /// However the URLs are spelt. They decide only if a server is not known.
    pub fn is(&self, other: &Self) -> bool {
        match self.server.is_empty() || other.server.is_empty() {
            true => self.url == other.url,
            false => (&self.server, &self.database) == (&other.server, &other.database),
        }
    }

    /// Also if another server answers at that URL now, as after a failover.
    pub fn may_be(&self, other: &Self) -> bool {
        self.is(other) || self.url == other.url
    }
}

impl Origin {
    pub fn is(&self, other: &Self) -> bool {
        self.table == other.table && self.place.is(&other.place)
    }

    pub fn may_be(&self, other: &Self) -> bool {
        self.table == other.table && self.place.may_be(&other.place)
    }

    /// Gives it a name that none of the `others` has.
    pub fn named_among(self, others: &[Self]) -> Self {
        let url = &self.place.url;
        let mut names = std::iter::once(url.clone()).chain((2..).map(|n| format!("{url} #{n}")));
        let name = names.find(|name| others.iter().all(|other| other.name != *name));
        Self { name: name.unwrap_or_default(), ..self }
    }

    /// For people.
    pub fn label(&self) -> String {
        match self.table.is_empty() {
            true => "elsewhere".to_owned(),
            false => format!("{}.{}", self.place.url, self.table),
        }
    }
}

impl Provenance {
    pub fn empty(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

    /// Of the connection's current database, as far as the login can see its state tables.
    pub async fn read(conn: &mut Connection, endpoint: &Endpoint) -> DbResult<Self> {
        let mut read = Self::empty(Place::fetch(conn, endpoint).await?);
        let query = "SELECT TABLE_NAME FROM information_schema.TABLES \
            WHERE TABLE_SCHEMA = DATABASE() AND LEFT(TABLE_NAME, 10) = '_datax_rs_'";
        for table in conn.rows::<String>(query).await? {
            match table.as_str() {
                TABLE => read.recorded = record::read(conn).await?,
                rules::TABLE => read.rules = RecordedRules::read(conn).await?,
                watermarks::TABLE => read.watermarks = watermarks::read(conn).await?,
                followed::TABLE => read.followed = Followed::read(conn).await?,
                _ => {}
            }
        }
        Ok(read)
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
            conditions: rules.conditions.clone(),
            is_masked: !rules.kinds.is_empty(),
        };
        self.watermarks.iter().filter(|mark| mark.table == table).map(origin).collect()
    }

    pub fn is_masked(&self, table: &str) -> bool {
        !self.rules.of(table).kinds.is_empty()
            || self.recorded.get(table).into_iter().flatten().any(|origin| origin.is_masked)
    }

    /// The follower's record, until the cutover.
    pub fn follower(&self) -> Option<&Followed> {
        self.followed.as_ref().filter(|followed| !followed.is_cut_over)
    }

    /// Makes these the origins of their tables.
    pub async fn record(
        &self,
        conn: &mut Connection,
        tables: &[(&str, Vec<Origin>)],
    ) -> DbResult<()> {
        let held = |table: &str| self.recorded.get(table).map_or(&[][..], Vec::as_slice);
        let changes = tables.iter().map(|(table, origins)| (*table, held(table), &origins[..]));
        record::update(conn, changes).await
    }
}
