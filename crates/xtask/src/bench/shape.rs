//! The kinds of table and job that the benchmark copies.

use anyhow::{Result, ensure};
use datax_testdb::Database;
use serde::Serialize;

use crate::workspace;

const SMALL_TABLE_ROWS: u64 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// Ten mixed columns, about 235 bytes a row
    Orders,
    /// Three integers
    Narrow,
    /// 200 columns; a tenth of the rows
    Wide,
    /// 64 kB of random bytes a row; 1/400 of the rows
    Blobs,
    /// Orders with three secondary indexes
    Indexes,
    /// Orders with an AUTO_INCREMENT key
    AutoIncrement,
    /// Orders with a random text key
    TextKey,
    /// Orders with a random text key, a JSON column and three secondary indexes
    Documents,
    /// The same with a 17-digit double in each document, which MySQL's parser can alter
    DoubleDocuments,
    /// Orders with 64-bit ids in bursts, far apart
    Snowflake,
    /// Orders read by one querySql
    Query,
    /// Orders in update mode, over a target that has every other row
    Upsert,
    /// Orders of which 1% are too long, NULL or duplicates
    Dirty,
    /// Tables of 200 orders each, which share a twentieth of the orders
    SmallTables,
    /// Tables of ten orders each, at most 10,000 of them
    ManyTables,
    /// Five orders; Java DataX keeps its stock poll interval
    FiveRows,
    /// Orders to plain text, by hdfswriter on file:///
    ToText,
    /// The same with gzip
    ToGzip,
    /// Orders to ORC
    ToOrc,
    /// Orders to Parquet with Snappy
    ToParquet,
    /// Orders from one CSV file
    FromCsv,
}

