//! A text file's records, with their line numbers.

use std::ops::Range;

use datax_engine::{Error, Result};

use super::decoding::{Chunk, Decoder};
use super::dialect::Dialect;
use super::fields::{Fields, Quotes};
use crate::storage::Cursor;
use crate::thread::Prefetch;

const MAX_RECORD_MEGABYTES: usize = 64;
const QUOTE_REMEDY: &str =
    "close it, or if quotes are plain text here, set useTextQualifier to false in csvReaderConfig";

/// A cursor over a file, which holds the last record that [`Records::advance`] found.
pub struct Records {
    pub fields: Fields,
    pub quotes: Quotes,
    /// Whether the record is the first of its file, but for blank lines and comments.
    pub is_first: bool,
    pub looks_like_utf8: bool,
    chunks: Prefetch<Chunk>,
    comment: Option<u8>,
    input: Vec<u8>,
    span: Range<usize>,
    next_start: usize,
    line: u64,
    next_line: u64,
    /// The name of the current file inside a zip archive.
    member: Option<String>,
    has_had_record: bool,
    has_all_input: bool,
}

impl Records {
    pub fn open(file: Cursor, decoder: &Decoder, dialect: &Dialect) -> Result<Self> {
        let decoder = decoder.clone();
        Ok(Self {
            fields: Fields::new(dialect),
            quotes: Quotes::None,
            is_first: false,
            looks_like_utf8: false,
            chunks: Prefetch::start(move |emit| decoder.decode(file, emit))?,
            comment: dialect.comment,
            input: Vec::new(),
            span: 0..0,
            next_start: 0,
            line: 0,
            next_line: 1,
            member: None,
            has_had_record: false,
            has_all_input: false,
        })
    }

    /// The record's text, without its line's end.
    pub fn text(&self) -> &[u8] {
        &self.input[self.span.clone()]
    }

    pub fn is_on_first_line(&self) -> bool {
        self.line == 1
    }

    pub fn place(&self) -> String {
        let member = self.member.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
        format!("{member}line {}", self.line)
    }

    /// Moves to the next record; false at the file's end.
    pub async fn advance(&mut self) -> Result<bool> {
        loop {
            self.line = self.next_line;
            if self.take_record()? {
                if self.comment.is_none_or(|mark| self.text().first() != Some(&mark)) {
                    return Ok(true);
                }
            } else if !self.fill().await? {
                return Ok(false);
            }
        }
    }

    fn take_record(&mut self) -> Result<bool> {
        let rest = &self.input[self.next_start..];
        let Some((length, quotes)) = self.fields.split(rest) else { return Ok(false) };
        let line_end = match rest[length..] {
            [b'\r'] => return Ok(false),
            [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        let breaks = if quotes == Quotes::None { 0 } else { count_line_breaks(&rest[..length]) };
        if quotes == Quotes::Broken && breaks > 0 {
            return Err(self.failure(&format!(
                "a quote is not closed, and would swallow the next lines; {QUOTE_REMEDY}"
            )));
        }
        self.span = self.next_start..self.next_start + length;
        (self.quotes, self.next_start, self.next_line) =
            (quotes, self.span.end + line_end, self.line + 1 + breaks);
        let is_data = (self.fields.len() > 1 || !rest[..length].trim_ascii().is_empty())
            && self.comment != Some(rest[0]);
        self.is_first = is_data && !self.has_had_record;
        self.has_had_record |= is_data;
        Ok(true)
    }

    /// Reads more input; false if there is no more.
    async fn fill(&mut self) -> Result<bool> {
        self.input.drain(..std::mem::take(&mut self.next_start));
        let unsplit = self.input.len();
        if unsplit > MAX_RECORD_MEGABYTES << 20 {
            return Err(self.failure(&format!(
                "the record is longer than the limit of {MAX_RECORD_MEGABYTES} MiB. If a quote is not closed, {QUOTE_REMEDY}"
            )));
        }
        if unsplit > 0 && self.has_all_input {
            return Err(self.failure(&format!("a quote is not closed; {QUOTE_REMEDY}")));
        }
        // A long record is split again from its start, so the input at least doubles each time.
        while self.input.len() <= (unsplit * 2).min(MAX_RECORD_MEGABYTES << 20) {
            match self.chunks.next().await? {
                None => return Ok(false),
                Some(Chunk::Begin(name)) => {
                    (self.member, self.next_line, self.has_had_record, self.has_all_input) =
                        (name, 1, false, false)
                }
                Some(Chunk::Text(text)) => self.fields.append(&text, &mut self.input),
                Some(Chunk::LooksLikeUtf8) => self.looks_like_utf8 = true,
                Some(Chunk::End) => {
                    self.input.extend(
                        self.input.last().is_some_and(|&last| last != b'\n').then_some(b'\n'),
                    );
                    self.has_all_input = true;
                    break;
                }
            }
        }
        Ok(true)
    }

    fn failure(&self, cause: &str) -> Error {
        Error::fatal(cause).at(self.place())
    }
}

fn count_line_breaks(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n")).count()
        as u64
}
