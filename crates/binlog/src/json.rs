//! MySQL's binary JSON, printed as the server prints it. A copy carries that text, so a follower
//! must arrive at the same.

use std::fmt::Write;

use base64::Engine;
use datax_mysql_client::json::{MAX_DEPTH, print_double};

use crate::cursor::Cursor;
use crate::{decimal, temporal};

/// In a sound document no two values share bytes, so its text cannot outgrow it by more.
const MAX_GROWTH: usize = 8;

struct Printer {
    text: String,
    max_length: usize,
    marks_doubles: bool,
}

/// The document as text. From MySQL 8 on, the server `marks_doubles` that are whole with `.0`.
pub fn to_text(document: &[u8], marks_doubles: bool) -> Option<String> {
    let Some((&kind, data)) = document.split_first() else { return Some("null".to_owned()) };
    let mut printer = Printer {
        text: String::new(),
        max_length: 64 + MAX_GROWTH * document.len(),
        marks_doubles,
    };
    printer.value(kind, Cursor(data), 0).map(|()| printer.text)
}

impl Printer {
    fn value(&mut self, kind: u8, mut data: Cursor<'_>, depth: usize) -> Option<()> {
        let out = &mut self.text;
        match kind {
            _ if depth > MAX_DEPTH || out.len() > self.max_length => None,
            0..=3 => {
                self.container(kind < 2, if kind.is_multiple_of(2) { 2 } else { 4 }, data, depth)
            }
            4 => out.write_str(["null", "true", "false"].get(usize::from(data.byte()?))?).ok(),
            5 | 7 | 9 => write!(out, "{}", data.signed(1 << ((kind - 3) / 2))?).ok(),
            6 | 8 | 10 => write!(out, "{}", data.little_endian(1 << ((kind - 4) / 2))?).ok(),
            11 => print_double(f64::from_bits(data.little_endian(8)?), self.marks_doubles, out),
            12 => self.string(sized(&mut data)?),
            15 => opaque(data.byte()?, Cursor(sized(&mut data)?), out),
            _ => None,
        }
    }

    /// The container's counts and offsets have that `width`.
    fn container(
        &mut self,
        is_object: bool,
        width: usize,
        whole: Cursor<'_>,
        depth: usize,
    ) -> Option<()> {
        let mut values = whole;
        let count = values.little_endian(width)? as usize;
        values.bytes(width)?;
        let mut keys = Cursor(values.bytes(if is_object { count * (width + 2) } else { 0 })?);
        let from = |offset: u64| whole.0.get(offset as usize..).map(Cursor);
        self.text.push(if is_object { '{' } else { '[' });
        for index in 0..count {
            self.text.push_str(if index > 0 { ", " } else { "" });
            if is_object {
                let mut key = from(keys.little_endian(width)?)?;
                self.string(key.bytes(keys.little_endian(2)? as usize)?)?;
                self.text.push_str(": ");
            }
            let (kind, mut entry) = (values.byte()?, Cursor(values.bytes(width)?));
            let is_inline = matches!((kind, width), (4..=6, _) | (7 | 8, 4));
            self.value(
                kind,
                if is_inline { entry } else { from(entry.little_endian(width)?)? },
                depth + 1,
            )?;
        }
        self.text.write_char(if is_object { '}' } else { ']' }).ok()
    }

    fn string(&mut self, bytes: &[u8]) -> Option<()> {
        self.text.write_str(&serde_json::to_string(str::from_utf8(bytes).ok()?).ok()?).ok()
    }
}

/// A value of an SQL type that JSON lacks.
fn opaque(column_type: u8, mut data: Cursor<'_>, out: &mut String) -> Option<()> {
    let text = match column_type {
        246 => {
            let (precision, scale) = (data.byte()?, data.byte()?);
            return decimal::write(&mut data, precision, scale, out);
        }
        7 | 10 | 12 => {
            let text = temporal::packed_datetime(data.signed(8)?)?.to_ascii();
            String::from_utf8_lossy(if column_type == 10 { &text[..10] } else { &text })
                .into_owned()
        }
        11 => match temporal::packed_time(data.signed(8)?) {
            time if time.0 % 1_000_000 == 0 => format!("{time}.000000"),
            time => time.to_string(),
        },
        _ => {
            let encoded = base64::engine::general_purpose::STANDARD.encode(data.0);
            let lines: Vec<_> =
                encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
            format!("base64:type{column_type}:{}", lines.join("\\n"))
        }
    };
    write!(out, "\"{text}\"").ok()
}

/// Bytes after their length, of which each byte holds seven bits.
fn sized<'a>(data: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = data.byte()?;
        length |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return data.bytes(length);
        }
    }
    None
}
