//! Writing SQL safely, and the one scanner that reads it.

mod job_text;
mod literal;
mod quoting;
mod syntax;
mod tables;
pub mod tokens;

pub use job_text::{KEEP_LITERALS, column_name, excerpt, is_name, statements};
pub use literal::{
    Form, comparands, equals, has_comparable_literal, literal, literal_of, push_literal,
};
pub use quoting::{identifier, is_plain_word, text_literal, utf8_literal};
pub use syntax::{is_call, only_shapes_session};
pub use tables::{TableName, TableReference};
pub use tokens::Sql;
