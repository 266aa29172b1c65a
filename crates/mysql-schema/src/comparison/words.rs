//! A definition as words that every server would print alike.

use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::{ANY, Kind, Token};

const INTEGERS: [&str; 6] = ["tinyint", "smallint", "mediumint", "int", "bigint", "year"];
/// Some servers print these, and others leave them unsaid.
const SPELLINGS: [(&[&str], &str); 10] = [
    (&["%"], "MOD"),
    (&["CURRENT_TIMESTAMP", "(", ")"], "CURRENT_TIMESTAMP"),
    (&["ON", "DELETE", "RESTRICT"], ""),
    (&["ON", "UPDATE", "RESTRICT"], ""),
    (&["ON", "DELETE", "NO", "ACTION"], ""),
    (&["ON", "UPDATE", "NO", "ACTION"], ""),
    (&["USING", "BTREE"], ""),
    (&["geomcollection"], "geometrycollection"),
    (&["timestamp", "NULL"], "timestamp"),
    (&["DEFAULT", "NULL"], ""),
];

/// A definition that differs in the target.
pub struct Drift {
    pub subject: String,
    pub difference: String,
    /// What would make it equal, where that is clear.
    pub ddl: Option<String>,
    /// Whether the rows cannot be equal, or be matched, while it lasts.
    pub concerns_rows: bool,
    /// Whether the target lacks the subject altogether, and whether the source does.
    pub is_missing: bool,
    pub is_extra: bool,
}

impl Drift {
    pub fn new(subject: String, difference: impl Into<String>, ddl: Option<String>) -> Self {
        Self {
            subject,
            difference: difference.into(),
            ddl,
            concerns_rows: false,
            is_missing: false,
            is_extra: false,
        }
    }

    pub fn missing(subject: String, ddl: Option<String>) -> Self {
        Self { is_missing: true, ..Self::new(subject, "missing in the target", ddl) }
    }
}

pub type Words = Vec<String>;

pub fn words(sql: &Sql) -> Words {
    let mut sql = sql.clone();
    sql.0.retain(|token| !token.is_version_mark());
    while sql.0.pop_if(|token| token.is(";")).is_some() {}
    for (pattern, text) in SPELLINGS {
        sql.find_all(pattern)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .for_each(|found| sql.replace(found, text));
    }
    for found in sql.find_all(&[ANY, "(", ANY, ")"]).collect::<Vec<_>>().into_iter().rev() {
        let (name, width) = (&sql.0[found.start], &sql.0[found.start + 2]);
        let is_boolean =
            name.is("tinyint") && width.is("1") && !sql.matches_at(found.end, &["unsigned"]);
        let pads = sql.matches_at(found.end, &["unsigned", "zerofill"]);
        if name.is_any(&INTEGERS) && width.text.parse::<u8>().is_ok() && !is_boolean && !pads {
            sql.replace(found.start + 1..found.end, "");
        }
    }
    let word = |token: &Token| match token.kind {
        Kind::Text => token.text.clone(),
        _ => token.name().to_lowercase().replace("utf8mb3", "utf8"),
    };
    sql.0.iter().map(word).collect()
}

/// The words without their parentheses, for when no server can be asked whether two expressions are one.
pub fn without_parentheses(words: &[String]) -> Words {
    words.iter().filter(|word| !["(", ")"].contains(&word.as_str())).cloned().collect()
}
