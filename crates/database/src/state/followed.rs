//! The table in which a follower keeps its state, and what other commands must know of it.

use std::collections::BTreeMap;

use datax_mysql_client::{Connection, DbResult, StateTable};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::place::Place;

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
        let parse = |(is_cut_over, state): (bool, Vec<u8>)| {
            Ok(Self { is_cut_over, ..TABLE.parse(&state)? })
        };
        TABLE
            .read(conn, &format!("phase = '{CUT_OVER}', state"), "")
            .await?
            .pop()
            .map(parse)
            .transpose()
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
