//! The first and last ranges are open and NULL has its own task, so any ascending bounds put each
//! row in exactly one task, if the key compares as it sorts. Only the server decides what ascends.

use datax_mysql_client::charsets::Collations;
use datax_mysql_client::{Connection, DbError, DbResult, ResultColumn};
use datax_record::ColumnType;
use tracing::warn;

use super::key::{Key, is_usable, unordered_key};
use super::{estimate, sample};
use crate::reader::comparable::ranges_cover_rows;
use crate::reader::config::TableQuery;

/// Gives `wanted` ranges and the NULL task, as DataX does, or fewer if the keys span less.
pub async fn by_key(
    conn: &mut Connection,
    collations: &Collations,
    query: &TableQuery,
    key: &str,
    wanted: usize,
) -> DbResult<Vec<TableQuery>> {
    let described = conn.describe(&query.select(key, None)).await?;
    let column = described.first().ok_or(DbError::Other("names no column".to_owned()))?;
    let (definition, unsplit) = (ResultColumn::from(column), vec![query.clone()]);
    if !is_usable(conn, query, key, column).await? {
        warn!(target: "MysqlReader", "splitPk: {}", unordered_key(query, key));
        return Ok(unsplit);
    }
    let key = Key {
        query,
        sql: key.to_owned(),
        column: definition.to_column(collations, None)?,
        collation: collations.get(definition.collation)?,
    };
    let extremes = query.select(&format!("MIN({0}), MAX({0})", key.sql), None);
    let (Some(min), Some(max)) = conn.row::<(Option<Vec<u8>>, Option<Vec<u8>>)>(&extremes).await?
    else {
        return Ok(unsplit);
    };
    let is_integer = matches!(key.column.kind, ColumnType::Long | ColumnType::UnsignedLong);
    let integer =
        |text: &[u8]| std::str::from_utf8(text).ok()?.parse::<i128>().ok().filter(|_| is_integer);
    let span = integer(&min).zip(integer(&max));
    let ranges = match span {
        _ if min == max => 1,
        Some((min, max)) => wanted.min(usize::try_from(max - min).unwrap_or(usize::MAX)),
        None => wanted,
    };
    let estimated = match span {
        _ if ranges < 2 => Some(Vec::new()),
        Some(span) if estimate::suits(&key) => estimate::bounds(conn, &key, span, ranges).await,
        _ => None,
    };
    let bounds = match estimated {
        Some(bounds) => bounds,
        None => sample::bounds(conn, &key, ranges).await?,
    };
    let ranges = conditions(&key.sql, &bounds);
    let is_cut_text = matches!(key.column.kind, ColumnType::Text(_)) && !bounds.is_empty();
    if is_cut_text && !ranges_cover_rows(conn, query, &key.sql, &ranges).await? {
        warn!(target: "MysqlReader", "splitPk: {}", unordered_key(query, &key.sql));
        return Ok(unsplit);
    }
    let part = |range| TableQuery { range: Some(range), ..query.clone() };
    Ok(ranges.into_iter().map(part).collect())
}

/// The ranges of a NOT NULL key, which needs no NULL task.
pub async fn by_key_without_nulls(
    conn: &mut Connection,
    collations: &Collations,
    query: &TableQuery,
    key: &str,
    wanted: usize,
) -> DbResult<Vec<TableQuery>> {
    let mut parts = by_key(conn, collations, query, key, wanted).await?;
    parts.truncate(parts.len().saturating_sub(1).max(1));
    Ok(parts)
}

fn conditions(key: &str, bounds: &[String]) -> Vec<String> {
    // `IS NULL` also matches a zero date in a NOT NULL column, which a range has too.
    let is_null = format!("{key} <=> NULL");
    let (Some(first), Some(last)) = (bounds.first(), bounds.last()) else {
        return vec![format!("NOT ({is_null})"), is_null];
    };
    let between =
        bounds.windows(2).map(|pair| format!("{key} >= {} and {key} < {}", pair[0], pair[1]));
    std::iter::once(format!("{key} < {first}"))
        .chain(between)
        .chain([format!("{key} >= {last}"), is_null])
        .collect()
}
