//! Where one server keeps the rows of a table: a view's, a MERGE table's and a FEDERATED table's
//! are in other tables.

use std::collections::{HashMap, HashSet};

use mysql_async::Row;
use percent_encoding::percent_decode_str;

use crate::connection::{Connection, field};
use crate::error::{DbResult, unless_refused};
use crate::name_case::NameCase;
use crate::sql::{Sql, TableName, utf8_literal};

const DEFAULT_PORT: u16 = 3306;

pub struct Storage {
    pub case: NameCase,
    /// By database, the folded names of the tables that have no rows of their own.
    indirect: HashMap<String, HashSet<String>>,
}

#[derive(Clone)]
pub struct Stored {
    /// The place of the table that was asked about.
    pub origin: usize,
    /// Folded, unless it is remote.
    pub table: TableName,
    /// Set if the table is on a server of this port.
    pub remote_port: Option<u16>,
}

impl Storage {
    pub async fn open(conn: &mut Connection) -> DbResult<Self> {
        Ok(Self { case: NameCase::fetch(conn).await?, indirect: HashMap::new() })
    }

    /// Each of the `tables`, and all that lie behind it. A table need not exist.
    pub async fn locate(
        &mut self,
        conn: &mut Connection,
        tables: &[TableName],
    ) -> DbResult<Vec<Stored>> {
        let folded = self.case.fold_tables(conn, tables).await?;
        let mut waiting: Vec<_> = folded.into_iter().enumerate().rev().collect();
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        while let Some((origin, table)) = waiting.pop() {
            if !seen.insert((origin, table.clone())) {
                continue;
            }
            if self.is_indirect(conn, &table).await? {
                let definition = definition(conn, &table).await?;
                let behind = self
                    .case
                    .fold_tables(conn, &tables_behind(&definition, &table.database))
                    .await?;
                waiting.extend(behind.into_iter().map(|table| (origin, table)));
                found.extend(remote_table(&definition).map(|(port, table)| Stored {
                    origin,
                    table,
                    remote_port: Some(port),
                }));
            }
            found.push(Stored { origin, table, remote_port: None });
        }
        Ok(found)
    }

    async fn is_indirect(&mut self, conn: &mut Connection, table: &TableName) -> DbResult<bool> {
        if !self.indirect.contains_key(&table.database) {
            let query = format!(
                "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = {} \
                 AND (ENGINE IS NULL OR ENGINE IN ('MRG_MYISAM', 'FEDERATED'))",
                utf8_literal(&table.database)
            );
            let names: Vec<String> = unless_refused(conn.rows(&query).await)?.unwrap_or_default();
            self.case.learn(conn, &names).await?;
            let folded = names.iter().map(|name| self.case.fold(name).to_owned());
            self.indirect.insert(table.database.clone(), folded.collect());
        }
        Ok(self.indirect[&table.database].contains(&table.table))
    }
}

pub async fn has_remote_tables(conn: &mut Connection) -> DbResult<bool> {
    let query = "SELECT COUNT(*) > 0 FROM information_schema.ENGINES WHERE ENGINE = 'FEDERATED' AND SUPPORT = 'YES'";
    Ok(unless_refused(conn.row(query).await)?.unwrap_or(false))
}

/// The table's definition; empty if the login may not read it. The statement serves for a view too.
async fn definition(conn: &mut Connection, table: &TableName) -> DbResult<Sql> {
    // Some modes leave a table's options out.
    let query = format!(
        "SET @datax_rs_mode = @@sql_mode, sql_mode = 0; SHOW CREATE TABLE {}",
        table.quoted()
    );
    let rows: Option<Vec<Row>> = unless_refused(conn.rows_among(&query).await)?;
    conn.run("SET sql_mode = @datax_rs_mode").await?;
    let text = rows
        .iter()
        .flatten()
        .find_map(|row| field(row, "Create Table").or(field(row, "Create View")));
    Ok(Sql::scan(&text.unwrap_or_default()))
}

fn tables_behind(definition: &Sql, database: &str) -> Vec<TableName> {
    let references = match definition
        .find(&["UNION", "="])
        .and_then(|found| definition.parentheses(found.end))
    {
        Some(list) => {
            definition.list(list).iter().filter_map(|name| name.reference_at(0)).collect()
        }
        None if definition.has(&["VIEW"]) => definition.table_references(),
        None => Vec::new(),
    };
    references.iter().map(|reference| reference.in_database(database)).collect()
}

/// The port and table in `CONNECTION='mysql://login@host:port/database/table'`.
fn remote_table(definition: &Sql) -> Option<(u16, TableName)> {
    let url = definition.after(&["CONNECTION", "="])?.name();
    let mut path =
        url.rsplit_once('@')?.1.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy());
    let port =
        path.next()?.rsplit_once(':').map_or(Some(DEFAULT_PORT), |(_, port)| port.parse().ok())?;
    Some((port, TableName::new(&path.next()?, &path.next()?)))
}
