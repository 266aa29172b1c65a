//! The fast path: `LOAD DATA LOCAL` from memory.
//!
//! The statement acts as IGNORE, so it drops, cuts and clamps with only a warning. A load counts
//! only if every row arrived and nothing warned; otherwise the caller rolls back and inserts.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use datax_engine::api::Batch;
use datax_mysql_client::error::SYNTAX_ERROR;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, Fault};
use datax_record::Cell;

use super::mapping::Mapping;
use crate::target::{LoadObstacle, Placement, SessionRules, Table, Triggers, WriteMode};

/// The server parses one chunk while the next is encoded.
const CHUNK_BYTES: usize = 128 << 10;
/// How servers and proxies say that they do not take LOAD DATA LOCAL.
const UNAVAILABLE: [u16; 6] = [1047, 1148, 3948, 4166, 1235, SYNTAX_ERROR];

/// Why LOAD DATA might not give this table what INSERT would.
pub fn obstacle(
    mode: &WriteMode,
    table: &Table,
    placement: &Placement,
    rules: &SessionRules,
) -> Option<LoadObstacle> {
    let has_ids = table.columns.iter().any(|column| column.auto_increment);
    rules.load_obstacle.or(LoadObstacle::first(&[
        (*mode != WriteMode::Insert, "writeMode is not plain insert", None),
        (!table.is_innodb(), "the target is not an InnoDB table", None),
        (table.triggers == Triggers::Some, "the table has triggers", None),
        (
            table.triggers == Triggers::Unknown,
            "triggers cannot be ruled out without the TRIGGER privilege",
            Some("grant the target's login TRIGGER, which allows LOAD DATA"),
        ),
        (
            table.left_out(placement).any(|column| column.auto_increment),
            "the server generates the ids",
            None,
        ),
        (
            has_ids && !rules.interleaves_ids,
            "innodb_autoinc_lock_mode would run the loads one at a time",
            Some("start the target with innodb_autoinc_lock_mode=2, which allows LOAD DATA"),
        ),
    ]))
}

#[derive(PartialEq, Eq)]
pub enum Outcome {
    Clean,
    /// Some row was not stored as sent.
    Doubtful,
    Unavailable,
}

pub struct Loader {
    statement: String,
    mapping: Arc<Mapping>,
}

impl Loader {
    pub fn new(table: &str, mapping: Arc<Mapping>) -> Self {
        let (mut fields, mut assignments) = (Vec::new(), Vec::new());
        for binding in &mapping.bindings {
            let name = identifier(&binding.target.name);
            // The file is binary, so bytes in another charset than the column's need their label.
            match binding.charset.as_ref().filter(|_| !binding.sends_targets_charset()) {
                None => fields.push(name),
                Some(charset) => {
                    let variable = format!("@datax_rs_{}", binding.index);
                    assignments.push(format!("{name} = CONVERT({variable} USING {charset})"));
                    fields.push(variable);
                }
            }
        }
        let statement = format!(
            "LOAD DATA LOCAL INFILE 'batch' INTO TABLE {table} CHARACTER SET binary \
             FIELDS TERMINATED BY X'09' ESCAPED BY X'5C' LINES TERMINATED BY X'0A' ({}){}{}",
            fields.join(","),
            if assignments.is_empty() { "" } else { " SET " },
            assignments.join(",")
        );
        Self { statement, mapping }
    }

    pub async fn load(
        &self,
        conn: &mut Connection,
        batch: &Arc<Batch>,
        rows: &[usize],
    ) -> DbResult<Outcome> {
        let chunks = Chunks {
            mapping: Arc::clone(&self.mapping),
            batch: Arc::clone(batch),
            rows: Vec::from(rows).into_iter(),
            encoded: Bytes::new(),
        };
        match conn.load(&self.statement, chunks).await {
            Ok(()) if conn.affected_rows() == rows.len() as u64 && conn.warnings() == 0 => {
                Ok(Outcome::Clean)
            }
            Ok(()) => Ok(Outcome::Doubtful),
            Err(error) if error.fault() == Fault::Row => Ok(Outcome::Doubtful),
            Err(error) if error.code().is_some_and(|code| UNAVAILABLE.contains(&code)) => {
                Ok(Outcome::Unavailable)
            }
            Err(error) => Err(error),
        }
    }
}

/// The rows as tab-separated text, in packets under `max_allowed_packet`.
struct Chunks {
    mapping: Arc<Mapping>,
    batch: Arc<Batch>,
    rows: std::vec::IntoIter<usize>,
    encoded: Bytes,
}

impl Iterator for Chunks {
    type Item = std::io::Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.encoded.is_empty() && self.rows.len() > 0 {
            match self.encode() {
                Ok(text) => self.encoded = text.into(),
                Err(reason) => return Some(Err(std::io::Error::other(reason))),
            }
        }
        let length = self.encoded.len().min(CHUNK_BYTES * 2).min(self.mapping.packet_room());
        (length > 0).then(|| Ok(self.encoded.split_to(length)))
    }
}

impl Chunks {
    fn encode(&mut self) -> Result<Vec<u8>, String> {
        let mut text = Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8);
        while text.len() < CHUNK_BYTES
            && let Some(index) = self.rows.next()
        {
            let row = self.batch.rows.row(index);
            text.reserve(row.held_bytes() + row.held_bytes() / 32);
            for binding in &self.mapping.bindings {
                write_cell(
                    &mut text,
                    &binding.cell(row.value(binding.index), &self.mapping.formats)?,
                );
                text.push(b'\t');
            }
            text.pop();
            text.push(b'\n');
        }
        Ok(text)
    }
}

#[inline(always)]
fn write_cell(text: &mut Vec<u8>, cell: &Cell<'_>) {
    match *cell {
        Cell::Null => text.extend(b"\\N"),
        // The text 0 would mean the year 2000.
        Cell::Year(0) => text.extend(b"0000"),
        Cell::Int(number) | Cell::Year(number) => {
            text.extend(itoa::Buffer::new().format(number).as_bytes())
        }
        Cell::Unsigned(number) => text.extend(itoa::Buffer::new().format(number).as_bytes()),
        Cell::Double(number) => text.extend(zmij::Buffer::new().format(number).as_bytes()),
        Cell::Bytes(ref bytes) => write_escaped(text, bytes),
        // A BIT column takes text as its bytes, not as digits.
        Cell::Bits(bits) => write_escaped(text, &bits.to_be_bytes()),
        Cell::Date(at) => text.extend(&at.to_ascii()[..10]),
        Cell::DateTime(at) if at.micros == 0 => text.extend(&at.to_ascii()[..19]),
        Cell::DateTime(at) => text.extend(at.to_ascii()),
        Cell::Time(time) => _ = write!(text, "{time}"),
    }
}

#[inline]
fn write_escaped(text: &mut Vec<u8>, mut bytes: &[u8]) {
    while let Some(at) = memchr::memchr3(b'\\', b'\t', b'\n', bytes) {
        text.extend_from_slice(&bytes[..at]);
        text.extend([b'\\', bytes[at]]);
        bytes = &bytes[at + 1..];
    }
    text.extend_from_slice(bytes);
}
