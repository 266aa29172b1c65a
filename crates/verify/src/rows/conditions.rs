//! The conditions by which a comparison finds its rows again.

use datax_mysql_client::sql::{self, Form};
use datax_record::Value;
use sha2::{Digest, Sha256};

use super::pair::{ComparedColumn, Side, TablePair};
use super::row::{ComparedRow, ComparedValue, Field};

const LONGEST_INLINE: usize = 256;

/// `None` for a cell that is not held whole, or that the column cannot hold.
fn equals(name: &str, (cell, _): Field<'_>, to: &ComparedColumn) -> Option<String> {
    Some(sql::equals(name, value_of(cell)?, Form::of_target(&to.column.kind, to.charset())))
}

/// `None` for a cell that is not held whole, or that its column cannot hold.
pub fn value_of(cell: ComparedValue<'_>) -> Option<Value<'_>> {
    Some(match cell {
        ComparedValue::Null => Value::Null,
        ComparedValue::Integer(number) => Value::Long(number),
        ComparedValue::Number(bytes) | ComparedValue::Bytes(bytes) => Value::Bytes(bytes),
        ComparedValue::Float(number) => Value::Double(number),
        ComparedValue::DateTime(at) => Value::DateTime(at),
        ComparedValue::Time(time) => Value::Time(time),
        ComparedValue::Shortened(_) | ComparedValue::Unfit(_) => return None,
    })
}

/// The condition that a row of `side` has the key of `row`.
pub fn has_key(pair: &TablePair, side: &Side, row: &ComparedRow) -> Option<String> {
    let fields = row.fields();
    let part = |&at: &usize| equals(&side.selected[at].name, fields[at], &pair.columns[at]);
    Some(pair.key.iter().map(part).collect::<Option<Vec<_>>>()?.join(" AND "))
}

/// The keys of the `rows` as a list, if the key is one integer. A server finds a list's rows far sooner.
pub fn integer_keys(pair: &TablePair, side: &Side, rows: &[ComparedRow]) -> Option<String> {
    let &[key] = &pair.key[..] else { return None };
    let number = |row: &ComparedRow| {
        Some(row.integer(key).filter(|_| side.selected[key].is_integer)?.to_string())
    };
    Some(rows.iter().map(number).collect::<Option<Vec<_>>>()?.join(","))
}

/// The condition that a target row equals `row` to the byte, whatever the collations. A shortened
/// cell is left out.
pub fn is_row(pair: &TablePair, row: &ComparedRow) -> String {
    let (fields, mut parts) = (row.fields(), vec!["TRUE".to_owned()]);
    for at in pair.identifying_columns() {
        let (selected, column, (cell, detail)) =
            (&pair.target.selected[at], &pair.columns[at], fields[at]);
        let (name, value) = (&selected.name, &selected.value);
        parts.extend(match cell {
            ComparedValue::Bytes(bytes) if bytes.len() > LONGEST_INLINE => {
                Some(format!("SHA2({value}, 256) = '{}'", hex::encode(Sha256::digest(bytes))))
            }
            ComparedValue::Bytes(bytes) => {
                Some(format!("CAST(CONCAT({value}) AS BINARY) = X'{}'", hex::encode(bytes)))
            }
            ComparedValue::Float(0.0) if column.lost_detail.is_none() => {
                Some(format!("{name} + 0e0 = 0 AND (ATAN2({name}, -1) < 0) = {detail}"))
            }
            ComparedValue::Float(number) => Some(format!("{name} + 0e0 = {number:e}")),
            ComparedValue::Integer(_) | ComparedValue::Number(_) if !selected.is_integer => {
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
pub fn count_each(pair: &TablePair, rows: &[&ComparedRow]) -> String {
    let cases =
        rows.iter().enumerate().map(|(at, row)| format!("WHEN {} THEN {at}", is_row(pair, row)));
    let what = format!("CASE {} ELSE -1 END, COUNT(*)", cases.collect::<Vec<_>>().join(" "));
    format!("{} GROUP BY 1", pair.target.select(&what, Some(&may_be_among(pair, rows))))
}

/// A cheap condition that these target rows meet, and few others.
pub fn may_be_among(pair: &TablePair, rows: &[&ComparedRow]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.fields()).collect();
    let list = |at: usize| {
        let value = |fields: &Vec<Field<'_>>| match fields[at].0 {
            ComparedValue::Integer(number) if pair.target.selected[at].is_integer => {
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
