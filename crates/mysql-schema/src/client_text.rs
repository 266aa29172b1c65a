//! Reads a view, routine, trigger or event as UTF-8 that means what its client's bytes meant.
//!
//! A server keeps the body in the charset of the client that sent it, and puts a heading in UTF-8
//! before it. A literal such as `_utf8mb4'é'` holds bytes in yet another charset. No one conversion
//! suits all three, so each token gets its own.

use std::collections::HashMap;

use datax_mysql_client::connection::field;
use datax_mysql_client::sql::tokens::{ANY, Kind};
use datax_mysql_client::sql::{Sql, identifier, is_plain_word};
use datax_mysql_client::{Connection, DbError, DbResult};

use crate::literal::{in_hex, introduced_charset, is_wide, unquoted};
use crate::object::{Object, ObjectKind};
use crate::session::show_in_bytes;

/// While the text is divided into tokens, a byte that is not yet decoded is this character plus its value.
const UNDECODED: u32 = 0x10_FF00;
const PIECES_PER_QUERY: usize = 200;

impl Object {
    /// Reads the object from the connection's current database.
    pub async fn fetch(conn: &mut Connection, kind: ObjectKind, name: &str) -> DbResult<Self> {
        let statements = format!(
            "SELECT @@collation_database; SHOW CREATE {} {}",
            kind.keyword(),
            identifier(name)
        );
        let rows = show_in_bytes(conn, &statements).await?;
        let [database, row] = &rows[..] else {
            return Err(DbError::Other("the server does not describe it".to_owned()));
        };
        let heading = match kind {
            ObjectKind::Function => "Create Function",
            ObjectKind::Procedure => "Create Procedure",
            ObjectKind::View => "Create View",
            ObjectKind::Trigger => "SQL Original Statement",
            ObjectKind::Event => "Create Event",
        };
        let hidden =
            || DbError::Other("the login may not read its text; grant it SELECT on *.*".to_owned());
        let text = row.get_opt::<Vec<u8>, _>(heading).and_then(Result::ok);
        let text = text.filter(|text| !text.is_empty()).ok_or_else(hidden)?;
        let setting = |name| field(row, name).unwrap_or_default();
        let mut object =
            Self::parse(kind, name, &text, setting("sql_mode"), setting("collation_connection"));
        decode(conn, &mut object, &text, &setting("character_set_client")).await?;
        let now = field(database, "@@collation_database");
        Ok(Self {
            database: conn.entered().map(str::to_owned),
            time_zone: field(row, "time_zone"),
            database_collation: field(row, "Database Collation")
                .filter(|then| Some(then) != now.as_ref()),
            ..object
        })
    }
}

async fn decode(
    conn: &mut Connection,
    object: &mut Object,
    raw: &[u8],
    client: &str,
) -> DbResult<()> {
    if raw.is_ascii() || !is_plain_word(client) {
        return Ok(());
    }
    let (heading, rest) = raw.split_at(heading_length(conn, object, raw));
    let text = String::from_utf8_lossy(heading).into_owned() + &masked(rest, client);
    let mut sql = Sql::parse_with(text.as_bytes(), object.has_escapes());
    let pieces =
        sql.0.iter().flat_map(|token| [&token.gap, &token.text]).filter(|piece| is_masked(piece));
    let converted = convert(conn, pieces.collect(), client).await?;
    for at in 0..sql.0.len() {
        let token = &sql.0[at];
        let gap = converted.get(&token.gap).map(|(text, _)| text.clone());
        if let Some((text, is_exact)) = converted.get(&token.text) {
            let bytes = unmasked(&token.text);
            let as_typed = String::from_utf8(bytes.clone()).ok();
            let before = sql.0[..at].last();
            let is_labelled = before.is_some_and(|before| {
                introduced_charset(before).is_some()
                    || before.is("N") && token.gap.is_empty() && as_typed.is_some()
            });
            let value = || in_hex(&string_value(&token.text, object.has_escapes()));
            let text = match as_typed {
                _ if token.kind != Kind::Text => text.clone(),
                Some(typed) if is_printed_by_server(&sql, at, object.kind) => typed,
                // A second byte that is a backslash would become an escape.
                Some(typed) if is_labelled && !token.text.contains(mask(b'\\')) => typed,
                _ if is_labelled => format!(" {}", value()),
                _ if *is_exact && (object.collation != "binary" || bytes == text.as_bytes()) => {
                    text.clone()
                }
                // Older servers let a utf8mb3 client send four-byte characters.
                Some(typed) if client.starts_with("utf8") && takes_charset(&sql, at) => {
                    format!(" _utf8mb4{typed}")
                }
                Some(typed) if client.starts_with("utf8") => typed,
                _ if client.starts_with("utf8") || object.collation == "binary" => {
                    format!(" {}", value())
                }
                _ => format!(" _{client} {}", value()),
            };
            if text.starts_with(' ') && sql.0[at].gap.is_empty() {
                sql.0[at].gap.push(' ');
            }
            text.trim_start().clone_into(&mut sql.0[at].text);
        }
        if let Some(gap) = gap {
            sql.0[at].gap = gap;
        }
    }
    object.sql = Sql::parse_with(sql.to_string().as_bytes(), object.has_escapes());
    Ok(())
}

