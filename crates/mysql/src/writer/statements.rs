//! The text and the parameters of one table's INSERT statements.

use std::sync::Arc;

use datax_mysql_client::{DbError, DbResult};
use datax_record::{Cell, DateTime, Rows, TargetType};
use mysql_async::Value;

use super::binding::Binding;
use super::mapping::Mapping;
use super::spelling::Spelling;

const MAX_SIGNED: u64 = i64::MAX as u64;

pub struct Statements {
    /// The text before the rows.
    head: String,
    /// Each column's placeholder.
    placeholders: Vec<String>,
    mapping: Arc<Mapping>,
}

impl Statements {
    pub fn new(head: String, mapping: Arc<Mapping>) -> Self {
        let placeholder = |binding: &Binding| match &binding.charset {
            _ if !binding.sends_hex() => "?".to_owned(),
            Some(charset) if !binding.sends_targets_charset() => {
                format!("CONVERT(UNHEX(?) USING {charset})")
            }
            _ => "UNHEX(?)".to_owned(),
        };
        let placeholders: Vec<_> = mapping.bindings.iter().map(placeholder).collect();
        Self { head, placeholders, mapping }
    }

    /// The statement for any `count` rows, with [`Self::parameters`].
    pub fn for_any(&self, count: usize, tail: &str) -> String {
        let tuples = vec![self.placeholders.join(","); count].join("),(");
        format!("{}({tuples}){tail}", self.head)
    }

    /// A statement for these rows alone, and its parameters.
    pub fn spell_out(
        &self,
        rows: &Rows,
        indexes: &[usize],
        tail: &str,
    ) -> DbResult<(String, Vec<Value>)> {
        let (mut sql, mut parameters, mut enum_error) = (self.head.clone(), Vec::new(), None);
        for (at, &index) in indexes.iter().enumerate() {
            sql.push_str(if at == 0 { "(" } else { ",(" });
            for (binding, placeholder) in self.mapping.bindings.iter().zip(&self.placeholders) {
                let cell =
                    binding.cell(rows.row(index).value(binding.index), &self.mapping.formats);
                let cell = cell.map_err(DbError::Other)?;
                let spelt = match (binding.spelling, &cell) {
                    (Some(spelling), Cell::Bytes(text)) => spelling
                        .sql(text, &mut parameters)
                        .map_err(|cause| DbError::Other(cause.to_owned()))?,
                    _ => None,
                };
                match (&spelt, binding.spelling) {
                    (None, _) => parameters.push(parameter(binding, cell)),
                    (_, Some(Spelling::Enum { error, .. })) => enum_error = Some(error),
                    _ => {}
                }
                sql.extend([spelt.as_ref().unwrap_or(placeholder), ","]);
            }
            sql.pop();
            sql.push(')');
        }
        sql.push_str(tail);
        Ok((enum_error.and_then(|error| error.enclose(&sql)).unwrap_or(sql), parameters))
    }

    #[inline]
    pub fn parameters(&self, rows: &Rows, indexes: &[usize]) -> DbResult<Vec<Value>> {
        let mut parameters = Vec::with_capacity(indexes.len() * self.mapping.bindings.len());
        for row in indexes.iter().map(|&index| rows.row(index)) {
            for binding in &self.mapping.bindings {
                parameters.push(parameter(
                    binding,
                    binding
                        .cell(row.value(binding.index), &self.mapping.formats)
                        .map_err(DbError::Other)?,
                ));
            }
        }
        Ok(parameters)
    }
}

/// MySQL 8 prepares a statement again whenever a parameter's type is not its column's. Text
/// always passes, as does an integer of the column's signedness.
#[inline(always)]
fn parameter(binding: &Binding, cell: Cell<'_>) -> Value {
    match (cell, &binding.target.kind) {
        (Cell::Null, _) => Value::NULL,
        (Cell::Int(number @ 0..), TargetType::Integer { unsigned: true, .. }) => {
            Value::UInt(number as u64)
        }
        (Cell::Unsigned(number @ ..=MAX_SIGNED), TargetType::Integer { unsigned: false, .. }) => {
            Value::Int(number as i64)
        }
        (Cell::Int(number) | Cell::Year(number), _) => Value::Int(number),
        (Cell::Unsigned(number) | Cell::Bits(number), _) => Value::UInt(number),
        // The server prints each parameter for its logs, and text is the cheaper to print.
        (Cell::Double(number), _) => Value::Bytes(zmij::Buffer::new().format(number).into()),
        (Cell::Bytes(bytes), _) if binding.sends_hex() => {
            Value::Bytes(hex::encode(bytes).into_bytes())
        }
        (Cell::Bytes(bytes), _) => Value::Bytes(bytes.into_owned()),
        (Cell::Date(at), _) => Value::Bytes(at.to_ascii()[..10].to_vec()),
        (Cell::DateTime(at), _) => {
            let DateTime { year, month, day, hour, minute, second, micros } = at;
            Value::Date(year, month, day, hour, minute, second, micros)
        }
        (Cell::Time(time), _) => Value::Bytes(time.to_string().into_bytes()),
    }
}
