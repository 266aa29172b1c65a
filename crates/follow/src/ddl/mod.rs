//! The source's DDL: what a statement is about, and how the target is to run it.

mod doubts;
mod session;
mod subject;
mod translation;

pub use doubts::Outcome;
pub use session::Dialects;
pub use subject::{Subject, Verb};
pub use translation::Translated;
