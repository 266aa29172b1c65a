//! Writing a JSON document so that it prints as its text does.
//!
//! MySQL parses every number with a fraction into a double, and before version 9 not always the
//! nearest. An SQL literal is exact, so a document with such a number is built by an expression.

use std::borrow::Cow;
use std::fmt::Write;

use crate::sql::utf8_literal;

/// The server's own limit.
pub const MAX_DEPTH: usize = 100;
/// No expression is longer than its document by more than this factor.
pub const MAX_GROWTH: usize = 16;
/// The caller decides how a longer text gets into the statement.
const LONGEST_LITERAL: usize = 4 << 10;
/// A decimal literal has at most nine groups of nine digits, none of them across its point.
const DECIMAL_GROUPS: usize = 9;
/// Digits below this and a power of ten up to 22 are exact doubles, so any parser gets their quotient right.
const EXACT_DIGITS: u64 = 1 << 53;

/// A server's parser of JSON text.
#[derive(Clone, Copy)]
pub struct JsonParser {
    /// From MySQL 8 on, a whole double prints with `.0`.
    pub marks_doubles: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Number {
    Integer,
    /// The parser gives the same double.
    Double,
    /// The parser may give a neighbour.
    DelicateDouble,
    /// No integer or double prints in this way.
    Decimal,
}

enum Part<'a> {
    Sql(&'a str),
    Text(Cow<'a, str>),
}

/// An array or object that has begun.
struct Container {
    start: usize,
    first_part: usize,
    has_altered_number: bool,
}

impl JsonParser {
    /// Whether the parsed document could print one of its numbers otherwise.
    pub fn alters(self, document: &[u8]) -> bool {
        let mut at = 0;
        while let Some(byte) = document.get(at) {
            let start = at;
            at = match byte {
                b'"' => string_end(document, at),
                b'-' | b'0'..=b'9' => number_end(document, at),
                _ => at + 1,
            };
            if matches!(byte, b'-' | b'0'..=b'9') && self.number(&document[start..at]).is_altered()
            {
                return true;
            }
        }
        false
    }

    /// The SQL for a document that it [`alters`](Self::alters). `None` for any other, and for text
    /// that the server will refuse. `long_text` gives the SQL for a long utf8mb4 string.
    pub fn expression(
        self,
        document: &[u8],
        mut long_text: impl FnMut(&str) -> String,
    ) -> Result<Option<String>, &'static str> {
        let text = Some(document).filter(|document| self.alters(document));
        let text = text.and_then(|document| str::from_utf8(document).ok());
        let text = text.filter(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        let Some((parts, fits)) = text.and_then(|text| self.parts(text)) else { return Ok(None) };
        if !fits {
            return Err("a number in the document has more digits than MySQL's JSON can keep");
        }
        let mut sql = String::with_capacity(document.len() * 2);
        for part in parts {
            match part {
                Part::Sql(text) => sql.push_str(text),
                Part::Text(text) if text.len() > LONGEST_LITERAL => sql.push_str(&long_text(&text)),
                Part::Text(text) if text.contains(|c| c < ' ' || c == '\'' || c == '\\') => {
                    sql.push_str(&utf8_literal(&text))
                }
                Part::Text(text) => sql.extend(["_utf8mb4'", &text, "'"]),
            }
        }
        Ok(Some(sql))
    }

    /// The parts of a valid document, and whether a literal can hold each of its numbers.
    fn parts(self, text: &str) -> Option<(Vec<Part<'_>>, bool)> {
        let (bytes, mut at, mut fits) = (text.as_bytes(), 0, true);
        let (mut parts, mut open) = (vec![Part::Sql("CAST(")], Vec::<Container>::new());
        while let Some(&byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'[' | b'{' if open.len() == MAX_DEPTH => return None,
                b'[' | b'{' => {
                    open.push(Container {
                        start,
                        first_part: parts.len(),
                        has_altered_number: false,
                    });
                    parts.push(Part::Sql(if byte == b'[' {
                        "JSON_ARRAY("
                    } else {
                        "JSON_OBJECT("
                    }));
                }
                b']' | b'}' => {
                    let closed = open.pop()?;
                    if !closed.has_altered_number {
                        parts.truncate(closed.first_part);
                        let whole = Part::Text(text[closed.start..at].into());
                        parts.extend([Part::Sql("CAST("), whole, Part::Sql(" AS JSON")]);
                    } else if let Some(outer) = open.last_mut() {
                        outer.has_altered_number = true;
                    }
                    parts.push(Part::Sql(")"));
                }
                b',' | b':' => parts.push(Part::Sql(",")),
                b'"' => {
                    at = string_end(bytes, start);
                    parts.push(Part::Text(match &text[start + 1..at - 1] {
                        plain if !plain.contains('\\') => plain.into(),
                        _ => serde_json::from_str::<String>(&text[start..at]).ok()?.into(),
                    }));
                }
                b't' | b'f' | b'n' => {
                    at = start + if byte == b'f' { 5 } else { 4 };
                    parts.push(Part::Sql(&text[start..at]));
                }
                b'-' | b'0'..=b'9' => {
                    at = number_end(bytes, start);
                    let (digits, number) = (&text[start..at], self.number(&bytes[start..at]));
                    parts.push(Part::Sql(digits));
                    match number {
                        Number::Integer => {}
                        Number::Decimal => {
                            let sides = digits.trim_start_matches('-').split('.');
                            fits &= sides.map(|side| side.len().div_ceil(9)).sum::<usize>()
                                <= DECIMAL_GROUPS
                        }
                        _ if !digits.parse().is_ok_and(f64::is_finite) => return None,
                        _ if digits.contains(['e', 'E']) => {}
                        _ => parts.push(Part::Sql("e0")),
                    }
                    if let Some(container) = open.last_mut() {
                        container.has_altered_number |= number.is_altered();
                    }
                }
                _ => {}
            }
        }
        parts.push(Part::Sql(" AS JSON)"));
        Some((parts, fits))
    }

    #[inline]
    fn number(self, text: &[u8]) -> Number {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        match &unsigned[whole..] {
            [] if whole <= 18 && text != b"-0" => Number::Integer,
            [b'.', fraction @ .., b'1'..=b'9']
                if unsigned.len() <= 16 && fraction.iter().all(u8::is_ascii_digit) =>
            {
                Number::Double
            }
            [b'.', _, .., b'0'] if !unsigned.iter().any(|byte| matches!(byte, b'e' | b'E')) => {
                Number::Decimal
            }
            _ => self.unusual_number(str::from_utf8(text).unwrap_or_default()),
        }
    }

    fn unusual_number(self, text: &str) -> Number {
        if text == "-0" {
            return if self.marks_doubles { Number::Integer } else { Number::DelicateDouble };
        } else if text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok() {
            return Number::Integer;
        }
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let mut printed = String::new();
        text.parse().ok().and_then(|number| print_double(number, self.marks_doubles, &mut printed));
        // A decimal has no negative zero.
        if digits == text && printed != text && text != "-0.0" {
            return Number::Decimal;
        }
        let scale = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let is_exact = digits.replace(['-', '.'], "").parse().is_ok_and(|n: u64| n < EXACT_DIGITS)
            && exponent
                .parse()
                .is_ok_and(|exponent: i16| (i64::from(exponent) - scale as i64).abs() <= 22);
        if is_exact { Number::Double } else { Number::DelicateDouble }
    }
}

impl Number {
    fn is_altered(self) -> bool {
        matches!(self, Self::DelicateDouble | Self::Decimal)
    }
}

/// Prints a double as a server does in a document.
pub fn print_double(number: f64, marks_doubles: bool, out: &mut String) -> Option<()> {
    // Of two shortest texts, this takes the even one as the server does, and `format!` does not.
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format(Some(number.abs()).filter(|number| number.is_finite())?);
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let from_first = all.trim_start_matches('0');
    let (digits, point) = match from_first.trim_end_matches('0') {
        "" => ("0", 1),
        digits => (
            digits,
            exponent.parse::<isize>().ok()? + from_first.len() as isize - fraction.len() as isize,
        ),
    };
    let (count, places) = (digits.len() as isize, point.unsigned_abs());
    out.push_str(if number.is_sign_negative() { "-" } else { "" });
    if point < -14 || point > 15 && count <= point {
        let dot = if count > 1 { "." } else { "" };
        write!(out, "{}{dot}{}e{}", &digits[..1], &digits[1..], point - 1).ok()
    } else if point <= 0 {
        write!(out, "0.{}{digits}", "0".repeat(places)).ok()
    } else if point < count {
        write!(out, "{}.{}", &digits[..places], &digits[places..]).ok()
    } else {
        write!(out, "{digits:0<places$}{}", if marks_doubles { ".0" } else { "" }).ok()
    }
}

/// False if no number in the document can have too many digits for [`JsonParser::expression`].
pub fn may_have_long_number(document: &[u8]) -> bool {
    let mut runs = document.split(|byte| !matches!(byte, b'0'..=b'9' | b'.'));
    runs.any(|run| run.len() > (DECIMAL_GROUPS - 1) * 9)
}

/// The first key that an object has twice. A server's parser keeps only one of its values.
pub fn repeated_key(document: &[u8]) -> Option<String> {
    let (mut keys, mut starts) = (Vec::<Cow<'_, [u8]>>::new(), Vec::new());
    let (mut at, mut string) = (0, &document[..0]);
    while let Some(byte) = document.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                at = string_end(document, start);
                string = &document[start..at];
            }
            b':' if string.contains(&b'\\') => {
                let plain = serde_json::from_slice::<String>(string).ok()?;
                keys.push(format!("\"{plain}\"").into_bytes().into());
            }
            b':' => keys.push(string.into()),
            b'{' => starts.push(keys.len()),
            b'}' => {
                let first = starts.pop()?;
                keys[first..].sort_unstable();
                if let Some(twins) = keys[first..].windows(2).find(|pair| pair[0] == pair[1]) {
                    return Some(String::from_utf8_lossy(&twins[0]).into_owned());
                }
                keys.truncate(first);
            }
            _ => {}
        }
    }
    None
}

