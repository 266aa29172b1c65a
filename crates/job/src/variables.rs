//! `-Dname=value` variables, substituted once into the raw text of a job.

use std::collections::HashMap;

use crate::diagnostic::Diagnostics;
use crate::quota::MAX_FILE_BYTES;
use crate::secrets::ends_in_password_name;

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

    /// Replaces `${name}` and `$name`. Unset and blank variables stay as written.
    pub fn substitute(&self, text: &str, problems: &Diagnostics) -> Option<String> {
        let mut result = String::with_capacity(text.len());
        let mut rest = text;
        let mut line = 1;
        while let Some(dollar) = rest.find('$') {
            let (before, from_dollar) = rest.split_at(dollar);
            line += before.matches('\n').count();
            result.push_str(before);
            let (name, length) = reference(from_dollar).unwrap_or(("", 1));
            let (written, after) = from_dollar.split_at(length);
            match self.0.get(name).filter(|value| !name.is_empty() && !value.trim().is_empty()) {
                Some(value) => result.push_str(value),
                None => {
                    if written.starts_with("${") && !ends_inside_password(&result) {
                        problems.warn(
                            format!("line {line}"),
                            format_args!(
                                "{written} has no value and stays as written; \
                                 set it with -p \"-D{name}=...\""
                            ),
                        );
                    }
                    result.push_str(written);
                }
            }
            if result.len() + after.len() > MAX_FILE_BYTES {
                problems.error(format!("line {line}"), crate::quota::too_large());
                return None;
            }
            rest = after;
        }
        result.push_str(rest);
        Some(result)
    }
}

/// The name and written length of the variable reference that `text` starts with.
pub(crate) fn reference(text: &str) -> Option<(&str, usize)> {
    let body = text.strip_prefix('$')?;
    let braced = body.strip_prefix('{');
    let body = braced.unwrap_or(body);
    let end = body.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(body.len());
    let (name, after) = body.split_at(end);
    match braced {
        _ if name.is_empty() => None,
        Some(_) => after.starts_with('}').then_some((name, end + 3)),
        None => Some((name, end + 1)),
    }
}

/// A warning would quote part of a password; `Login` reports an unset one itself.
fn ends_inside_password(text: &str) -> bool {
    let nearby = &text[text.ceil_char_boundary(text.len().saturating_sub(200))..];
    let Some((before_value, value)) = nearby.rsplit_once(['"', '\'']) else { return false };
    let key = before_value.trim_end_matches([' ', '\t', ':', '"', '\'']);
    // A URL's password that is a variable as a whole has no other warning.
    let parameter = value.rsplit('&').next().and_then(|pair| pair.rsplit_once('='));
    ends_in_password_name(key)
        || parameter.is_some_and(|(name, start)| !start.is_empty() && ends_in_password_name(name))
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
    fn what_is_no_reference_stays() {
        let text = "$ $$ $.a ${a.b} ${a ${} 价$格$";
        assert_eq!(substitute(&["-Da=1", "-Da.b=2", "-D=3"], text), (text.to_owned(), vec![]));
    }

    #[test]
    fn unset_braced_references_warn_except_in_passwords() {
        let (_, warnings) = substitute(&["-Dday= "], "$x\n${day} \"password\": \"a${b}c\"");
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].starts_with("line 2: ${day} has no value"));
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
