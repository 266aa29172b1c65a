//! Dates and times as the server packs them, printed without quotes.

use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::cursor::Cursor;

/// In a packed value, the bits below the seconds.
const FRACTION_BITS: u32 = 24;

pub fn date(data: &mut Cursor<'_>, out: &mut String) -> Option<()> {
    let bits = data.little_endian(3)?;
    write!(out, "{:04}-{:02}-{:02}", bits >> 9, bits >> 5 & 15, bits & 31).ok()
}

pub fn datetime(data: &mut Cursor<'_>, scale: u8, out: &mut String) -> Option<()> {
    let whole = data.big_endian(5)? ^ 1 << 39;
    packed_datetime((whole << FRACTION_BITS | micros(data, scale)?) as i64, out)
}

/// In UTC.
pub fn timestamp(seconds: u64, micros: u64, out: &mut String) -> Option<()> {
    if seconds == 0 && micros == 0 {
        return out.write_str("0000-00-00 00:00:00").ok();
    }
    let at = Offset::UTC.to_datetime(Timestamp::from_second(seconds as i64).ok()?);
    write!(out, "{} {}.{micros:06}", at.date(), at.time()).ok()
}

pub fn time(data: &mut Cursor<'_>, scale: u8, out: &mut String) -> Option<()> {
    // The whole value is one biased number, so a negative time borrows from its seconds.
    let width = fraction_width(scale)?;
    let value = data.big_endian(3 + width)? as i64 - (1 << (23 + 8 * width));
    let (whole, fraction) = (value.abs() >> (8 * width), value.abs() & ((1 << (8 * width)) - 1));
    packed_time(
        value.signum() * ((whole << FRACTION_BITS) + fraction * 100i64.pow(3 - width as u32)),
        out,
    )
}

pub fn micros(data: &mut Cursor<'_>, scale: u8) -> Option<u64> {
    let width = fraction_width(scale)?;
    Some(data.big_endian(width)? * 100u64.pow(3 - width as u32))
}

pub fn packed_datetime(packed: i64, out: &mut String) -> Option<()> {
    let (whole, micros) = split(packed);
    let (months, day) = (whole >> 22, whole >> 17 & 31);
    let (hour, minute, second) = (whole >> 12 & 31, whole >> 6 & 63, whole & 63);
    write!(
        out,
        "{:04}-{:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}",
        months / 13,
        months % 13
    )
    .ok()
}

pub fn packed_time(packed: i64, out: &mut String) -> Option<()> {
    let ((whole, micros), sign) = (split(packed), if packed < 0 { "-" } else { "" });
    write!(
        out,
        "{sign}{:02}:{:02}:{:02}.{micros:06}",
        whole >> 12 & 1023,
        whole >> 6 & 63,
        whole & 63
    )
    .ok()
}

fn split(packed: i64) -> (u64, u64) {
    (packed.unsigned_abs() >> FRACTION_BITS, packed.unsigned_abs() & ((1 << FRACTION_BITS) - 1))
}

fn fraction_width(scale: u8) -> Option<usize> {
    (scale <= 6).then(|| usize::from(scale.div_ceil(2)))
}
