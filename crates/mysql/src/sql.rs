//! Names and values made safe to stand in a statement, under any sql_mode.

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A string literal in hexadecimal, which no escaping mode can misread.
pub fn text_literal(charset: &str, bytes: &[u8]) -> String {
    format!("_{charset} X'{}'", hex::encode_upper(bytes))
}

pub fn utf8_literal(text: &str) -> String {
    text_literal("utf8mb4", text.as_bytes())
}

/// Whether a name from a server can stand unquoted, as a charset or collation must.
pub fn is_plain_word(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The column that a job names as `c`, `` `c` ``, `"c"` or `t.c`.
pub fn column_name(written: &str) -> String {
    let written = written.trim();
    for (quote, doubled) in [("`", "``"), ("\"", "\"\"")] {
        if let Some(body) = written.strip_suffix(quote) {
            let after_qualifier = body.rsplit_once(&format!(".{quote}")).map(|(_, name)| name);
            if let Some(name) = after_qualifier.or(body.strip_prefix(quote)) {
                return name.replace(doubled, quote);
            }
        }
    }
    written.rsplit('.').next().unwrap_or(written).to_owned()
}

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
