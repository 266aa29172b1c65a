//! dx_filter, which drops the records that match.

use std::cmp::Ordering;

use datax_record::{Column, ColumnType, DateTime, Formats, Value};
use fancy_regex::Regex;

pub enum Filter {
    Like { pattern: Regex, negated: bool },
    Compare { holds: fn(Ordering) -> bool, drops_null: bool, operand: String },
}

impl Filter {
    pub fn new(paras: &[&str]) -> Result<Self, String> {
        let &[operator, operand] = paras else {
            return Err("paras must be [operator, value]".to_owned());
        };
        if operand.is_empty() {
            return Err("the value to compare with is empty".to_owned());
        }
        let is_null = operand.eq_ignore_ascii_case("null");
        let like = |negated| {
            super::java_regex::whole_text(operand).map(|pattern| Self::Like { pattern, negated })
        };
        let (holds, drops_null): (fn(Ordering) -> bool, _) =
            match operator.trim().to_lowercase().as_str() {
                "like" => return like(false),
                "not like" => return like(true),
                ">" => (Ordering::is_gt, false),
                "<" => (Ordering::is_lt, false),
                ">=" => (Ordering::is_ge, false),
                "<=" => (Ordering::is_le, false),
                "=" | "==" => (Ordering::is_eq, is_null),
                "!=" => (Ordering::is_ne, !is_null),
                _ => {
                    return Err(format!(
                        "\"{operator}\" must be like, not like, >, <, >=, <=, = or !="
                    ));
                }
            };
        Ok(Self::Compare { holds, drops_null, operand: operand.to_owned() })
    }

    pub fn drops(
        &self,
        column: &Column,
        value: Value<'_>,
        formats: &Formats,
    ) -> Result<bool, String> {
        match self {
            Self::Like { pattern, negated } => match formats.text(column, value)? {
                Some(text) => {
                    Ok(pattern.is_match(&*text).map_err(|error| error.to_string())? != *negated)
                }
                None => Ok(*negated),
            },
            Self::Compare { holds, drops_null, operand } => {
                Ok(compare(column, value, operand, formats)?.map_or(*drops_null, holds))
            }
        }
    }
}

/// The value's order against `operand`; `None` for NULL or a zero date, which Java reads as NULL.
fn compare(
    column: &Column,
    value: Value<'_>,
    operand: &str,
    formats: &Formats,
) -> Result<Option<Ordering>, String> {
    let unreadable =
        || format!("\"{operand}\" cannot be compared with a {} column", column.kind.datax_name());
    let as_integer =
        |number: i128| Ok(Some(number.cmp(&operand.parse().map_err(|_| unreadable())?)));
    let millis = |at| formats.epoch_millis(at).ok_or("the date is not in the calendar");
    match value {
        Value::Null => Ok(None),
        Value::DateTime(at) if at.is_zero() => Ok(None),
        Value::DateTime(at) => as_integer(millis(at)?.into()),
        Value::Time(time) => as_integer((millis(DateTime::EPOCH)? + time.0 / 1000).into()),
        Value::Long(number) => as_integer(number.into()),
        Value::Unsigned(number) if column.kind != ColumnType::Bool => as_integer(number.into()),
        _ => {
            let text = formats.text(column, value)?.unwrap_or_default();
            if matches!(column.kind, ColumnType::Decimal | ColumnType::Float | ColumnType::Double) {
                let number = |text: &str| text.trim().parse::<f64>().map_err(|_| unreadable());
                number(&text)?.partial_cmp(&number(operand)?).ok_or_else(unreadable).map(Some)
            } else {
                Ok(Some(text.encode_utf16().cmp(operand.encode_utf16())))
            }
        }
    }
}
