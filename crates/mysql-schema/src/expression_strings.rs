//! Carries the strings of checks, generated columns, computed defaults and indexes between servers.
//!
//! MySQL keeps each with its charset's name. MariaDB reads a bare one in the table's charset, and
//! garbles one that has a charset's name and is more than plain ASCII.

use datax_mysql_client::sql::Sql;

use crate::literal::{Literal, encoded, in_hex, quoted};
use crate::table::{Item, TableDefinition};

/// Functions whose result depends on the charset of their argument.
const BYTE_FUNCTIONS: [&str; 16] = [
    "ascii",
    "bit_length",
    "cast",
    "charset",
    "compress",
    "crc32",
    "hex",
    "length",
    "md5",
    "octet_length",
    "ord",
    "sha",
    "sha1",
    "sha2",
    "to_base64",
    "weight_string",
];

pub fn for_mariadb(item: &mut Item, table: &TableDefinition) {
    let table_charset = table.charset().unwrap_or_default();
    for literal in in_expressions(item) {
        let (charset, text) = (literal.charset.as_deref().unwrap_or("utf8mb4"), literal.text());
        let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !b"\\'".contains(byte);
        if literal.bytes.iter().all(is_plain) || literal.charset.is_none() && text.is_none() {
            continue;
        }
        let column = column_met(&item.sql, &literal, table);
        let keeps_meaning = |text: &String| {
            charset != "binary"
                && encoded(text, &table_charset)
                    .is_some_and(|bytes| column.is_some() || bytes == literal.bytes)
        };
        let bytes = format!("X'{}'", hex::encode(&literal.bytes));
        let replacement = match text.filter(keeps_meaning) {
            Some(text) => quoted(&text),
            None if charset == "binary" => bytes,
            // Unlike a literal, a converted string does not yield to the column's collation.
            None => match column.and_then(|column| table.spelt_collation(column)) {
                Some(name) if name.starts_with(&format!("{charset}_")) => {
                    format!("(CONVERT({bytes} USING {charset}) COLLATE {name})")
                }
                _ => format!("CONVERT({bytes} USING {charset})"),
            },
        };
        item.sql.replace(literal.range, &replacement);
    }
}

pub fn from_mariadb(item: &mut Item, table: &TableDefinition) {
    let Some(charset) = table.charset() else { return };
    for literal in in_expressions(item) {
        let text = literal.text().filter(|text| literal.charset.is_none() && !text.is_ascii());
        let Some(text) = text else { continue };
        let bytes = encoded(&text, &charset).filter(|bytes| bytes != text.as_bytes());
        let replacement = match bytes.filter(|_| column_met(&item.sql, &literal, table).is_none()) {
            Some(bytes) => format!("_{charset} {}", in_hex(&bytes)),
            None => format!("_utf8mb4{}", quoted(&text)),
        };
        item.sql.replace(literal.range, &replacement);
    }
}

fn in_expressions(item: &Item) -> Vec<Literal> {
    Literal::all(&item.sql).into_iter().filter(|literal| item.is_in_expression(literal)).collect()
}

/// The text column to whose charset the server converts the literal, before its bytes can matter.
fn column_met<'a>(sql: &Sql, literal: &Literal, table: &'a TableDefinition) -> Option<&'a Item> {
    let mut at = literal.range.start;
    loop {
        let depth = sql.0[at].depth;
        at = (0..at).rfind(|&open| sql.0[open].is("(") && sql.0[open].depth < depth)?;
        let function = sql.0.get(at.checked_sub(1)?)?;
        // The condition of IF has no say in the charset of its result.
        let skipped = usize::from(function.is("if"));
        let arguments = sql.list(sql.parentheses(at)?);
        let names = arguments
            .iter()
            .skip(skipped)
            .flat_map(|argument| &argument.0)
            .filter(|token| token.may_be_name());
        let mut columns = names.filter_map(|name| table.column(&name.name()));
        let column =
            columns.find(|column| table.charset_of(column).is_some_and(|name| name != "binary"));
        if column.is_some() || function.is_any(&BYTE_FUNCTIONS) {
            return column;
        }
    }
}