/// How many bytes at its start are the server's own UTF-8.
fn heading_length(conn: &Connection, object: &Object, raw: &[u8]) -> usize {
    let ends = match object.kind {
        ObjectKind::Trigger if conn.is_mysql_8_or_9() => vec![" FOR EACH ROW".to_owned()],
        ObjectKind::Trigger => Vec::new(),
        kind => {
            let keyword = kind.keyword().to_uppercase();
            vec![
                format!("{keyword} {}", identifier(&object.name)),
                format!("{keyword} \"{}\"", object.name),
            ]
        }
    };
    let end_of = |text: &String| Some(memchr::memmem::find(raw, text.as_bytes())? + text.len());
    ends.iter().find_map(end_of).unwrap_or(0)
}

/// A routine's or an event's comment, or a member of the type that a function returns.
fn is_printed_by_server(sql: &Sql, at: usize, kind: ObjectKind) -> bool {
    let is_comment = sql.find(&["COMMENT"]).is_some_and(|found| found.end == at);
    match kind {
        ObjectKind::Event => is_comment && sql.find(&["DO"]).is_some_and(|body| at < body.start),
        ObjectKind::Function | ObjectKind::Procedure => {
            let members =
                sql.find(&["RETURNS", ANY, "("]).and_then(|found| sql.parentheses(found.start));
            is_comment && sql.0[at - 1].gap == "\n    "
                || members.is_some_and(|list| list.contains(&at))
        }
        ObjectKind::View | ObjectKind::Trigger => false,
    }
}

/// Whether a charset's name may stand before this string, which is then a value and not a name or a setting.
fn takes_charset(sql: &Sql, at: usize) -> bool {
    let opening = (0..at).rfind(|&open| sql.0[open].depth < sql.0[at].depth);
    let is_member =
        opening.is_some_and(|open| open > 0 && sql.0[open - 1].is_any(&["ENUM", "SET"]));
    let before = sql.0[..at].last();
    !is_member
        && !before.is_some_and(|before| {
            before.kind == Kind::Text || before.is_any(&["AS", "COMMENT", "SEPARATOR"])
        })
}

/// Each masked piece's text, and whether that converts back to the same bytes.
async fn convert(
    conn: &mut Connection,
    pieces: Vec<&String>,
    client: &str,
) -> DbResult<HashMap<String, (String, bool)>> {
    let mut converted = HashMap::new();
    if client.starts_with("utf8") || client == "binary" {
        for piece in pieces {
            let bytes = unmasked(piece);
            let text = String::from_utf8_lossy(&bytes).into_owned();
            let fits = ["utf8mb4", "binary"].contains(&client) || !text.contains(is_wide);
            let is_exact = fits && text.as_bytes() == bytes;
            converted.insert(piece.clone(), (text, is_exact));
        }
        return Ok(converted);
    }
    for chunk in pieces.chunks(PIECES_PER_QUERY) {
        let select = |(at, piece): (usize, &&String)| {
            let text = format!(
                "CONVERT(CONVERT({} USING {client}) USING utf8mb4)",
                in_hex(&unmasked(piece))
            );
            format!(
                "SELECT {at}, CAST({text} AS BINARY), CAST(CONVERT({text} USING {client}) AS BINARY)"
            )
        };
        let query = chunk.iter().enumerate().map(select).collect::<Vec<_>>().join(" UNION ALL ");
        for (at, text, back) in
            conn.rows::<(usize, Option<Vec<u8>>, Option<Vec<u8>>)>(&query).await?
        {
            let Some(&piece) = chunk.get(at) else { continue };
            let bytes = unmasked(piece);
            let text = String::from_utf8_lossy(text.as_ref().unwrap_or(&bytes)).into_owned();
            converted.insert(piece.clone(), (text, back == Some(bytes)));
        }
    }
    Ok(converted)
}

/// In some charsets, a character's second byte can look like a backslash or a backtick.
fn masked(bytes: &[u8], charset: &str) -> String {
    let leads = |byte: u8| match charset {
        "gbk" | "gb18030" | "big5" => byte > 0x80,
        "sjis" | "cp932" => matches!(byte, 0x81..=0x9F | 0xE0..=0xFC),
        _ => false,
    };
    let mut follows_lead = false;
    let hide = |&byte: &u8| {
        let is_second = follows_lead && byte >= 0x40;
        follows_lead = !is_second && leads(byte);
        if is_second || !byte.is_ascii() { mask(byte) } else { char::from(byte) }
    };
    bytes.iter().map(hide).collect()
}

fn mask(byte: u8) -> char {
    char::from_u32(UNDECODED + u32::from(byte)).unwrap_or_default()
}

fn is_masked(text: &str) -> bool {
    text.chars().any(|letter| u32::from(letter) >= UNDECODED)
}

/// The low byte of each character is the one that it stands for.
fn unmasked(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

fn string_value(masked_literal: &str, has_escapes: bool) -> Vec<u8> {
    unmasked(&String::from_utf8_lossy(&unquoted(masked_literal.as_bytes(), has_escapes)))
}
