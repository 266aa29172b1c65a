//! The SQL that a job file holds.

use super::tokens::Sql;

/// The column that a job names as `c`, `` `c` ``, `"c"` or `t.c`.
pub fn column_name(written: &str) -> String {
    let sql = Sql::scan(written);
    match sql.0.last() {
        Some(last) if sql.is_name() => last.name(),
        _ => written.trim().rsplit('.').next().unwrap_or_default().to_owned(),
    }
}

/// Whether the text is one name, perhaps quoted or qualified, and no expression.
pub fn is_name(text: &str) -> bool {
    Sql::scan(text).is_name()
}

/// A job's statements, with JDBC's `{call p()}` as the server takes it.
pub fn statements(node: &datax_job::Node<'_>) -> Vec<String> {
    let unbraced = |text: &str| {
        Some(text.trim_end_matches(';').strip_prefix('{')?.strip_suffix('}')?.trim().to_owned())
    };
    node.texts().into_iter().map(|text| unbraced(&text).unwrap_or(text)).collect()
}

/// Keeps literals in utf8mb4, which is what we send, whatever a job's `session` took it to be.
pub const KEEP_LITERALS: &str = "collation_connection = IF(@@character_set_connection = 'utf8mb4', @@collation_connection, 'utf8mb4_general_ci')";

/// A statement cut to a length that suits a message.
pub fn excerpt(statement: &str) -> String {
    let line = statement.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(200) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::quoting::identifier;

    #[test]
    fn quoted_and_qualified_names_resolve() {
        for (written, name) in
            [("a", "a"), ("t.a", "a"), ("`a.b`", "a.b"), ("`t`.`a``b`", "a`b"), ("\"a\"", "a")]
        {
            assert_eq!(column_name(written), name);
        }
        assert_eq!(identifier("a`b"), "`a``b`");
    }
}
