//! What a source column can lose in its target column.

use datax_engine::data::{Column, ColumnType as From, Formats};
use datax_job::Severity;

use super::column::{Kind, TargetColumn};

/// A loss that no dirty record would show is a warning; the others are advice.
pub fn loss(
    from: &Column,
    to: &TargetColumn,
    formats: &Formats,
) -> Option<(Severity, &'static str)> {
    let scale = from.scale.unwrap_or(0);
    let exceeds =
        |limit: Option<u32>| from.size.zip(limit).is_some_and(|(size, limit)| size > limit);
    let silent = |loss| Some((Severity::Warning, loss));
    let loud = |loss| Some((Severity::Advice, loss));
    const NARROWER: &str = "values that are too large for it will be dirty; widen it";
    match (&from.kind, &to.kind) {
        (
            From::DateTime | From::Timestamp | From::Time,
            Kind::DateTime { scale: kept }
            | Kind::Timestamp { scale: kept }
            | Kind::Time { scale: kept },
        ) if scale > *kept => silent("fractions of a second are rounded; give it more digits"),
        (From::DateTime | From::Timestamp, Kind::Date) => {
            silent("the time of day is dropped; make it DATETIME to keep it")
        }
        (From::DateTime | From::Timestamp | From::Time, Kind::Text { .. })
            if !formats.keeps_fraction(from) =>
        {
            silent("fractions of a second are dropped; add .SSSSSS to the format in common.column")
        }
        (From::Long | From::UnsignedLong | From::Year, kind) if kind.is_temporal() => silent(
            "the integers are taken as milliseconds since 1970; use FROM_UNIXTIME or DATE in the reader if they are not",
        ),
        (From::Long | From::UnsignedLong, Kind::Year) => {
            silent("the numbers 1 to 99 become years such as 2005; make it SMALLINT to keep them")
        }
        (From::DateTime | From::Timestamp, Kind::Time { .. }) => {
            silent("the date is dropped; make it DATETIME to keep it")
        }
        (_, Kind::Float | Kind::Double) if is_rounded(from, to) => {
            silent("digits past its precision are rounded; widen it")
        }
        (From::Text(_) | From::Bytes, Kind::Bytes { size })
            if to.type_name() == "binary" && from.size < *size =>
        {
            silent("shorter values are padded with zero bytes; make it VARBINARY")
        }
        (From::Float | From::Double | From::Decimal, Kind::Integer { .. })
            if from.scale != Some(0) =>
        {
            silent("fractions are lost; make it DECIMAL to keep them")
        }
        (From::Float | From::Double | From::Decimal, Kind::Decimal { scale: kept, .. })
            if from.scale.is_none_or(|scale| scale > *kept) =>
        {
            loud("further decimals are rounded; give it more")
        }
        (From::Decimal, Kind::Decimal { whole_digits, .. }) if exceeds(Some(*whole_digits)) => {
            loud(NARROWER)
        }
        (From::Long, Kind::Integer { unsigned: true, .. }) => {
            loud("negative values will be dirty; make it signed")
        }
        (From::Long, Kind::Integer { bits, .. }) if exceeds(Some(*bits)) => loud(NARROWER),
        (From::UnsignedLong, Kind::Integer { bits, unsigned })
            if exceeds(Some(bits - u32::from(!unsigned))) =>
        {
            loud(NARROWER)
        }
        (From::Bits, Kind::Bit { width }) if exceeds(Some(*width)) => loud(NARROWER),
        (From::Text(_) | From::Bytes, Kind::Text { size, .. } | Kind::Bytes { size })
            if exceeds(*size) =>
        {
            loud(NARROWER)
        }
        (From::Text(sent), Kind::Text { charset, .. })
            if sent.name != *charset && !charset.starts_with("utf") =>
        {
            loud("characters that its charset lacks will be dirty; convert it to utf8mb4")
        }
        (From::DateTime, Kind::Timestamp { .. }) => {
            loud("dates outside 1970 to 2038 will be dirty; make it DATETIME")
        }
        (
            From::Text(_),
            Kind::Integer { .. } | Kind::Decimal { .. } | Kind::Float | Kind::Double,
        ) => loud("text that is no number will be dirty"),
        _ => None,
    }
}

/// For a FLOAT or DOUBLE target, which rounds with no warning.
fn is_rounded(from: &Column, to: &TargetColumn) -> bool {
    let (digits, bits) = if to.kind == Kind::Float { (6, 24) } else { (15, 53) };
    let fixed_scale =
        to.declared.split([',', ')']).nth(1).and_then(|scale| scale.parse::<u8>().ok());
    let loses_decimals =
        fixed_scale.is_some_and(|kept| from.scale.is_none_or(|scale| scale > kept));
    let size = from.size.unwrap_or(u32::MAX);
    match from.kind {
        From::Float => loses_decimals,
        From::Double => loses_decimals || to.kind == Kind::Float,
        From::Decimal => {
            loses_decimals || size.saturating_add(from.scale.unwrap_or(0).into()) > digits
        }
        From::Long | From::UnsignedLong => size > bits,
        _ => false,
    }
}
