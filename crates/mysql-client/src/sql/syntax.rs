//! What a statement that a user wrote does, as far as its tokens tell.

use super::tokens::{Kind, Sql, Token};

impl Sql {
    /// Scans SQL for reading only: what a version comment holds counts, and its marks are dropped.
    pub fn scan(text: &str) -> Self {
        Self::scan_with(text, true)
    }

    /// `has_escapes` is false under NO_BACKSLASH_ESCAPES.
    pub fn scan_with(text: &str, has_escapes: bool) -> Self {
        let mut sql = Self::parse_with(text.as_bytes(), has_escapes);
        sql.0.retain(|token| !token.is_version_mark());
        sql
    }

    /// The parts between semicolons.
    pub fn statements(&self) -> impl Iterator<Item = Self> {
        let parts = self.0.split(|token| token.is(";")).filter(|part| !part.is_empty());
        parts.map(|part| Self(part.to_vec()))
    }

    /// Whether one of `words` stands there as a keyword, and not as the column of `t.word`.
    pub fn is_keyword_at(&self, at: usize, words: &[&str]) -> bool {
        self.0.get(at).is_some_and(|token| token.is_any(words))
            && !(at > 0 && self.0[at - 1].is("."))
    }

    pub fn has_keyword(&self, words: &[&str]) -> bool {
        (0..self.0.len()).any(|at| self.is_keyword_at(at, words))
    }

    /// Whether it calls one of these functions, whose names may be quoted.
    pub fn calls(&self, functions: &[&str]) -> bool {
        let is_listed = |token: &Token| {
            token.may_be_name() && functions.contains(&token.name().to_lowercase().as_str())
        };
        self.0.windows(2).any(|pair| pair[1].is("(") && is_listed(&pair[0]))
    }

    /// Whether the pattern occurs at any depth.
    pub fn contains(&self, pattern: &[&str]) -> bool {
        self.find_all(pattern).next().is_some()
    }

    /// Every word and quoted name.
    pub fn names(&self) -> Vec<String> {
        self.0.iter().filter(|token| token.may_be_name()).map(Token::name).collect()
    }

    pub fn is_name(&self) -> bool {
        let fits = |(at, token): (usize, &Token)| match at % 2 {
            0 => token.may_be_name(),
            _ => token.kind == Kind::Mark && token.is("."),
        };
        self.0.iter().enumerate().all(fits)
    }
}

/// Whether a statement calls a procedure, whose effects and columns nobody can foresee.
pub fn is_call(text: &str) -> bool {
    Sql::scan(text).has_keyword(&["CALL"])
}

/// Whether a `session` statement leaves nothing behind once its connection closes.
pub fn only_shapes_session(text: &str) -> bool {
    Sql::scan(text).statements().all(|statement| {
        if statement.matches_at(0, &["SET"]) {
            let assignments = statement.0[1..].split(|token| token.depth == 0 && token.is(","));
            let mut scopes = assignments.filter_map(|part| part.iter().find(|word| !word.is("@")));
            // MariaDB's SET STATEMENT ... FOR runs any statement.
            !scopes.any(|word| {
                word.is_any(&["GLOBAL", "PERSIST", "PERSIST_ONLY", "PASSWORD", "STATEMENT"])
            })
        } else {
            statement.matches_at(0, &["USE"]) || statement.matches_at(0, &["CREATE", "TEMPORARY"])
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_strings_hide_nothing_and_add_nothing() {
        for (text, expected) in [
            ("/* it's */ call p() /* isn't it */", true),
            ("/*!50000 call p() */", true),
            ("select 2*/* it's */3; call p() -- '", true),
            ("select 'call', t.call, `call` from t # call", false),
        ] {
            assert_eq!(is_call(text), expected, "{text}");
        }
    }

    #[test]
    fn a_session_statement_is_harmless_only_in_all_its_parts() {
        for (text, expected) in [
            ("/* why */ set @a = 'x; drop table t', @b = @@global.port", true),
            ("/*!40101 SET NAMES utf8 */; use db", true),
            ("set @a = 1, global max_connections = 1", false),
            ("set @@global.read_only = 1", false),
            ("set statement lock_wait_timeout = 1 for truncate t", false),
            ("set @a = 1; /* set */ truncate t", false),
        ] {
            assert_eq!(only_shapes_session(text), expected, "{text}");
        }
    }
}
