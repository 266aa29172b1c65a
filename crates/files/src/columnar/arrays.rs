//! An Arrow array's cells as values.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Float32Array, Float64Array, Int64Array, StringArray,
    UInt64Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::json::writer::{EncoderOptions, make_encoder};
use datax_record::{Charset, Column, ColumnType, DateTime, Time, Value};
use jiff::SignedDuration;
use jiff::tz::TimeZone;

use super::batches::{FileField, Timestamp};
use crate::hive::UNIX_EPOCH;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

impl FileField {
    pub fn column(&self) -> Column {
        let (kind, size, scale) = match self.data_type {
            _ if self.timestamp.is_some() => {
                let is_coarse = matches!(
                    self.data_type,
                    DataType::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, _)
                );
                (ColumnType::DateTime, None, Some(if is_coarse { 3 } else { 6 }))
            }
            DataType::Boolean => (ColumnType::Bool, Some(1), None),
            DataType::UInt64 => (ColumnType::UnsignedLong, Some(64), None),
            DataType::Int8 | DataType::Int16 | DataType::Int32 => (
                ColumnType::Long,
                self.data_type.primitive_width().map(|bytes| bytes as u32 * 8),
                None,
            ),
            DataType::Int64
            | DataType::UInt8
            | DataType::UInt16
            | DataType::UInt32
            | DataType::Duration(_) => (ColumnType::Long, Some(64), None),
            DataType::Float16 | DataType::Float32 => (ColumnType::Float, None, None),
            DataType::Float64 => (ColumnType::Double, None, None),
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => (
                ColumnType::Decimal,
                Some(precision.saturating_sub(scale.unsigned_abs()).into()),
                Some(scale.unsigned_abs()),
            ),
            DataType::Binary | DataType::FixedSizeBinary(_) => (ColumnType::Bytes, None, None),
            DataType::Date32 => (ColumnType::Date, None, None),
            DataType::Time32(_) | DataType::Time64(_) => (ColumnType::Time, None, Some(6)),
            _ => (ColumnType::Text(Charset::Utf8), None, None),
        };
        Column { size, scale, ..Column::new(&self.name, kind) }
    }
}

pub struct Cells {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Long(Int64Array),
    Unsigned(UInt64Array),
    Float(Float32Array),
    Double(Float64Array),
    Text(StringArray),
    Bytes(BinaryArray),
    /// Nanoseconds since 1970. An instant also has the zone in which it is shown.
    DateTime(Vec<i128>, Option<TimeZone>),
    Time(Vec<i128>),
}

impl Cells {
    /// `kind` is the type of the field's column, or `Long` for the numbers that a timestamp is
    /// stored as.
    pub fn new(
        array: &ArrayRef,
        field: &FileField,
        kind: &ColumnType,
        zone: &TimeZone,
    ) -> Result<Self, ArrowError> {
        let cast = |to| {
            cast_with_options(array, &to, &CastOptions { safe: false, ..CastOptions::default() })
        };
        let values = match kind {
            ColumnType::Long => Values::Long(cast(DataType::Int64)?.as_primitive().clone()),
            ColumnType::UnsignedLong | ColumnType::Bool => {
                Values::Unsigned(cast(DataType::UInt64)?.as_primitive().clone())
            }
            ColumnType::Float => Values::Float(cast(DataType::Float32)?.as_primitive().clone()),
            ColumnType::Double => Values::Double(cast(DataType::Float64)?.as_primitive().clone()),
            ColumnType::Bytes => Values::Bytes(cast(DataType::Binary)?.as_binary().clone()),
            ColumnType::Time => Values::Time(nanoseconds(array)?),
            ColumnType::Date | ColumnType::DateTime => Values::DateTime(
                nanoseconds(array)?,
                (field.timestamp == Some(Timestamp::Instant)).then(|| zone.clone()),
            ),
            _ if array.data_type().is_nested() => {
                Values::Text(json(&cast(with_text_keys(array.data_type()))?)?)
            }
            _ => Values::Text(cast(DataType::Utf8)?.as_string().clone()),
        };
        Ok(Self { nulls: array.logical_nulls(), values })
    }

