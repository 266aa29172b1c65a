//! The column that a table is split on.

use datax_mysql_client::charsets::Collation;
use datax_mysql_client::sql::is_name;
use datax_mysql_client::{Connection, DbResult};
use datax_record::Column;

use crate::reader::comparable::compares_as_it_sorts;
use crate::reader::config::TableQuery;

pub struct Key<'a> {
    pub query: &'a TableQuery,
    pub sql: String,
    pub column: Column,
    pub collation: &'a Collation,
}

/// An expression might give a row another value in each task.
pub async fn is_usable(
    conn: &mut Connection,
    query: &TableQuery,
    key: &str,
    column: &mysql_async::Column,
) -> DbResult<bool> {
    Ok(is_name(key) && compares_as_it_sorts(conn, query, key, column).await?)
}

pub fn unordered_key(query: &TableQuery, key: &str) -> String {
    format!(
        "{key} is no column that compares as it sorts, so {} is read as one task; split on a number, text or date column",
        query.table
    )
}
