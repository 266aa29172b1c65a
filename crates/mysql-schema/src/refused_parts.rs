//! Finds which parts of a table the target refuses, by creating and dropping a trial table there.

use std::hash::{DefaultHasher, Hash, Hasher};

use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::tokens::ANY;
use datax_mysql_client::{Connection, DbError, DbResult, Fault};

use crate::parts::Part;
use crate::table::{ItemKind, TableDefinition};

const FORBIDDEN_BY_OPTION: u16 = 1290;
pub const DUPLICATE_MEMBER: u16 = 1291;

pub struct Trials<'a> {
    conn: &'a mut Connection,
    /// The trial table's name. It never varies, so that a run drops what a killed one has left.
    name: String,
}

/// The target objects to the definition itself, and is not short of a privilege or of room.
pub fn is_refusal(error: &DbError) -> bool {
    (matches!(error.fault(), Fault::Job | Fault::Row) || error.code() == Some(FORBIDDEN_BY_OPTION))
        && !error.is_denial()
        && !matches!(error.code(), None | Some(3 | 1021 | 1030 | 1037 | 1041 | 1050 | 1114 | 1878))
}

/// Runs the statement, and gives the target's objection to it.
pub async fn refusal(conn: &mut Connection, statement: &str) -> DbResult<Option<DbError>> {
    match conn.run_ddl(statement).await {
        Err(error) if is_refusal(&error) => Ok(Some(error)),
        outcome => outcome.map(|()| None),
    }
}

impl<'a> Trials<'a> {
    /// `None` if the login may not create and drop a table of another name.
    pub async fn start(conn: &'a mut Connection, table: &str) -> DbResult<Option<Self>> {
        let mut hasher = DefaultHasher::new();
        table.hash(&mut hasher);
        let name = format!("_datax_rs_trial_{:08x}", hasher.finish() as u32);
        let allowed = async {
            conn.run_ddl(&format!("DROP TABLE IF EXISTS {name}")).await?;
            conn.describe(&format!("CREATE TABLE {name} (id INT PRIMARY KEY)")).await
        };
        Ok(unless_refused(allowed.await)?.map(|_| Self { conn, name }))
    }

    /// Gives a binary collation to each ENUM and SET whose members are equal under its own, which a
    /// strict server refuses. A row could not name the later member. Says which columns it has changed.
    pub async fn separate_members(&mut self, table: &mut TableDefinition) -> DbResult<Vec<String>> {
        let mut changed = Vec::new();
        for at in 0..table.items.len() {
            let column = &table.items[at];
            let members = column.member_literals();
            let (Some(last), Some(charset)) = (members.last(), table.charset_of(column)) else {
                continue;
            };
            let mut alone = table.clone();
            let collation = table.spelt_collation(column).map(|name| format!("COLLATE {name}"));
            let text = format!(
                "{} CHARACTER SET {charset} {}",
                column.sql.part(0..last.range.end + 1),
                collation.unwrap_or_default()
            );
            alone.options.0.clear();
            alone.items.retain(|item| item.kind == ItemKind::Column && item.name == column.name);
            alone.items.iter_mut().for_each(|item| item.sql.replace(0..item.sql.0.len(), &text));
            if self
                .refusal(&alone)
                .await?
                .is_some_and(|error| error.code() == Some(DUPLICATE_MEMBER))
            {
                let (end, sql) = (last.range.end + 1, &mut table.items[at].sql);
                sql.swap(&["CHARACTER", "SET", ANY], "");
                sql.swap(&["COLLATE", ANY], "");
                sql.replace(end..end, &format!("CHARACTER SET {charset} COLLATE {charset}_bin"));
                changed.push(table.items[at].name.clone());
            }
        }
        Ok(changed)
    }

    /// The position of each part that must go, with the target's reason. `None` if it refuses even
    /// the bare table.
    pub async fn refused_parts(
        &mut self,
        table: &TableDefinition,
        parts: &[Part],
    ) -> DbResult<Option<Vec<(usize, DbError)>>> {
        let with = |kept: &[usize]| {
            table.without((0..parts.len()).filter(|at| !kept.contains(at)).map(|at| &parts[at]))
        };
        // Wide rows and long keys may fit only under the table's own engine or row format.
        let options =
            (0..parts.len()).filter(|&at| parts[at].item.is_none() && parts[at].parent.is_none());
        let mut kept = None;
        for start in [Vec::new()].into_iter().chain(options.map(|at| vec![at])) {
            if self.refusal(&with(&start)).await?.is_none() {
                kept = Some(start);
                break;
            }
        }
        let Some(mut kept) = kept else { return Ok(None) };
        let mut refused = Vec::new();
        // A part may need a later one, so those that are refused are tried again.
        for _ in 0..2 {
            refused.clear();
            let mut groups = vec![Vec::from_iter((0..parts.len()).filter(|at| !kept.contains(at)))];
            while let Some(mut group) = groups.pop() {
                let present = [kept.as_slice(), &group].concat();
                group.retain(|&at| parts[at].parent.is_none_or(|parent| present.contains(&parent)));
                if group.is_empty() {
                    continue;
                }
                match (self.refusal(&with(&present)).await?, &group[..]) {
                    (None, _) => kept.extend(group),
                    (Some(error), &[at]) => refused.push((at, error)),
                    (Some(_), _) => groups.extend([group.split_off(group.len() / 2), group]),
                }
            }
        }
        Ok(Some(refused))
    }

    async fn refusal(&mut self, table: &TableDefinition) -> DbResult<Option<DbError>> {
        let found = refusal(self.conn, &table.statement(&self.name)).await?;
        if found.is_none() {
            self.conn.run_ddl(&format!("DROP TABLE {}", self.name)).await?;
        }
        Ok(found)
    }
}
