//! The tables behind a job's queries. Only InnoDB tables hold still in a snapshot, and the server
//! does not say when it reads another, or one that has taken a table's name since.

use std::collections::{BTreeSet, HashSet};

use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{self, Sql, utf8_literal};

use crate::reader::config::Query;
use crate::reader::generation::Generation;

const LOCKING_ENGINES: [&str; 4] = ["MyISAM", "Aria", "MEMORY", "MRG_MyISAM"];

/// A table's database, name, engine and creation time, and whether it has partitions.
type Listed = (String, String, Option<String>, Option<String>, bool);

#[derive(Default)]
pub struct Tables {
    pub generation: Generation,
    /// The tables that have no snapshots, each as `database.table` with its engine.
    pub without_snapshots: Vec<(String, String)>,
    /// The views whose tables the login cannot see.
    pub opaque_views: Vec<String>,
    pub locking: LockingTables,
}

/// The tables that a query locks against writers for as long as it runs, and the views that may read them.
#[derive(Default)]
pub struct LockingTables {
    tables: HashSet<String>,
    views: HashSet<String>,
}

impl LockingTables {
    pub fn are_read_by(&self, sql: &str) -> bool {
        let is_locking = |name: &String| self.tables.contains(name) || self.views.contains(name);
        !self.tables.is_empty() && Sql::scan(&sql.to_lowercase()).names().iter().any(is_locking)
    }
}

impl Tables {
    /// Takes every name in the queries for a table, and looks into views.
    pub async fn fetch(conn: &mut Connection, queries: &[Query]) -> Result<Self> {
        let names_in = |query: &Query| match query {
            Query::Table(query) if !query.has_subquery() => Sql::scan(&query.table).names(),
            _ => Sql::scan(&query.sql()).names(),
        };
        let mut names: BTreeSet<_> = queries.iter().flat_map(names_in).collect();
        let (mut tables, mut seen) = (Self::default(), BTreeSet::new());
        let counters =
            "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_alter_table', 'Com_rename_table')";
        let counters =
            unless_refused(conn.rows::<(String, String)>(counters).await)?.unwrap_or_default();
        let count = |wanted| {
            counters.iter().find(|(name, _)| name == wanted).map(|(_, count)| count.clone())
        };
        (tables.generation.renames, tables.generation.alters) =
            (count("Com_rename_table"), count("Com_alter_table"));
        while !names.is_empty() {
            let list = names.iter().map(|name| utf8_literal(name)).collect::<Vec<_>>().join(",");
            let found: Vec<Listed> = conn
                .rows(&format!(
                    "SELECT TABLE_SCHEMA, TABLE_NAME, ENGINE, UNIX_TIMESTAMP(CREATE_TIME), \
                     IFNULL(CREATE_OPTIONS, '') LIKE '%partitioned%' FROM information_schema.TABLES \
                     WHERE (TABLE_SCHEMA = DATABASE() OR TABLE_SCHEMA IN ({list})) AND TABLE_NAME IN ({list})"
                ))
                .await?;
            names.clear();
            for (database, table, engine, created, is_partitioned) in found {
                let label = format!("{database}.{table}");
                if !seen.insert(label.clone()) {
                    continue;
                } else if let Some(engine) = engine {
                    let is_locking =
                        LOCKING_ENGINES.iter().any(|name| name.eq_ignore_ascii_case(&engine));
                    tables.locking.tables.extend(is_locking.then(|| table.to_lowercase()));
                    tables
                        .without_snapshots
                        .extend((engine != "InnoDB").then_some((label, engine)));
                    tables.generation.created.insert((database, table), created);
                    tables.generation.has_partitions |= is_partitioned;
                    continue;
                }
                tables.locking.views.insert(table.to_lowercase());
                let body: Option<String> = conn
                    .row(&format!(
                        "SELECT MAX(VIEW_DEFINITION) FROM information_schema.VIEWS WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
                        utf8_literal(&database),
                        utf8_literal(&table)
                    ))
                    .await?;
                match body.filter(|body| !body.is_empty()) {
                    Some(body) => names.extend(Sql::scan(&body).names()),
                    None => tables.opaque_views.push(label),
                }
            }
        }
        Ok(tables)
    }
}

/// For `--snapshot`: fails unless all that the queries read will hold still.
pub async fn check_engines(conn: &mut Connection, queries: &[Query]) -> Result<Tables> {
    let refusal =
        |cause: &str| Err(Error::fatal(format_args!("--snapshot: {cause}, or leave the flag out")));
    if queries.iter().any(|query| is_locking_read(&query.sql())) {
        return refusal(
            "a read that locks rows sees past the snapshot; remove its FOR UPDATE, FOR SHARE or LOCK IN SHARE MODE",
        );
    } else if queries.iter().any(|query| sql::is_call(&query.sql())) {
        return refusal("a procedure can end the snapshot unseen; give a SELECT");
    }
    let tables = Tables::fetch(conn, queries).await?;
    match (tables.without_snapshots.first(), tables.opaque_views.first()) {
        (Some((table, engine)), _) => refusal(&format!(
            "{table} is a {engine} table, which has no snapshots; convert it to InnoDB"
        )),
        (_, Some(view)) => refusal(&format!(
            "the tables behind {view} must be InnoDB, and cannot be seen; grant the reader SHOW VIEW"
        )),
        _ => Ok(tables),
    }
}

fn is_locking_read(query: &str) -> bool {
    let sql = Sql::scan(query);
    [["FOR", "UPDATE"], ["FOR", "SHARE"], ["LOCK", "IN"]].iter().any(|words| sql.contains(words))
}
