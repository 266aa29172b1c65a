//! Whether a task whose rows can move has read just the rows that a later instant has for it.
//!
//! An update of a column outside the primary key can move a row to another task's range, or past a
//! task's position. Read at two instants, that row is missed or doubled. So such a task sums a hash
//! of each row's key as it reads, and the sum is held against the source's.

use std::num::Wrapping;

use datax_engine::api::Position;
use datax_engine::{Cause, Error, Result};
use datax_mysql_client::sql::excerpt;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::reader::config::{Query, TableQuery};
use crate::reader::streaming::{SentRow, StreamingConnection};
use crate::reader::task::ReadTask;

/// The hash of the key, whose columns come last, or else of the whole row.
pub fn key_hash(row: &impl SentRow, task: &ReadTask) -> u64 {
    let start =
        task.order.as_ref().map_or(0, |order| row.width().saturating_sub(order.parts.len()));
    (start..row.width()).fold(0, |hash, at| match row.cell(at) {
        Some(bytes) => xxh3_64_with_seed(bytes, hash),
        None => !hash,
    })
}

/// Fails unless the task's rows, as far as the position `up_to`, have the sum that was `read`.
pub async fn check(
    streaming: &mut StreamingConnection,
    task: &ReadTask,
    up_to: Option<&Position>,
    read: Wrapping<u64>,
) -> Result<()> {
    let Query::Table(query) = &task.query else { return Ok(()) };
    let sql = task.order.as_ref().map_or_else(
        || task.query.sql(),
        |order| {
            let before = up_to.map(|position| Position(format!("({}) is not true", position.0)));
            order.select(
                &TableQuery { columns: "0".into(), ..query.clone() },
                before.as_ref(),
                true,
            )
        },
    );
    let (mut rows, mut sum) = (streaming.query(sql).await?, Wrapping(0));
    while let Some(row) = rows.next().await? {
        sum += key_hash(&row, task);
    }
    if sum == read {
        return Ok(());
    }
    let remedy = match query.range {
        Some(_) => "split a base table on its primary key",
        None => "let its where use the primary key",
    };
    Err(Error::fatal(format_args!(
        "rows of {} may be missing or doubled, as it could not be read at one instant and has changed meanwhile. \
         Run the job again from its start. To let such a job go on, {remedy}, or add --no-snapshot if no update moves a row",
        excerpt(&query.table)
    )).caused_by(Cause::SeveralInstants))
}
