//! Finds the unique order in which a table can be read at no extra cost, so that an interrupted
//! task can continue after its last row.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datax_mysql_client::charsets::Collations;
use datax_mysql_client::connection::field;
use datax_mysql_client::indexes::{self, Index, Part};
use datax_mysql_client::sql::{Sql, column_name, identifier};
use datax_mysql_client::{Connection, DbError, DbResult, Fault, ResultColumn, catalog};
use datax_record::ColumnType;
use mysql_async::Row;

use super::comparable::compares_as_it_sorts;
use super::config::TableQuery;
use super::position::{KeyOrder, KeyPart};

/// With one of these keywords, a row's values depend on the other rows.
const KEYWORDS_ACROSS_ROWS: [&str; 4] = ["DISTINCT", "DISTINCTROW", "OVER", "SQL_BUFFER_RESULT"];
const FUNCTIONS_ACROSS_ROWS: [&str; 20] = [
    "rownum",
    "count",
    "sum",
    "min",
    "max",
    "avg",
    "std",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "variance",
    "var_pop",
    "var_samp",
    "bit_and",
    "bit_or",
    "bit_xor",
    "group_concat",
    "json_arrayagg",
    "json_objectagg",
    "st_collect",
];

/// An order, or why there is none.
pub type Found = Result<KeyOrder, String>;

pub struct OrderFinder<'a> {
    collations: &'a Collations,
    /// The orders found for whole tables, whose plan follows from their definition: shards are asked about
    /// once.
    by_definition: Mutex<HashMap<String, Found>>,
}

/// One line of EXPLAIN.
struct Step {
    table: String,
    index: Option<String>,
    reads_all: bool,
    sorts: bool,
}

impl<'a> OrderFinder<'a> {
    pub fn new(collations: &'a Collations) -> Self {
        Self { collations, by_definition: Mutex::default() }
    }

    fn by_definition(&self) -> MutexGuard<'_, HashMap<String, Found>> {
        self.by_definition.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Finds an order for each of the tasks of one table. Its key ranges are alike, but for the last, which
    /// takes NULL.
    pub async fn find_each(
        &self,
        conn: &mut Connection,
        parts: &[TableQuery],
        definition: Option<&str>,
        locks_table: bool,
    ) -> DbResult<Vec<Found>> {
        let mut found: Vec<Found> = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            found.push(match found.last() {
                Some(Ok(order)) if index + 1 < parts.len() => Ok(order.clone()),
                _ => self.find(conn, part, definition, locks_table).await?,
            });
        }
        Ok(found)
    }

    async fn find(
        &self,
        conn: &mut Connection,
        query: &TableQuery,
        definition: Option<&str>,
        locks_table: bool,
    ) -> DbResult<Found> {
        if let Some(why) = obstacle(query) {
            return Ok(Err(why.to_owned()));
        }
        let shape = match definition {
            _ if !query.is_whole_table() => None,
            Some(known) => Some(known.to_owned()),
            None => catalog::body(conn, &query.table).await?,
        };
        let shape = shape.as_deref().map(catalog::without_counter);
        if let Some(found) =
            shape.as_ref().and_then(|shape| self.by_definition().get(shape).cloned())
        {
            return Ok(found);
        }
        let found = match self.search(conn, query, locks_table).await {
            Err(error) if error.fault() == Fault::Job => {
                Err(format!("its table cannot be read in key order ({error})"))
            }
            result => result?,
        };
        self.by_definition().extend(shape.map(|shape| (shape, found.clone())));
        Ok(found)
    }

    async fn search(
        &self,
        conn: &mut Connection,
        query: &TableQuery,
        locks_table: bool,
    ) -> DbResult<Found> {
        let indexes = indexes::list(conn, &query.table).await?;
        let is_merge = |body: String| body.to_lowercase().contains("\n) engine=mrg_myisam");
        if locks_table && catalog::body(conn, &query.table).await?.is_some_and(is_merge) {
            return Ok(Err("its table is a MERGE table, whose parts may repeat a key".to_owned()));
        }
        let keys: Vec<_> = indexes.iter().filter(|index| index.identifies_rows()).collect();
        let Some(stored_by) = keys.first() else {
            return Ok(Err("its table has no unique key of NOT NULL columns".to_owned()));
        };
        let unordered =
            explain(conn, &query.select(&query.columns, query.range.as_deref())).await?;
        let used = indexes.iter().find(|index| Some(&index.name) == unordered.index.as_ref());

        // An index's entries are sorted by its own columns, then by the key that stores the rows.
        let mut candidates: Vec<(&Index, Vec<Part>)> = Vec::new();
        match used {
            Some(used) if used.identifies_rows() => candidates.push((used, used.parts.clone())),
            Some(used) => {
                let is_new = |part: &&Part| used.parts.iter().all(|own| own.column != part.column);
                let both = used.parts.iter().chain(stored_by.parts.iter().filter(is_new));
                candidates
                    .extend([(used, stored_by.parts.clone()), (used, both.cloned().collect())]);
            }
            None => {}
        }
        if unordered.reads_all {
            candidates.extend(keys.iter().map(|&key| (key, key.parts.clone())));
        }

        let mut why = "its query would have to sort its rows to give them in key order";
        for (index, parts) in candidates {
            let Some(order) = self.usable_order(conn, query, index, &parts).await? else {
                why = "its key is a prefix or an expression, or has an ENUM, SET, BIT or floating-point \
                       column, a TIMESTAMP in a time zone whose clock may change, or a padded CHAR \
                       with a NO PAD collation";
                continue;
            };
            // Forcing an index that the server would not choose could be slower than sorting.
            // Short locks are worth that.
            let is_forced = locks_table || unordered.index.as_ref() == Some(&index.name);
            let ordered = explain(conn, &order.select(query, None, is_forced)).await?;
            let drives = |step: &Step| {
                step.table.is_empty() || step.table.eq_ignore_ascii_case(&index.table)
            };
            let follows = ordered.index.as_ref().is_none_or(|name| *name == index.name);
            if !ordered.sorts && follows && drives(&unordered) && drives(&ordered) {
                let is_stored_by =
                    |part: &KeyPart| stored_by.columns().any(|own| own == part.column);
                let can_change = !order.parts.iter().all(is_stored_by);
                return Ok(Ok(KeyOrder { can_change, takes_turns: locks_table, ..order }));
            }
        }
        Ok(Err(why.to_owned()))
    }

    /// `None` unless a value of each part, read back as a literal, marks one place in the order.
    async fn usable_order(
        &self,
        conn: &mut Connection,
        query: &TableQuery,
        index: &Index,
        parts: &[Part],
    ) -> DbResult<Option<KeyOrder>> {
        let whole = |part: &Part| {
            let is_plain = !(part.is_prefix || part.is_nullable && part.is_descending);
            let column = part.column.clone().filter(|_| is_plain && index.is_ordered)?;
            Some(KeyPart { column, is_descending: part.is_descending })
        };
        let Some(parts) = parts.iter().map(whole).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let fingerprint = key_fingerprint(conn, self.collations, query, &parts).await?;
        Ok(fingerprint.is_some().then(|| KeyOrder {
            index: index.name.clone(),
            parts,
            fingerprint,
            can_change: false,
            takes_turns: false,
        }))
    }
}

