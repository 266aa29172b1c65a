//! Only InnoDB tables hold still in a snapshot, and the server does not say when it reads another.

use std::collections::BTreeSet;

use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::sql::{self, Sql, utf8_literal};

use crate::reader::config::Query;

/// Takes every name in the queries for a table, and looks into views.
pub async fn check_engines(conn: &mut Connection, queries: &[Query]) -> Result<()> {
    let refusal =
        |cause: &str| Error::fatal(format_args!("--snapshot: {cause}, or leave the flag out"));
    let mut names = BTreeSet::new();
    for query in queries {
        match query {
            _ if is_locking_read(&query.sql()) => {
                return Err(refusal(
                    "a read that locks rows sees past the snapshot; remove its FOR UPDATE, FOR SHARE \
                     or LOCK IN SHARE MODE",
                ));
            }
            Query::Table(query) if !query.has_subquery() => {
                names.extend(Sql::scan(&query.table).names())
            }
            _ if sql::is_call(&query.sql()) => {
                return Err(refusal("a procedure can end the snapshot unseen; give a SELECT"));
            }
            _ => names.extend(Sql::scan(&query.sql()).names()),
        }
    }
    let mut seen_views = BTreeSet::new();
    while !names.is_empty() {
        let list = names.iter().map(|name| utf8_literal(name)).collect::<Vec<_>>().join(",");
        let tables: Vec<(String, String, Option<String>)> = conn
            .rows(&format!(
                "SELECT TABLE_SCHEMA, TABLE_NAME, ENGINE FROM information_schema.TABLES \
                 WHERE (TABLE_SCHEMA = DATABASE() OR TABLE_SCHEMA IN ({list})) AND TABLE_NAME IN ({list}) \
                 AND IFNULL(ENGINE, '') <> 'InnoDB'"
            ))
            .await?;
        names.clear();
        for (database, table, engine) in tables {
            if let Some(engine) = engine {
                return Err(refusal(&format!(
                    "{database}.{table} is a {engine} table, which has no snapshots; convert it to InnoDB"
                )));
            } else if !seen_views.insert((database.clone(), table.clone())) {
                continue;
            }
            let body: Option<String> = conn
                .row(&format!(
                    "SELECT MAX(VIEW_DEFINITION) FROM information_schema.VIEWS WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
                    utf8_literal(&database),
                    utf8_literal(&table)
                ))
                .await?;
            let Some(body) = body.filter(|body| !body.is_empty()) else {
                return Err(refusal(&format!(
                    "the tables behind {database}.{table} must be InnoDB, and cannot be seen; grant the reader SHOW VIEW"
                )));
            };
            names.extend(Sql::scan(&body).names());
        }
    }
    Ok(())
}

fn is_locking_read(query: &str) -> bool {
    let sql = Sql::scan(query);
    [["FOR", "UPDATE"], ["FOR", "SHARE"], ["LOCK", "IN"]].iter().any(|words| sql.contains(words))
}
