//! `-Dname=value` variables, substituted once into the raw text of a job.

use std::collections::HashMap;

use crate::diagnostic::Diagnostics;
use crate::pieces::{Piece, pieces};
use crate::quota::MAX_FILE_BYTES;
use crate::secrets::{assigns_password, ends_in_password_name};

/// JSON's own way to write `$`. No variable starts there, in Java DataX either.
const LITERAL_DOLLAR: &str = "\\u0024";
/// How far around a variable the rest of a password is looked for.
const NEARBY_BYTES: usize = 200;

#[derive(Default, Clone)]
pub struct Variables(HashMap<String, String>);

impl Variables {
    /// Defines a variable from a `-Dname=value` word; returns false for any other word.
    pub fn define(&mut self, word: &str) -> bool {
        let Some(definition) = word.strip_prefix("-D") else { return false };
        let (name, value) = definition.split_once('=').unwrap_or((definition, ""));
        self.0.insert(name.to_owned(), value.to_owned());
        true
    }

    /// Replaces `${name}` and `$name` outside comments. An unset variable is an error, unless it may
    /// be ordinary text or part of a password. A blank one counts as unset, as in Java: it is what a
    /// script passes when its own variable is unset.
    pub fn substitute(&self, text: &str, problems: &Diagnostics) -> Option<String> {
        let (mut result, mut line) = (String::with_capacity(text.len()), 1);
        let mut key = "";
        for (kind, piece) in pieces(text) {
            let mut copied = 0;
            for (start, name, end) in references(if kind == Piece::Comment { "" } else { piece }) {
                line += piece[copied..start].matches('\n').count();
                result.push_str(&piece[copied..start]);
                copied = end;
                let (before, written, after) = (&piece[..start], &piece[start..end], &piece[end..]);
                let needs_value = || {
                    is_meant_as_variable(before, written)
                        && !(kind == Piece::String && is_in_password(key, before, after))
                };
                let name = unescape(name);
                let value = self.0.get(&name).filter(|value| !value.trim().is_empty());
                result.push_str(value.map_or(written, String::as_str));
                if value.is_none() && needs_value() {
                    problems.error(
                        format!("line {line}"),
                        format_args!(
                            "{written} is unset or blank; give it a value with -p \"-D{name}=...\", or if it is \
                             no variable, write its $ as {LITERAL_DOLLAR}"
                        ),
                    );
                }
                if result.len() > MAX_FILE_BYTES {
                    break;
                }
            }
            result.push_str(&piece[copied..]);
            if result.len() > MAX_FILE_BYTES {
                problems.error(format!("line {line}"), crate::quota::too_large());
                return None;
            }
            line += piece[copied..].matches('\n').count();
            let word = piece.trim_matches(|c: char| c.is_whitespace() || ":\"'".contains(c));
            if kind != Piece::Comment && (kind == Piece::String || !word.is_empty()) {
                key = word;
            }
        }
        Some(result)
    }
}

/// Rewrites strict JSON, so that no text of its strings is taken for a variable when it is read as a job.
pub fn escape_variables(json: &str) -> String {
    let (mut result, mut copied) = (String::with_capacity(json.len()), 0);
    for (start, ..) in references(json) {
        result.extend([&json[copied..start], LITERAL_DOLLAR]);
        copied = start + 1;
    }
    result + &json[copied..]
}

/// The start, name and end of each variable reference in `text`.
fn references(text: &str) -> impl Iterator<Item = (usize, &str, usize)> {
    text.match_indices('$').filter_map(|(start, _)| {
        reference(&text[start..]).map(|(name, length)| (start, name, start + length))
    })
}

/// The name and written length of the variable reference that `text` starts with.
pub(crate) fn reference(text: &str) -> Option<(&str, usize)> {
    let body = text.strip_prefix('$')?;
    let (name, marks) = match body.strip_prefix('{') {
        // A scheduler's own names have dots, dashes and more.
        Some(body) => {
            let (name, after) = {
                let mut marks = body.match_indices(|c| "{}$\"'\\\n".contains(c));
                body.split_at(marks.find(|&(at, _)| escaped_unit(&body[at..]).is_none())?.0)
            };
            (after.starts_with('}').then_some(name)?, "${}")
        }
        None => (body.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?, "$"),
    };
    (!name.is_empty()).then_some((name, name.len() + marks.len()))
}

/// The UTF-16 unit of the JSON escape that `text` starts with. Many programs write all that is not
/// ASCII in this way.
fn escaped_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4)?;
    u16::from_str_radix(digits, 16).ok().filter(|&unit| unit > 0x7f)
}

