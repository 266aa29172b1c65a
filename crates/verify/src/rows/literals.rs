//! Cells as SQL. Text and bytes are written in hexadecimal, so that no value can be read as a statement.

use datax_mysql_client::sql::{decimal_literal, text_literal};
use datax_record::{DateTime, TargetType};
use sha2::{Digest, Sha256};

use super::pair::{ComparedColumn, Side, TablePair};
use super::row::{Cell, Field, Row};

const LONGEST_INLINE: usize = 256;

/// `None` for a cell that is not held whole, or that the column cannot hold.
pub fn literal((cell, detail): Field<'_>, column: &ComparedColumn) -> Option<String> {
    Some(match cell {
        Cell::Null => "NULL".to_owned(),
        Cell::Integer(number) => number.to_string(),
        Cell::Number(digits) => decimal_literal(digits)?,
        Cell::Float(_) if detail != 0 => "-0e0".to_owned(),
        Cell::Float(number) => format!("{number:e}"),
        Cell::DateTime(at) if column.column.kind == TargetType::Date => {
            format!("'{:.10}'", at.to_string())
        }
        Cell::DateTime(at) => format!("'{at}'"),
        Cell::Time(time) => format!("'{time}'"),
        Cell::Bytes(bytes) => text_literal(column.charset.as_deref().unwrap_or("binary"), bytes),
        Cell::Shortened(_) | Cell::Unfit(_) => return None,
    })
}

/// The condition that the column called `name` has this value, as an index would find it.
pub fn equals(name: &str, field: Field<'_>, column: &ComparedColumn) -> Option<String> {
    Some(match field.0 {
        Cell::Null => format!("{name} <=> NULL"),
        // A strict server refuses a zero date as a literal, but compares it as a number.
        Cell::DateTime(at) if at.year == 0 || at.to_civil().is_none() => {
            let DateTime { year, month, day, hour, minute, second, micros } = at;
            let time = format!("{hour:02}{minute:02}{second:02}.{micros:06}");
            let time = if column.column.kind == TargetType::Date { "" } else { &time };
            format!("{name} + 0 = {year:04}{month:02}{day:02}{time}")
        }
        Cell::Time(time) => format!("{name} = TIME'{time}'"),
        _ => format!("{name} = {}", literal(field, column)?),
    })
}

/// The condition that a row of `side` has the key of `row`.
pub fn has_key(pair: &TablePair, side: &Side, row: &Row) -> Option<String> {
    let fields = row.fields();
    let part = |&at: &usize| equals(&side.selected[at].name, fields[at], &pair.columns[at]);
    Some(pair.key.iter().map(part).collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// The condition that a target row equals `row` to the byte, whatever the collations. A shortened
/// cell is left out.
pub fn is_row(pair: &TablePair, row: &Row) -> String {
    let (fields, mut parts) = (row.fields(), vec!["TRUE".to_owned()]);
    for at in pair.identifying_columns() {
        let (selected, column, (cell, detail)) =
            (&pair.target.selected[at], &pair.columns[at], fields[at]);
        let (name, value) = (&selected.name, &selected.value);
        parts.extend(match cell {
            Cell::Bytes(bytes) if bytes.len() > LONGEST_INLINE => {
                Some(format!("SHA2({value}, 256) = '{}'", hex::encode(Sha256::digest(bytes))))
            }
            Cell::Bytes(bytes) => {
                Some(format!("CAST(CONCAT({value}) AS BINARY) = X'{}'", hex::encode(bytes)))
            }
            Cell::Float(0.0) if column.lost_detail.is_none() => {
                Some(format!("{name} + 0e0 = 0 AND (ATAN2({name}, -1) < 0) = {detail}"))
            }
            Cell::Float(number) => Some(format!("{name} + 0e0 = {number:e}")),
            Cell::Integer(_) | Cell::Number(_) if !selected.is_integer => {
                equals(&format!("{name} + 0"), fields[at], column)
            }
            _ => equals(name, fields[at], column),
        });
        if let Some(own) = &selected.detail {
            parts.push(format!("IFNULL({own}, 0) = {detail}"));
        }
    }
    parts.join(" AND ")
}

/// A query for how many target rows equal each of these, as pairs of a place and a count.
pub fn count_each(pair: &TablePair, rows: &[&Row]) -> String {
    let cases =
        rows.iter().enumerate().map(|(at, row)| format!("WHEN {} THEN {at}", is_row(pair, row)));
    let what = format!("CASE {} ELSE -1 END, COUNT(*)", cases.collect::<Vec<_>>().join(" "));
    format!("{} GROUP BY 1", pair.target.select(&what, Some(&may_be_among(pair, rows))))
}

/// A cheap condition that these target rows meet, and few others.
pub fn may_be_among(pair: &TablePair, rows: &[&Row]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.fields()).collect();
    let list = |at: usize| {
        let value = |fields: &Vec<Field<'_>>| match fields[at].0 {
            Cell::Integer(number) if pair.target.selected[at].is_integer => {
                Some(number.to_string())
            }
            _ => None,
        };
        Some(format!(
            "{} IN ({})",
            pair.target.selected[at].name,
            rows.iter().map(value).collect::<Option<Vec<_>>>()?.join(",")
        ))
    };
    let lists: Vec<_> = pair.identifying_columns().into_iter().filter_map(list).take(3).collect();
    if lists.is_empty() { "TRUE".to_owned() } else { lists.join(" AND ") }
}
