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
/// MySQL and MariaDB fill a new column of these types alike, but for a time's fraction.
const PLAIN_TYPES: [&str; 22] = [
    "BOOL",
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "MEDIUMINT",
    "INT",
    "INTEGER",
    "BIGINT",
    "DECIMAL",
    "NUMERIC",
    "FLOAT",
    "DOUBLE",
    "CHAR",
    "VARCHAR",
    "TINYTEXT",
    "TEXT",
    "MEDIUMTEXT",
    "LONGTEXT",
    "ENUM",
    "DATE",
    "DATETIME",
    "TIMESTAMP",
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
    pub is_same_family: bool,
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
        let counter = |columns: &[TableColumn]| {
            let at = columns.iter().position(|column| column.auto_increment)?;
            Some((columns[at].name.clone(), (at, columns.len())))
        };
        let gains_counter = counter(after).is_some_and(|(name, place)| match before {
            Some(before) => counter(before).is_none_or(|old| old.0 != name && old.1 != place),
            None => sql.has_keyword(&["AUTO_INCREMENT", "SERIAL"]),
        });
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
            Verb::Alter
                if !outcome.is_same_family
                    && clauses(sql).any(|clause| may_fill_otherwise(&clause)) =>
            {
                Some("fills a column, which MySQL and MariaDB may do in two ways")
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

fn clauses(sql: &Sql) -> impl Iterator<Item = Sql> {
    sql.0.split(|token| token.depth == 0 && token.is(",")).map(|clause| Sql(clause.to_vec()))
}

/// Whether a new column's values may differ from run to run, or with a setting that is not logged.
fn invents_values(sql: &Sql) -> bool {
    let counts = |clause: Sql| {
        clause.has(&["ADD"]) && clause.has_keyword(&["AUTO_INCREMENT", "SERIAL", "VERSIONING"])
    };
    clauses(sql).any(counts)
        || sql.contains(&["AS", "("]) && sql.has_keyword(&["STORED", "PERSISTENT"])
        || sql.has(&["ADD"])
            && sql.find_all(&["DEFAULT"]).any(|found| !is_repeatable(sql, found.end))
}

/// Whether the `clause` gives a column a value that is not known to be the same in both families.
fn may_fill_otherwise(clause: &Sql) -> bool {
    let has_default = clause.find_all(&["DEFAULT"]).any(|found| {
        clause.0.get(found.end).is_some_and(|value| !value.is("NULL") && !value.is_any(&OPTIONS))
    });
    let has_fraction = clause.has_keyword(&["DATE", "DATETIME", "TIMESTAMP"])
        && clause.0.iter().any(|token| token.text.contains('.'));
    let after_add = clause.find(&["ADD"]).map_or(0, |found| found.end);
    let mut words = clause.0[after_add..]
        .iter()
        .filter(|token| !token.is_any(&["COLUMN", "IF", "NOT", "EXISTS"]));
    let is_plain = words.nth(1).is_some_and(|kind| kind.is_any(&PLAIN_TYPES));
    clause.has(&["ADD"])
        && (has_default || clause.contains(&["NOT", "NULL"]))
        && (has_fraction || !is_plain)
}

/// Whether the default that starts there is a constant, or made of the clock.
fn is_repeatable(sql: &Sql, start: usize) -> bool {
    let start = start + usize::from(sql.is_keyword_at(start, &["-", "+"]));
    let opening = (start..=start + 1).find(|&at| sql.matches_at(at, &["("]));
    let end = opening.and_then(|at| sql.parentheses(at)).map_or(start + 1, |found| found.end);
    let is_known = |token: &Token| match token.kind {
        Kind::Word => {
            token.is_any(&REPEATABLE)
                || token.is_any(&OPTIONS)
                || token.text.starts_with(|c: char| c.is_ascii_digit())
        }
        Kind::Mark => token.is_any(&["(", ")", ",", ".", "-", "+"]),
        Kind::Name | Kind::Text => token.kind == Kind::Text,
    };
    // ALGORITHM = DEFAULT is followed by a comma, and MariaDB takes an expression without parentheses.
    let goes_on = sql
        .0
        .get(end)
        .is_some_and(|next| next.kind == Kind::Mark && !next.is_any(&[",", ")", ".", "="]));
    (!goes_on || sql.matches_at(start, &[","])) && sql.part(start..end).0.iter().all(is_known)
}
