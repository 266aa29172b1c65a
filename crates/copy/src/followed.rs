//! What a copy must know of the table in which a follower keeps its state.

use std::collections::BTreeMap;

use datax_mysql_client::{Connection, DbError, DbResult};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::place::Place;

pub const TABLE: &str = "_datax_rs_follow";
/// The last value of its column `phase`.
pub const CUT_OVER: &str = "cut over";

/// A part of its column `state`.
#[derive(Deserialize)]
pub struct Followed {
    #[serde(skip)]
    pub is_cut_over: bool,
    source: String,
    server: String,
    database: String,
    /// The source, and the databases that the source followed in turn.
    #[serde(default)]
    upstream: Vec<Place>,
    followed: BTreeMap<String, IgnoredAny>,
}

impl Followed {
    pub(crate) async fn read(conn: &mut Connection) -> DbResult<Option<Self>> {
        let query = format!("SELECT phase = '{CUT_OVER}', state FROM {TABLE}");
        let parse = |(is_cut_over, state): (bool, Vec<u8>)| match serde_json::from_slice(&state) {
            Ok(followed) => Ok(Self { is_cut_over, ..followed }),
            Err(_) => Err(DbError::Other(format!(
                "{TABLE} is damaged, or of a later release; use the release that wrote it, or drop it"
            ))),
        };
        conn.rows(&query).await?.pop().map(parse).transpose()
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
