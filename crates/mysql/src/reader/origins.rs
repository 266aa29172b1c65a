//! What a result's description leaves open: whether a 0 is a row's id, and whether an ENUM's empty
//! text is its error value.

use std::collections::HashMap;

use datax_mysql_client::sql::tokens::{ANY, Token};
use datax_mysql_client::sql::{Sql, identifier};
use datax_mysql_client::{Connection, TableColumn};
use datax_record::{Column, ColumnType, EmptyText, Origin};
use mysql_async::Column as Described;
use mysql_async::consts::ColumnFlags;

use super::config::Query;

const SET_OPERATORS: &[&str] = &["UNION", "EXCEPT", "INTERSECT"];
const MAX_NESTING: usize = 8;

/// Sets the origins in `schema`, the columns that the server has `described`.
pub async fn trace(
    conn: &mut Connection,
    query: &Query,
    described: &[Described],
    schema: &mut [Column],
) {
    let may_be_id = |column: &Column| {
        column.origin == Origin::Other
            && matches!(
                column.kind,
                ColumnType::Long | ColumnType::UnsignedLong | ColumnType::Decimal
            )
    };
    let mut ids = Vec::new();
    if schema.iter().any(may_be_id) {
        let sql = Sql::scan(&query.sql());
        let sql = sql.statements().next().unwrap_or_default();
        ids = match is_plain(&sql) {
            true => of_select(conn, &sql, described, "", 0).await,
            false => of_query(conn, sql, "", 0).await,
        };
    }
    for (at, (column, sent)) in schema.iter_mut().zip(described).enumerate() {
        if may_be_id(column) {
            column.origin = ids.get(at).map_or(Origin::Untraced, |&(_, origin)| origin);
        } else if let Origin::Enum(empty) = &mut column.origin {
            *empty = empty_text(conn, query, sent).await.unwrap_or(EmptyText::Unknown);
        }
    }
}

fn is_plain(sql: &Sql) -> bool {
    !sql.has_keyword(SET_OPERATORS) && !sql.matches_at(0, &["WITH"]) && !sql.matches_at(0, &["("])
}

/// Each column's name and origin; none if the server cannot describe a part on its own. A UNION
/// hides the origins, so each of its sides is described. `with` is the WITH clause in force.
async fn of_query(
    conn: &mut Connection,
    sql: Sql,
    with: &str,
    nesting: usize,
) -> Vec<(String, Origin)> {
    if nesting > MAX_NESTING {
        return Vec::new();
    }
    let is_outer = |token: &Token, words: &[&str]| token.depth == 0 && token.is_any(words);
    let start = match sql.matches_at(0, &["WITH"]) {
        true => sql.0.iter().position(|token| is_outer(token, &["SELECT"])).unwrap_or(0),
        false => 0,
    };
    let with = format!("{with} {}", sql.part(0..start));
    let mut merged: Option<Vec<(String, Origin)>> = None;
    for side in sql.0[start..].split(|token| is_outer(token, SET_OPERATORS)) {
        let mut side = Sql(side.to_vec());
        side.0.drain(..usize::from(side.is_keyword_at(0, &["ALL", "DISTINCT"])));
        // The last side carries the order of the whole, which names the columns of the first.
        side.0.truncate(side.find(&["ORDER", "BY"]).map_or(usize::MAX, |order| order.start));
        let columns = if side.matches_at(0, &["("]) {
            let Some(inner) = inside(&side, 0) else { return Vec::new() };
            Box::pin(of_query(conn, inner, &with, nesting + 1)).await
        } else {
            let described = conn.describe(&format!("{with} {side}")).await.unwrap_or_default();
            of_select(conn, &side, &described, &with, nesting).await
        };
        let merged = merged.get_or_insert_with(|| columns.clone());
        merged.truncate(columns.len());
        for ((_, origin), (_, other)) in merged.iter_mut().zip(columns) {
            *origin = agreed([*origin, other].into_iter());
        }
    }
    merged.unwrap_or_default()
}