    /// The value in this row. An error continues a sentence about the field.
    #[inline]
    pub fn value(&self, row: usize) -> Result<Value<'_>, &'static str> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(Value::Null);
        }
        Ok(match &self.values {
            Values::Long(array) => Value::Long(array.value(row)),
            Values::Unsigned(array) => Value::Unsigned(array.value(row)),
            Values::Float(array) => Value::Float(array.value(row)),
            Values::Double(array) => Value::Double(array.value(row)),
            Values::Text(array) => Value::Bytes(array.value(row).as_bytes()),
            Values::Bytes(array) => Value::Bytes(array.value(row)),
            Values::Time(nanos) => Value::Time(Time(micros(nanos[row])?)),
            Values::DateTime(nanos, zone) => Value::DateTime(
                date_time(micros(nanos[row])?, zone.as_ref())
                    .ok_or("is outside the years 0 to 9999")?,
            ),
        })
    }
}

fn micros(nanos: i128) -> Result<i64, &'static str> {
    match nanos % 1000 {
        0 => Ok((nanos / 1000).clamp(i64::MIN.into(), i64::MAX.into()) as i64),
        _ => Err(
            "has digits past the microsecond, which no record can hold; round them where the file is made",
        ),
    }
}

fn date_time(micros: i64, zone: Option<&TimeZone>) -> Option<DateTime> {
    let mut since_1970 = SignedDuration::from_micros(micros);
    if let Some(zone) = zone {
        // jiff's instants end a day before its calendar does.
        let instant = jiff::Timestamp::from_microsecond(micros).unwrap_or(jiff::Timestamp::MAX);
        since_1970 += SignedDuration::from_secs(zone.to_offset(instant).seconds().into());
    }
    DateTime::from_civil(UNIX_EPOCH.checked_add(since_1970).ok()?)
}

fn nanoseconds(array: &ArrayRef) -> Result<Vec<i128>, ArrowError> {
    let factor = match array.data_type() {
        DataType::Decimal128(..) => {
            return Ok(array
                .as_primitive::<Decimal128Type>()
                .values()
                .iter()
                .map(|&nanos| unwrap_negative_fraction(nanos))
                .collect());
        }
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => {
            match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1000,
                TimeUnit::Nanosecond => 1,
            }
        }
        _ => NANOS_PER_DAY,
    };
    let numbers = arrow::compute::cast(array, &DataType::Int64)?;
    Ok(numbers
        .as_primitive::<Int64Type>()
        .values()
        .iter()
        .map(|&number| i128::from(number) * factor)
        .collect())
}

/// Before 1970, pyarrow stores a negative fraction in ORC. orc-rust takes it as unsigned, and then
/// steps a second back as it would for Java. No whole microsecond ends as such a result does.
fn unwrap_negative_fraction(nanos: i128) -> i128 {
    const SECOND: i128 = 1_000_000_000;
    match nanos - (1 << 64) {
        signed if signed % 1000 != 0 || !(i64::MIN.into()..0).contains(&signed) => nanos,
        signed if signed < -SECOND => signed + SECOND,
        signed => signed,
    }
}

/// The type with text keys in each map, as the keys of a JSON object are text.
fn with_text_keys(data_type: &DataType) -> DataType {
    let retype =
        |field: &Arc<Field>, to: DataType| Arc::new(field.as_ref().clone().with_data_type(to));
    let convert = |field: &Arc<Field>| retype(field, with_text_keys(field.data_type()));
    match data_type {
        DataType::List(item) => DataType::List(convert(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(convert).collect()),
        DataType::Map(entry, is_sorted) => match entry.data_type() {
            DataType::Struct(pair) if pair.len() == 2 => DataType::Map(
                retype(
                    entry,
                    DataType::Struct(
                        vec![retype(&pair[0], DataType::Utf8), convert(&pair[1])].into(),
                    ),
                ),
                *is_sorted,
            ),
            _ => data_type.clone(),
        },
        _ => data_type.clone(),
    }
}

/// A list, a map or a struct as JSON text.
fn json(array: &ArrayRef) -> Result<StringArray, ArrowError> {
    let (field, options) = (
        Arc::new(Field::new("", array.data_type().clone(), true)),
        EncoderOptions::default().with_explicit_nulls(true),
    );
    let mut encoder = make_encoder(&field, array, &options)?;
    let text = |row| {
        let mut text = Vec::new();
        if !encoder.is_null(row) {
            encoder.encode(row, &mut text);
        }
        String::from_utf8(text).map(Some).map_err(|error| ArrowError::JsonError(error.to_string()))
    };
    (0..array.len()).map(text).collect()
}
