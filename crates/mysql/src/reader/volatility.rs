//! Whether a query may give another result when it runs again, though its tables stay the same.

use std::collections::BTreeSet;

use crate::error::DbResult;
use crate::link::Link;
use crate::sql::{has_word, names, outside_strings, utf8_literal};

const VOLATILE: [&str; 23] = [
    "call",
    "uuid",
    "uuid_short",
    "sys_guid",
    "rand",
    "random_bytes",
    "nextval",
    "row_number",
    "now",
    "sysdate",
    "current_timestamp",
    "localtimestamp",
    "utc_timestamp",
    "unix_timestamp",
    "curtime",
    "current_time",
    "localtime",
    "utc_time",
    "curdate",
    "current_date",
    "utc_date",
    "last_insert_id",
    "connection_id",
];

pub fn is_volatile(query: &str) -> bool {
    has_volatile_word(&outside_strings(query))
}

/// Whether the same row may get other values, and so another key. A `where` only chooses rows.
pub fn changes_values(query: &str) -> bool {
    let code = outside_strings(query);
    // A comment could hold the word `where`, or a parenthesis.
    let has_comment = ["/*", "--", "#"].iter().any(|opening| code.contains(opening));
    // A second random sample would be added to the first.
    code.contains(":=")
        || has_word(&code, "rand")
        || has_volatile_word(&if has_comment { code } else { without_where(&code) })
}

/// As `changes_values`, but takes every name for a view or a stored function, and looks into it.
pub async fn may_change_values(link: &mut Link, query: &str) -> DbResult<bool> {
    let (mut unread, mut seen) = (vec![query.to_owned()], BTreeSet::new());
    while let Some(text) = unread.pop() {
        // Without SHOW VIEW, a view's body is empty.
        if text.is_empty() || changes_values(&text) {
            return Ok(true);
        }
        let list = names(&text).iter().map(|name| utf8_literal(name)).collect::<Vec<_>>().join(",");
        let is_named = |kind| {
            format!(
                "({kind}_SCHEMA = DATABASE() OR {kind}_SCHEMA IN ({list})) AND {kind}_NAME IN ({list})"
            )
        };
        let functions = format!(
            "SELECT COUNT(*) > 0 FROM information_schema.ROUTINES \
             WHERE {} AND ROUTINE_TYPE = 'FUNCTION' AND IS_DETERMINISTIC = 'NO'",
            is_named("ROUTINE")
        );
        if link.row(&functions).await? {
            return Ok(true);
        }
        let views = format!(
            "SELECT IFNULL(VIEW_DEFINITION, '') FROM information_schema.VIEWS WHERE {}",
            is_named("TABLE")
        );
        let bodies = link.rows::<Vec<u8>>(&views).await?;
        let bodies = bodies.iter().map(|body| String::from_utf8_lossy(body).into_owned());
        unread.extend(bodies.filter(|body| seen.insert(body.clone())));
    }
    Ok(false)
}

fn has_volatile_word(code: &str) -> bool {
    code.contains(":=")
        || code.contains("next value for")
        || VOLATILE.iter().any(|word| has_word(code, word))
}

fn without_where(code: &str) -> String {
    let spaced = code.replace('(', " ( ").replace(')', " ) ");
    let (mut kept, mut depth, mut where_depth) = (Vec::new(), 0_i64, None);
    for token in spaced.split(' ') {
        match token {
            "(" => depth += 1,
            ")" => depth -= 1,
            "where" => where_depth = where_depth.or(Some(depth)),
            _ => {}
        }
        let starts_query =
            ["union", "except", "intersect"].iter().any(|word| has_word(token, word));
        where_depth = where_depth.filter(|&at| depth > at || depth == at && !starts_query);
        kept.extend(where_depth.is_none().then_some(token));
    }
    kept.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_changes_values_unless_it_is_in_a_where() {
        for (query, expected) in [
            ("select uuid(), v from t where id > 1", true),
            ("select (select max(a) from b where a > 1), UUID() from t", true),
            ("select a from t where a > 1 union all(select rand())", true),
            ("select a /* where */, uuid() from t", true),
            ("select t.where, uuid() from t", true),
            ("select @n from t where @n := @n + 1", true),
            ("call p()", true),
            ("select concat(localtime(6), id) from t", true),
            ("select a from t where rand() < 0.1", true),
            ("select a from t WHERE (at > now()) and a in (select 1 union select uuid())", false),
            ("select a from (select a from t where at > now()) d", false),
        ] {
            assert!(is_volatile(query), "{query}");
            assert_eq!(changes_values(query), expected, "{query}");
        }
    }
}
