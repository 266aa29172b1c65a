//! MySQL's character sets and collations.

use std::collections::HashMap;

use datax_record::{Charset, Decoding};

use crate::connection::Connection;
use crate::error::{DbError, DbResult};
use crate::sql::is_plain_word;

const DECODABLE: [(&str, &str); 24] = [
    ("latin1", "windows-1252"),
    ("gbk", "gbk"),
    ("gb2312", "gbk"),
    ("gb18030", "gb18030"),
    ("big5", "big5"),
    ("cp932", "shift_jis"),
    ("sjis", "shift_jis"),
    ("eucjpms", "euc-jp"),
    ("ujis", "euc-jp"),
    ("euckr", "euc-kr"),
    ("utf16", "utf-16be"),
    ("ucs2", "utf-16be"),
    ("utf16le", "utf-16le"),
    ("latin2", "iso-8859-2"),
    ("latin5", "iso-8859-9"),
    ("latin7", "iso-8859-13"),
    ("greek", "iso-8859-7"),
    ("hebrew", "iso-8859-8"),
    ("koi8r", "koi8-r"),
    ("tis620", "tis-620"),
    ("cp1250", "windows-1250"),
    ("cp1251", "windows-1251"),
    ("cp1256", "windows-1256"),
    ("cp1257", "windows-1257"),
];

/// utf8mb3 counts as utf8mb4, whose subset it is.
pub fn by_name(name: &str) -> Charset {
    if name.starts_with("utf8") {
        return Charset::Native { name: "utf8mb4".into(), decoding: Decoding::Utf8 };
    }
    let label =
        DECODABLE.iter().find(|(known, _)| *known == name).map(|(_, label)| label.as_bytes());
    let decoding = match label.and_then(encoding_rs::Encoding::for_label) {
        Some(encoding) => Decoding::Other(encoding),
        None if matches!(name, "utf32" | "swe7") => Decoding::None,
        None => Decoding::AsciiOnly,
    };
    Charset::Native { name: name.into(), decoding }
}

/// The name under which a server takes this text. Text in a charset that is not the server's is
/// decoded before it is sent.
pub fn name_of(charset: &Charset) -> &str {
    match charset {
        Charset::Native { name, .. } => name,
        Charset::Utf8 | Charset::Declared { .. } => "utf8mb4",
    }
}

pub struct Collation {
    pub name: String,
    pub charset: String,
    pub bytes_per_character: u32,
}

/// A server's collations by id. MySQL and MariaDB number them differently.
#[derive(Default)]
pub struct Collations(HashMap<u16, Collation>);

impl Collations {
    pub async fn fetch(conn: &mut Connection) -> DbResult<Self> {
        let widths = "SELECT CHARACTER_SET_NAME, MAXLEN FROM information_schema.CHARACTER_SETS";
        // MariaDB 10.10 lists its UCA collations' ids only in the second table.
        let query = "SELECT ID, COLLATION_NAME, CHARACTER_SET_NAME FROM information_schema.COLLATIONS \
             WHERE ID IS NOT NULL /*M!101000 UNION SELECT ID, FULL_COLLATION_NAME, CHARACTER_SET_NAME \
             FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY */";
        let [widths, collations] = conn.rows_of_each([widths, query]).await?;
        let (widths, mut by_id): (HashMap<String, u32>, _) = (widths.collect()?, HashMap::new());
        for (id, name, charset) in collations.collect::<(u16, String, String), Vec<_>>()? {
            if is_plain_word(&name) && is_plain_word(&charset) {
                let bytes_per_character = widths.get(&charset).map_or(1, |&width| width.max(1));
                by_id.insert(id, Collation { name, charset, bytes_per_character });
            }
        }
        Ok(Self(by_id))
    }

    pub fn into_names(self) -> impl Iterator<Item = String> {
        self.0.into_values().map(|collation| collation.name)
    }

    pub fn get(&self, id: u16) -> DbResult<&Collation> {
        self.0
            .get(&id)
            .ok_or_else(|| DbError::Other(format!("the server does not list its collation {id}")))
    }
}
