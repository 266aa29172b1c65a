//! Points the names in a view, routine or trigger at the new database.

use crate::sql::tokens::{ANY, Kind, Sql};
use crate::sql::identifier;

/// The move from one database to another.
pub struct Relocation<'a> {
    pub from: &'a str,
    pub to: &'a str,
}

impl Relocation<'_> {
    /// Counts the names that it has changed, and those that it has left in doubt.
    pub(super) fn apply(&self, sql: &mut Sql) -> (usize, usize) {
        let Self { from, to } = self;
        let is_namesake =
            |&at: &usize| from != to && sql.0[at].kind != Kind::Mark && sql.0[at].name() == *from;
        let (qualifiers, others): (Vec<_>, Vec<_>) = (0..sql.0.len())
            .filter(is_namesake)
            .partition(|&at| sql.matches_at(at + 1, &[".", ANY]));
        // If a table or alias is named as the database is, `name.x` may be its column.
        let is_ambiguous = others.iter().any(|&at| sql.0[at].kind != Kind::Text)
            || ["new", "old"].contains(&from.to_lowercase().as_str());
        let names_database = |&at: &usize| {
            !is_ambiguous
                || sql.matches_at(at + 3, &["."])
                || sql.matches_at(at + 3, &["("])
                || stands_for_table(sql, at)
                || is_subject(sql, at)
        };
        let leading = qualifiers.into_iter().filter(|&at| at == 0 || !sql.0[at - 1].is("."));
        let (moved, left): (Vec<_>, Vec<_>) = leading.partition(names_database);
        for &at in &moved {
            sql.0[at].text = identifier(to);
        }
        (moved.len(), left.len())
    }
}

pub(super) fn stands_for_table(sql: &Sql, at: usize) -> bool {
    let mut before = sql.0[..at].iter().rev().skip_while(|token| token.is("("));
    let (keyword, earlier) = (before.next(), before.nth(1));
    // EXTRACT(YEAR FROM t.c) names no table.
    keyword.is_some_and(|token| token.is_any(&["FROM", "JOIN", "STRAIGHT_JOIN"]))
        && !(earlier.is_some_and(|token| token.is("("))
            && before.next().is_some_and(|token| token.is_any(&["EXTRACT", "TRIM"])))
}

/// Whether a statement writes, defines or calls what stands there.
fn is_subject(sql: &Sql, at: usize) -> bool {
    let words = ["INTO", "UPDATE", "TABLE", "EXISTS", "TRUNCATE", "VIEW", "CALL", "REFERENCES"];
    let follows = |distance, words: &[&str]| {
        at.checked_sub(distance).is_some_and(|before| sql.0[before].is_any(words))
    };
    // ON DUPLICATE KEY UPDATE names a column.
    follows(1, &words) && !follows(2, &["KEY"])
}
