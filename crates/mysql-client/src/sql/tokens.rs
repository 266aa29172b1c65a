//! A statement as tokens that join back into the same text, so that an edit can never reach into
//! a name, a string or a comment.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// In a pattern, any one token.
pub const ANY: &str = "";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Word,
    /// A name in backticks.
    Name,
    /// A string in single or double quotes.
    Text,
    /// Punctuation, or either end of a version comment.
    Mark,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Token {
    /// The white space and comments before it.
    pub gap: String,
    pub kind: Kind,
    pub text: String,
    /// How many parentheses are around it.
    pub depth: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sql(pub Vec<Token>);

impl Token {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// Under ANSI_QUOTES, double quotes make a name.
    pub fn may_be_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Name) || self.text.starts_with('"')
    }

    /// Either end of a version comment, such as `/*!80023`.
    pub fn is_version_mark(&self) -> bool {
        self.kind == Kind::Mark && self.text.len() > 1
    }

    /// The token as a name, without its quotes.
    pub fn name(&self) -> String {
        match self.text.chars().next() {
            Some(quote @ ('`' | '"' | '\'')) => {
                let inside = self.text[1..].strip_suffix(quote).unwrap_or_default();
                inside.replace(&format!("{quote}{quote}"), &quote.to_string())
            }
            _ => self.text.clone(),
        }
    }
}

impl Sql {
    pub fn parse(text: &[u8]) -> Self {
        Self::parse_with(text, true)
    }

    /// `has_escapes` is false under NO_BACKSLASH_ESCAPES.
    pub fn parse_with(mut rest: &[u8], has_escapes: bool) -> Self {
        let (mut tokens, mut gap, mut depth) = (Vec::new(), String::new(), 0usize);
        let mut in_version_comment = false;
        while !rest.is_empty() {
            let (kind, length) = next(rest, has_escapes, in_version_comment);
            let (bytes, after) = rest.split_at(length.min(rest.len()));
            rest = after;
            let Some(kind) = kind else {
                gap += &String::from_utf8_lossy(bytes);
                continue;
            };
            let text = match std::str::from_utf8(bytes) {
                Err(_) if kind == Kind::Text => {
                    // The hex literal must not join the charset's name before it.
                    gap.extend(gap.is_empty().then_some(' '));
                    in_hex(bytes)
                }
                _ => String::from_utf8_lossy(bytes).into_owned(),
            };
            depth = depth.saturating_sub(usize::from(text == ")"));
            let opens = text == "(";
            let token = Token { gap: std::mem::take(&mut gap), kind, text, depth };
            in_version_comment ^= token.is_version_mark();
            tokens.push(token);
            depth += usize::from(opens);
        }
        Self(tokens)
    }

    pub fn matches_at(&self, at: usize, pattern: &[&str]) -> bool {
        let fits = |(token, word): (&Token, &&str)| *word == ANY || token.is(word);
        self.0.get(at..at + pattern.len()).is_some_and(|part| part.iter().zip(pattern).all(fits))
    }

    /// The first match outside all parentheses.
    pub fn find(&self, pattern: &[&str]) -> Option<Range<usize>> {
        self.find_all(pattern).find(|found| self.0[found.start].depth == 0)
    }

    pub fn find_all(&self, pattern: &[&str]) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.0.len()).filter(|&at| self.matches_at(at, pattern));
        starts.map(|at| at..at + pattern.len())
    }

    pub fn has(&self, pattern: &[&str]) -> bool {
        self.find(pattern).is_some()
    }

    /// The token after the first match.
    pub fn after(&self, pattern: &[&str]) -> Option<&Token> {
        self.0.get(self.find(pattern)?.end)
    }

    /// The first parentheses that open at or after `from`, themselves included.
    pub fn parentheses(&self, from: usize) -> Option<Range<usize>> {
        let start = (from..self.0.len()).find(|&at| self.0[at].is("("))?;
        let closes = |&at: &usize| self.0[at].is(")") && self.0[at].depth == self.0[start].depth;
        Some(start..(start..self.0.len()).find(closes)? + 1)
    }

    /// What stands between the commas of these parentheses.
    pub fn list(&self, parentheses: Range<usize>) -> Vec<Self> {
        let depth = self.0[parentheses.start].depth + 1;
        let inside = &self.0[parentheses.start + 1..parentheses.end - 1];
        let unnested = |token: &Token| Token { depth: token.depth - depth, ..token.clone() };
        let parts = inside.split(|token| token.is(",") && token.depth == depth);
        parts.map(|part| Self(part.iter().map(unnested).collect())).collect()
    }

    pub fn part(&self, range: Range<usize>) -> Self {
        Self(self.0.get(range).unwrap_or_default().to_vec())
    }

    /// `text` must have as many opening as closing parentheses, as must the range.
    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        let first = self.0.get(range.start);
        let (gap, depth) = first.map_or((" ".to_owned(), 0), |at| (at.gap.clone(), at.depth));
        let mut new = Self::parse(text.as_bytes()).0;
        new.iter_mut().for_each(|token| token.depth += depth);
        if let Some(first) = new.first_mut() {
            first.gap = if range.is_empty() { " ".to_owned() } else { gap };
        }
        self.0.splice(range, new);
    }

    /// Replaces the first match outside all parentheses, and says whether there was one.
    pub fn swap(&mut self, pattern: &[&str], text: &str) -> bool {
        self.find(pattern).map(|found| self.replace(found, text)).is_some()
    }
}

