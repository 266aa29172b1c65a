//! Draws parts of a schema that servers print inexactly or refuse, each with statements that show
//! how it behaves.

use datax_testdb::Flavour;

use super::random::{Choose, Rng};
use super::text::hex;

const LETTERS: [&str; 12] = ["a", "?", "é", "ß", "中", "表", "😀", "😁", "''", "\\\\", " x", "%"];
const FOREIGN_LITERALS: [&str; 3] = ["_latin1 X'E9'", "_gbk X'D6D0'", "_utf16 X'00E9'"];
const CHARSETS: &str = "utf8mb4 utf8mb4 utf8mb4 latin1 utf16 gbk cp932 utf8";
const OPTIONS: &str = "ROW_FORMAT=FIXED ROW_FORMAT=COMPACT ROW_FORMAT=COMPRESSED KEY_BLOCK_SIZE=3 \
    KEY_BLOCK_SIZE=8 STATS_PERSISTENT=1 STATS_SAMPLE_PAGES=9 CHECKSUM=1 MAX_ROWS=99 PACK_KEYS=1";
const MARIADB_OPTIONS: &str =
    "PAGE_COMPRESSED=1 PAGE_COMPRESSION_LEVEL=6 TRANSACTIONAL=1 PAGE_CHECKSUM=1";

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// A column, an index or a check of the table `t (id, s)`.
    Item,
    Option,
    Partitioning,
    /// A function, a view or a trigger, which has statements of its own.
    Object,
}

#[derive(Clone)]
pub struct Feature {
    /// The name by which a copy lists the feature.
    pub name: String,
    pub place: Place,
    pub sql: String,
    /// Statements that run after a row with id 2 and all defaults has been inserted.
    pub probes: Vec<String>,
}

