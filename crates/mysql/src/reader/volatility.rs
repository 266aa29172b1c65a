//! Whether a query may give another result when it runs again, though its tables stay the same.

use crate::sql::{has_word, outside_strings};

const VOLATILE: [&str; 16] = [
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
    "connection_id",
];

pub fn is_volatile(query: &str) -> bool {
    let code = outside_strings(query);
    code.contains(":=") || has_volatile_word(&code)
}

/// Whether the same row may get other values, and so another key. A `where` only chooses rows.
pub fn changes_values(query: &str) -> bool {
    let code = outside_strings(query);
    // A comment could hold the word `where`, or a parenthesis.
    let has_comment = ["/*", "--", "#"].iter().any(|opening| code.contains(opening));
    code.contains(":=") || has_volatile_word(&if has_comment { code } else { without_where(&code) })
}

fn has_volatile_word(code: &str) -> bool {
    VOLATILE.iter().any(|word| has_word(code, word))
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
            ("select a from t WHERE (at > now()) and a in (select 1 union select rand())", false),
            ("select a from (select a from t where at > now()) d", false),
        ] {
            assert!(is_volatile(query), "{query}");
            assert_eq!(changes_values(query), expected, "{query}");
        }
    }
}
