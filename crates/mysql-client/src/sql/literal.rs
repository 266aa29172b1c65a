//! A value as SQL, to store it or to compare a column with it. No `sql_mode` or session charset
//! changes the meaning, and no value can be read as a statement.

use std::fmt::Write;

use datax_record::{ColumnType, DateTime, TargetType, Value};

use super::quoting::text_literal;

/// What a value alone does not say about its literal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form<'a> {
    /// Bytes are the digits of a number.
    Number,
    /// A date has no time of day.
    Date,
    /// Bytes are text in this charset, or `binary`.
    Text(&'a str),
}

impl<'a> Form<'a> {
    /// The form for a table's column, whose text is given in `charset`.
    pub fn of_target(kind: &TargetType, charset: &'a str) -> Self {
        use TargetType as To;
        match kind {
            To::Integer { .. } | To::Decimal { .. } | To::Bit { .. } | To::Year => Self::Number,
            To::Date => Self::Date,
            _ => Self::Text(charset),
        }
    }

    /// The form for a result's column, whose text arrives in `charset`.
    pub fn of_result(kind: &ColumnType, charset: &'a str) -> Self {
        match kind {
            ColumnType::Decimal => Self::Number,
            ColumnType::Date => Self::Date,
            _ => Self::Text(charset),
        }
    }
}

pub fn literal(value: Value<'_>, form: Form<'_>) -> String {
    let mut sql = String::new();
    push_literal(&mut sql, value, form);
    sql
}

pub fn push_literal(sql: &mut String, value: Value<'_>, form: Form<'_>) {
    let mut digits = itoa::Buffer::new();
    let is_digit = |byte: &u8| byte.is_ascii_digit() || b"-.".contains(byte);
    // Writing to a string cannot fail.
    let _ = match (value, form) {
        (Value::Null, _) => sql.write_str("NULL"),
        (Value::Long(number), _) => sql.write_str(digits.format(number)),
        (Value::Unsigned(number), _) => sql.write_str(digits.format(number)),
        // The shortest text of the largest FLOAT is out of its range.
        (Value::Float(number), _) => write!(sql, "{:e}", f64::from(number)),
        (Value::Double(number), _) => write!(sql, "{number:e}"),
        (Value::Bytes(number), Form::Number)
            if !number.is_empty() && number.iter().all(is_digit) =>
        {
            sql.write_str(&String::from_utf8_lossy(number))
        }
        (Value::Bytes(text), Form::Text(charset)) => sql.write_str(&text_literal(charset, text)),
        (Value::Bytes(text), _) => sql.write_str(&text_literal("utf8mb4", text)),
        (Value::DateTime(at), _) => {
            let length = match form {
                Form::Date => 10,
                _ if at.micros == 0 => 19,
                _ => 26,
            };
            write!(sql, "'{}'", String::from_utf8_lossy(&at.to_ascii()[..length]))
        }
        (Value::Time(time), _) => write!(sql, "TIME'{time}'"),
    };
}

/// The two sides of a comparison between the column of that quoted `name` and a value.
pub fn comparands(name: &str, value: Value<'_>, form: Form<'_>) -> (String, String) {
    match value {
        Value::DateTime(at) if !has_comparable_literal(value) => {
            let DateTime { year, month, day, hour, minute, second, micros } = at;
            let time = format!("{hour:02}{minute:02}{second:02}.{micros:06}");
            let time = if form == Form::Date { "" } else { &time };
            (format!("{name} + 0"), format!("{year:04}{month:02}{day:02}{time}"))
        }
        _ => (name.to_owned(), literal(value, form)),
    }
}

/// False for NULL, and for a date such as 0000-00-00: a strict server compares it only as a number.
pub fn has_comparable_literal(value: Value<'_>) -> bool {
    match value {
        Value::DateTime(at) => at.year > 0 && at.to_civil().is_some(),
        _ => value != Value::Null,
    }
}

/// The condition that the column of that quoted `name` has this value, as an index would find it.
pub fn equals(name: &str, value: Value<'_>, form: Form<'_>) -> String {
    let (operand, literal) = comparands(name, value, form);
    format!("{operand} {} {literal}", if value == Value::Null { "<=>" } else { "=" })
}

/// SQL with which a server prints the literal for a value of the column `name`, unless that is NULL.
pub fn literal_of(name: &str, kind: &TargetType) -> String {
    match kind {
        TargetType::Text { charset, .. } => format!("CONCAT('_{charset} X', QUOTE(HEX({name})))"),
        TargetType::Bytes { .. } => format!("CONCAT('_binary X', QUOTE(HEX({name})))"),
        TargetType::Float | TargetType::Double => format!("{name} + 0e0"),
        _ if kind.is_temporal() || *kind == TargetType::Parsed => format!("QUOTE({name})"),
        _ => format!("{name} + 0"),
    }
}

#[cfg(test)]
mod tests {
    use datax_record::Time;

    use super::*;

    #[test]
    fn each_kind_of_value_has_its_exact_condition() {
        let (text, zero) = (Form::Text("gbk"), Value::DateTime(DateTime::default()));
        let instant = Value::DateTime(DateTime { micros: 50, ..DateTime::EPOCH });
        for (value, form, expected) in [
            (Value::Null, text, "c <=> NULL"),
            (Value::Unsigned(u64::MAX), Form::Number, "c = 18446744073709551615"),
            (Value::Float(0.1), text, "c = 1.0000000149011612e-1"),
            (Value::Double(-0.0), text, "c = -0e0"),
            (Value::Bytes(b"-1.50"), Form::Number, "c = -1.50"),
            (Value::Bytes(b"1;"), Form::Number, "c = _utf8mb4 X'313B'"),
            (Value::Bytes(b"\xbf'"), text, "c = _gbk X'BF27'"),
            (instant, text, "c = '1970-01-01 00:00:00.000050'"),
            (instant, Form::Date, "c = '1970-01-01'"),
            (zero, text, "c + 0 = 00000000000000.000000"),
            (zero, Form::Date, "c + 0 = 00000000"),
            (Value::Time(Time(-1)), text, "c = TIME'-00:00:00.000001'"),
        ] {
            assert_eq!(equals("c", value, form), expected);
        }
    }
}