/// The place after the string that begins at `start`.
#[inline]
fn string_end(document: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = document.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if document[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    document.len()
}

#[inline]
fn number_end(document: &[u8], start: usize) -> usize {
    let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    start + document[start..].iter().take_while(is_part).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARSER: JsonParser = JsonParser { marks_doubles: true };

    #[test]
    fn ordinary_documents_stay_text() {
        let document =
            r#"{"1.10": ["\"1.10", 1.0, -0.0, 19.99, 1e20, 18446744073709551615, true]}"#;
        assert!(!PARSER.alters(document.as_bytes()));
    }

    #[test]
    fn a_key_is_repeated_only_within_one_object() {
        let key = |document: &str| repeated_key(document.as_bytes());
        assert_eq!(key(r#"{"a": {"a": "a", "b": ":"}, "b": [{"a": 1}, {"a": "\"a\":"}]}"#), None);
        assert_eq!(key(r#"[{"x": {"é": 1, "b": {}, "\u00e9": 2}}]"#).unwrap(), "\"é\"");
        assert_eq!(key(r#"}{"a": 1, "a"#), None);
    }

    #[test]
    fn doubles_print_as_on_a_server() {
        let texts = "0.0 -0.0 1.5 -100.0 0.001 0.000000000000001 1e-16 100000000000000.0 1e15 -1.25e300 \
            1234567890123456.8 277976849375271.12 5e-324";
        for text in texts.split(' ') {
            let mut printed = String::new();
            print_double(text.parse().unwrap(), true, &mut printed);
            assert_eq!(printed, text);
        }
    }

    #[test]
    fn only_the_way_to_an_altered_number_is_spelt_out() {
        let sql = PARSER.expression(br#"{"a": [1.10, 0.5], "b": [2]}"#, utf8_literal);
        assert_eq!(
            sql.unwrap().unwrap(),
            "CAST(JSON_OBJECT(_utf8mb4'a',JSON_ARRAY(1.10,0.5e0),_utf8mb4'b',CAST(_utf8mb4'[2]' AS JSON)) AS JSON)"
        );
    }

    #[test]
    fn any_text_gives_one_expression_of_bounded_size_or_none() {
        let pieces =
            ["[", "]", "{", "}", ",", ":", "\"", "\"'\"", "\\", "1.10", "-", "e", "[]", "é"];
        let (mut random, mut built) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let inside = (0..random.usize(..6)).filter_map(|_| random.choice(pieces));
            let document = format!("[1.10,{}]", inside.collect::<String>());
            if let Ok(Some(sql)) = PARSER.expression(document.as_bytes(), utf8_literal) {
                let tokens = crate::sql::Sql::parse(sql.as_bytes());
                assert_eq!(tokens.parentheses(0), Some(1..tokens.0.len()), "{sql}");
                assert!(sql.len() <= document.len() * MAX_GROWTH, "{sql}");
                built += 1;
            }
        }
        assert!(built > 1000, "{built}");
    }
}
