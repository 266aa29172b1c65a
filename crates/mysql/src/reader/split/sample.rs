//! Bounds for a key of any type: quantiles of a random sample that the server sorts. It costs one
//! scan of the key.

use datax_mysql_client::sql::{Form, has_comparable_literal, literal};
use datax_mysql_client::{Connection, DbResult};
use datax_record::{ColumnType, DateTime, Time};
use mysql_async::{Row, Value};
use tracing::warn;

use super::key::Key;

const SAMPLES_PER_RANGE: usize = 200;
const MAX_SAMPLES: usize = 50_000;
/// Longer keys are sampled by their start, which bounds a range just as well.
const LONGEST_BOUND: u32 = 255;

/// The `ranges - 1` bounds as literals, or none if the table has no usable value.
pub async fn bounds(conn: &mut Connection, key: &Key<'_>, ranges: usize) -> DbResult<Vec<String>> {
    let wanted = (ranges * SAMPLES_PER_RANGE).min(MAX_SAMPLES);
    let mut values = Vec::new();
    let estimate = estimated_rows(conn, key).await;
    if let Some(rows) = estimate {
        values = sample(conn, key, wanted, rows).await?;
    }
    // The optimiser's estimate overlooks a `where` that no index serves.
    if estimate.is_none_or(|rows| rows > wanted as u64 && values.len() < wanted / 8) {
        let rows = conn.row(&key.query.select("COUNT(*)", None)).await?;
        values = sample(conn, key, wanted, rows).await?;
    }
    let quantile = |index: usize| {
        values.get(index * values.len() / ranges).and_then(|value| bound(key, value))
    };
    let bounds: Vec<_> = (1..ranges).filter_map(quantile).collect();
    if matches!(key.column.kind, ColumnType::Text(_)) && !ascend(conn, key, &bounds).await? {
        warn!(target: "MysqlReader", "splitPk: {}", super::key::unordered_key(key.query, &key.sql));
        return Ok(Vec::new());
    }
    Ok(bounds)
}

async fn estimated_rows(conn: &mut Connection, key: &Key<'_>) -> Option<u64> {
    let plan: Vec<Row> = conn
        .rows(&format!("EXPLAIN FORMAT=TRADITIONAL {}", key.query.select(&key.sql, None)))
        .await
        .ok()?;
    let [step] = &plan[..] else { return None };
    step.get_opt("rows")?.ok()
}

async fn sample(
    conn: &mut Connection,
    key: &Key<'_>,
    wanted: usize,
    rows: u64,
) -> DbResult<Vec<Value>> {
    let name = &key.sql;
    let is_long = matches!(key.column.kind, ColumnType::Text(_) | ColumnType::Bytes)
        && key.column.size > Some(LONGEST_BOUND);
    let selected = if is_long { format!("LEFT({name}, {LONGEST_BOUND})") } else { name.clone() };
    // A fixed seed makes the plan reproducible.
    let mut condition =
        format!("RAND(1) < {:e} and {name} IS NOT NULL", wanted as f64 / rows.max(1) as f64);
    if key.column.kind == ColumnType::Timestamp {
        // Near a clock change one reading names two instants, and an index and a filter disagree.
        condition += &format!(
            " and UNIX_TIMESTAMP({name} + INTERVAL 3 HOUR) - UNIX_TIMESTAMP({name} - INTERVAL 3 HOUR) = 21600"
        );
    }
    let sorted = format!("{} ORDER BY 1", key.query.select(&selected, Some(&condition)));
    let mut values: Vec<Value> = conn.exact_rows(&sorted).await?;
    values.retain(|value| bound(key, value).is_some());
    Ok(values)
}

/// `None` for a value that cannot be compared with, such as a zero date.
fn bound(key: &Key<'_>, value: &Value) -> Option<String> {
    use datax_record::Value as To;
    let value = match *value {
        Value::NULL => To::Null,
        Value::Int(number) => To::Long(number),
        Value::UInt(number) => To::Unsigned(number),
        Value::Float(number) => To::Float(number),
        Value::Double(number) => To::Double(number),
        Value::Bytes(ref bytes) => To::Bytes(bytes),
        Value::Date(year, month, day, hour, minute, second, micros) => {
            To::DateTime(DateTime { year, month, day, hour, minute, second, micros })
        }
        Value::Time(negative, days, hours, minute, second, micros) => {
            let hours = days.checked_mul(24)?.checked_add(hours.into())?;
            To::Time(Time::new(negative, hours, minute, second, micros))
        }
    };
    let form = Form::of_result(&key.column.kind, &key.collation.charset);
    has_comparable_literal(value).then(|| literal(value, form))
}

/// A sort looks only at the start of each text, so the server compares the bounds again in full.
async fn ascend(conn: &mut Connection, key: &Key<'_>, bounds: &[String]) -> DbResult<bool> {
    let compare =
        |pair: &[String]| format!("{} COLLATE {} <= {}", pair[0], key.collation.name, pair[1]);
    for comparisons in bounds.windows(2).map(compare).collect::<Vec<_>>().chunks(200) {
        if conn.row::<Option<bool>>(&format!("SELECT {}", comparisons.join(" AND "))).await?
            != Some(true)
        {
            return Ok(false);
        }
    }
    Ok(true)
}