impl Shape {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self)
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default()
    }

    pub fn rows(self, asked: u64) -> u64 {
        match self {
            Self::Wide => asked.div_ceil(10),
            Self::Blobs => asked.div_ceil(400),
            Self::SmallTables => asked.div_ceil(20).next_multiple_of(SMALL_TABLE_ROWS),
            Self::ManyTables => asked.min(100_000).next_multiple_of(10),
            Self::FiveRows => 5,
            _ => asked,
        }
    }

    pub fn tables(self, rows: u64) -> Vec<String> {
        let count = match self {
            Self::SmallTables => rows / SMALL_TABLE_ROWS,
            Self::ManyTables => rows / 10,
            _ => return vec!["orders".to_owned()],
        };
        (0..count).map(|number| format!("orders_{number}")).collect()
    }

    pub fn has_many_tables(self) -> bool {
        matches!(self, Self::SmallTables | Self::ManyTables)
    }

    pub fn is_export(self) -> bool {
        matches!(self, Self::ToText | Self::ToGzip | Self::ToOrc | Self::ToParquet)
    }

    /// The shape whose source rows this shape shares.
    pub fn seed_shape(self) -> Self {
        if self.is_export() || matches!(self, Self::FromCsv | Self::Query | Self::Upsert) {
            Self::Orders
        } else {
            self
        }
    }

    /// The condition on the source rows that belong in the target.
    pub fn good_rows(self) -> &'static str {
        if self == Self::Dirty { "CRC32(id) % 100 <> 0" } else { "TRUE" }
    }

    pub fn seed(self, database: &Database, rows: u64) -> Result<()> {
        let orders = workspace::read("seed/orders.sql")?;
        let edit = |edits: &[(&str, &str)]| {
            edits.iter().try_fold(orders.clone(), |sql, (old, new)| {
                ensure!(sql.contains(old), "seed/orders.sql no longer holds {old}");
                Ok(sql.replacen(old, new, 1))
            })
        };
        let own_columns = |columns: &str, values: &str| {
            let between = |start, end| {
                orders
                    .split_once(start)
                    .and_then(|(_, rest)| rest.split_once(end))
                    .unwrap_or_default()
                    .0
            };
            edit(&[
                (between("PRIMARY KEY,", ") ENGINE"), columns),
                (between("SELECT n + 1,", "FROM (SELECT"), &format!("{values} ")),
            ])
        };
        let each =
            |form: &dyn Fn(usize) -> String| (1..200).map(form).collect::<Vec<_>>().join(", ");
        let sql = match self {
            Self::Narrow => {
                own_columns("a INT NOT NULL, b SMALLINT NOT NULL", "CRC32(n) % 1000000, n % 1000")?
            }
            Self::Wide => own_columns(
                &each(&|at| {
                    format!(
                        "c{at} {}",
                        ["INT", "VARCHAR(20)", "DECIMAL(10, 2)", "DATETIME"][at % 4]
                    )
                }),
                &each(&|at| {
                    [
                        "CRC32(n + @) % 100000",
                        "HEX(CRC32(n + @))",
                        "(n + @) / 4",
                        "'2024-01-01' + INTERVAL n + @ SECOND",
                    ][at % 4]
                        .replace('@', &at.to_string())
                }),
            )?,
            Self::Blobs => own_columns(
                "body MEDIUMBLOB NOT NULL",
                "AES_ENCRYPT(REPEAT(CONCAT(SHA2(n, 256), 'x'), 1000), 'k')",
            )?,
            Self::AutoIncrement => {
                edit(&[("NOT NULL PRIMARY KEY", "NOT NULL AUTO_INCREMENT PRIMARY KEY")])?
            }
            Self::TextKey | Self::Documents | Self::DoubleDocuments => edit(&[
                ("BIGINT UNSIGNED", "CHAR(32)"),
                ("SELECT n + 1,", "SELECT MD5(CONCAT(n)),"),
                ("ORDER BY n", "ORDER BY 1"),
            ])?,
            // Most ids fall in the last tenth of their span, as when a service has grown.
            Self::Snowflake => edit(&[(
                "SELECT n + 1,",
                "SELECT (FLOOR(POW(n DIV 1000 / @rows * 1000, 0.05) * 1e11) + n) << 22 | n % 4096,",
            )])?,
            _ => orders.clone(),
        };
        let mut client = database.connect()?;
        client.run(&format!("SET @rows = {rows}; {sql}"))?;
        match self {
            // Duplicates are planted in the target, by `prepare_target`.
            Self::Dirty => {
                client.run("ALTER TABLE orders MODIFY title VARCHAR(200) NULL; \
                 UPDATE orders SET title = IF(CRC32(id) % 300 = 0, NULL, REPEAT('x', 150)) WHERE CRC32(id) % 300 IN (0, 100)")?
            }
            Self::Documents | Self::DoubleDocuments => client.run(&format!(
                "ALTER TABLE orders ADD details JSON; UPDATE orders SET details = \
                 JSON_OBJECT('sku', sku, 'price', {}, 'tags', JSON_ARRAY(status, customer_id, LEFT(note, 12)))",
                if self == Self::Documents { "ROUND(ratio, 2)" } else { "ratio" }
            ))?,
            Self::SmallTables | Self::ManyTables => {
                let each = rows / self.tables(rows).len() as u64;
                for (number, table) in (0..).zip(self.tables(rows)) {
                    let range = format!("id > {} AND id <= {}", number * each, (number + 1) * each);
                    client.run(&format!(
                        "CREATE TABLE {table} LIKE orders; INSERT INTO {table} SELECT * FROM orders WHERE {range}"
                    ))?;
                }
                client.run("DROP TABLE orders")?;
            }
            _ => {}
        }
        client.run(&format!("ANALYZE TABLE {}", self.tables(rows).join(", ")))
    }

    /// Gives the target its tables as they are before a copy. `seeded` is on the same server.
    pub fn prepare_target(self, target: &Database, seeded: &Database, rows: u64) -> Result<()> {
        let (mut client, from) = (target.connect()?, &seeded.name);
        for table in self.tables(rows) {
            // Making 500 tables anew would take far longer than any copy of them.
            client.run(&match self {
                Self::SmallTables | Self::ManyTables => format!(
                    "CREATE TABLE IF NOT EXISTS {table} LIKE {from}.{table}; DELETE FROM {table}"
                ),
                _ => format!(
                    "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} LIKE {from}.{table}"
                ),
            })?;
        }
        let stale = |condition: &str| {
            format!(
                "INSERT INTO orders SELECT id, 0, status, 0, ratio, sku, 'stale', note, created_at, ship_date \
                 FROM {from}.orders WHERE {condition}"
            )
        };
        match self {
            Self::Upsert => client.run(&stale("id % 2 = 0")),
            Self::Dirty => client.run(&format!(
                "ALTER TABLE orders MODIFY title VARCHAR(120) NOT NULL; {}",
                stale("CRC32(id) % 300 = 200")
            )),
            _ => self.add_indexes(target),
        }
    }

    pub fn add_indexes(self, database: &Database) -> Result<()> {
        match self {
            Self::Indexes | Self::Documents | Self::DoubleDocuments => database.run(
                "ALTER TABLE orders ADD KEY (customer_id), ADD KEY (sku), ADD KEY (created_at)",
            ),
            _ => Ok(()),
        }
    }

    pub fn drop_tables(self, target: &Database, rows: u64) -> Result<()> {
        target.run(&format!("DROP TABLE IF EXISTS {}", self.tables(rows).join(", ")))
    }

    /// The condition on the target rows that a copy wrote, as opposed to rows planted to collide.
    pub fn copied_rows(self) -> &'static str {
        if self == Self::Dirty { "title <> 'stale'" } else { "TRUE" }
    }
}
