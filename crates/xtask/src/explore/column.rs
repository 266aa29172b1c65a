//! Column types.

use super::host::{Host, Pairing};
use super::random::{Choose, Rng};
use super::text::Alphabet;
use super::value::Domain;

/// Members of an ENUM or SET, as they stand in SQL. Some look like another member's number.
const MEMBERS: [&str; 10] =
    ["z", "2", "1", "0", "a b", "it''s", "back\\\\slash", "é", "NULL", "tab\\tx"];

#[derive(Clone)]
pub struct ColumnType {
    pub sql: String,
    pub domain: Domain,
}

impl ColumnType {
    /// Whether an index can hold only a prefix of such a column, or nothing.
    pub fn is_large(&self) -> bool {
        ["TEXT", "BLOB", "JSON", "GEOMETRY"].iter().any(|name| self.sql.contains(name))
    }

    pub fn is_string(&self) -> bool {
        matches!(self.domain, Domain::Text(_))
    }

    pub fn is_enum_or_set(&self) -> bool {
        self.sql.starts_with("ENUM") || self.sql.starts_with("SET")
    }
}

#[derive(Clone, Copy)]
pub struct Types<'a> {
    pub pairing: Pairing<'a>,
    /// Whether to use collations that the target lacks, and so must replace.
    pub with_foreign_collations: bool,
}

impl Types<'_> {
    pub fn for_key(&self, rng: &mut Rng) -> ColumnType {
        // MariaDB stores -0 as 0.
        let has_negative_zero = !self.pairing.target.is_mariadb();
        let precision = rng.pick(&[0, 0, 1, 3, 6]);
        let (sql, domain) = match rng.u8(..100) {
            0..42 => {
                let (name, length) = (rng.word("CHAR VARCHAR"), rng.pick(&[3, 6, 9, 20, 100]));
                return self.text(rng, &format!("{name}({length})"), length);
            }
            42..45 => return self.text(rng, "TEXT", 100),
            45..52 => {
                let (name, length) = (rng.word("BINARY VARBINARY"), rng.pick(&[3, 8, 100]));
                (format!("{name}({length})"), Domain::Text(Alphabet::binary(rng, length)))
            }
            52..63 => return integer(rng),
            63..68 => {
                let (whole, scale) = rng.pick(&[(5, 2), (20, 0), (35, 30), (65, 0), (0, 30)]);
                (format!("DECIMAL({},{scale})", whole + scale), Domain::Decimal { whole, scale })
            }
            68..72 => ("DATE".to_owned(), Domain::Date),
            72..76 => (format!("DATETIME({precision})"), Domain::DateTime),
            76..80 => (format!("TIMESTAMP({precision})"), Domain::Timestamp),
            80..84 => (format!("TIME({precision})"), Domain::Time),
            84..86 => ("YEAR".to_owned(), Domain::Year),
            86..89 => return enum_or_set(rng),
            89..91 => {
                let bits = rng.pick(&[1, 7, 8, 33, 64]);
                (format!("BIT({bits})"), Domain::Integer { min: 0, max: (1 << bits) - 1 })
            }
            91..93 => ("FLOAT".to_owned(), Domain::Float { has_negative_zero }),
            // Values stop short of the limit, where a server stores one that it won't take back.
            93..95 => (
                rng.word("FLOAT(9,3) DOUBLE(16,4)").to_owned(),
                Domain::Decimal { whole: 5, scale: 4 },
            ),
            97.. if self.pairing.both(Host::is_mariadb) => {
                rng.pick(&[("UUID".to_owned(), Domain::Uuid), ("INET6".to_owned(), Domain::Inet6)])
            }
            _ => ("DOUBLE".to_owned(), Domain::Double { has_negative_zero }),
        };
        ColumnType { sql, domain }
    }

    pub fn for_value(&self, rng: &mut Rng) -> ColumnType {
        let (sql, domain) = match rng.u8(..100) {
            0..5 => ("JSON", Domain::Json),
            5..8 => ("GEOMETRY", Domain::Geometry),
            8..13 => (rng.word("TINYBLOB LONGBLOB"), Domain::Text(Alphabet::binary(rng, 100))),
            13..18 => return self.text(rng, "MEDIUMTEXT", 100),
            18..22 => return enum_or_set(rng),
            _ => return self.for_key(rng),
        };
        ColumnType { sql: sql.to_owned(), domain }
    }

    fn text(&self, rng: &mut Rng, name: &str, length: usize) -> ColumnType {
        let Pairing { source, target } = self.pairing;
        let shared: Vec<_> =
            source.collations.keys().filter(|name| target.collations.contains_key(*name)).collect();
        let charset = match rng.u8(..10) {
            0..4 => "utf8mb4",
            4 => "latin1",
            _ => rng.pick(&shared),
        };
        let mut collations: Vec<_> = source.collations[charset].iter().collect();
        if !self.with_foreign_collations {
            collations.retain(|name| target.collations[charset].contains(name));
        }
        // Most collations differ only by language, so the other kinds get a share of their own.
        let kind = rng.pick(&["", "", "", "_bin", "nopad", "0900", "_cs"]);
        if collations.iter().any(|name| name.contains(kind)) {
            collations.retain(|name| name.contains(kind));
        }
        ColumnType {
            sql: format!("{name} CHARACTER SET {charset} COLLATE {}", rng.pick(&collations)),
            domain: Domain::Text(Alphabet::for_charset(rng, charset, length)),
        }
    }
}

fn integer(rng: &mut Rng) -> ColumnType {
    let (name, bits) = rng.pick(&[
        ("TINYINT(1)", 8),
        ("SMALLINT", 16),
        ("MEDIUMINT", 24),
        ("INT", 32),
        ("BIGINT", 64),
        ("BIGINT", 64),
    ]);
    let sign = rng.pick(&["", "", " UNSIGNED", " UNSIGNED", " ZEROFILL"]);
    let min = if sign.is_empty() { -(1 << (bits - 1)) } else { 0 };
    let domain = Domain::Integer { min, max: min + (1 << bits) - 1 };
    ColumnType { sql: format!("{name}{sign}"), domain }
}

/// An ENUM or SET type, whose values are given by number.
fn enum_or_set(rng: &mut Rng) -> ColumnType {
    let mut members = MEMBERS.to_vec();
    rng.shuffle(&mut members);
    members.truncate(rng.usize(2..=8));
    let (name, min, max) = if rng.bool() {
        members.extend(rng.percent(30).then_some(""));
        ("ENUM", 1, members.len() as i128)
    } else {
        ("SET", 0, (1 << members.len()) - 1)
    };
    let charset = rng.word("utf8mb4 latin1");
    let sql = format!("{name}('{}') COLLATE {charset}_bin", members.join("','"));
    ColumnType { sql, domain: Domain::Integer { min, max } }
}
