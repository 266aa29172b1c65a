//! The lenient JSON of job files. Messages give a line and column but never quote the file,
//! which holds passwords.

use crate::diagnostic::Diagnostics;
use crate::json::Json;
use crate::parser::{self, Repeats, SyntaxError};
use crate::pieces::{Piece, pieces};
use crate::quota::{MAX_FILE_BYTES, too_large};
use crate::variables::Variables;

impl Json {
    /// Decodes a job file, substitutes its variables and parses it.
    pub fn from_file(bytes: &[u8], variables: &Variables, problems: &Diagnostics) -> Option<Self> {
        Self::parse(
            &variables.substitute(Self::decode(bytes, problems)?, problems)?,
            Repeats::LastWins,
            problems,
        )
    }

    /// Decodes and parses a file in which `$` has no meaning, and no key may be dropped.
    pub fn from_file_without_variables(bytes: &[u8], problems: &Diagnostics) -> Option<Self> {
        Self::parse(Self::decode(bytes, problems)?, Repeats::Refused, problems)
    }

    fn decode<'a>(bytes: &'a [u8], problems: &Diagnostics) -> Option<&'a str> {
        if bytes.len() > MAX_FILE_BYTES {
            problems.error("", too_large());
            return None;
        }
        let text = std::str::from_utf8(bytes)
            .inspect_err(|error| {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                problems.error(format!("line {line}"), "the file is not UTF-8; save it as UTF-8");
            })
            .ok()?;
        Some(text.trim_start_matches('\u{feff}'))
    }

    fn parse(text: &str, repeats: Repeats, problems: &Diagnostics) -> Option<Self> {
        let text = to_jsonc(text);
        match parser::parse(&text, repeats) {
            Ok(Some(value)) => return Some(value),
            Ok(None) => problems.error("", "the file is empty; it must hold {\"job\": {...}}"),
            Err(SyntaxError { offset, message }) => {
                problems.error(line_and_column(&text, offset), message)
            }
        }
        None
    }
}

fn line_and_column(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}

/// Characters that Java DataX lets a backslash precede, to no effect.
const NEEDLESS_ESCAPES: &str = "'\"#&()*,.@[]_~";

/// Rewrites what `jsonc_parser` lacks: `#` comments, and needless and numeric escapes. Lines stay in place.
fn to_jsonc(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for (kind, piece) in pieces(text) {
        match kind {
            Piece::String => copy_string(piece, &mut result),
            Piece::Comment if piece.starts_with('#') => result.extend(["//", piece]),
            Piece::Comment | Piece::Other => result.push_str(piece),
        }
    }
    result
}

/// Copies a string literal, rewriting its escapes. `text` includes the quotes.
fn copy_string(text: &str, result: &mut String) {
    let mut chars = text.chars();
    let quote = chars.next();
    result.extend(quote);
    while let Some(c) = chars.next() {
        if c == '\\'
            && let Some((code, rest)) = numeric_escape(chars.as_str())
        {
            result.push_str(&format!("\\u{code:04x}"));
            chars = rest.chars();
        } else if c == '\\' {
            let escaped = chars.next();
            if escaped == quote || !escaped.is_some_and(|c| NEEDLESS_ESCAPES.contains(c)) {
                result.push('\\');
            }
            result.extend(escaped);
        } else {
            result.push(c);
        }
    }
}

/// The character that `\x01` or `\001` stands for, and what follows it. `text` lacks the backslash.
fn numeric_escape(text: &str) -> Option<(u32, &str)> {
    let (radix, lengths, digits) = match text.strip_prefix('x') {
        Some(digits) => (16, 2..=2, digits),
        None => (8, 1..=3, text),
    };
    let length = digits.chars().take(*lengths.end()).take_while(|c| c.is_digit(radix)).count();
    let code = u32::from_str_radix(&digits[..length], radix).ok()?;
    lengths.contains(&length).then(|| (code, &digits[length..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: impl AsRef<[u8]>) -> Result<Json, String> {
        let problems = Diagnostics::default();
        Json::from_file(bytes.as_ref(), &Variables::default(), &problems)
            .ok_or_else(|| problems.take()[0].to_string())
    }

    #[test]
    fn forms_that_people_type_equal_the_clean_one() {
        let clean = parse(r#"{"a": ["it's # //", 1.50], "b": true}"#).unwrap();
        for text in [
            "\u{feff}{\r\n\"a\": [\"it's # //\", 1.50,],\r\n\"b\": true,}\r\n",
            "// it's\n{a: ['it\\'s # //', /* it's\n */ '1.50'] b: 'true' // end\n} /* done */",
            "# it's\n{\"a\": [\"it\\'s \\# //\", # \"\n 1.50], \"b\": 0, \"b\": true}",
        ] {
            assert_eq!(parse(text), Ok(clean.clone()), "{text}");
        }
    }

    #[test]
    fn numeric_escapes_give_their_character() {
        let expected = parse(r#"["\u0001", "\u0001", "\u00018", "\\001", "|a"]"#);
        assert_eq!(parse(r#"["\x01", "\001", "\18", "\\001", "\x7ca"]"#), expected);
        assert!(expected.is_ok() && parse(r#"["\x1"]"#).is_err());
    }

    #[test]
    fn errors_name_the_place_and_quote_nothing() {
        let error = parse("{\n  \"password\": hunter2\n}").unwrap_err();
        assert!(error.starts_with("line 2, column 15: not valid JSON"), "{error}");
        assert!(!error.contains("hunter2"));
        assert!(parse(r#"{"a": "\d"}"#).unwrap_err().contains("backslash"));
        assert!(parse("{} {}").is_err());
        assert!(parse(" ").unwrap_err().contains("empty"));
        assert_eq!(
            parse(b"{\n\"\xd6\xd0\"}"),
            Err("line 2: the file is not UTF-8; save it as UTF-8".into())
        );
    }

    #[test]
    fn input_past_a_limit_is_refused() {
        assert!(parse("[".repeat(100_000)).unwrap_err().contains("512 levels"));
        assert!(parse(" ".repeat(MAX_FILE_BYTES + 1)).unwrap_err().contains("16 MiB"));
    }
}
