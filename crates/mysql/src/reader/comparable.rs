//! Whether a condition on a key selects what the key's index holds in that stretch. Where the two
//! disagree, the rows around each bound are in no range at all.

use datax_mysql_client::result_column::BINARY_COLLATION;
use datax_mysql_client::sql::{Sql, column_name};
use datax_mysql_client::{Connection, DbResult, ResultColumn, catalog, indexes};
use mysql_async::Column;
use mysql_async::consts::ColumnType as Wire;

use super::config::TableQuery;

/// `key` is the SQL for the `column` that the server has described.
pub async fn compares_as_it_sorts(
    conn: &mut Connection,
    query: &TableQuery,
    key: &str,
    column: &Column,
) -> DbResult<bool> {
    if !ResultColumn::from(column).has_ordered_type() {
        return Ok(false);
    }
    let is_char = column.column_type() == Wire::MYSQL_TYPE_STRING
        && column.character_set() != BINARY_COLLATION;
    if !is_char {
        return Ok(true);
    }
    // Under NO PAD, it shows if a CHAR has its padding in only one of an index and a comparison.
    // MariaDB pads it in the index, and this mode pads it in a comparison.
    let pads = "SELECT FIND_IN_SET('PAD_CHAR_TO_FULL_LENGTH', @@sql_mode) > 0";
    if !conn.is_mariadb() && !conn.row::<bool>(pads).await? {
        return Ok(true);
    }
    let text = format!("IFNULL(MAX({key}), 'a')");
    let ignores_padding =
        format!("SELECT {text} = CONCAT({text}, ' ') FROM {} WHERE FALSE", query.table);
    Ok(conn.row::<Option<bool>>(&ignores_padding).await? == Some(true))
}

/// Whether `ranges` on a text `key` find each row once. An index on the first characters of a text
/// can sort otherwise than the whole, as `ß` does beside `st`, so there the server counts.
pub async fn ranges_cover_rows(
    conn: &mut Connection,
    query: &TableQuery,
    key: &str,
    ranges: &[String],
) -> DbResult<bool> {
    let (indexes, name) =
        (indexes::list(conn, &query.table).await?, column_name(key).to_lowercase());
    let mut parts = indexes.iter().flat_map(|index| &index.parts);
    let has_prefix_index = parts.any(|part| {
        part.is_prefix && part.column.as_ref().is_some_and(|own| own.to_lowercase() == name)
    });
    // A view shows none of the indexes that it reads by.
    let is_view = indexes.is_empty() && catalog::body(conn, &query.table).await?.is_none();
    let filter = Sql::scan(query.filter.as_deref().unwrap_or_default());
    if !(has_prefix_index || is_view) || filter.calls(&["rand"]) {
        return Ok(true);
    }
    // One statement, so that all the counts are of one instant.
    let counts = ranges.iter().map(|range| query.select("COUNT(*)", Some(range)));
    let counts: Vec<_> =
        std::iter::once(query.select("-COUNT(*) AS n", None)).chain(counts).collect();
    conn.row(&format!("SELECT SUM(n) = 0 FROM ({}) counts", counts.join(" UNION ALL "))).await
}
