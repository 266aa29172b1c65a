//! The table in which a follower keeps its state, a row for each, and what other commands must know of it.

use std::collections::BTreeMap;

use datax_mysql_client::error::{NO_SUCH_TABLE, UNKNOWN_DATABASE};
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult, StateTable};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::databases::{Databases, SERVER_STATE};
use crate::place::Place;
use crate::rules::Rules;
use crate::table_map::TableMap;

pub const TABLE: StateTable<'static> = StateTable {
    name: "_datax_rs_follow",
    database: None,
    format: 1,
    definition: "(id TINYINT NOT NULL PRIMARY KEY, format INT NOT NULL, epoch BIGINT NOT NULL, \
        commits BIGINT NOT NULL, phase VARCHAR(16) NOT NULL, checkpoint BLOB NOT NULL, verified BLOB NOT NULL, \
        state LONGBLOB NOT NULL, receipt LONGBLOB) ENGINE=InnoDB COMMENT 'datax-rs copy --follow: its position'",
    remedy: "drop it, and run copy --follow with --if-exists truncate",
};
/// The last value of the record's column `phase`.
pub const CUT_OVER: &str = "cut over";

/// A part of its column `state`.
#[derive(Clone, Default, Deserialize)]
pub struct Followed {
    #[serde(skip)]
    pub id: u8,
    #[serde(skip)]
    pub is_cut_over: bool,
    pub source: String,
    pub server: String,
    /// Empty for a whole server.
    pub database: String,
    /// The source, and the databases that the source followed in turn.
    #[serde(default)]
    upstream: Vec<Place>,
    #[serde(default)]
    pub rules: Rules,
    /// The patterns of `--databases`, and the source's databases that they have matched.
    #[serde(default)]
    pub chosen_databases: Vec<String>,
    #[serde(default)]
    databases: BTreeMap<String, IgnoredAny>,
    followed: BTreeMap<String, IgnoredAny>,
    #[serde(skip)]
    pub is_of_server: bool,
}

impl Followed {
    /// The records in that database, as far as the login can see them.
    pub async fn read_all(conn: &mut Connection, database: &str) -> DbResult<Vec<Self>> {
        let parse = |(id, is_cut_over, state): (u8, bool, Vec<u8>)| {
            let read: Self = TABLE.parse(&state)?;
            Ok(Self { id, is_cut_over, is_of_server: read.database.is_empty(), ..read })
        };
        match TABLE
            .within(database)
            .read(conn, &format!("id, phase = '{CUT_OVER}', state"), "ORDER BY id")
            .await
        {
            Err(error)
                if matches!(error.code(), Some(NO_SUCH_TABLE | UNKNOWN_DATABASE))
                    || error.is_denial() =>
            {
                Ok(Vec::new())
            }
            rows => rows?.into_iter().map(parse).collect(),
        }
    }

    /// A server's follower, as if it followed only that database of the target.
    pub(crate) fn within(&self, database: &str, ignores_case: bool) -> Option<Self> {
        let is_it = |name: &str| {
            name == database || ignores_case && name.to_lowercase() == database.to_lowercase()
        };
        let mut map = TableMap::default();
        map.rules = self.rules.clone();
        let sources = Vec::from_iter(
            self.databases.keys().filter(|source| map.target_database(source).is_some_and(is_it)),
        );
        let prefix = TableName::new(map.target_database(sources.first()?)?, "").dotted();
        let keys = self
            .followed
            .range(prefix.clone()..)
            .map(|(key, _)| key)
            .take_while(|key| key.starts_with(&prefix));
        let places = self
            .upstream
            .iter()
            .flat_map(|place| sources.iter().map(|source| place.beside(source)));
        Some(Self {
            id: self.id,
            is_cut_over: self.is_cut_over,
            is_of_server: true,
            source: self.source.clone(),
            upstream: places.collect(),
            followed: keys.map(|key| (TableName::of_dotted(key).table, IgnoredAny)).collect(),
            rules: map.rules,
            ..Self::default()
        })
    }

    /// Whether it follows a database that the `map` chooses, or has its very patterns.
    pub fn overlaps(&self, map: &TableMap) -> bool {
        !map.is_server()
            || self.chosen_databases == map.databases
            || self.databases.keys().any(|name| map.target_database(name).is_some())
    }

    /// Whether it is the follower of these `databases`.
    pub fn is_own(&self, databases: &Databases) -> bool {
        (self.id, self.is_of_server) == (databases.record_id, databases.map.is_server())
    }

    /// Whether it keeps to rows that a command with these `rules` leaves alone.
    pub fn has_other_label(&self, rules: &Rules) -> bool {
        self.rules.origin_column().zip(rules.origin_column()).is_some_and(|(own, other)| {
            own.name == other.name
                && own.label.is_some()
                && other.label.is_some()
                && own.label != other.label
        })
    }

    /// How to make the target forget it.
    pub fn removal(&self) -> String {
        match (self.is_of_server, self.id) {
            (false, 1) => format!("drop its table {TABLE}"),
            (false, id) => format!("delete the row with id {id} from {TABLE}"),
            (true, id) => format!("delete the row with id {id} from {SERVER_STATE}.{TABLE}"),
        }
    }

    /// The source comes first.
    pub fn upstream(&self) -> Vec<Place> {
        if !self.upstream.is_empty() {
            return self.upstream.clone();
        }
        // MariaDB's is a server_id, which many unrelated servers share.
        let is_unique = self.server.parse::<u64>().is_err();
        vec![Place {
            server: if is_unique { self.server.clone() } else { String::new() },
            database: self.database.clone(),
            url: self.source.clone(),
        }]
    }

    pub fn tables(&self) -> impl Iterator<Item = &String> {
        self.followed.keys()
    }

    pub fn has(&self, table: &str) -> bool {
        self.followed.contains_key(table)
    }
}
