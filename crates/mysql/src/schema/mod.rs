//! Definitions as one server prints them, made fit for another.

mod collation;
mod constraints;
mod create;
mod dialect;
mod keys;
mod maker;
mod notes;
mod object;
mod relocation;
mod result_table;
mod table;
mod translate;

pub use create::{add_parts, create_object, create_table, test_create_trigger};
pub use dialect::Dialect;
pub use maker::TableCreator;
pub use notes::Notes;
pub use object::{Object, ObjectKind, in_dependency_order};
pub use relocation::Relocation;
pub use table::{Item, ItemKind, TableDefinition};
pub use translate::Translator;

use crate::connection::Connection;
use crate::error::{DbResult, Fault};

/// Under these, every server prints and reads a definition in one way.
pub const PLAIN_SYNTAX: &str = "SET sql_mode = 0, sql_quote_show_create = 1, time_zone = '+00:00' \
     /*!80030 , show_gipk_in_create_table_and_information_schema = ON */";
/// Takes whatever values a source can hold, and cuts none to fit.
pub const EXACT_MODE: &str =
    "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";

/// Sets a session up to create tables just as they are written.
pub async fn prepare_to_define(conn: &mut Connection) -> DbResult<()> {
    conn.run(&format!("{PLAIN_SYNTAX}, sql_mode = '{EXACT_MODE}', foreign_key_checks = 0")).await?;
    // Not every server has these, or lets every login set them. `Dialect` sees what is left.
    for setting in [
        "explicit_defaults_for_timestamp = ON",
        "restrict_fk_on_non_standard_key = OFF",
        "sql_generate_invisible_primary_key = OFF",
        // Indexes build about a quarter faster than with the default of 1 MB.
        "innodb_ddl_buffer_size = GREATEST(@@innodb_ddl_buffer_size, 64 << 20)",
    ] {
        if let Err(error) = conn.run(&format!("SET {setting}")).await
            && error.fault() != Fault::Job
        {
            return Err(error);
        }
    }
    Ok(())
}
