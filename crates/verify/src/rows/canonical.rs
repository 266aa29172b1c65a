//! A value as the target's column would hold it. A value that the column cannot hold exactly keeps a
//! form of its own, so a lossy conversion never passes for a copy. The writer's conversions are not
//! used, as they are what is being checked.

use datax_record::{Charset, Column, ColumnType, DateTime, TargetType, Time, Value};

use super::row::ComparedValue;

/// `text` is room for a cell that has to be printed. Also says whether the value is -0.
#[inline(always)]
pub fn cell<'a>(
    value: Value<'a>,
    from: &Column,
    to: &TargetType,
    text: &'a mut String,
) -> (ComparedValue<'a>, bool) {
    use TargetType as To;
    let float = |number: f64| {
        (ComparedValue::Float(number + 0.0), number == 0.0 && number.is_sign_negative())
    };
    let exact = match (value, to) {
        (Value::Null, _) => Some(ComparedValue::Null),
        (Value::Long(number), To::Integer { .. } | To::Decimal { .. }) => {
            Some(ComparedValue::Integer(number))
        }
        (Value::Unsigned(number), To::Integer { .. }) => {
            number.try_into().ok().map(ComparedValue::Integer)
        }
        (Value::Float(number), To::Float | To::Double) => return float(number.into()),
        (Value::Double(number), To::Double) => return float(number),
        (Value::Double(number), To::Float) if f64::from(number as f32) == number => {
            return float(number);
        }
        (Value::Bytes(_), _) if matches!(from.kind, ColumnType::Text(Charset::Declared { .. })) => {
            None
        }
        (Value::Bytes(bytes), To::Text { .. } | To::Bytes { .. } | To::Parsed) => {
            Some(ComparedValue::Bytes(bytes))
        }
        (Value::Bytes(digits), To::Decimal { scale, .. }) => number(digits, *scale),
        (Value::DateTime(at), To::Date | To::DateTime { .. } | To::Timestamp { .. }) => {
            date(at, to)
        }
        (Value::Time(time), To::Time { scale }) => {
            has_digits(time.0, *scale).then_some(ComparedValue::Time(time))
        }
        _ => None,
    };
    (exact.unwrap_or_else(|| through_text(value, from, to, text)), false)
}

/// Whether the job may rightly store another value than it read.
pub fn is_conversion(from: &Column, kind: &TargetType) -> bool {
    let keeps = |scale: &u8| from.scale.is_some_and(|sent| sent <= *scale);
    !match (&from.kind, kind) {
        (
            sent,
            TargetType::Integer { .. }
            | TargetType::Decimal { .. }
            | TargetType::Bit { .. }
            | TargetType::Year,
        ) if is_integer(sent) => true,
        (ColumnType::Decimal, TargetType::Decimal { scale, .. }) => keeps(scale),
        (ColumnType::Float, TargetType::Float)
        | (ColumnType::Float | ColumnType::Double, TargetType::Double) => true,
        (
            ColumnType::Date,
            TargetType::Date | TargetType::DateTime { .. } | TargetType::Timestamp { .. },
        ) => true,
        (
            ColumnType::DateTime | ColumnType::Timestamp,
            TargetType::DateTime { scale } | TargetType::Timestamp { scale },
        )
        | (ColumnType::Time, TargetType::Time { scale }) => keeps(scale),
        (ColumnType::Text(charset), TargetType::Text { .. } | TargetType::Parsed) => {
            !charset.is_declared()
        }
        (ColumnType::Bytes, TargetType::Bytes { .. }) => true,
        _ => false,
    }
}

fn is_integer(kind: &ColumnType) -> bool {
    matches!(
        kind,
        ColumnType::Long
            | ColumnType::UnsignedLong
            | ColumnType::Year
            | ColumnType::Bool
            | ColumnType::Bits
    )
}

#[inline(never)]
fn through_text<'a>(
    value: Value<'_>,
    from: &Column,
    to: &TargetType,
    text: &'a mut String,
) -> ComparedValue<'a> {
    use TargetType as To;
    let scale = if let To::Decimal { scale, .. } = to { *scale } else { 0 };
    *text = match (value, to) {
        (Value::Float(number), To::Decimal { .. } | To::Integer { .. }) => {
            fixed(number.into(), scale)
        }
        (Value::Double(number), To::Decimal { .. } | To::Integer { .. }) => fixed(number, scale),
        _ => printed(value, from),
    };
    let text = &*text;
    let is_text = matches!(value, Value::Bytes(_));
    let is_undecodable = matches!((value, &from.kind), (Value::Bytes(bytes), ColumnType::Text(charset)) if charset.decode(bytes).is_err());
    let exact = match to {
        _ if is_undecodable => None,
        To::Text { .. } | To::Bytes { .. } | To::Parsed => {
            Some(ComparedValue::Bytes(text.as_bytes()))
        }
        To::Integer { .. } | To::Decimal { .. } | To::Bit { .. } | To::Year => {
            number(text.as_bytes(), scale)
        }
        To::Float | To::Double => {
            float(text, *to == To::Float).filter(|_| !matches!(value, Value::Double(_)))
        }
        To::Time { scale } => parse_time(text)
            .filter(|time| is_text && has_digits(time.0, *scale))
            .map(ComparedValue::Time),
        _ => parse_date(text).filter(|_| is_text).and_then(|at| date(at, to)),
    };
    exact.unwrap_or(ComparedValue::Unfit(text.as_bytes()))
}

