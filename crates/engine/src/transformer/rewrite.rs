//! dx_substr, dx_pad, dx_replace and dx_digest. Positions are UTF-16 units, as in Java, but one
//! that falls inside a character moves to its end.

use md5::{Digest, Md5};
use sha1::Sha1;

/// Keeps a mistyped length from exhausting memory.
const LONGEST_PAD: i32 = 16 << 20;

pub enum Rewrite {
    Substr { start: i32, length: i32 },
    Pad { left: bool, length: usize, pad: String },
    Replace { start: i32, length: i32, text: String },
    Digest { md5: bool, upper: bool },
}

impl Rewrite {
    pub fn new(name: &str, paras: &[&str]) -> Result<Self, String> {
        let number = |text: &str| {
            text.trim().parse::<i32>().map_err(|_| format!("\"{text}\" must be a whole number"))
        };
        Ok(match (name, paras) {
            ("dx_substr", [start, length]) => {
                Self::Substr { start: number(start)?, length: number(length)? }
            }
            ("dx_substr", _) => return Err("paras must be [start, length]".to_owned()),
            ("dx_pad", [side, length, pad]) => Self::Pad {
                left: is_first(side, "l", "r")?,
                length: match number(length)? {
                    length @ 0..=LONGEST_PAD => length as usize,
                    _ => return Err(format!("the length must be from 0 to {LONGEST_PAD}")),
                },
                pad: (*pad).to_owned(),
            },
            ("dx_pad", _) => return Err("paras must be [l or r, length, pad]".to_owned()),
            ("dx_replace", [start, length, text]) => Self::Replace {
                start: number(start)?,
                length: number(length)?,
                text: (*text).to_owned(),
            },
            ("dx_replace", _) => return Err("paras must be [start, length, text]".to_owned()),
            (_, [algorithm, case]) => Self::Digest {
                md5: is_first(algorithm, "md5", "sha1")?,
                upper: is_first(case, "toUpperCase", "toLowerCase")?,
            },
            _ => return Err("paras must be [md5 or sha1, toUpperCase or toLowerCase]".to_owned()),
        })
    }

    /// About the most bytes that the rewrite adds to a value.
    pub fn added_bytes(&self) -> usize {
        match self {
            Self::Pad { length, pad, .. } => length * if pad.is_ascii() { 1 } else { 3 },
            Self::Replace { text, .. } => text.len(),
            Self::Substr { .. } | Self::Digest { .. } => 0,
        }
    }

    pub fn apply(&self, input: Option<&str>) -> Result<Option<String>, String> {
        let value = input.unwrap_or_default();
        Ok(Some(match self {
            Self::Substr { .. } | Self::Replace { .. } if input.is_none() => return Ok(None),
            Self::Substr { start, length } => cut(value, *start, *length)?.1.to_owned(),
            Self::Replace { start, length, text } => {
                let (head, _, tail) = cut(value, *start, *length)?;
                [head, text, tail].concat()
            }
            Self::Pad { left, length, pad } => {
                match length.saturating_sub(value.encode_utf16().count()) {
                    0 => value[..byte_at(value, *length)].to_owned(),
                    _ if pad.is_empty() => return Err("the pad is empty".to_owned()),
                    missing => {
                        let filler = pad.repeat(missing.div_ceil(pad.encode_utf16().count()));
                        let filler = &filler[..byte_at(&filler, missing)];
                        if *left { [filler, value] } else { [value, filler] }.concat()
                    }
                }
            }
            Self::Digest { md5, upper } => {
                let digest =
                    if *md5 { Md5::digest(value).to_vec() } else { Sha1::digest(value).to_vec() };
                if *upper { hex::encode_upper(digest) } else { hex::encode(digest) }
            }
        }))
    }
}

fn is_first(written: &str, first: &str, second: &str) -> Result<bool, String> {
    let is = |choice: &str| written.trim().eq_ignore_ascii_case(choice);
    if is(first) || is(second) {
        Ok(is(first))
    } else {
        Err(format!("\"{written}\" must be {first} or {second}"))
    }
}

/// The text before a span, the span clipped at the end, and the text after it.
fn cut(text: &str, start: i32, length: i32) -> Result<(&str, &str, &str), String> {
    let (Ok(start), Ok(length)) = (usize::try_from(start), usize::try_from(length)) else {
        return Err("the start and the length must not be negative".to_owned());
    };
    if start > text.encode_utf16().count() {
        return Err(format!("the start, {start}, is past the end of the value"));
    }
    let (from, to) = (byte_at(text, start), byte_at(text, start + length));
    Ok((&text[..from], &text[from..to], &text[to..]))
}

fn byte_at(text: &str, units: usize) -> usize {
    let mut passed = 0;
    for (at, c) in text.char_indices() {
        if passed >= units {
            return at;
        }
        passed += c.len_utf16();
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(name: &str, paras: &[&str], text: &str) -> Result<String, String> {
        Rewrite::new(name, paras)?.apply(Some(text)).map(Option::unwrap)
    }

    #[test]
    fn no_cut_splits_a_character() {
        assert_eq!(apply("dx_substr", &["2", "1"], "😀ab").unwrap(), "a");
        assert_eq!(apply("dx_replace", &["1", "2", "*"], "😀ab").unwrap(), "😀*b");
        assert_eq!(apply("dx_pad", &["r", "1", "x"], "😀ab").unwrap(), "😀");
        assert_eq!(apply("dx_pad", &["l", "4", "😀"], "a").unwrap(), "😀😀a");
    }

    #[test]
    fn any_case_names_the_right_digest() {
        assert_eq!(
            apply("dx_digest", &["MD5", "TOUPPERCASE"], "").unwrap(),
            "D41D8CD98F00B204E9800998ECF8427E"
        );
    }

    #[test]
    fn impossible_requests_are_refused() {
        assert!(apply("dx_pad", &["l", "4", ""], "a").is_err());
        assert_eq!(apply("dx_pad", &["l", "1", ""], "ab").unwrap(), "a");
        assert!(apply("dx_substr", &["-1", "1"], "a").is_err());
        assert!(apply("dx_substr", &["1"], "a").is_err());
    }
}
