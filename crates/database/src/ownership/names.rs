//! The names of the locks on a target's tables. They follow from the server's own spelling of each
//! table, so every copy arrives at the same ones.
//!
//! A named lock has one holder. Where several connections hold a table at once, each takes a
//! numbered slot of the server, and that slot of the table. Others find them by trying each number.

use datax_mysql_client::kill_on_drop::process_lock_name;
use datax_mysql_client::locks::writer_lock::are_held;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbError, DbResult};
use sha2::{Digest, Sha256};

/// As many slots as three hexadecimal digits can name.
const SLOTS: u32 = 4096;
pub const LOCKS_PER_QUERY: usize = 500;

/// Stands for the server, where a table has its own lock name.
const SERVER: &str = "datax-rs:server";

pub struct LockNames {
    /// The tables' lock names, in the order of the copy's tables.
    tables: Vec<String>,
    source: String,
}

#[derive(Clone, Copy)]
pub enum SlotKind {
    /// Held by a copy that adds to the table beside others.
    Sharer,
    /// Held by a connection that changes the table.
    Writer,
}

/// A slot of one table that is in use.
pub struct Holder {
    pub table: usize,
    pub lock: String,
}

impl LockNames {
    /// The names are folded, and `source` tells the source's server and database from any other.
    pub fn new(tables: impl Iterator<Item = TableName>, source: &str) -> Self {
        Self {
            tables: tables
                .map(|name| format!("datax-rs:{}", digest(&[&name.database, &name.table])))
                .collect(),
            source: digest(&[source]),
        }
    }

    /// Each lock name with its table, in the one order in which every copy takes them. The first ones keep a
    /// second copy from the same source out, and the others any copy.
    pub fn in_locking_order(&self) -> Vec<(usize, String)> {
        let mut tables: Vec<_> = self.tables.iter().cloned().enumerate().collect();
        tables.sort_by(|one, other| one.1.cmp(&other.1));
        let by_source = tables.iter().map(|(at, name)| (*at, format!("{name}:{}", self.source)));
        by_source.chain(tables.iter().cloned()).collect()
    }

    pub fn exclusive(&self, table: usize) -> &str {
        &self.tables[table]
    }

    /// Takes a slot of the server and of these tables; one connection always gets the same one.
    /// Also answers whether some connection holds the lock `token`.
    pub async fn take_slot(
        &self,
        conn: &mut Connection,
        kind: SlotKind,
        tables: &[usize],
        token: &str,
    ) -> DbResult<bool> {
        for attempt in 0..SLOTS {
            let slot = conn.id().wrapping_add(attempt) % SLOTS;
            let names =
                std::iter::once(SERVER).chain(tables.iter().map(|&at| self.tables[at].as_str()));
            let taking: Vec<_> =
                names.map(|name| format!("GET_LOCK('{}{slot}', 0)", kind.prefix(name))).collect();
            let query =
                format!("SELECT {}, IS_USED_LOCK('{token}') IS NOT NULL", taking.join(" AND "));
            if let (Some(true), is_held) = conn.row(&query).await? {
                return Ok(is_held);
            }
        }
        Err(DbError::Other(
            "copies hold too many connections to this server; run fewer at once".to_owned(),
        ))
    }

    /// The slots of the tables that other processes hold.
    pub async fn holders(&self, conn: &mut Connection, kind: SlotKind) -> DbResult<Vec<Holder>> {
        let digits = (0..16)
            .map(|digit| format!("SELECT {digit} d"))
            .collect::<Vec<_>>()
            .join(" UNION ALL ");
        let slot = "a.d * 256 + b.d * 16 + c.d";
        let holder = format!("IS_USED_LOCK(CONCAT('{}', {slot}))", kind.prefix(SERVER));
        let query = format!(
            "SELECT {slot} FROM ({digits}) a, ({digits}) b, ({digits}) c \
             WHERE IF({holder} IS NULL, FALSE, IS_USED_LOCK({}) IS NULL)",
            process_lock_name(&holder)
        );
        let mut candidates = Vec::new();
        for slot in conn.rows::<u32>(&query).await? {
            let holder = |(table, name): (usize, &String)| Holder {
                table,
                lock: format!("{}{slot}", kind.prefix(name)),
            };
            candidates.extend(self.tables.iter().enumerate().map(holder));
        }
        let locks: Vec<_> = candidates.iter().map(|holder| holder.lock.clone()).collect();
        let held = are_held(conn, &locks).await?;
        Ok(candidates
            .into_iter()
            .zip(held)
            .filter_map(|(holder, is_held)| is_held.then_some(holder))
            .collect())
    }
}

impl SlotKind {
    fn prefix(self, name: &str) -> String {
        match self {
            Self::Sharer => format!("{name}:s"),
            Self::Writer => format!("{name}:w"),
        }
    }
}

/// A lock's name has at most 64 characters.
fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..12])
}