fn printed(value: Value<'_>, from: &Column) -> String {
    match (value, &from.kind) {
        (Value::Null, _) => String::new(),
        (Value::Long(number), _) => number.to_string(),
        (Value::Unsigned(number), _) => number.to_string(),
        (Value::Float(number), _) => number.to_string(),
        (Value::Double(number), _) => number.to_string(),
        (Value::DateTime(at), ColumnType::Date) => format!("{:.10}", at.to_string()),
        (Value::DateTime(at), _) => at.to_string(),
        (Value::Time(time), _) => time.to_string(),
        (Value::Bytes(bytes), ColumnType::Text(charset)) => {
            charset.decode(bytes).map_or_else(|_| bytes.escape_ascii().to_string(), Into::into)
        }
        (Value::Bytes(bytes), _) => bytes.escape_ascii().to_string(),
    }
}

/// The number with `scale` decimals, if they give it back.
fn fixed(number: f64, scale: u8) -> String {
    let digits = format!("{:.*}", usize::from(scale), number + 0.0);
    if digits.parse() == Ok(number) { digits } else { format!("{number:e}") }
}

/// `None` unless the text is a plain number with at most `scale` decimals that count.
#[inline]
fn number(text: &[u8], scale: u8) -> Option<ComparedValue<'_>> {
    let point = text.iter().position(|&byte| byte == b'.').unwrap_or(text.len());
    let (whole, fraction) = (&text[..point], text.get(point + 1..).unwrap_or_default());
    let digits = whole.strip_prefix(b"-").unwrap_or(whole);
    let decimals = fraction.iter().rposition(|&byte| byte != b'0').map_or(0, |last| last + 1);
    if digits.is_empty()
        || !digits.iter().chain(fraction).all(u8::is_ascii_digit)
        || decimals > scale.into()
    {
        None
    } else if digits.len() > 1 && digits[0] == b'0' {
        // Text such as 007 is more than its number.
        None
    } else if decimals > 0 {
        Some(ComparedValue::Number(&text[..=point + decimals]))
    } else {
        Some(
            str::from_utf8(whole)
                .ok()?
                .parse()
                .map_or(ComparedValue::Number(whole), ComparedValue::Integer),
        )
    }
}

/// The float that gives these exact digits back.
fn float(text: &str, is_single: bool) -> Option<ComparedValue<'static>> {
    let value: f64 = text.parse().ok()?;
    let decimals = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let is_exact = format!("{value:.decimals$}") == text || value.to_string() == text;
    (is_exact && value.is_finite() && (!is_single || f64::from(value as f32) == value))
        .then_some(ComparedValue::Float(value + 0.0))
}

#[inline(always)]
fn date(at: DateTime, to: &TargetType) -> Option<ComparedValue<'static>> {
    let fits = match to {
        TargetType::DateTime { scale } | TargetType::Timestamp { scale } => {
            has_digits(at.micros.into(), *scale)
        }
        _ => at == at.date(),
    };
    fits.then_some(ComparedValue::DateTime(at))
}

#[inline(always)]
fn has_digits(micros: i64, scale: u8) -> bool {
    scale >= 6 || micros % 10i64.pow(6 - u32::from(scale)) == 0
}

/// `YYYY-MM-DD`, perhaps with a time of day.
fn parse_date(text: &str) -> Option<DateTime> {
    let (day, time) = text.split_once(' ').unwrap_or((text, "00:00:00"));
    let mut parts = day.split('-');
    let (year, month, day) =
        (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let at = DateTime { year, month, day, ..parse_time(time)?.on_epoch_day()? };
    at.to_ascii().starts_with(text.as_bytes()).then_some(at)
}

/// Parses `[-]H:MM:SS[.fraction]`.
fn parse_time(text: &str) -> Option<Time> {
    let unsigned = text.strip_prefix('-');
    let (clock, fraction) =
        unsigned.unwrap_or(text).split_once('.').unwrap_or((unsigned.unwrap_or(text), ""));
    let [hours, minute, second] = clock.split(':').collect::<Vec<_>>()[..] else { return None };
    let sixtieth = |text: &str| text.parse().ok().filter(|&number: &u8| number < 60);
    let micros = format!("{fraction:0<6}").parse().ok().filter(|_| fraction.len() <= 6)?;
    Some(Time::new(
        unsigned.is_some(),
        hours.parse::<u16>().ok()?.into(),
        sixtieth(minute)?,
        sixtieth(second)?,
        micros,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_number_has_one_form_and_no_digit_is_dropped() {
        for (text, scale, expected) in [
            ("5.00", 0, Some(ComparedValue::Integer(5))),
            ("-0.0", 0, Some(ComparedValue::Integer(0))),
            ("-0.50", 1, Some(ComparedValue::Number(b"-0.5"))),
            ("18446744073709551615.0", 0, Some(ComparedValue::Number(b"18446744073709551615"))),
            ("0.55", 1, None),
            ("007", 0, None),
            ("1e3", 0, None),
            ("", 0, None),
        ] {
            assert_eq!(number(text.as_bytes(), scale), expected, "{text}");
        }
    }
}
