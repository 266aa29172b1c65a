//! Quotes the names in a routine, trigger or event that only the target takes for keywords.

use datax_mysql_client::sql::tokens::Kind;
use datax_mysql_client::sql::{Sql, identifier};

use crate::dialect::Dialect;

/// MariaDB has these functions too, but takes each for a name unless a parenthesis follows.
const FUNCTIONS_OF_8: [&str; 13] = [
    "CUME_DIST",
    "DENSE_RANK",
    "FIRST_VALUE",
    "GROUPING",
    "JSON_TABLE",
    "LAG",
    "LAST_VALUE",
    "LEAD",
    "NTH_VALUE",
    "NTILE",
    "PERCENT_RANK",
    "RANK",
    "ROW_NUMBER",
];
/// No statement of MySQL 5.7 or MariaDB has one as a keyword in a body.
const WORDS_OF_8: [&str; 5] = ["CUBE", "GROUPS", "LATERAL", "MEMBER", "SYSTEM"];
/// Keywords in MySQL 8 or MariaDB, and only names in MySQL 5.7.
const WORDS_AFTER_5_7: [&str; 9] =
    ["EMPTY", "EXCEPT", "INTERSECT", "OF", "OVER", "RECURSIVE", "RETURNING", "ROWS", "WINDOW"];
const WORDS_OF_8_4: [&str; 4] = ["MANUAL", "PARALLEL", "QUALIFY", "TABLESAMPLE"];
const WORDS_OF_9: [&str; 2] = ["EXTERNAL", "LIBRARY"];

pub fn quote(sql: &mut Sql, from: &Dialect, to: &Dialect) {
    let crosses = |version| !from.is_mysql_from(version) && to.is_mysql_from(version);
    let leaves_5_7 =
        !from.is_mariadb && !from.is_mysql_from((8, 0, 0)) && (to.is_mariadb || crosses((8, 0, 0)));
    let kind = sql
        .0
        .iter()
        .position(|token| token.is_any(&["FUNCTION", "PROCEDURE", "TRIGGER", "EVENT", "VIEW"]));
    for at in kind.map_or(0, |at| at + 1)..sql.0.len() {
        let is = |words: &[&str]| sql.0[at].kind == Kind::Word && sql.is_keyword_at(at, words);
        let follows =
            |distance: usize, words: &[&str]| at >= distance && sql.0[at - distance].is_any(words);
        let is_call = sql.matches_at(at + 1, &["("]);
        let is_name = leaves_5_7 && (is(&FUNCTIONS_OF_8) || is(&WORDS_AFTER_5_7))
            || crosses((8, 0, 0))
                && (is(&WORDS_OF_8)
                    || is(&FUNCTIONS_OF_8) && !is_call
                    || is(&["ROW"]) && !is_call && !follows(1, &["EACH", "CURRENT"])
                    || is(&["FUNCTION"])
                        && !follows(1, &["CREATE", "ALTER", "DROP", "SHOW", "ON"]))
            || crosses((8, 4, 0)) && is(&WORDS_OF_8_4)
            || crosses((9, 0, 0)) && is(&WORDS_OF_9)
            || !from.is_mariadb && to.is_mariadb && is(&["OFFSET"]) && !follows(2, &["LIMIT"]);
        if is_name && !follows(1, &["@"]) {
            (sql.0[at].text, sql.0[at].kind) = (identifier(&sql.0[at].text), Kind::Name);
        }
    }
}