fn unescape(name: &str) -> String {
    let (mut units, mut rest) = (Vec::new(), name);
    while let Some((plain, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        units.extend(plain.encode_utf16().chain(escaped_unit(escape)));
        rest = escape.get("\\u0000".len()..).unwrap_or_default();
    }
    String::from_utf16_lossy(&units) + rest
}

/// `a$b` is a name in MySQL, and `$5` is a price or a group of a regular expression.
fn is_meant_as_variable(before: &str, written: &str) -> bool {
    let follows_escape = before
        .strip_suffix(['n', 'r', 't'])
        .is_some_and(|rest| (rest.len() - rest.trim_end_matches('\\').len()) % 2 == 1);
    let is_inside_word =
        before.ends_with(|c: char| c.is_alphanumeric() || "_$".contains(c)) && !follows_escape;
    written.starts_with("${")
        || !is_inside_word && !written[1..].starts_with(|c: char| c.is_ascii_digit())
}

/// Whether a password holds the place between `before` and `after`, in the string after `key`.
fn is_in_password(key: &str, before: &str, after: &str) -> bool {
    let is_url = before[..before.floor_char_boundary(NEARBY_BYTES)].contains("://");
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(NEARBY_BYTES))..];
    let after = &after[..after.floor_char_boundary(NEARBY_BYTES)];
    let ends_parameter = |c: char| c == '&' || !is_url && (c.is_whitespace() || c == '\'');
    let is_in_login = before.split_once("://").is_some_and(|(_, login)| {
        login.contains(':')
            && !login.contains(['/', '@'])
            && after.split('?').take(1).any(|rest| rest.contains('@'))
    });
    ends_in_password_name(key)
        || is_in_login
        || before.rsplit(ends_parameter).next().is_some_and(assigns_password)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn substitute(words: &[&str], text: &str) -> (String, Vec<String>) {
        let mut variables = Variables::default();
        assert!(words.iter().all(|word| variables.define(word)));
        let problems = Diagnostics::default();
        let result = variables.substitute(text, &problems).unwrap();
        (result, problems.take().iter().map(ToString::to_string).collect())
    }

    #[test]
    fn a_name_never_rewrites_a_longer_one() {
        assert_eq!(
            substitute(&["-Dt=5", "-Dtable=6"], "$t $table ${t}able $tab").0,
            "5 6 5able $tab"
        );
    }

    #[test]
    fn a_bare_reference_keeps_the_brace_after_it() {
        assert_eq!(substitute(&["-Dn=2"], r#"{"channel":$n}"#).0, r#"{"channel":2}"#);
    }

    #[test]
    fn values_are_not_expanded_again() {
        assert_eq!(substitute(&["-Da=$b=c", "-Db=x"], "${a}").0, "$b=c");
    }

    #[test]
    fn what_is_no_variable_stays() {
        let text =
            "'$ $$ $.a $[0] ${a ${} 价$格$ t$b 价$b $$b $5 ^x$|y' // ${a} $b\n/* $b */ # ${b}";
        assert_eq!(substitute(&["-Da=1", "-D=3"], text), (text.to_owned(), vec![]));
    }

    #[test]
    fn a_name_in_braces_may_have_dots() {
        assert_eq!(substitute(&["-Da=1", "-Da.b=2"], "${a.b} $a.b").0, "2 1.b");
    }

    #[test]
    fn an_unset_variable_is_an_error_with_its_line() {
        for written in
            ["${day}", "t_${day}", "'$day'", "a=$day", "\\n$day", "${biz.day}", "${日期}", "$blank"]
        {
            let text = format!("/* a\n */ {{\"password\": \"\",\n\"where\": \"{written}\"}}");
            let (_, errors) = substitute(&["-Dblank= "], &text);
            assert!(matches!(&errors[..], [error] if error.starts_with("line 3: $")), "{written}");
        }
        for text in [
            r#""where": "password = '$day'""#,
            r#""jdbcUrl": "jdbc:mysql://h/d?password=a&user=$day""#,
            r#""jdbcUrl": "jdbc:mysql://h:$port/d?user=a@b""#,
            r#""column": ["password", "$day"]"#,
        ] {
            assert_eq!(substitute(&[], text).1.len(), 1, "{text}");
        }
    }

    #[test]
    fn a_name_may_be_written_in_escapes() {
        let text = r#""${\u65e5_\u671f}""#;
        assert_eq!(substitute(&["-D日_期=1"], text), ("\"1\"".to_owned(), vec![]));
        assert!(substitute(&[], text).1[0].contains("-D日_期="));
    }

    #[test]
    fn no_part_of_a_password_is_named() {
        for text in [
            r#""password": "it's \"$a ${b}""#,
            "{password /* of app */ :\n '$a'}",
            r#""jdbcUrl": "jdbc:mysql://h/d?keyStorePassword=x= $a""#,
            r#""jdbcUrl": "jdbc:mysql://u:$a@h/d""#,
        ] {
            assert_eq!(substitute(&[], text), (text.to_owned(), vec![]));
        }
    }

    #[test]
    fn escaped_text_holds_no_variable() {
        let escaped = escape_variables(r#"["${a} $b \\$a $.c"]"#);
        assert_eq!(escaped, r#"["\u0024{a} \u0024b \\\u0024a $.c"]"#);
        assert_eq!(substitute(&["-Da=1"], &escaped), (escaped, vec![]));
    }

    #[test]
    fn growth_past_the_size_limit_is_refused() {
        let mut variables = Variables::default();
        variables.define(&format!("-Da={}", "x".repeat(1 << 20)));
        let problems = Diagnostics::default();
        assert!(variables.substitute(&"$a".repeat(100_000), &problems).is_none());
        assert!(problems.has_errors());
    }
}
