//! The lenient JSON of job files. Messages give a line and column but never quote the file,
//! which holds passwords.

use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{JsonValue, ParseOptions};

use crate::{Diagnostics, Variables};

pub const MAX_FILE_BYTES: usize = 16 << 20;

/// DataX reads every scalar through its text, so `"2"` and `2` are the same.
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Json {
    Null,
    Scalar(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    /// Decodes a job file, substitutes its variables and parses it.
    pub fn from_file(bytes: &[u8], variables: &Variables, problems: &Diagnostics) -> Option<Self> {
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
        let text = variables.substitute(text.trim_start_matches('\u{feff}'), problems)?;
        let options = ParseOptions {
            // JSON5 would turn the `\d` of a regular expression into `d` in silence.
            allow_extended_string_escapes: false,
            ..ParseOptions::default()
        };
        match jsonc_parser::parse_to_value(&to_jsonc(&text), &options) {
            Ok(Some(value)) => return Some(value.into()),
            Ok(None) => problems.error("", "the file is empty; it must hold {\"job\": {...}}"),
            Err(error) => problems.error(
                format!("line {}, column {}", error.line_display(), error.column_display()),
                syntax_message(&error),
            ),
        }
        None
    }
}

pub(crate) fn too_large() -> String {
    format!(
        "the job is larger than the limit of {} MiB; use table ranges, or split it",
        MAX_FILE_BYTES >> 20
    )
}

fn syntax_message(error: &ParseError) -> String {
    let remedy = match error.kind() {
        ParseErrorKind::NestingDepthExceeded => "the limit is 512 levels",
        ParseErrorKind::String(_) => "close the string, and write a backslash in it as \\\\",
        _ => "check the quotes, commas and brackets here, and that each variable has a value",
    };
    format!("not valid JSON ({}); {remedy}", error.kind())
}

/// Characters that Java DataX lets a backslash precede, to no effect.
const NEEDLESS_ESCAPES: &str = "'\"#&()*,.@[]_~";

/// Rewrites what `jsonc_parser` lacks: `#` comments and needless escapes. Lines stay in place.
fn to_jsonc(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(['"', '\'', '/', '#']) {
        let (before, token) = rest.split_at(start);
        result.push_str(before);
        let line_end = || token.find('\n').unwrap_or(token.len());
        let copied = match token.as_bytes() {
            [b'#', ..] => {
                result.push_str("//");
                line_end()
            }
            [b'/', b'/', ..] => line_end(),
            [b'/', b'*', ..] => token[2..].find("*/").map_or(token.len(), |end| end + 4),
            [b'/', ..] => 1,
            _ => {
                rest = copy_string(token, &mut result);
                continue;
            }
        };
        result.push_str(&token[..copied]);
        rest = &token[copied..];
    }
    result + rest
}

/// Copies the quoted string that `text` starts with, and returns what follows it.
fn copy_string<'a>(text: &'a str, result: &mut String) -> &'a str {
    let mut chars = text.chars();
    let quote = chars.next();
    result.extend(quote);
    while let Some(c) = chars.next() {
        if c == '\\' {
            let escaped = chars.next();
            if escaped == quote || !escaped.is_some_and(|c| NEEDLESS_ESCAPES.contains(c)) {
                result.push('\\');
            }
            result.extend(escaped);
        } else {
            result.push(c);
            if Some(c) == quote {
                break;
            }
        }
    }
    chars.as_str()
}

impl From<JsonValue<'_>> for Json {
    fn from(value: JsonValue<'_>) -> Self {
        match value {
            JsonValue::Null => Self::Null,
            JsonValue::String(text) => Self::Scalar(text.into_owned()),
            JsonValue::Number(text) => Self::Scalar(text.to_owned()),
            JsonValue::Boolean(flag) => Self::Scalar(flag.to_string()),
            JsonValue::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            JsonValue::Object(members) => Self::Object(
                members.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            ),
        }
    }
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
