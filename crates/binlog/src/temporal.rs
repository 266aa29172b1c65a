//! Dates and times as the server packs them.

use datax_record::{DateTime, Time};
use jiff::Timestamp;
use jiff::tz::Offset;

use crate::cursor::Cursor;

/// In a packed value, the bits below the seconds.
const FRACTION_BITS: u32 = 24;

pub fn date(data: &mut Cursor<'_>) -> Option<DateTime> {
    let bits = data.little_endian(3)?;
    let (year, month, day) = ((bits >> 9) as u16, (bits >> 5 & 15) as u8, (bits & 31) as u8);
    Some(DateTime { year, month, day, ..DateTime::default() })
}

pub fn datetime(data: &mut Cursor<'_>, scale: u8) -> Option<DateTime> {
    let whole = data.big_endian(5)? ^ 1 << 39;
    packed_datetime((whole << FRACTION_BITS | micros(data, scale)?) as i64)
}

/// The date and time in UTC.
pub fn timestamp(seconds: u64, micros: u64) -> Option<DateTime> {
    if seconds == 0 && micros == 0 {
        return Some(DateTime::default());
    }
    let at = Offset::UTC.to_datetime(Timestamp::from_second(seconds as i64).ok()?);
    Some(DateTime { micros: micros as u32, ..DateTime::from_civil(at)? })
}

pub fn time(data: &mut Cursor<'_>, scale: u8) -> Option<Time> {
    // The whole value is one biased number, so a negative time borrows from its seconds.
    let width = fraction_width(scale)?;
    let value = data.big_endian(3 + width)? as i64 - (1 << (23 + 8 * width));
    let (whole, fraction) = (value.abs() >> (8 * width), value.abs() & ((1 << (8 * width)) - 1));
    let packed = (whole << FRACTION_BITS) + fraction * 100i64.pow(3 - width as u32);
    Some(packed_time(value.signum() * packed))
}

/// Before MySQL 5.6, a DATETIME was the number YYYYMMDDhhmmss.
pub fn old_datetime(number: u64) -> Option<DateTime> {
    let [month, day, hour, minute, second] = [8, 6, 4, 2, 0].map(|power| two_digits(number, power));
    let year = (number / 10u64.pow(10)).try_into().ok()?;
    Some(DateTime { year, month, day, hour, minute, second, micros: 0 })
}

/// Before MySQL 5.6, a TIME was the number hhmmss.
pub fn old_time(number: i64) -> Time {
    let digits = number.unsigned_abs();
    Time::new(number < 0, (digits / 10_000) as u32, two_digits(digits, 2), two_digits(digits, 0), 0)
}

/// Before 10.1, MariaDB counted a time with a fraction in its smallest unit, from -839 hours.
pub fn mariadb_time(data: &mut Cursor<'_>, scale: u8) -> Option<Time> {
    let units = data.big_endian(*[3, 4, 4, 5, 5, 5, 6].get(usize::from(scale))?)?;
    Some(Time(units.checked_mul(unit(scale))? as i64 - 839 * 3_600_000_000))
}

/// MariaDB's old form has 13 months of 32 days.
pub fn mariadb_datetime(data: &mut Cursor<'_>, scale: u8) -> Option<DateTime> {
    let units = data.big_endian(*[5, 6, 6, 7, 7, 7, 8].get(usize::from(scale))?)?;
    let mut rest = units.checked_mul(unit(scale))?;
    let mut take = |base: u64| (rest % base, rest /= base).0;
    let micros = take(1_000_000) as u32;
    let [second, minute, hour, day, month] = [60, 60, 24, 32, 13].map(|base| take(base) as u8);
    Some(DateTime { year: rest.try_into().ok()?, month, day, hour, minute, second, micros })
}

pub fn mariadb_timestamp(data: &mut Cursor<'_>, scale: u8) -> Option<DateTime> {
    let seconds = data.big_endian(4)?;
    timestamp(seconds, data.big_endian(fraction_width(scale)?)? * unit(scale))
}

/// The microseconds in the last digit of a `scale` up to 6.
fn unit(scale: u8) -> u64 {
    10u64.pow(6 - u32::from(scale))
}

pub fn micros(data: &mut Cursor<'_>, scale: u8) -> Option<u64> {
    let width = fraction_width(scale)?;
    Some(data.big_endian(width)? * 100u64.pow(3 - width as u32))
}

pub fn packed_datetime(packed: i64) -> Option<DateTime> {
    let (whole, micros) = split(packed);
    let (months, bits) = (whole >> 22, |shift: u32, mask: u64| (whole >> shift & mask) as u8);
    Some(DateTime {
        year: (months / 13).try_into().ok()?,
        month: (months % 13) as u8,
        day: bits(17, 31),
        hour: bits(12, 31),
        minute: bits(6, 63),
        second: bits(0, 63),
        micros,
    })
}

pub fn packed_time(packed: i64) -> Time {
    let (whole, micros) = split(packed);
    let (minute, second) = ((whole >> 6 & 63) as u8, (whole & 63) as u8);
    Time::new(packed < 0, (whole >> 12 & 1023) as u32, minute, second, micros)
}

fn split(packed: i64) -> (u64, u32) {
    let length = packed.unsigned_abs();
    (length >> FRACTION_BITS, (length & ((1 << FRACTION_BITS) - 1)) as u32)
}

fn two_digits(number: u64, power: u32) -> u8 {
    (number / 10u64.pow(power) % 100) as u8
}

fn fraction_width(scale: u8) -> Option<usize> {
    (scale <= 6).then(|| usize::from(scale.div_ceil(2)))
}
