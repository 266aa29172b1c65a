//! A logged statement, and the settings of the session that ran it.

use std::borrow::Cow;

use datax_mysql_client::charsets::{self, Collations};

use crate::cursor::Cursor;

const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
/// Among MariaDB's flags of a session.
const EXPLICIT_DEFAULTS: u64 = 1 << 24;
/// Among MariaDB's flags of a transaction.
const STARTS_ALTER: u8 = 2;
const ROLLS_ALTER_BACK: u8 = 8;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Statement {
    /// The session's current database.
    pub database: String,
    pub text: Vec<u8>,
    /// The session's `character_set_client`, if the log names one that the server lists.
    pub charset: Option<String>,
    /// The session's `collation_connection`, which its strings have.
    pub collation: Option<String>,
    /// The session's `explicit_defaults_for_timestamp`, if the log says it.
    pub has_explicit_defaults: Option<bool>,
    /// Whether it has ended in an error, and so may have done a part of its work.
    pub has_failed: bool,
    /// Whether a name in it may be that of a temporary table. Servers say so of every DROP TABLE.
    pub uses_temporary_table: bool,
    /// MariaDB can log an ALTER when it starts, and again when it commits or is rolled back.
    pub is_without_effect: bool,
    /// The bits of the session's `sql_mode`.
    pub sql_mode: u64,
    /// The session's `time_zone`. The server logs it only for a statement that has used it.
    pub zone: Option<String>,
    /// What `NOW()` gave the statement, in microseconds since 1970.
    pub started: u64,
    /// When its transaction committed, in microseconds since 1970.
    pub time: u64,
}

impl Statement {
    /// `None` unless the text is valid in a charset that is known here.
    pub fn decoded_text(&self) -> Option<Cow<'_, str>> {
        charsets::by_name(self.charset.as_deref()?).decode(&self.text).ok()
    }

    pub fn has_backslash_escapes(&self) -> bool {
        self.sql_mode & NO_BACKSLASH_ESCAPES == 0
    }

    /// Reads a query event's status variables. They carry no lengths, so it stops at an unknown one,
    /// as the server does.
    pub(crate) fn read_settings(&mut self, mut data: Cursor<'_>, collations: &Collations) {
        while self.read_setting(&mut data, collations).is_some() {}
    }

    fn read_setting(&mut self, data: &mut Cursor<'_>, collations: &Collations) -> Option<()> {
        let skipped = match data.byte()? {
            1 => {
                self.sql_mode = data.little_endian(8)?;
                0
            }
            4 => {
                let client = collations.get(data.little_endian(2)? as u16);
                self.charset = client.ok().map(|collation| collation.charset.clone());
                let connection = collations.get(data.little_endian(2)? as u16);
                self.collation = connection.ok().map(|collation| collation.name.clone());
                2
            }
            0 => {
                let is_set = data.little_endian(4)? & EXPLICIT_DEFAULTS != 0;
                self.has_explicit_defaults = is_set.then_some(true);
                0
            }
            16 => {
                self.has_explicit_defaults = Some(data.byte()? != 0);
                0
            }
            // Nothing that is needed follows these flags.
            130 => {
                self.is_without_effect = data.byte()? & (STARTS_ALTER | ROLLS_ALTER_BACK) != 0;
                return None;
            }
            // MariaDB's default collations.
            131 => 4 * usize::from(data.byte()?),
            5 => {
                self.zone = Some(String::from_utf8_lossy(data.counted(1)?).into_owned());
                0
            }
            // MySQL's and MariaDB's codes for the microseconds.
            13 | 128 => {
                self.started += data.little_endian(3)?;
                0
            }
            // The AUTO_INCREMENT settings and an event's length.
            3 | 10 => 4,
            // The locale and the database's collation.
            7 | 8 => 2,
            // The tables of a multi-table UPDATE, and MariaDB's id of a transaction.
            9 | 129 => 8,
            // The catalog, with and without a closing zero.
            2 => usize::from(data.byte()?) + 1,
            6 => data.byte()?.into(),
            // The invoker's user and host.
            11 => data.counted(1).and_then(|_| data.byte())?.into(),
            // The databases that it changes; 254 stands for too many to list.
            12 => {
                for _ in 0..data.byte().map(|count| if count == 254 { 0 } else { count })? {
                    while data.byte()? != 0 {}
                }
                0
            }
            _ => return None,
        };
        data.bytes(skipped).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_past_those_that_are_not_needed() {
        let settings = [
            &[0, 0, 0, 0, 0][..],
            &[1, 0, 0, 0x10, 0, 0, 0, 0, 0],
            b"\x06\x03std",
            &[4, 28, 0, 28, 0, 255, 0],
            b"\x05\x06+08:00",
            b"\x0b\x01u\x02hh",
            b"\x0c\x02one\0two\0",
            &[13, 0x40, 0xE2, 0x01],
            b"\x63\x05\x03UTC",
        ];
        let mut statement = Statement { started: 7_000_000, ..Statement::default() };
        statement.read_settings(Cursor(&settings.concat()), &Collations::default());
        assert!(!statement.has_backslash_escapes());
        assert_eq!((statement.zone.as_deref(), statement.started), (Some("+08:00"), 7_123_456));
    }

    #[test]
    fn text_is_decoded_in_the_sessions_charset() {
        let (text, charset) = (b"TRUNCATE \xb1\xed".to_vec(), Some("gbk".to_owned()));
        let statement = Statement { text, charset, ..Statement::default() };
        assert_eq!(statement.decoded_text().as_deref(), Some("TRUNCATE 表"));
    }
}
