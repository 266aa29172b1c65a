//! Whether rows without a record are an earlier copy of a source's.

use datax_engine::Result;
use datax_mysql::target::KeyedUpsert;
use datax_mysql_client::TableColumn;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::identifier;

use datax_database::{SourceTable, Survey};

const ROWS_AT_EACH_END: usize = 25;

/// Whether the source has at least half of the target's first and last keys. Another shard has none.
pub async fn are_rows_from_source(
    Survey { source_pool: from, target_pool: to, .. }: &Survey,
    SourceTable { source, target, .. }: &SourceTable,
    key: &[String],
) -> Result<bool> {
    let table = target.quoted();
    let sampling = to.with(async |conn| {
        let condition = KeyedUpsert::key_condition(&TableColumn::list(conn, &table).await?, key);
        let end = |direction: &str| {
            let order: Vec<_> =
                key.iter().map(|column| format!("{} {direction}", identifier(column))).collect();
            format!(
                "SELECT {condition} FROM {table} ORDER BY {} LIMIT {ROWS_AT_EACH_END}",
                order.join(",")
            )
        };
        Ok(conn.rows_among::<String>(&format!("{}; {}", end("ASC"), end("DESC"))).await?)
    });
    let mut rows = sampling.await?;
    rows.sort();
    rows.dedup();
    let query = format!("SELECT COUNT(*) FROM {} WHERE {}", source.quoted(), rows.join(" OR "));
    let found = from.with(async |conn| Ok(unless_refused(conn.row::<usize>(&query).await)?));
    Ok(found.await?.is_some_and(|found| found * 2 >= rows.len()))
}
