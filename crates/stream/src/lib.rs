//! streamreader, which generates rows, and streamwriter, which prints them.

mod generator;
mod reader;
mod writer;

pub use reader::StreamReader;
pub use writer::StreamWriter;
