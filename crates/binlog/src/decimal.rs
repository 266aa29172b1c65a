//! The server's binary form of a DECIMAL: nine digits in every four bytes.

use std::fmt::Write;

use crate::cursor::Cursor;

const BYTES_FOR_DIGITS: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

pub fn write(data: &mut Cursor<'_>, precision: u8, scale: u8, out: &mut String) -> Option<()> {
    let (whole, scale) = (usize::from(precision.checked_sub(scale)?), usize::from(scale));
    let is_negative = data.0.first()? & 0x80 == 0;
    let mut is_first = true;
    let mut group = |digits: usize| {
        let width = BYTES_FOR_DIGITS[digits];
        let sign_bit = if std::mem::take(&mut is_first) { 1 << (8 * width - 1) } else { 0 };
        let inversion = if is_negative { (1 << (8 * width)) - 1 } else { 0 };
        Some(data.big_endian(width)? ^ sign_bit ^ inversion)
    };
    out.push_str(if is_negative { "-" } else { "" });
    let start = out.len();
    for digits in std::iter::once(whole % 9)
        .chain(std::iter::repeat_n(9, whole / 9))
        .filter(|&digits| digits > 0)
    {
        match group(digits)? {
            number if out.len() > start => write!(out, "{number:09}").ok()?,
            0 => {}
            number => out.push_str(itoa::Buffer::new().format(number)),
        }
    }
    out.push_str(if out.len() == start { "0" } else { "" });
    out.push_str(if scale > 0 { "." } else { "" });
    for digits in std::iter::repeat_n(9, scale / 9).chain([scale % 9]).filter(|&digits| digits > 0)
    {
        write!(out, "{:0digits$}", group(digits)?).ok()?;
    }
    Some(())
}