impl fmt::Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, token) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { &token.gap }, token.text)?;
        }
        Ok(())
    }
}

/// The kind and length of what `text` starts with; no kind is a gap.
fn next(text: &[u8], has_escapes: bool, in_version_comment: bool) -> (Option<Kind>, usize) {
    let run = |from: usize, goes_on: fn(&u8) -> bool| {
        from + text[from..].iter().take_while(|byte| goes_on(byte)).count()
    };
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 128..);
    match text {
        [b'/', b'*', b'!', ..] => (Some(Kind::Mark), run(3, u8::is_ascii_digit)),
        [b'/', b'*', b'M', b'!', ..] => (Some(Kind::Mark), run(4, u8::is_ascii_digit)),
        [b'/', b'*', inside @ ..] => {
            (None, memchr::memmem::find(inside, b"*/").map_or(text.len(), |end| end + 4))
        }
        [b'*', b'/', ..] if in_version_comment => (Some(Kind::Mark), 2),
        [b'#', ..] | [b'-', b'-', ..=b' ', ..] => (None, run(0, |&byte| byte != b'\n')),
        [b'`', ..] => (Some(Kind::Name), quoted_length(text, false)),
        [b'\'' | b'"', ..] => (Some(Kind::Text), quoted_length(text, has_escapes)),
        [byte, ..] if byte.is_ascii_whitespace() => (None, 1),
        [byte, ..] if in_word(byte) => (Some(Kind::Word), run(0, in_word)),
        _ => (Some(Kind::Mark), 1),
    }
}

fn quoted_length(text: &[u8], has_escapes: bool) -> usize {
    let (quote, mut at) = (text[0], 1);
    while let Some(&byte) = text.get(at) {
        let is_pair = byte == b'\\' && has_escapes || text[at..].starts_with(&[quote, quote]);
        if byte == quote && !is_pair {
            break;
        }
        at += 1 + usize::from(is_pair);
    }
    at + 1
}

/// Servers print some literals as raw bytes, which no text can carry.
fn in_hex(literal: &[u8]) -> String {
    let mut inside = literal.get(1..literal.len() - 1).unwrap_or_default().iter().copied();
    let value = std::iter::from_fn(|| match inside.next()? {
        b'\'' => inside.next(),
        b'\\' => inside.next().map(|escaped| match escaped {
            b'0' => 0,
            b'n' => b'\n',
            b'r' => b'\r',
            b'Z' => 26,
            other => other,
        }),
        byte => Some(byte),
    });
    format!("0x{}", hex::encode_upper(value.collect::<Vec<_>>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_stay_out_of_names_strings_and_comments() {
        let text = "`a``KEY` 'it''s \\' KEY' /* KEY */ (KEY) -- KEY\n /*!50100 key */";
        let mut sql = Sql::parse(text.as_bytes());
        assert_eq!(sql.to_string(), text);
        assert_eq!(sql.0[0].name(), "a`KEY");
        assert!(sql.swap(&["KEY"], "x") && !sql.has(&["KEY"]));
        assert_eq!(sql.to_string(), text.replace("key", "x"));
    }

    #[test]
    fn raw_bytes_become_hexadecimal() {
        assert_eq!(Sql::parse(b"DEFAULT '\xFF\\0''\\\\'").to_string(), "DEFAULT 0xFF00275C");
        assert_eq!(Sql::parse(b"_binary'\xFF'").to_string(), "_binary 0xFF");
    }

    #[test]
    fn cut_text_is_no_panic() {
        let text = b"a ('\xFF\\' `b`` /*!1 */ /* c */ \"d\")) -- e";
        for end in 0..text.len() {
            assert!(Sql::parse(&text[..end]).0.iter().all(|token| token.name().len() < 99));
        }
    }
}