/// Whether the column `key` is part of the key that the table's rows are stored by.
pub async fn is_in_primary_key(conn: &mut Connection, table: &str, key: &str) -> DbResult<bool> {
    let (indexes, name) = (indexes::list(conn, table).await?, column_name(key).to_lowercase());
    let primary = indexes.iter().find(|index| index.identifies_rows());
    Ok(primary.is_some_and(|index| index.columns().any(|own| own.to_lowercase() == name)))
}

/// `None` if a task cannot continue from a value of these columns.
pub async fn key_fingerprint(
    conn: &mut Connection,
    collations: &Collations,
    query: &TableQuery,
    parts: &[KeyPart],
) -> DbResult<Option<String>> {
    let names: Vec<_> = parts.iter().map(|part| identifier(&part.column)).collect();
    let columns = conn.describe(&query.select(&names.join(","), None)).await?;
    for (name, column) in names.iter().zip(&columns) {
        let is_usable = match ResultColumn::from(column).to_column(collations, None)?.kind {
            ColumnType::Float | ColumnType::Double => false,
            ColumnType::Timestamp => has_steady_clock(conn).await?,
            _ => compares_as_it_sorts(conn, query, name, column).await?,
        };
        if !is_usable {
            return Ok(None);
        }
    }
    Ok(Some(super::fingerprint::of_columns(&columns)))
}

/// What the query's own text rules out.
fn obstacle(query: &TableQuery) -> Option<&'static str> {
    let columns = Sql::scan(&query.columns);
    let filter = Sql::scan(query.filter.as_deref().unwrap_or("()"));
    let closes_early = filter.parentheses(0) != Some(0..filter.0.len());
    if columns.contains(&["@"]) || filter.contains(&["@"]) || filter.calls(&["rownum"]) {
        Some("its query uses a variable")
    } else if columns.has_keyword(&KEYWORDS_ACROSS_ROWS) || columns.calls(&FUNCTIONS_ACROSS_ROWS) {
        Some("its columns hold DISTINCT, an aggregate or a window")
    } else {
        closes_early.then_some("its where is more than a condition")
    }
}

/// The step that drives the outermost query.
async fn explain(conn: &mut Connection, query: &str) -> DbResult<Step> {
    let rows: Vec<Row> = conn.rows(&format!("EXPLAIN FORMAT=TRADITIONAL {query}")).await?;
    let first = rows.first().ok_or(DbError::Other("EXPLAIN gave no plan".to_owned()))?;
    let extra = field(first, "Extra").unwrap_or_default();
    Ok(Step {
        table: field(first, "table").unwrap_or_default(),
        index: field(first, "key"),
        reads_all: field(first, "type")
            .is_none_or(|access| matches!(&*access, "ALL" | "index" | "system")),
        sorts: extra.contains("filesort"),
    })
}

/// Whether each wall-clock reading of the session names one instant.
async fn has_steady_clock(conn: &mut Connection) -> DbResult<bool> {
    let zone: String =
        conn.row("SELECT IF(@@time_zone = 'SYSTEM', IF(@@system_time_zone = 'UTC', 'UTC', ''), @@time_zone)").await?;
    Ok(zone == "UTC" || zone.starts_with(['+', '-']))
}
