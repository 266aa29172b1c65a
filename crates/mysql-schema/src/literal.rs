//! String literals as the bytes that they stand for.

use std::ops::Range;

use datax_mysql_client::charsets;
use datax_mysql_client::sql::Sql;
use datax_mysql_client::sql::tokens::{Kind, Token};

const CHARSETS: &str = "armscii8 ascii big5 binary cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 \
    dec8 eucjpms euckr gb18030 gb2312 gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin1 latin2 latin5 \
    latin7 macce macroman sjis swe7 tis620 ucs2 ujis utf16 utf16le utf32 utf8 utf8mb3 utf8mb4";

pub struct Literal {
    /// The literal's tokens, the charset's name included.
    pub range: Range<usize>,
    /// The charset that is named before the literal, as in `_latin1'a'`.
    pub charset: Option<String>,
    pub bytes: Vec<u8>,
    /// False if it was written in hexadecimal.
    pub is_string: bool,
}

impl Literal {
    /// The literal that starts at token `start` of a statement which a server has printed.
    pub fn at(sql: &Sql, start: usize) -> Option<Self> {
        let charset = introduced_charset(sql.0.get(start)?);
        let at = start + usize::from(charset.is_some());
        let token = sql.0.get(at)?;
        let digits =
            sql.0.get(at + 1).filter(|next| next.kind == Kind::Text && next.gap.is_empty());
        let (bytes, length) = match (token.text.strip_prefix("0x"), digits) {
            (Some(digits), _) => (hex::decode(digits).ok()?, 1),
            (_, Some(digits)) if token.is("x") => (hex::decode(digits.name()).ok()?, 2),
            _ if token.text.starts_with('\'') => (unquoted(token.text.as_bytes(), true), 1),
            _ => return None,
        };
        let is_bits = at > 0 && token.gap.is_empty() && sql.0[at - 1].is_any(&["b", "x"]);
        let is_string = token.kind == Kind::Text;
        (!is_bits).then_some(Self { range: start..at + length, charset, bytes, is_string })
    }

    /// The literals in the SQL, the last first, so that each can be replaced in turn.
    pub fn all(sql: &Sql) -> Vec<Self> {
        let (mut found, mut at) = (Vec::new(), 0);
        while at < sql.0.len() {
            let literal = Self::at(sql, at);
            at = literal.as_ref().map_or(at + 1, |literal| literal.range.end);
            found.extend(literal);
        }
        found.reverse();
        found
    }

    /// `None` for bytes that are no text, or in a charset that only a server can read.
    pub fn text(&self) -> Option<String> {
        match self.charset.as_deref() {
            None if !self.is_string => None,
            Some("binary") if !self.bytes.is_ascii() => None,
            Some("utf32") => {
                let code = |unit: &[u8]| char::from_u32(u32::from_be_bytes(unit.try_into().ok()?));
                self.bytes.chunks(4).map(code).collect()
            }
            name => {
                let charset = charsets::by_name(name.unwrap_or("utf8mb4"));
                charset.decode(&self.bytes).ok().map(String::from)
            }
        }
    }

    /// A form that is equal for two literals that hold the same text, or else the same bytes.
    pub fn plain_form(&self) -> String {
        self.text().map_or_else(|| in_hex(&self.bytes), |text| quoted(&text))
    }
}

pub fn introduced_charset(token: &Token) -> Option<String> {
    let name = token.text.strip_prefix('_')?.to_lowercase();
    CHARSETS.split(' ').any(|known| known == name).then_some(name)
}

/// The SQL with each literal in its plain form.
pub fn with_plain_literals(sql: &Sql) -> Sql {
    let mut plain = sql.clone();
    for literal in Literal::all(sql) {
        plain.replace(literal.range.clone(), &literal.plain_form());
    }
    plain
}

/// Whether utf8mb3, in which a server keeps its catalog, lacks it.
pub fn is_wide(letter: char) -> bool {
    letter.len_utf8() == 4
}

/// The text in quotes, as a server prints a default.
pub fn quoted(text: &str) -> String {
    let escapes = [('\\', "\\\\"), ('\'', "''"), ('\0', "\\0"), ('\n', "\\n"), ('\r', "\\r")];
    let escaped = escapes.iter().fold(text.to_owned(), |text, (from, to)| text.replace(*from, to));
    format!("'{escaped}'")
}

pub fn in_hex(bytes: &[u8]) -> String {
    if bytes.is_empty() { "''".to_owned() } else { format!("0x{}", hex::encode_upper(bytes)) }
}

/// `literal` has its quotes. `has_escapes` is false under NO_BACKSLASH_ESCAPES.
pub fn unquoted(literal: &[u8], has_escapes: bool) -> Vec<u8> {
    let [quote, inside @ .., _] = literal else { return Vec::new() };
    let (mut value, mut inside) = (Vec::new(), inside.iter().copied());
    while let Some(byte) = inside.next() {
        match byte {
            b'\\' if has_escapes => match inside.next() {
                Some(b'0') => value.push(0),
                Some(b'b') => value.push(8),
                Some(b'n') => value.push(b'\n'),
                Some(b'r') => value.push(b'\r'),
                Some(b't') => value.push(b'\t'),
                Some(b'Z') => value.push(26),
                Some(wildcard @ (b'%' | b'_')) => value.extend([b'\\', wildcard]),
                other => value.extend(other),
            },
            _ if byte == *quote => value.extend(inside.next()),
            _ => value.push(byte),
        }
    }
    value
}

/// The text's bytes in that charset, if it is known to hold the text.
pub fn encoded(text: &str, charset: &str) -> Option<Vec<u8>> {
    match charset {
        "utf8" | "utf8mb3" | "ucs2" if text.contains(is_wide) => None,
        "ucs2" | "utf16" => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        "utf16le" => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        "utf32" => Some(text.chars().flat_map(|letter| u32::from(letter).to_be_bytes()).collect()),
        _ => charsets::by_name(charset).encode(text.into()).ok().map(Vec::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_text_has_one_plain_form() {
        let sql = Sql::parse(
            b"f(_latin1'\xE9\\'', _utf16'\\0a', 'it\\'s', X'ff', _binary'a', _binary'\xE9', b'10')",
        );
        assert_eq!(
            with_plain_literals(&sql).to_string(),
            "f('é''', 'a', 'it''s', 0xFF, 'a', 0xE9, b'10')"
        );
    }
}
