//! ORC and Parquet. Both are read through Arrow, and written from plain column buffers.

mod arrays;
mod batches;
mod buffer;
mod orc;
mod orc_streams;
mod parquet;
mod parquet_schema;
mod reading;
mod writing;

pub use batches::Columnar;
pub use orc::Orc;
pub use parquet::Parquet;
pub use parquet_schema::{parquet_fields_of, read_parquet_schema};
pub use reading::ColumnarReading;
pub use writing::ColumnarWriting;
