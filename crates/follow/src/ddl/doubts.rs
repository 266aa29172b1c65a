//! Whether DDL may have given the target's rows other values than the source's.

use datax_mysql_client::TableColumn;
use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::{Kind, Token};
use datax_mysql_schema::TableDefinition;

use super::subject::Verb;
use super::translation::Translated;

/// In a default, these words give the same value on both servers, as the session's clock is replayed.
const REPEATABLE: [&str; 22] = [
    "NULL",
    "TRUE",
    "FALSE",
    "NOW",
    "CURRENT_TIMESTAMP",
    "LOCALTIME",
    "LOCALTIMESTAMP",
    "CURRENT_DATE",
    "CURDATE",
    "CURRENT_TIME",
    "CURTIME",
    "UTC_TIMESTAMP",
    "UTC_DATE",
    "UNIX_TIMESTAMP",
    "JSON_ARRAY",
    "JSON_OBJECT",
    "CONCAT",
    "b",
    "x",
    "N",
    "_utf8mb4",
    "_binary",
];
/// After DEFAULT, these words begin no value.
const OPTIONS: [&str; 4] = ["CHARSET", "CHARACTER", "COLLATE", "ENCRYPTION"];

/// What is known once the target has run a statement.
pub struct Outcome<'a> {
    /// The first table's columns before, unless an earlier run has done it, and after.
    pub before: Option<&'a [TableColumn]>,
    pub after: &'a [TableColumn],
    pub definitions: Vec<&'a TableDefinition>,
    pub is_same_release: bool,
    /// Whether the target has had the session's time zone for all dates, and not just for that moment.
    pub has_zone: bool,
}

impl Translated {
    /// Whether running it twice is not like running it once, though the definitions stay the same.
    pub fn may_swap(&self) -> bool {
        self.tables.len() > 1 && self.verb != Verb::Drop
            || self.sql.has_keyword(&["CHANGE", "RENAME"])
            || self.sql.has(&["DROP"]) && self.sql.has(&["ADD"])
    }

    /// Why its tables must be compared, if they have rows.
    pub fn doubt(&self, outcome: &Outcome<'_>) -> Option<&'static str> {
        let (sql, Outcome { before, after, is_same_release, has_zone, .. }) = (&self.sql, outcome);
        let kinds = |columns: &[TableColumn]| {
            let kind =
                |own: &TableColumn| (own.declared.clone(), own.collation.clone(), own.nullable);
            Vec::from_iter(columns.iter().map(kind))
        };
        let converts = sql.has_keyword(&["MODIFY", "CHANGE", "CONVERT"])
            && before.is_none_or(|before| kinds(before) != kinds(after));
        let counts = |columns: &[TableColumn]| columns.iter().any(|column| column.auto_increment);
        let gains_counter =
            sql.has(&["AUTO_INCREMENT"]) && counts(after) && !before.is_some_and(counts);
        let has_strings = sql.0.iter().any(|token| token.kind == Kind::Text);
        let moves_partition = ["DROP", "TRUNCATE", "EXCHANGE", "CONVERT"]
            .iter()
            .any(|verb| sql.has(&[verb, "PARTITION"]));
        match self.verb {
            Verb::Alter if self.is_doubtful => {
                Some("has strings or settings that the target may read in another way")
            }
            Verb::Alter
                if gains_counter
                    || sql.0[..3].iter().any(|word| word.is("IGNORE"))
                    || invents_values(sql) =>
            {
                Some("makes up values, or chooses rows")
            }
            Verb::Alter if converts && !is_same_release => {
                Some("converts values, which two releases may do in two ways")
            }
            Verb::Alter if !has_zone && (converts || has_strings) => {
                Some("has used a time zone that the target lacks")
            }
            _ if moves_partition
                && !is_same_release
                && outcome.definitions.iter().any(|table| table.has_unportable_partitions()) =>
            {
                Some("takes a partition's rows, which two releases may choose in two ways")
            }
            _ => None,
        }
    }
}

/// Whether a new column's values differ from run to run.
fn invents_values(sql: &Sql) -> bool {
    let mut clauses =
        sql.0.split(|token| token.depth == 0 && token.is(",")).map(|clause| Sql(clause.to_vec()));
    clauses.any(|clause| {
        let is_computed = |found: std::ops::Range<usize>| !is_repeatable(&clause, found.end);
        clause.has(&["ADD"])
            && (clause.has_keyword(&["AUTO_INCREMENT", "SERIAL", "VERSIONING"])
                || clause.find_all(&["DEFAULT"]).any(is_computed))
    })
}

/// Whether the default that starts there is a constant, or made of the clock.
fn is_repeatable(sql: &Sql, start: usize) -> bool {
    let opening = (start..=start + 1).find(|&at| sql.matches_at(at, &["("]));
    let end = opening.and_then(|at| sql.parentheses(at)).map_or(start + 1, |found| found.end);
    let is_known = |token: &Token| match token.kind {
        Kind::Word => {
            token.is_any(&REPEATABLE)
                || token.is_any(&OPTIONS)
                || token.text.starts_with(|c: char| c.is_ascii_digit())
        }
        Kind::Mark => !token.is("@"),
        Kind::Name | Kind::Text => token.kind == Kind::Text,
    };
    sql.part(start..end).0.iter().all(is_known)
}
