//! Opens an ORC or Parquet file as Arrow batches.

use std::io::{self, BufReader};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::error::ArrowError;
use bytes::Bytes;
use datax_engine::{Error, Result};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;

use super::parquet::CLOCK_READINGS;
use crate::compression::Signature;
use crate::storage::Cursor;

const BATCH_BYTES: u64 = 1 << 20;
const MAX_BATCH_ROWS: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Columnar {
    Orc,
    /// INT96 timestamps are instants, unless the job or the file says that they are clock readings.
    Parquet {
        has_clock_readings: bool,
    },
}

pub struct Opened {
    pub fields: Vec<FileField>,
    pub rows: u64,
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>>>,
}

#[derive(Clone)]
pub struct FileField {
    pub name: String,
    pub data_type: DataType,
    pub timestamp: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timestamp {
    ClockReading,
    Instant,
}

impl Columnar {
    pub fn open(self, file: Cursor) -> Result<Opened> {
        let (expected, name) = if self == Self::Orc {
            (Signature::Orc, "ORC")
        } else {
            (Signature::Parquet, "Parquet")
        };
        match Signature::of(&file).map_err(Error::fatal)? {
            Some(found) if found == expected => {}
            Some(found) => return Err(Error::fatal(found.advice())),
            None => {
                return Err(Error::fatal(format_args!(
                    "it is not a whole {name} file; if it is text, set fileType to text"
                )));
            }
        }
        match self {
            Self::Orc => open_orc(file).map_err(damaged),
            Self::Parquet { has_clock_readings } => {
                open_parquet(file, has_clock_readings).map_err(damaged)
            }
        }
    }
}

pub fn damaged(error: impl std::fmt::Display) -> Error {
    Error::fatal(format_args!(
        "it cannot be read ({error}); if it is damaged, get it again, and otherwise write it with plainer types and Snappy"
    ))
}

fn field_of(field: &Field) -> FileField {
    let timestamp = match field.data_type() {
        DataType::Timestamp(_, None) => Some(Timestamp::ClockReading),
        DataType::Timestamp(_, Some(_)) => Some(Timestamp::Instant),
        _ => None,
    };
    FileField { name: field.name().clone(), data_type: field.data_type().clone(), timestamp }
}

fn schema_of(fields: &[FileField], original: &Schema) -> Arc<Schema> {
    let field = |(own, field): (&FileField, &Arc<Field>)| {
        field.as_ref().clone().with_data_type(own.data_type.clone())
    };
    Arc::new(Schema::new(fields.iter().zip(original.fields()).map(field).collect::<Vec<_>>()))
}

fn batch_rows(rows: u64, bytes: u64) -> usize {
    (BATCH_BYTES.saturating_mul(rows) / bytes.max(1)).clamp(1, MAX_BATCH_ROWS) as usize
}

fn open_orc(file: Cursor) -> orc_rust::error::Result<Opened> {
    let bytes = file.input.bytes();
    let builder = orc_rust::ArrowReaderBuilder::try_new(file)?;
    let (original, rows) = (builder.schema(), builder.file_metadata().number_of_rows());
    let mut fields: Vec<_> = original.fields().iter().map(|field| field_of(field)).collect();
    // Nanoseconds in 64 bits would end in the year 2262.
    fields
        .iter_mut()
        .filter(|field| field.timestamp.is_some())
        .for_each(|field| field.data_type = DataType::Decimal128(38, 9));
    let reader = builder
        .with_schema(schema_of(&fields, &original))
        .with_batch_size(batch_rows(rows, bytes))
        .build();
    Ok(Opened { fields, rows, batches: Box::new(reader) })
}

fn open_parquet(file: Cursor, has_clock_readings: bool) -> parquet::errors::Result<Opened> {
    // Without Arrow's own notes, a column has one plain type whoever wrote it.
    let found =
        ArrowReaderMetadata::load(&file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let mut fields: Vec<_> = found.schema().fields().iter().map(|field| field_of(field)).collect();
    let mut notes = found.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let is_marked = notes
        .any(|note| (&note.key[..], note.value.as_deref().unwrap_or_default()) == CLOCK_READINGS);
    for (field, stored) in fields.iter_mut().zip(found.parquet_schema().root_schema().get_fields())
    {
        if field.timestamp.is_some() && stored.get_physical_type() == Physical::INT96 {
            field.data_type = DataType::Timestamp(TimeUnit::Microsecond, None);
            field.timestamp =
                Some(if has_clock_readings { Timestamp::ClockReading } else { Timestamp::Instant });
        }
        if is_marked {
            field.timestamp = field.timestamp.and(Some(Timestamp::ClockReading));
        }
    }
    let (metadata, options) = (
        found.metadata(),
        ArrowReaderOptions::new().with_schema(schema_of(&fields, found.schema())),
    );
    let rows = metadata.file_metadata().num_rows().unsigned_abs();
    let bytes = metadata
        .row_groups()
        .iter()
        .map(|group| group.total_byte_size().unsigned_abs())
        .fold(0, u64::saturating_add);
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
        file,
        ArrowReaderMetadata::try_new(Arc::clone(metadata), options)?,
    );
    Ok(Opened {
        fields,
        rows,
        batches: Box::new(builder.with_batch_size(batch_rows(rows, bytes)).build()?),
    })
}

fn whole_range(file: &Cursor, offset: u64, length: u64) -> io::Result<Bytes> {
    let bytes = file.bytes_at(offset, length)?;
    if bytes.len() as u64 == length {
        Ok(bytes.into())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

impl orc_rust::reader::ChunkReader for Cursor {
    type T = Self;

    fn len(&self) -> u64 {
        self.input.bytes()
    }

    fn get_read(&self, offset: u64) -> io::Result<Self> {
        Ok(Self { offset, ..self.clone() })
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        whole_range(self, offset, length)
    }
}

impl parquet::file::reader::Length for Cursor {
    fn len(&self) -> u64 {
        self.input.bytes()
    }
}

impl parquet::file::reader::ChunkReader for Cursor {
    type T = BufReader<Self>;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(Self { offset, ..self.clone() }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(whole_range(self, offset, length as u64)?)
    }
}
