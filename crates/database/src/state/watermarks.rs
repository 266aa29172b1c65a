//! `--incremental`: a table in the target with a row for each source and table.
//!
//! A run stages its marks before it reads, and they take effect when it has succeeded. So a run
//! that `--resume` continues ends with the marks from before its first row.

use std::time::Duration;

use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, DbResult, StateTable};
use datax_mysql_schema::Item;
use jiff::civil::DateTime;

pub const TABLE: StateTable<'static> = StateTable {
    name: "_datax_rs_watermarks",
    database: None,
    format: 1,
    definition: "(source VARBINARY(500) NOT NULL, table_name VARBINARY(256) NOT NULL, \
        format INT NOT NULL, column_name VARBINARY(256) NOT NULL, mark VARCHAR(26), next_mark VARCHAR(26), \
        next_job CHAR(64), PRIMARY KEY (source, table_name)) ENGINE=InnoDB DEFAULT CHARSET=ascii \
        COMMENT 'datax-rs copy --incremental: how far each table has been copied'",
    remedy: "drop that table",
};

#[derive(Clone)]
pub struct Watermark {
    /// The name of its origin.
    pub source: String,
    pub table: String,
    /// The column's name, in lower case.
    pub column: String,
    /// `None` until a run has copied the whole table.
    pub mark: Option<String>,
    /// Whether a run has ended since the table was emptied.
    pub has_succeeded: bool,
    /// By how much the source's clock is put back or forward around the mark.
    pub clock_change: Duration,
}

/// What a run will set when it succeeds, by table.
#[derive(Clone, PartialEq, Eq)]
pub struct StagedMarks {
    pub job_id: String,
    pub databases: Vec<String>,
    marks: Vec<(String, Option<String>)>,
}

pub async fn read(conn: &mut Connection) -> DbResult<Vec<Watermark>> {
    let columns = "source, table_name, column_name, mark, mark IS NOT NULL OR next_job IS NULL";
    let rows = TABLE.read(conn, columns, "").await?;
    Ok(rows
        .into_iter()
        .map(|(source, table, column, mark, has_succeeded)| Watermark {
            source,
            table,
            column,
            mark,
            has_succeeded,
            clock_change: Duration::ZERO,
        })
        .collect())
}

/// The source's clock. A DATETIME may hold UTC or the server's own time, so it gets the earlier.
pub async fn clocks(conn: &mut Connection) -> DbResult<(String, String)> {
    conn.row("SELECT UTC_TIMESTAMP(6), LEAST(UTC_TIMESTAMP(6), CONVERT_TZ(UTC_TIMESTAMP(6), '+00:00', @@global.time_zone))").await
}

/// The latest value that is not in the future. On a replica that lags, the clock itself would
/// pass over rows that are still to come.
pub async fn take(
    conn: &mut Connection,
    table: &str,
    column: &str,
    clock: &str,
) -> DbResult<Option<String>> {
    let (table, column, clock) = (identifier(table), identifier(column), utf8_literal(clock));
    conn.row(&format!(
        "SELECT MAX({column}) FROM {table} WHERE {column} <= CAST({clock} AS DATETIME(6))"
    ))
    .await
}

/// Asks the source how far its zone's offset moves within a day of the mark and of its overlap. A
/// DATETIME from that clock repeats an hour in autumn, and skips one in spring.
pub async fn clock_changes(
    conn: &mut Connection,
    marks: &[&str],
    overlap: Duration,
) -> DbResult<Vec<Duration>> {
    const DAY: i64 = 86_400;
    let overlap = i64::try_from(overlap.as_secs()).unwrap_or(0);
    let query = |mark: &&str| {
        let offset = |seconds: i64| {
            let time =
                format!("CAST({} AS DATETIME) + INTERVAL {seconds} SECOND", utf8_literal(mark));
            format!(
                "TIMESTAMPDIFF(SECOND, {time}, CONVERT_TZ({time}, '+00:00', @@global.time_zone))"
            )
        };
        let offsets = [-overlap - DAY, -overlap + DAY, -DAY, DAY].map(offset).join(",");
        format!("SELECT GREATEST({offsets}) - LEAST({offsets})")
    };
    let changes: Vec<Option<u64>> =
        conn.row_of_each(&Vec::from_iter(marks.iter().map(query))).await?;
    Ok(changes.into_iter().map(|change| Duration::from_secs(change.unwrap_or(0))).collect())
}

impl Watermark {
    /// The rows to read after it; `None` is all, as when the mark is no real date.
    pub fn condition(&self, column: &Item, overlap: Duration) -> Option<String> {
        let kind = column.type_name();
        let earlier = if kind == "timestamp" { overlap } else { overlap + self.clock_change };
        let since = self.mark.as_ref()?.parse::<DateTime>().ok()?.checked_sub(earlier).ok();
        let since = since.filter(|since| since.year() > 1970)?;
        // A late row of the day before has that day's midnight.
        let since = since.strftime(if kind == "date" { "%F" } else { "%F %T%.f" });
        let column = identifier(&column.name);
        Some(format!("({column} >= '{since}' or {column} is null or {column} = 0)"))
    }
}

/// No mark says anything of a table that starts empty.
pub async fn forget(conn: &mut Connection, tables: &[&str]) -> DbResult<()> {
    TABLE.run_for(conn, &format!("DELETE FROM {TABLE} WHERE"), tables).await
}

/// Has the next run read the whole table, should this one fail.
pub async fn unset(conn: &mut Connection, source: &str, table: &str) -> DbResult<()> {
    let [source, table] = [source, table].map(utf8_literal);
    conn.run(&format!(
        "UPDATE {TABLE} SET mark = NULL WHERE source = {source} AND table_name = {table}"
    ))
    .await
}

pub async fn stage(conn: &mut Connection, job_id: &str, marks: &[Watermark]) -> DbResult<()> {
    TABLE.create(conn).await?;
    let row = |Watermark { source, table, column, mark, .. }: &Watermark| {
        let [source, table, column] = [source, table, column].map(|text| utf8_literal(text));
        let mark = mark.as_deref().map_or("NULL".to_owned(), utf8_literal);
        format!("{source}, {table}, {column}, {mark}, '{job_id}'")
    };
    let columns = "source, table_name, column_name, next_mark, next_job";
    let ending = "ON DUPLICATE KEY UPDATE mark = IF(column_name = VALUES(column_name), mark, NULL), \
        column_name = VALUES(column_name), next_mark = VALUES(next_mark), next_job = VALUES(next_job)";
    TABLE.write(conn, ["INSERT", columns, ending], &Vec::from_iter(marks.iter().map(row))).await
}

pub async fn staged(
    conn: &mut Connection,
    job_id: &str,
    databases: &[String],
) -> DbResult<StagedMarks> {
    let query = |database: &String| {
        format!(
            "SELECT table_name, next_mark FROM {} WHERE next_job = '{job_id}' ORDER BY source, table_name",
            TABLE.within(database)
        )
    };
    let marks = conn.rows_among(&Vec::from_iter(databases.iter().map(query)).join("; ")).await?;
    Ok(StagedMarks { job_id: job_id.to_owned(), databases: databases.to_vec(), marks })
}

pub async fn advance(conn: &mut Connection, job_id: &str, tables: &[&str]) -> DbResult<()> {
    let statement = format!(
        "UPDATE {TABLE} SET mark = next_mark, next_mark = NULL, next_job = NULL WHERE next_job = '{job_id}' AND"
    );
    TABLE.run_for(conn, &statement, tables).await
}
