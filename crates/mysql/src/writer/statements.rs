//! The text and the parameters of one table's INSERT statements.

use std::sync::Arc;

use datax_mysql_client::sql::text_literal;
use datax_mysql_client::{DbError, DbResult};
use datax_record::{Cell, DateTime, Rows, TargetType};
use mysql_async::Value;

use super::binding::Binding;
use super::mapping::Mapping;
use super::spelling::Spelling;

const MAX_SIGNED: u64 = i64::MAX as u64;
const LARGEST_TEXT_ROW: usize = 256 << 10;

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

    /// A statement for these rows alone with all its values written out, which needs no preparing. `None`
    /// if they are too long for that.
    pub fn as_text(&self, rows: &Rows, indexes: &[usize], tail: &str) -> DbResult<Option<String>> {
        // A literal may be twice as long as its value.
        if indexes.iter().any(|&at| rows.row(at).held_bytes() > LARGEST_TEXT_ROW) {
            return Ok(None);
        }
        let (sql, parameters) = self.build(rows, indexes, tail, true)?;
        Ok((parameters.is_empty() && sql.len() <= self.mapping.packet_room()).then_some(sql))
    }

    /// A statement for these rows alone, and its parameters.
    pub fn spell_out(
        &self,
        rows: &Rows,
        indexes: &[usize],
        tail: &str,
    ) -> DbResult<(String, Vec<Value>)> {
        self.build(rows, indexes, tail, false)
    }

    fn build(
        &self,
        rows: &Rows,
        indexes: &[usize],
        tail: &str,
        has_literals: bool,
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
                if let (Some(_), Some(Spelling::Enum { error, .. })) = (&spelt, binding.spelling) {
                    enum_error = Some(error);
                }
                match (spelt, placeholder.split_once('?').filter(|_| has_literals)) {
                    (Some(spelt), _) => sql.push_str(&spelt),
                    (None, Some((before, after))) => {
                        sql.push_str(before);
                        push_literal(&mut sql, binding, &parameter(binding, cell));
                        sql.push_str(after);
                    }
                    (None, None) => {
                        parameters.push(parameter(binding, cell));
                        sql.push_str(placeholder);
                    }
                }
                sql.push(',');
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

/// Writes a [`parameter`] so that no `sql_mode` changes its meaning. The session reads utf8mb4.
fn push_literal(sql: &mut String, binding: &Binding, value: &Value) {
    let mut digits = itoa::Buffer::new();
    match value {
        Value::Int(number) => sql.push_str(digits.format(*number)),
        Value::UInt(number) => sql.push_str(digits.format(*number)),
        Value::Bytes(bytes) if matches!(binding.target.kind, TargetType::Bytes { .. }) => {
            sql.push_str(&text_literal("binary", bytes))
        }
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) if memchr::memchr2(b'\\', 0, bytes).is_none() => {
                sql.push('\'');
                for (at, piece) in text.split('\'').enumerate() {
                    sql.extend([if at == 0 { "" } else { "''" }, piece]);
                }
                sql.push('\'');
            }
            _ => sql.push_str(&text_literal("utf8mb4", bytes)),
        },
        &Value::Date(year, month, day, hour, minute, second, micros) => {
            let text = DateTime { year, month, day, hour, minute, second, micros }.to_ascii();
            sql.extend(["'", &String::from_utf8_lossy(&text), "'"]);
        }
        _ => sql.push_str(&value.as_sql(false)),
    }
}
