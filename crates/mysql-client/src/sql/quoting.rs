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
