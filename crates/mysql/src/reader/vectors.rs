//! sqlx cannot read a result with a VECTOR column, so such a column is selected as its bytes.

use datax_mysql_client::sql::{Sql, identifier, is_name};
use datax_mysql_client::{DbError, DbResult};
use mysql_async::Column;
use mysql_async::consts::ColumnType as Wire;

use super::config::{Query, TableQuery};

/// The query to run in place of one with these `columns`, if any of them is a vector.
pub fn as_bytes(query: &Query, columns: &[Column]) -> DbResult<Option<Query>> {
    let is_vector = |column: &Column| column.column_type() == Wire::MYSQL_TYPE_VECTOR;
    let Some(first) = columns.iter().find(|column| is_vector(column)) else { return Ok(None) };
    let refusal = || {
        DbError::Other(format!(
            "{} is a VECTOR; select it with CAST(... AS BINARY), which a VECTOR column takes back",
            first.name_str()
        ))
    };
    let Query::Table(query) = query else { return Err(refusal()) };
    let list = Sql::scan(&format!("({})", query.columns));
    let written: Vec<_> = match query.columns.trim() {
        "*" => columns.iter().map(|column| identifier(&column.name_str())).collect(),
        _ => {
            list.list(list.parentheses(0).ok_or_else(refusal)?).iter().map(Sql::to_string).collect()
        }
    };
    let select = |(text, column): (&String, &Column)| match is_vector(column) {
        false => Some(text.clone()),
        true => is_name(text)
            .then(|| format!("CAST({text} AS BINARY) AS {}", identifier(&column.name_str()))),
    };
    let selected: Option<Vec<_>> = written.iter().zip(columns).map(select).collect();
    let selected = selected.filter(|_| written.len() == columns.len()).ok_or_else(refusal)?;
    Ok(Some(Query::Table(TableQuery { columns: selected.join(",").into(), ..query.clone() })))
}
