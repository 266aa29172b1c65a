//! One cell. Dates are plain fields, not calendar values, so that zero dates survive.

use std::fmt;

use crate::number;
use crate::schema::{Column, ColumnType};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    Long(i64),
    /// Unsigned integers, booleans and bit fields.
    Unsigned(u64),
    Float(f32),
    Double(f64),
    /// Decimals, text in the column's charset, and raw bytes.
    Bytes(&'a [u8]),
    DateTime(DateTime),
    Time(Time),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DateTime {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub micros: u32,
}

/// A signed duration in microseconds, which may exceed a day.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Time(pub i64);

impl Value<'_> {
    /// Whether a column of type `kind` can hold this value.
    #[inline(always)]
    pub fn fits(self, kind: &ColumnType) -> bool {
        use ColumnType as Type;
        match self {
            Self::Null => true,
            Self::Long(_) => matches!(kind, Type::Long | Type::Year),
            Self::Unsigned(_) => matches!(kind, Type::UnsignedLong | Type::Bool | Type::Bits),
            Self::Float(_) => matches!(kind, Type::Float),
            Self::Double(_) => matches!(kind, Type::Double),
            Self::Bytes(_) => matches!(kind, Type::Decimal | Type::Text(_) | Type::Bytes),
            Self::DateTime(_) => matches!(kind, Type::Date | Type::DateTime | Type::Timestamp),
            Self::Time(_) => matches!(kind, Type::Time),
        }
    }

    /// What the cell adds to DataX's byte counter.
    #[inline]
    pub fn counted_bytes(self, column: &Column) -> usize {
        if let Some(fixed) = column.counted_bytes {
            return fixed.into();
        }
        let digits = |number: u64| number.checked_ilog10().unwrap_or(0) as usize + 1;
        match self {
            Self::Null => 0,
            Self::Long(number) => digits(number.unsigned_abs()) + usize::from(number < 0),
            Self::Unsigned(number) => digits(number),
            Self::Float(number) => number::with_text(number, column.scale, str::len),
            Self::Double(number) => number::with_text(number, column.scale, str::len),
            Self::Bytes(bytes) => match &column.kind {
                ColumnType::Text(charset) => charset.utf16_len(bytes),
                _ => bytes.len(),
            },
            Self::DateTime(_) | Self::Time(_) => 8,
        }
    }
}

impl DateTime {
    pub const EPOCH: Self =
        Self { year: 1970, month: 1, day: 1, hour: 0, minute: 0, second: 0, micros: 0 };

    /// The date and time as text, in the form `0000-00-00 00:00:00.000000`.
    #[inline(always)]
    pub fn to_ascii(self) -> [u8; 26] {
        let mut text = *b"0000-00-00 00:00:00.000000";
        let year = u32::from(self.year);
        let pairs = [
            (0, year / 100),
            (2, year),
            (5, self.month.into()),
            (8, self.day.into()),
            (11, self.hour.into()),
            (14, self.minute.into()),
            (17, self.second.into()),
            (20, self.micros / 10_000),
            (22, self.micros / 100),
            (24, self.micros),
        ];
        for (place, number) in pairs {
            text[place] += (number / 10 % 10) as u8;
            text[place + 1] += (number % 10) as u8;
        }
        text
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    /// Whether the date is 0000-00-00, at any time of day.
    pub fn has_zero_date(self) -> bool {
        self.date().is_zero()
    }

    pub fn date(self) -> Self {
        Self { year: self.year, month: self.month, day: self.day, ..Self::default() }
    }

    pub fn time(self) -> Time {
        Time::new(false, self.hour.into(), self.minute, self.second, self.micros)
    }

    /// The calendar's date and time; `None` for a day that the calendar lacks.
    pub fn to_civil(self) -> Option<jiff::civil::DateTime> {
        let part = |value: u8| i8::try_from(value).ok();
        jiff::civil::DateTime::new(
            self.year.try_into().ok()?,
            part(self.month)?,
            part(self.day)?,
            part(self.hour)?,
            part(self.minute)?,
            part(self.second)?,
            i32::try_from(self.micros).ok()?.checked_mul(1000)?,
        )
        .ok()
    }

    pub fn from_civil(civil: jiff::civil::DateTime) -> Option<Self> {
        Some(Self {
            year: civil.year().try_into().ok()?,
            month: civil.month().unsigned_abs(),
            day: civil.day().unsigned_abs(),
            hour: civil.hour().unsigned_abs(),
            minute: civil.minute().unsigned_abs(),
            second: civil.second().unsigned_abs(),
            micros: civil.subsec_nanosecond().unsigned_abs() / 1000,
        })
    }
}

impl Time {
    pub fn new(negative: bool, hours: u32, minute: u8, second: u8, micros: u32) -> Self {
        let seconds = i64::from(hours) * 3600 + i64::from(minute) * 60 + i64::from(second);
        let length = seconds * 1_000_000 + i64::from(micros);
        Self(if negative { -length } else { length })
    }

    /// Whole hours, and the rest as a clock reading on 1970-01-01. Both ignore the sign.
    pub fn split(self) -> (u32, DateTime) {
        let length = self.0.unsigned_abs();
        let (seconds, micros) = (length / 1_000_000, (length % 1_000_000) as u32);
        let hours = (seconds / 3600) as u32;
        let (hour, minute, second) =
            ((hours % 24) as u8, (seconds / 60 % 60) as u8, (seconds % 60) as u8);
        (hours, DateTime { hour, minute, second, micros, ..DateTime::EPOCH })
    }

    /// This time on 1970-01-01, as Java holds it; `None` unless it is a time of day.
    pub fn on_epoch_day(self) -> Option<DateTime> {
        (0..MICROS_PER_DAY).contains(&self.0).then(|| self.split().1)
    }
}

impl fmt::Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:02}-{:02} {}", self.year, self.month, self.day, self.time())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (hours, rest) = self.split();
        let sign = if self.0 < 0 { "-" } else { "" };
        write!(f, "{sign}{hours:02}:{:02}:{:02}", rest.minute, rest.second)?;
        if rest.micros == 0 { Ok(()) } else { write!(f, ".{:06}", rest.micros) }
    }
}
