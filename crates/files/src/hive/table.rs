//! Turns a row's values into those of its Hive columns.

use std::borrow::Cow;

use datax_record::{Charset, Column, ColumnType, DateTime, Value};
use jiff::civil;
use jiff::tz::TimeZone;

use super::types::{HiveColumn, HiveType};
use crate::decimal::{Dropped, Scaled};
use crate::text::CellText;
use crate::writer::{Loss, RowLosses};

pub const UNIX_EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

pub enum Stored<'a> {
    Null,
    Integer(i64),
    Boolean(bool),
    Float(f32),
    Double(f64),
    Bytes(Cow<'a, [u8]>),
    /// Without its point.
    Decimal(i128),
    Date(civil::Date),
    Timestamp(civil::DateTime),
}

pub struct Table {
    pub columns: Vec<HiveColumn>,
    pub cells: CellText,
    /// Timestamps are moved from this zone to UTC.
    pub zone: TimeZone,
}

impl Table {
    /// An error is the reason that the row is dirty.
    #[inline]
    pub fn store<'a>(
        &self,
        index: usize,
        from: &Column,
        value: Value<'a>,
        losses: &mut RowLosses,
    ) -> Result<Stored<'a>, String> {
        let to = &self.columns[index];
        let stored = match (to.kind, value, &from.kind) {
            (_, Value::Null, _) => Stored::Null,
            (HiveType::Integer { bits: 64 }, Value::Long(number), _) => Stored::Integer(number),
            (HiveType::Float, Value::Float(number), _) => Stored::Float(number),
            (HiveType::Double, Value::Double(number), _) => Stored::Double(number),
            (
                HiveType::String | HiveType::Binary,
                Value::Bytes(bytes),
                ColumnType::Text(Charset::Utf8),
            )
            | (
                HiveType::Binary,
                Value::Bytes(bytes),
                ColumnType::Bytes | ColumnType::Text(Charset::Declared { .. }),
            ) => Stored::Bytes(bytes.into()),
            (
                HiveType::String | HiveType::Binary,
                Value::Bytes(bytes),
                ColumnType::Text(charset),
            ) => Stored::Bytes(Charset::Utf8.encode(charset.decode(bytes)?)?),
            (HiveType::String | HiveType::Binary, ..) => {
                let mut text = Vec::new();
                self.cells.push(from, value, &mut text, losses)?;
                Stored::Bytes(text.into())
            }
            (HiveType::Date | HiveType::Timestamp, ..) => {
                self.temporal(to.kind, from, value, losses)?
            }
            (kind, ..) => self
                .number(kind, from, value, losses)
                .ok_or("the value does not fit the column's type; use a wider type, or string")?,
        };
        match stored {
            Stored::Null if to.is_required => {
                Err("the value is NULL, and parquetSchema requires one".to_owned())
            }
            stored => Ok(stored),
        }
    }

    fn number(
        &self,
        to: HiveType,
        from: &Column,
        value: Value<'_>,
        losses: &mut RowLosses,
    ) -> Option<Stored<'static>> {
        let formats = &self.cells.formats;
        let integer = |number: i64, bits: u8| {
            matches!(number >> (bits - 1), 0 | -1).then_some(Stored::Integer(number))
        };
        let text = match (to, value) {
            (HiveType::Integer { bits }, Value::Long(number)) => return integer(number, bits),
            (HiveType::Integer { bits }, Value::Unsigned(number)) => {
                return integer(number.try_into().ok()?, bits);
            }
            (HiveType::Integer { bits: 64 }, Value::DateTime(at)) => {
                losses.note_if(at.micros % 1000 != 0, Loss::TimeCut);
                losses.note_if(at.to_civil().is_none(), Loss::ZeroDate);
                return Some(formats.epoch_millis(at).map_or(Stored::Null, Stored::Integer));
            }
            (_, Value::Unsigned(number)) => number.to_string().into(),
            _ => formats.text(from, value).ok()??,
        };
        let text = text.trim();
        Some(match to {
            HiveType::Boolean => Stored::Boolean(match text.parse::<i128>() {
                Ok(number) => {
                    losses.note_if(number != 0 && number != 1, Loss::Rounded);
                    number != 0
                }
                Err(_) => text.to_lowercase().parse().ok()?,
            }),
            HiveType::Float => Stored::Float(float(text, f32::DIGITS, losses)?),
            HiveType::Double => Stored::Double(float(text, f64::DIGITS, losses)?),
            HiveType::Integer { bits } => {
                let Scaled { digits, dropped } = Scaled::of(text, 0)?;
                // Java cuts a fraction for bigint, and refuses it for the others.
                losses.note_if(dropped != Dropped::Nothing, Loss::Rounded);
                integer(
                    digits.parse().ok().filter(|_| dropped == Dropped::Nothing || bits == 64)?,
                    bits,
                )?
            }
            HiveType::Decimal { precision, scale } => {
                let Scaled { digits, dropped } = Scaled::of(text, scale)?;
                losses.note_if(dropped != Dropped::Nothing, Loss::Rounded);
                let away_from_zero = i128::from(dropped == Dropped::HalfOrMore)
                    * if digits.starts_with('-') { -1 } else { 1 };
                let rounded = digits.parse::<i128>().ok()?.checked_add(away_from_zero)?;
                Stored::Decimal(
                    Some(rounded)
                        .filter(|number| number.unsigned_abs() < 10u128.pow(precision.into()))?,
                )
            }
            _ => return None,
        })
    }

    fn temporal(
        &self,
        to: HiveType,
        from: &Column,
        value: Value<'_>,
        losses: &mut RowLosses,
    ) -> Result<Stored<'static>, String> {
        let formats = &self.cells.formats;
        let value = match from.kind {
            ColumnType::Text(_) => {
                formats.parse_temporal(&formats.text(from, value)?.unwrap_or_default())?
            }
            _ => value,
        };
        let at = match value {
            Value::DateTime(at) => Some(at),
            Value::Time(time) => time.on_epoch_day(),
            Value::Long(year) if from.kind == ColumnType::Year => {
                Some(DateTime { year: year as u16, ..DateTime::EPOCH })
            }
            Value::Long(millis) => formats.at_epoch_millis(millis),
            Value::Unsigned(millis) => {
                millis.try_into().ok().and_then(|millis| formats.at_epoch_millis(millis))
            }
            _ => None,
        };
        let Some(clock) = at.ok_or("the value is no date; use the type string")?.to_civil() else {
            losses.note_if(true, Loss::ZeroDate);
            return Ok(Stored::Null);
        };
        if to == HiveType::Date {
            losses.note_if(clock.time() != civil::Time::midnight(), Loss::TimeCut);
            return Ok(Stored::Date(clock.date()));
        }
        let offset = match self.zone.to_ambiguous_timestamp(clock).offset() {
            jiff::tz::AmbiguousOffset::Unambiguous { offset }
            | jiff::tz::AmbiguousOffset::Fold { after: offset, .. } => Some(offset),
            jiff::tz::AmbiguousOffset::Gap { .. } => None,
        };
        let in_utc = offset.and_then(|offset| {
            clock.checked_sub(offset.duration_since(jiff::tz::Offset::UTC)).ok()
        });
        let in_utc = in_utc.filter(|at| at.year() >= 0).ok_or(
            "the time does not exist in common.column.timeZone, or in UTC; set that zone to UTC",
        )?;
        Ok(Stored::Timestamp(in_utc))
    }
}

/// Any number of up to `sure_digits` digits survives.
fn float<F: std::str::FromStr + std::fmt::LowerExp + Into<f64> + Copy>(
    text: &str,
    sure_digits: u32,
    losses: &mut RowLosses,
) -> Option<F> {
    let number: F = text.parse().ok()?;
    let digits = |text: &str| -> String {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '+', '.'], "").trim_matches('0').to_owned()
    };
    if text.len() > sure_digits as usize || text.contains(['e', 'E']) {
        losses.note_if(
            number.into().is_finite() && digits(text) != digits(&format!("{number:e}")),
            Loss::Rounded,
        );
    }
    Some(number)
        .filter(|&number| number.into().is_finite() || !text.contains(|c: char| c.is_ascii_digit()))
}