/// A derived table or a view that the server fills first hides the origins too.
async fn of_select(
    conn: &mut Connection,
    sql: &Sql,
    described: &[Described],
    with: &str,
    nesting: usize,
) -> Vec<(String, Origin)> {
    let (mut columns, mut tables) = (Vec::new(), HashMap::new());
    for column in described {
        let (name, table) = (column.name_str().into_owned(), column.table_str());
        let origin = if column.flags().contains(ColumnFlags::AUTO_INCREMENT_FLAG) {
            Origin::AutoIncrement
        } else if table.is_empty() {
            Origin::Other
        } else {
            if !tables.contains_key(&table) {
                let found = match derived_table(sql, &table) {
                    Some(inner) => Some(Box::pin(of_query(conn, inner, with, nesting + 1)).await),
                    None if with.trim().is_empty()
                        && !is_view(conn, sql, column, described).await =>
                    {
                        None
                    }
                    None => Some(Vec::new()),
                };
                tables.insert(table.clone(), found);
            }
            // Servers differ in which of the names they give as the original.
            let is_named = |(own, _): &&(String, Origin)| {
                own.eq_ignore_ascii_case(&name) || own.eq_ignore_ascii_case(&column.org_name_str())
            };
            tables[&table].as_ref().map_or(Origin::Other, |inner| {
                agreed(inner.iter().filter(is_named).map(|&(_, origin)| origin))
            })
        };
        columns.push((name, origin));
    }
    columns
}

fn agreed(mut origins: impl Iterator<Item = Origin>) -> Origin {
    let first = origins.next();
    first.filter(|&first| origins.all(|other| other == first)).unwrap_or(Origin::Untraced)
}

/// The query in `(...) AS alias`.
fn derived_table(sql: &Sql, alias: &str) -> Option<Sql> {
    let is_query =
        |at: usize| sql.0[at].depth == 0 && sql.is_keyword_at(at + 1, &["SELECT", "WITH", "("]);
    let is_named = |at: usize| {
        let end = sql.parentheses(at).map_or(sql.0.len(), |parentheses| parentheses.end);
        let name = sql.0.get(end + usize::from(sql.matches_at(end, &["AS", ANY])));
        name.is_some_and(|name| name.name().eq_ignore_ascii_case(alias))
    };
    let from = sql.find(&["FROM"])?.end;
    let mut starts = sql.find_all(&["("]).map(|found| found.start);
    inside(sql, starts.find(|&at| at >= from && is_query(at) && is_named(at))?)
}

fn inside(sql: &Sql, at: usize) -> Option<Sql> {
    let parentheses = sql.parentheses(at)?;
    Some(Sql::scan(&sql.part(parentheses.start + 1..parentheses.end - 1).to_string()))
}

/// False for a table that shows a key, as it then hides nothing.
async fn is_view(
    conn: &mut Connection,
    sql: &Sql,
    column: &Described,
    described: &[Described],
) -> bool {
    let keys = ColumnFlags::PRI_KEY_FLAG | ColumnFlags::PART_KEY_FLAG;
    let mut siblings = described.iter().filter(|other| other.table_ref() == column.table_ref());
    if siblings.any(|other| other.flags().intersects(keys)) {
        return false;
    }
    // MySQL 8 may name the table behind the view.
    if !sql.names().iter().any(|name| name.to_lowercase() == column.org_table_str().to_lowercase())
    {
        return true;
    }
    let show = format!("SHOW CREATE TABLE {}", table_of(column));
    // A view's answer has two more columns, and needs a privilege of its own.
    !conn
        .rows::<mysql_async::Row>(&show)
        .await
        .is_ok_and(|rows| rows.iter().all(|row| row.len() == 2))
}

fn table_of(column: &Described) -> String {
    [column.schema_str(), column.org_table_str()].map(|name| identifier(&name)).join(".")
}

/// Scans the table, but only if the column has an empty member.
async fn empty_text(conn: &mut Connection, query: &Query, column: &Described) -> Option<EmptyText> {
    let (table, name) = (table_of(column), column.org_name_str());
    let columns = TableColumn::list(conn, &table).await.ok()?;
    if !columns.iter().find(|own| own.name == name)?.enum_error()?.is_ambiguous {
        return Some(EmptyText::ErrorValue);
    }
    let cell = identifier(&name);
    let what = format!("MIN({cell} + 0), MAX({cell} + 0)");
    let is_empty = format!("LENGTH({cell}) = 0");
    let scan = match query {
        Query::Table(query) => query.select(&what, Some(&is_empty)),
        Query::Verbatim(_) => format!("SELECT {what} FROM {table} WHERE {is_empty}"),
    };
    Some(match conn.row::<(Option<f64>, Option<f64>)>(&scan).await {
        Ok((Some(0.0), Some(0.0))) => EmptyText::ErrorValue,
        Ok((Some(0.0), _)) | Err(_) => EmptyText::Either,
        Ok(_) => EmptyText::Member,
    })
}
