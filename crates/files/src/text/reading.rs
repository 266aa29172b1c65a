//! Reads text and CSV files.

use std::collections::BTreeMap;

use async_trait::async_trait;
use datax_engine::{Error, Result};
use datax_job::Node;
use datax_record::{Column, ColumnType, DateTime, Value};
use tracing::warn;

use super::decoding::{Decoder, INVALID, with_invalid_bytes};
use super::dialect::Dialect;
use super::fields::Quotes;
use super::records::Records;
use crate::compression::Compression;
use crate::reader::{
    Description, FieldType, FileRows, Origin, PendingValue, ReadFormat, Selected, Selection,
};
use crate::storage::Cursor;

const SAMPLED_RECORDS: usize = 200;
const USUAL_DELIMITERS: [(u8, &str); 5] =
    [(b'\t', "\\t"), (1, "\\u0001"), (b';', ";"), (b'|', "|"), (b',', ",")];

pub struct TextReading {
    selection: Selection,
    decoder: Decoder,
    dialect: Dialect,
    has_header: bool,
}

/// The start of a file.
#[derive(Default)]
struct Sample {
    header: Vec<String>,
    records: Vec<Vec<Vec<u8>>>,
    bytes: usize,
    /// How many of the records and the header have bytes that the encoding lacks.
    invalid: usize,
    /// The number of fields in the header, or in most records.
    width: usize,
}

/// Something that is read as Java reads it, and yet may not be what the file means.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    LateHeader,
    QuotedNull,
    BlankLine,
    ExtraFields,
    QuotesRemoved,
    QuotesKept,
}

impl Doubt {
    fn words(self) -> &'static str {
        match self {
            Self::LateHeader => {
                "were skipped as a header, though blank lines or comments come before them. If they are rows, leave out skipHeader"
            }
            Self::QuotedNull => {
                "have nullFormat's text in quotes, which was kept as a string. If it means NULL, export it without quotes"
            }
            Self::BlankLine => {
                "are blank and were skipped, though in a file of one column they may be values. To read them, set skipEmptyRecords to false in csvReaderConfig"
            }
            Self::ExtraFields => {
                "have more fields than the others, so a value may have been cut at a delimiter. Quote such values"
            }
            Self::QuotesRemoved => {
                "have a field in quotes, which were removed. To keep them, set useTextQualifier to false in csvReaderConfig"
            }
            Self::QuotesKept => {
                "have a quote that does not close its field, which was kept as text. If fields span lines, set fileType to csv"
            }
        }
    }
}

impl TextReading {
    pub const KEYS: &[&str] = &[
        "path",
        "column",
        "fieldDelimiter",
        "encoding",
        "compress",
        "skipHeader",
        "nullFormat",
        "byteEncoding",
        "csvReaderConfig",
        "fileFormat",
        "bufferSize",
    ];

    pub fn new(parameter: &Node<'_>, selection: Selection, quotes_span_lines: bool) -> Self {
        Self {
            selection,
            decoder: Decoder::read(parameter),
            dialect: Dialect::read(parameter, quotes_span_lines),
            has_header: parameter.key("skipHeader").boolean().unwrap_or(false),
        }
    }

    async fn sample(&self, file: Cursor) -> Result<Sample> {
        let (mut records, mut sample) =
            (Records::open(file, &self.decoder, &self.dialect)?, Sample::default());
        let mut widths = BTreeMap::<usize, (usize, std::cmp::Reverse<usize>)>::new();
        while sample.records.len() < SAMPLED_RECORDS
            && sample.bytes < 1 << 20
            && records.advance().await?
        {
            if records.is_first
                && records.text().starts_with(&[0]) | records.text().get(1..).is_some_and(is_utf16)
            {
                return Err(Error::fatal(
                    "it looks like UTF-16; set encoding to UTF-16LE or UTF-16BE",
                ));
            }
            sample.invalid += usize::from(records.text().contains(&INVALID));
            if records.is_first && self.has_header {
                let name = |text: &[u8]| String::from_utf8_lossy(text).trim().to_owned();
                sample.header = records.fields.texts().into_iter().map(name).collect();
            } else if !records.text().trim_ascii().is_empty() {
                widths
                    .entry(records.fields.len())
                    .or_insert((0, std::cmp::Reverse(sample.records.len())))
                    .0 += 1;
                sample
                    .records
                    .push(records.fields.texts().into_iter().map(<[u8]>::to_vec).collect());
                sample.bytes += records.text().len() + 1;
            }
        }
        let usual = widths.iter().max_by_key(|(_, count)| **count).map_or(0, |(&width, _)| width);
        let fits_header = widths.is_empty() || widths.contains_key(&sample.header.len());
        sample.width = if fits_header { sample.header.len() } else { usual };
        Ok(sample)
    }

