//! Divides a column, an index or a table's options into clauses, also those that are not known here.

use std::ops::Range;

use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::Token;

/// Any other clause is in a version comment, or has the form `name = value`.
const OPENING_WORDS: [&str; 20] = [
    "AUTO_INCREMENT",
    "CHARACTER",
    "CHECK",
    "COLLATE",
    "COLUMN_FORMAT",
    "COMMENT",
    "DATA",
    "DEFAULT",
    "GENERATED",
    "IGNORED",
    "INDEX",
    "INVISIBLE",
    "NOT",
    "NULL",
    "ON",
    "STORAGE",
    "TABLESPACE",
    "USING",
    "WITH",
    "WITHOUT",
];
/// What follows one of these belongs to its clause.
const UNFINISHED: [&str; 6] = ["=", "DATA", "DEFAULT", "INDEX", "NOT", "SET"];

/// The clauses among the tokens in `range`. What comes before the first clause is left out.
pub fn clauses(sql: &Sql, range: Range<usize>) -> Vec<Range<usize>> {
    let (mut found, mut in_comment) = (Vec::<Range<usize>>::new(), false);
    for at in range.clone() {
        let token = &sql.0[at];
        let before = sql.0[range.start..at].last();
        // In `name=DEFAULT`, that word ends its clause.
        let follows_value = at >= 2 && sql.0[at - 2].is("=");
        let opens = token.is_version_mark()
            || before.is_some_and(Token::is_version_mark)
            || (token.is_any(&OPENING_WORDS) || sql.matches_at(at + 1, &["="]))
                && (follows_value || !before.is_some_and(|before| before.is_any(&UNFINISHED)));
        if opens && token.depth == 0 && !in_comment {
            found.push(at..at);
        }
        in_comment ^= token.is_version_mark();
        if let Some(last) = found.last_mut() {
            last.end = at + 1;
        }
    }
    found
}

/// The clause without the marks of its version comment.
pub fn unmarked(sql: &Sql, clause: Range<usize>) -> Sql {
    let mut words = sql.part(clause);
    words.0.retain(|token| !token.is_version_mark());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_clauses_are_told_apart() {
        let wanted = [
            "NOT NULL",
            "DEFAULT (a = NULL)",
            "ON DELETE SET NULL",
            "/*!80021 X 'y' */",
            "`new`=DEFAULT",
            "DEFAULT CHARSET=latin1",
            "DATA DIRECTORY='/'",
        ];
        let sql = Sql::parse(format!("int(3) unsigned {}", wanted.join(" ")).as_bytes());
        let found =
            clauses(&sql, 0..sql.0.len()).into_iter().map(|clause| sql.part(clause).to_string());
        assert_eq!(found.collect::<Vec<_>>(), wanted);
    }
}