/// Draws a feature. `number` tells it from the table's other features.
pub fn draw(rng: &mut Rng, source: Flavour, number: usize) -> Feature {
    let name = format!("x{number}x");
    let feature = |place, sql, probes| Feature { name: name.clone(), place, sql, probes };
    // The probes avoid the key, through which 5.7 misreads NULL in a partitioned MyISAM table.
    let column = |sql: String, value: &str| {
        let probe =
            format!("SELECT {} FROM t WHERE id + 0 < 3 ORDER BY id + 0", value.replace('@', &name));
        feature(Place::Item, format!("{name} {sql}"), vec![probe])
    };
    let (charset, id) = (rng.word(CHARSETS), 100 * (number + 1));
    match rng.u8(..if source == Flavour::Mysql57 { 13 } else { 15 }) {
        0 | 1 => {
            let members: Vec<_> = (0..3).map(|_| format!("'{}'", text(rng))).collect();
            let default = if rng.bool() {
                format!(" NOT NULL DEFAULT {}", members[1])
            } else {
                String::new()
            };
            let (kind, third) = rng.pick(&[("ENUM", 3), ("SET", 5)]);
            let mut column = column(
                format!("{kind}({}) COLLATE {charset}_bin{default}", members.join(",")),
                "HEX(@)",
            );
            column.probes.extend([
                format!("INSERT INTO t (id, {name}) VALUES ({id}, 1), ({id} + 1, 2), ({id} + 2, {third})"),
                format!("SELECT HEX({name}) FROM t WHERE id - {id} IN (0, 1, 2) ORDER BY id + 0"),
            ]);
            column
        }
        2 => column(format!("VARCHAR(20) CHARSET {charset} DEFAULT '{}'", text(rng)), "HEX(@)"),
        3 => {
            let bytes: Vec<_> = (0..3).map(|_| rng.pick(b"\0'\\?a\xC3\xA9\xFF")).collect();
            column(
                format!("{}(4) DEFAULT X'{}'", rng.word("BINARY VARBINARY"), hex(&bytes)),
                "HEX(@)",
            )
        }
        4 => {
            let value = rng.pick(&[1.0, -0.1, 1e-30, 16e6]) * (1.0 + f64::from(rng.u8(..)) / 8e6);
            column(format!("FLOAT DEFAULT {value:e}"), "@ + 0e0")
        }
        5 | 6 => {
            let sql = format!(
                "VARCHAR(99) CHARSET utf8mb4 AS ({}) {}",
                expression(rng, "s"),
                rng.word("STORED VIRTUAL")
            );
            column(sql, "HEX(@)")
        }
        7 => {
            let attribute = rng.pick(&["USING HASH", "KEY_BLOCK_SIZE=8", "COMMENT 'é'"]);
            let parts = if source == Flavour::Mysql84 && rng.bool() { "s, (id + 1)" } else { "s" };
            let probe = format!("SELECT COUNT(*) FROM t FORCE INDEX ({name})");
            // An index that has lost only an attribute must still be there.
            Feature {
                name: format!("(index {name}): left out"),
                ..feature(Place::Item, format!("KEY {name} ({parts}) {attribute}"), vec![probe])
            }
        }
        8 | 9 => {
            let list =
                if source == Flavour::MariaDb && rng.bool() { MARIADB_OPTIONS } else { OPTIONS };
            let sql = rng.word(list);
            let name = sql.split('=').next().unwrap_or_default().to_owned();
            let probe = format!(
                "SELECT LOCATE('{name}', UPPER(create_options)) > 0 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 't'"
            );
            Feature { name, place: Place::Option, sql: sql.to_owned(), probes: vec![probe] }
        }
        10 => {
            let option = rng.pick(&["", "MAX_ROWS=9", "COMMENT 'é'", "NODEGROUP=1"]);
            let sql = format!(
                "PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (2) {option}, PARTITION b VALUES LESS THAN MAXVALUE)"
            );
            let probes = vec!["SELECT id FROM t PARTITION (a)".to_owned()];
            Feature { name: "partitioning".to_owned(), place: Place::Partitioning, sql, probes }
        }
        11 | 12 => {
            let (client, value) =
                (rng.word("utf8mb4 utf8mb4 latin1 gbk utf8 cp1251"), expression(rng, "'a'"));
            let (sql, probes) = match rng.u8(..3) {
                0 => (
                    format!(
                        "CREATE FUNCTION {name}() RETURNS TEXT DETERMINISTIC RETURN /* {} */ HEX({value})",
                        text(rng)
                    ),
                    vec![format!("SELECT {name}()")],
                ),
                1 => (
                    format!("CREATE VIEW {name} AS SELECT HEX({value}) AS v"),
                    vec![format!("SELECT v FROM {name}")],
                ),
                _ => (
                    format!(
                        "CREATE TRIGGER {name} BEFORE UPDATE ON t FOR EACH ROW SET @{name} = HEX({value})"
                    ),
                    vec!["UPDATE t SET s = s WHERE id = 1".to_owned(), format!("SELECT @{name}")],
                ),
            };
            feature(Place::Object, format!("SET NAMES {client}; {sql}"), probes)
        }
        13 => column(
            format!(
                "{} CHARSET utf8mb4 DEFAULT ({})",
                rng.word("TEXT VARCHAR(99)"),
                expression(rng, "s")
            ),
            "HEX(@)",
        ),
        _ => {
            let value = format!("'{}'", text(rng));
            let probes = vec![
                // MariaDB skips a refused row only if there are several.
                format!(
                    "INSERT IGNORE INTO t (id, s) VALUES ({id}, CONCAT({value}, '{name}')), ({id} + 1, 'a')"
                ),
                format!("SELECT COUNT(*) FROM t WHERE id = {id}"),
            ];
            feature(
                Place::Item,
                format!("CONSTRAINT {name} CHECK (s <> CONCAT({value}, '{name}'))"),
                probes,
            )
        }
    }
}

pub fn charset(rng: &mut Rng) -> &'static str {
    rng.word(CHARSETS)
}

/// One or two letters, as they stand between quotes in SQL.
fn text(rng: &mut Rng) -> String {
    (0..rng.usize(1..=2)).map(|_| rng.pick(&LETTERS)).collect()
}

fn expression(rng: &mut Rng, operand: &str) -> String {
    let literal = match rng.u8(..8) {
        // Servers differ in which charset wins between two literals.
        0 if operand != "s" => format!("HEX({})", rng.pick(&FOREIGN_LITERALS)),
        0 => rng.pick(&FOREIGN_LITERALS).to_owned(),
        1 => format!("_utf8mb4'{}'", text(rng)),
        _ => format!("'{}'", text(rng)),
    };
    let shape = rng.pick(&[
        "CONCAT($, @)",
        "MD5(CONCAT($, @))",
        "IF($ = 'a', @, 'b')",
        "CONCAT_WS(@, $, 'b')",
        "CONCAT($, HEX(@))",
    ]);
    shape.replace('$', operand).replace('@', &literal)
}
