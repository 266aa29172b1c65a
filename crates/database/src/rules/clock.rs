//! Stops the clock in a condition, so that every task, a resume and a verify choose the same rows.

use datax_mysql_client::sql::tokens::{ANY, Kind};
use datax_mysql_client::sql::{Sql, utf8_literal};

/// Each type's functions that need parentheses, and those that do not.
const CLOCKS: [(&str, &[&str], &[&str]); 3] = [
    (
        "DATETIME",
        &["NOW", "SYSDATE"],
        &["CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "UTC_TIMESTAMP"],
    ),
    ("DATE", &["CURDATE"], &["CURRENT_DATE", "UTC_DATE"]),
    ("TIME", &["CURTIME"], &["CURRENT_TIME", "UTC_TIME"]),
];

/// `now` is in UTC, as the session is. The result has no trailing comment.
pub fn stopped_at(condition: &str, now: &str) -> String {
    let mut sql = Sql::parse(condition.as_bytes());
    // The server's own text is known to be plain, and a record in the target is not.
    let is_plain = now.bytes().all(|byte| byte.is_ascii_digit() || b" -:".contains(&byte));
    let now = if is_plain { format!("'{now}'") } else { utf8_literal(now) };
    for at in (0..sql.0.len()).rev() {
        let arguments = [&["(", ")"][..], &["(", ANY, ")"]]
            .into_iter()
            .find(|form| sql.matches_at(at + 1, form))
            .map_or(0, <[_]>::len);
        let is = |words: &[&str]| sql.0[at].kind == Kind::Word && sql.is_keyword_at(at, words);
        if let Some((kind, ..)) =
            CLOCKS.iter().find(|(_, called, bare)| arguments > 0 && is(called) || is(bare))
        {
            sql.replace(at..at + 1 + arguments, &format!("CAST(TIMESTAMP({now}) AS {kind})"));
        } else if arguments == 2 && is(&["UNIX_TIMESTAMP"]) {
            sql.replace(at..at + 3, &format!("UNIX_TIMESTAMP({now})"));
        }
    }
    sql.to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_calls_of_the_clock_change() {
        assert_eq!(
            super::stopped_at(
                "now < now(3) AND t.current_date = CURRENT_DATE AND a = 'NOW()' AND unix_timestamp(a) < UNIX_TIMESTAMP() -- x",
                "1"
            ),
            "now < CAST(TIMESTAMP('1') AS DATETIME) AND t.current_date = CAST(TIMESTAMP('1') AS DATE) AND a = 'NOW()' AND unix_timestamp(a) < UNIX_TIMESTAMP('1')"
        );
    }
}