    fn invalid_bytes(&self) -> String {
        format!(
            "the bytes are not valid {}; set encoding to that of the file, such as GBK or UTF-8",
            self.decoder.encoding_name
        )
    }

    /// The columns that `*` stands for; none if the job lists its columns.
    fn all_fields(&self, sample: &Sample) -> Vec<Selected> {
        (0..sample.width.max(1))
            .filter(|_| self.selection.columns.is_empty())
            .map(Selected::string)
            .collect()
    }

    /// Advice on `fieldDelimiter`, if every line holds another usual delimiter.
    fn likely_delimiter<'a>(
        &self,
        lines: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Option<String> {
        let others =
            USUAL_DELIMITERS.iter().filter(|(byte, _)| char::from(*byte) != self.dialect.delimiter);
        let (_, name) =
            others.into_iter().find(|(byte, _)| lines.clone().all(|line| line.contains(byte)))?;
        Some(format!(
            "fieldDelimiter is {:?}, and should probably be \"{name}\"",
            self.dialect.delimiter.to_string()
        ))
    }

    /// The narrowest type that the sampled values suggest, so that checks warn only of real losses.
    fn refine(&self, selected: &Selected, sample: &Sample, column: Column) -> Column {
        let index = match (selected.kind, &selected.origin) {
            (FieldType::Double, _) => return Column { kind: ColumnType::Double, ..column },
            (FieldType::Date, &Origin::Field(index)) => index,
            _ => return column,
        };
        let digits =
            |record: &Vec<Vec<u8>>| match self.selection.parse(selected, record.get(index)?, false)
            {
                Ok(PendingValue::Value(Value::DateTime(DateTime { micros, .. }))) => {
                    (0..=6).find(|digits| micros % 10u32.pow(6 - u32::from(*digits)) == 0)
                }
                _ => None,
            };
        Column {
            scale: sample.records.iter().filter_map(digits).max().filter(|&digits| digits > 0),
            ..column
        }
    }

    fn cells<'a>(
        &self,
        columns: &'a [Selected],
        width: usize,
        record: &'a Records,
    ) -> Result<Vec<PendingValue<'a>>, String> {
        if memchr::memchr(INVALID, record.text()).is_some() {
            return Err(self.invalid_bytes());
        }
        let count = record.fields.len();
        let misfit = |wanted: String| {
            let advice =
                self.likely_delimiter(std::iter::once(record.text())).filter(|_| count == 1);
            format!(
                "it has {count} fields, {wanted}; {}",
                advice.as_deref().unwrap_or("mend the line")
            )
        };
        if record.quotes == Quotes::Broken {
            let advice =
                self.likely_delimiter(std::iter::once(record.text())).filter(|_| count == 1);
            return Err(format!(
                "a quoted field has a stray quote or escape; {}",
                advice.as_deref().unwrap_or("double each quote inside a field")
            ));
        }
        if self.selection.columns.is_empty() && count != columns.len() {
            return Err(misfit(format!("where the file has {width}")));
        }
        let mut cells = Vec::with_capacity(columns.len());
        for selected in columns {
            cells.push(match selected.origin {
                Origin::Constant(ref text) => {
                    self.selection.parse(selected, text.as_bytes(), false)?
                }
                Origin::Field(index) => {
                    let (text, is_quoted) = record
                        .fields
                        .get(index)
                        .ok_or_else(|| misfit(format!("so there is none at index {index}")))?;
                    self.selection.parse(selected, text, is_quoted).map_err(|cause| {
                        let advice = if record.is_first {
                            ". If the line is a header, set skipHeader to true"
                        } else {
                            ""
                        };
                        format!("the field at index {index} {cause}{advice}")
                    })?
                }
            });
        }
        Ok(cells)
    }

    fn doubt(&self, columns: &[Selected], width: usize, record: &Records) -> Option<Doubt> {
        let is_quoted_null = |selected: &Selected| match (
            selected.kind,
            &selected.origin,
            &self.selection.null_text,
        ) {
            (FieldType::String, &Origin::Field(index), Some(null)) => {
                record.fields.get(index) == Some((null.as_bytes(), true))
            }
            _ => false,
        };
        match record.quotes {
            _ if record.fields.len() > width => Some(Doubt::ExtraFields),
            Quotes::Literal => Some(Doubt::QuotesKept),
            Quotes::Sound if columns.iter().any(is_quoted_null) => Some(Doubt::QuotedNull),
            Quotes::Sound if !self.dialect.quotes_span_lines => Some(Doubt::QuotesRemoved),
            _ => None,
        }
    }
}

