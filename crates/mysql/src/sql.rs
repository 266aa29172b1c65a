//! Names and values made safe to stand in a statement, under any sql_mode.

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// A string literal in hexadecimal, which no escaping mode can misread.
pub fn text_literal(charset: &str, bytes: &[u8]) -> String {
    format!("_{charset} X'{}'", hex::encode_upper(bytes))
}

/// `None` unless a server has sent nothing but a number.
pub fn decimal_literal(digits: &[u8]) -> Option<String> {
    let is_number = digits.iter().all(|byte| byte.is_ascii_digit() || b"-.".contains(byte));
    is_number.then(|| String::from_utf8_lossy(digits).into_owned())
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

/// Whether the text is one name, perhaps quoted or qualified, and no expression.
pub fn is_name(text: &str) -> bool {
    let mut unquoted = text.split(['`', '"']).step_by(2).flat_map(str::chars);
    unquoted.all(|c| is_name_character(c) || c == '.')
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// Every word and quoted name of a statement.
pub fn names(text: &str) -> Vec<String> {
    let quoted = ['`', '"'].into_iter().flat_map(|quote| text.split(quote).skip(1).step_by(2));
    let words = text.split(|c| !is_name_character(c));
    words.chain(quoted).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// A statement in lower case, without the insides of its strings and quoted names. If the quotes
/// do not pair, as in a comment, nothing is left out.
pub fn outside_strings(text: &str) -> String {
    let (mut code, mut open, mut characters) = (String::new(), None, text.chars());
    while let Some(c) = characters.next() {
        match (open, c) {
            (None, '\'' | '"' | '`') => open = Some(c),
            (None, _) => code.push(if c.is_whitespace() { ' ' } else { c }),
            (Some('\'' | '"'), '\\') => _ = characters.next(),
            (Some(quote), _) if c == quote => {
                open = None;
                code.push(' ');
            }
            _ => {}
        }
    }
    if open.is_some() { text.to_lowercase() } else { code.to_lowercase() }
}

pub fn has_word(code: &str, word: &str) -> bool {
    code.split(|c| !is_name_character(c)).any(|found| found == word)
}

/// Whether a statement calls a procedure, whose effects and columns nobody can foresee.
pub fn is_call(statement: &str) -> bool {
    has_word(&outside_strings(statement), "call")
}

/// Whether a `session` statement leaves nothing behind once its connection closes.
pub fn only_shapes_session(statement: &str) -> bool {
    statement.to_lowercase().split(';').all(|part| {
        let words: Vec<_> =
            part.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        match words[..] {
            ["set", "global" | "persist" | "password", ..] => false,
            [] | ["set" | "use", ..] | ["create", "temporary", ..] => true,
            _ => false,
        }
    })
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
