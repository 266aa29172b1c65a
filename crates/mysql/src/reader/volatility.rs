//! Whether a query may give another result when it runs again, though its tables stay the same.

use std::collections::BTreeSet;

use datax_mysql_client::sql::{Sql, utf8_literal};
use datax_mysql_client::{Connection, DbResult};

const VOLATILE_FUNCTIONS: [&str; 22] = [
    "uuid",
    "uuid_short",
    "uuid_v4",
    "uuid_v7",
    "sys_guid",
    "rand",
    "random_bytes",
    "encrypt",
    "nextval",
    "row_number",
    "rownum",
    "ntile",
    "now",
    "sysdate",
    "curtime",
    "curdate",
    "last_insert_id",
    "connection_id",
    "found_rows",
    "row_count",
    "sleep",
    "get_lock",
];
/// Volatile functions that need no parentheses.
const VOLATILE_KEYWORDS: [&str; 11] = [
    "CALL",
    "CURRENT_TIMESTAMP",
    "CURRENT_TIME",
    "CURRENT_DATE",
    "LOCALTIMESTAMP",
    "LOCALTIME",
    "UTC_TIMESTAMP",
    "UTC_TIME",
    "UTC_DATE",
    "SYSDATE",
    "ROWNUM",
];
const VOLATILE_PHRASES: [&[&str]; 5] = [
    &[":", "="],
    &["NEXT", "VALUE", "FOR"],
    &[".", "NEXTVAL"],
    &["UNIX_TIMESTAMP", "(", ")"],
    &["@", "@", "TIMESTAMP"],
];

pub fn is_volatile(query: &str) -> bool {
    has_volatile_part(&Sql::scan(query))
}

/// Whether the same row may get other values, and so another key. A `where` only chooses rows.
pub fn changes_values(sql: &Sql) -> bool {
    // A second random sample would be added to the first.
    sql.contains(&[":", "="]) || sql.calls(&["rand"]) || has_volatile_part(&without_where(sql))
}

/// Like `changes_values`, but takes every name for a view or a stored function, and looks into it.
pub async fn may_change_values(conn: &mut Connection, query: &str) -> DbResult<bool> {
    let has_escapes = conn.reads_backslash_escapes().await?;
    let (mut unread, mut seen) = (vec![(query.to_owned(), has_escapes)], BTreeSet::new());
    while let Some((text, has_escapes)) = unread.pop() {
        // Without SHOW VIEW, a view's body is empty.
        if text.is_empty() || changes_values(&Sql::scan_with(&text, has_escapes)) {
            return Ok(true);
        }
        let names = Sql::scan_with(&text, has_escapes).names();
        let list = names.iter().map(|name| utf8_literal(name)).collect::<Vec<_>>().join(",");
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
        if conn.row(&functions).await? {
            return Ok(true);
        }
        let views = format!(
            "SELECT IFNULL(VIEW_DEFINITION, '') FROM information_schema.VIEWS WHERE {}",
            is_named("TABLE")
        );
        let bodies = conn.rows::<Vec<u8>>(&views).await?;
        let bodies = bodies.iter().map(|body| String::from_utf8_lossy(body).into_owned());
        unread.extend(bodies.filter(|body| seen.insert(body.clone())).map(|body| (body, true)));
    }
    Ok(false)
}

fn has_volatile_part(sql: &Sql) -> bool {
    sql.calls(&VOLATILE_FUNCTIONS)
        || sql.has_keyword(&VOLATILE_KEYWORDS)
        || VOLATILE_PHRASES.iter().any(|phrase| sql.contains(phrase))
}

fn without_where(sql: &Sql) -> Sql {
    // A lone GROUP BY or HAVING chooses rows too, so only the next query ends a `where`.
    const NEXT_QUERY: [&str; 4] = ["UNION", "EXCEPT", "INTERSECT", ";"];
    let (mut kept, mut where_depth) = (Sql::default(), None);
    for (at, token) in sql.0.iter().enumerate() {
        if sql.is_keyword_at(at, &["WHERE"]) {
            where_depth = where_depth.or(Some(token.depth));
        }
        let goes_on = |&depth: &usize| {
            token.depth > depth || token.depth == depth && !sql.is_keyword_at(at, &NEXT_QUERY)
        };
        where_depth = where_depth.filter(goes_on);
        kept.0.extend(where_depth.is_none().then(|| token.clone()));
    }
    kept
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
            ("select /* user's id */ uuid(), v /* don't cache */ from t", true),
            ("select v, -- it's\n `uuid`() # isn't it\n from t", true),
            ("select /*!50000 uuid() */ from t", true),
            ("select concat(localtime(6), id) from t", true),
            ("select a from t where rand() < 0.1", true),
            ("select a from t WHERE (at > now()) and a in (select 1 union select uuid())", false),
            ("select a from (select a from t where at > now()) d", false),
        ] {
            assert!(is_volatile(query), "{query}");
            assert_eq!(changes_values(&Sql::scan(query)), expected, "{query}");
        }
    }
}