/// Whether `rest`, a line without its first byte, looks like UTF-16.
fn is_utf16(rest: &[u8]) -> bool {
    rest.len() >= 5 && rest.iter().step_by(2).take(3).all(|&byte| byte == 0) && rest[1] != 0
}

#[async_trait]
impl ReadFormat for TextReading {
    async fn describe(&self, file: Cursor) -> Result<Description> {
        let file_bytes = file.input.bytes();
        let (sample, mut description) = (self.sample(file).await?, Description::default());
        match sample.invalid {
            0 => {}
            lines if lines >= sample.records.len() => {
                return Err(Error::fatal(self.invalid_bytes()));
            }
            _ => description
                .warnings
                .push(format!("in some of its first lines, {}", self.invalid_bytes())),
        }
        let lines = sample.records.iter().map(|record| &record[0][..]);
        if let Some(advice) =
            self.likely_delimiter(lines).filter(|_| sample.width == 1 && !sample.records.is_empty())
        {
            let advice = format!("its lines have one field each; {advice}");
            if self
                .selection
                .columns
                .iter()
                .any(|selected| matches!(selected.origin, Origin::Field(1..)))
            {
                return Err(Error::fatal(advice));
            }
            description.warnings.push(advice);
        }
        let all = self.all_fields(&sample);
        let columns = self.selection.columns.iter().chain(all.iter().filter(|_| sample.width > 0));
        let column = |(place, selected): (usize, &Selected)| {
            self.refine(selected, &sample, selected.column(place, &sample.header))
        };
        description.schema = columns.enumerate().map(column).collect();
        if self.decoder.compression == Compression::None {
            description.rows = Some(
                file_bytes.saturating_mul(sample.records.len() as u64) / sample.bytes.max(1) as u64,
            );
        }
        Ok(description)
    }

    async fn read(&self, file: Cursor, rows: &mut FileRows<'_>) -> Result<()> {
        let sample = self.sample(file.clone()).await?;
        let (all, width) = (self.all_fields(&sample), sample.width.max(1));
        let columns = if all.is_empty() { &self.selection.columns } else { &all };
        rows.begin(
            columns
                .iter()
                .enumerate()
                .map(|(place, selected)| selected.column(place, &sample.header))
                .collect(),
        );
        let expected_fields =
            if sample.header.is_empty() || !all.is_empty() { width } else { sample.header.len() };
        let mut record = Records::open(file, &self.decoder, &self.dialect)?;
        let mut doubts = BTreeMap::<Doubt, (u64, String)>::new();
        let mut note = |doubt, record: &Records| {
            doubts.entry(doubt).or_insert_with(|| (0, record.place())).0 += 1
        };
        while record.advance().await? {
            let text = record.text();
            let is_blank = text.is_empty()
                || width > 1 && record.fields.len() == 1 && text.trim_ascii().is_empty();
            if is_blank && self.dialect.skips_blank_lines {
                if width == 1 {
                    note(Doubt::BlankLine, &record);
                }
            } else if record.is_first && self.has_header {
                if !record.is_on_first_line() {
                    note(Doubt::LateHeader, &record);
                }
            } else if !rows.skips(text)? {
                match self.cells(columns, width, &record) {
                    Ok(cells) => {
                        self.doubt(columns, expected_fields, &record)
                            .inspect(|&doubt| note(doubt, &record));
                        rows.send(text, &cells).await?;
                    }
                    Err(cause) => {
                        let reason = format!("{}, {}: {cause}", rows.path, record.place());
                        let fields: Vec<_> =
                            record.fields.texts().into_iter().map(with_invalid_bytes).collect();
                        rows.reject(
                            text,
                            &fields.iter().map(Vec::as_slice).collect::<Vec<_>>(),
                            reason,
                        )
                        .await?;
                    }
                }
            }
        }
        for (doubt, (count, first)) in doubts {
            warn!(
                target: "FileReader",
                "{}: {count} lines, first {first}, {}.",
                rows.path,
                doubt.words()
            );
        }
        if record.looks_like_utf8 {
            warn!(
                target: "FileReader",
                "{} looks like UTF-8, but encoding is {}. If its text is garbled, set encoding to UTF-8.",
                rows.path,
                self.decoder.encoding_name
            );
        }
        Ok(())
    }
}
