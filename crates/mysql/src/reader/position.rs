//! Reading in key order. A position is the SQL condition that selects the rows after one row.

use datax_engine::api::Position;
use datax_mysql_client::sql::{Form, comparands, equals, identifier};
use datax_mysql_client::{DbError, DbResult};
use datax_record::{Column, Value};
use serde::{Deserialize, Serialize};

use super::config::TableQuery;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyOrder {
    pub index: String,
    /// Together they are unique.
    pub parts: Vec<KeyPart>,
    /// The fingerprint of the key's columns. A ledger may lack it.
    pub fingerprint: Option<String>,
    /// Whether a part is outside the primary key. A ledger may lack this and the next.
    #[serde(default)]
    pub can_change: bool,
    /// Whether it is read in turns even without a snapshot, as each query locks the table.
    #[serde(default)]
    pub takes_turns: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyPart {
    pub column: String,
    pub is_descending: bool,
}

/// A key column's value in the row that a position is after.
pub struct KeyCell<'a> {
    pub column: &'a Column,
    pub charset: &'a str,
    pub value: Value<'a>,
}

impl KeyOrder {
    /// The task's rows in this order, with the key's parts as further columns.
    pub fn select(&self, query: &TableQuery, after: Option<&Position>, is_forced: bool) -> String {
        let (mut columns, mut order) = (query.columns.to_string(), Vec::new());
        for (number, part) in self.parts.iter().enumerate() {
            // ORDER BY would take a bare name for one of the job's aliases.
            columns += &format!(",{} as datax_rs_key_{number}", identifier(&part.column));
            let direction = if part.is_descending { " desc" } else { "" };
            order.push(format!("datax_rs_key_{number}{direction}"));
        }
        let mut query = query.clone();
        if is_forced {
            query.table += &format!(" force index ({})", identifier(&self.index));
        }
        let after = after.map(|position| format!("({})", position.0));
        let conditions: Vec<_> = query.range.iter().cloned().chain(after).collect();
        let condition = Some(conditions.join(" and ")).filter(|text| !text.is_empty());
        format!("{} order by {}", query.select(&columns, condition.as_deref()), order.join(","))
    }

    /// Written with ORs, as `(a, b) > (x, y)` would scan the whole index.
    pub fn after(&self, cells: &[KeyCell<'_>]) -> DbResult<Position> {
        let (mut alternatives, mut equal_so_far) = (Vec::new(), String::new());
        for (part, cell) in self.parts.iter().zip(cells) {
            let name = identifier(&part.column);
            let form = Form::of_result(&cell.column.kind, cell.charset);
            let later = match cell.value {
                Value::Null => format!("{name} is not null"),
                Value::Float(_) | Value::Double(_) => {
                    return Err(DbError::Other(format!(
                        "the key column {name} has changed its type; run the job from its start"
                    )));
                }
                value => {
                    let (operand, literal) = comparands(&name, value, form);
                    format!("{operand} {} {literal}", if part.is_descending { '<' } else { '>' })
                }
            };
            alternatives.push(format!("{equal_so_far}{later}"));
            equal_so_far += &format!("{} and ", equals(&name, cell.value, form));
        }
        Ok(Position(alternatives.join(" or ")))
    }
}
