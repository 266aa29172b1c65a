//! Definitions as one server prints them, made fit for another.
//!
//! A [`Catalog`] lists a database. A [`TableDefinition`] or an [`Object`] (a view, routine, trigger or
//! event) is the text of `SHOW CREATE`, as tokens, with the true values where that text is inexact.
//! A [`Translator`] rewrites it from one server's [`Dialect`] to another's, and keeps [`Notes`] of each
//! change that a user could feel. [`compare_tables`] and [`compare_objects`] find each [`Drift`].

mod catalog;
mod clauses;
mod client_text;
mod collation;
mod comparison;
mod constraints;
mod create_object;
mod create_table;
mod derived;
mod dialect;
mod expression_strings;
mod keys;
mod literal;
mod merge;
mod notes;
mod object;
mod origin_column;
mod parts;
mod refused_parts;
mod relocation;
mod renames;
mod reserved_words;
pub mod result_table;
mod session;
mod table;
mod translate;
mod true_values;
mod zone_dependent;

pub use catalog::{Catalog, ListedObject, ListedTable};
pub use comparison::{Drift, compare_objects, compare_tables, respellings};
pub use create_object::{create_object, syntax_error_in, test_create_trigger};
pub use create_table::{add_parts, create_table};
pub use dialect::Dialect;
pub use notes::{Notes, Remarks};
pub use object::{Object, ObjectKind, in_dependency_order};
pub use relocation::Relocation;
pub use renames::Renames;
pub use session::{EXACT_MODE, PLAIN_SYNTAX, prepare_to_define};
pub use table::{Item, ItemKind, Reference, TableDefinition};
pub use translate::Translator;
pub use zone_dependent::ZoneDependent;
