//! The floor: the same copy with no client, as `INSERT ... SELECT` inside the target.

use anyhow::{Result, anyhow};
use datax_testdb::Database;

use super::shape::Shape;

/// The statements of each core, over its own tables or key range.
pub fn statements(shape: Shape, seeded: &Database, rows: u64) -> Result<Vec<String>> {
    let cores = std::thread::available_parallelism()?.get();
    let insert = |table: &str, condition: &str| {
        let upsert = " ON DUPLICATE KEY UPDATE customer_id = s.customer_id, status = s.status, amount = s.amount, ratio = s.ratio, \
             sku = s.sku, title = s.title, note = s.note, created_at = s.created_at, ship_date = s.ship_date";
        let tail = if shape == Shape::Upsert { upsert } else { "" };
        format!(
            "INSERT INTO {table} SELECT * FROM {}.{table} s WHERE {condition}{tail};",
            seeded.name
        )
    };
    let tables = shape.tables(rows);
    if tables.len() > 1 {
        let share = |tables: &[String]| tables.iter().map(|table| insert(table, "TRUE")).collect();
        return Ok(tables.chunks(tables.len().div_ceil(cores)).map(share).collect());
    }
    let mut conditions = vec!["TRUE".to_owned()];
    for core in 1..cores {
        let offset = rows * core as u64 / cores as u64;
        let bound =
            seeded.value(&format!("SELECT id FROM orders ORDER BY id LIMIT 1 OFFSET {offset}"))?;
        let bound = if matches!(shape, Shape::TextKey | Shape::Documents | Shape::DoubleDocuments) {
            format!("'{bound}'")
        } else {
            bound
        };
        conditions[core - 1] += &format!(" AND s.id < {bound}");
        conditions.push(format!("s.id >= {bound}"));
    }
    Ok(conditions.iter().map(|condition| insert("orders", condition)).collect())
}

pub fn copy(statements: &[String], target: &Database) -> Result<()> {
    std::thread::scope(|scope| {
        let workers: Vec<_> =
            statements.iter().map(|sql| scope.spawn(|| target.run(sql))).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().map_err(|_| anyhow!("a floor thread panicked"))?)
    })
}
