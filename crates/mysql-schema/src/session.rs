//! The session in which definitions are read and created.

use datax_mysql_client::{Connection, DbResult};
use mysql_async::Row;

/// Under these settings, every server prints and reads a definition in one way.
pub const PLAIN_SYNTAX: &str = "SET sql_mode = 0, sql_quote_show_create = 1, time_zone = '+00:00' \
     /*!80030 , show_gipk_in_create_table_and_information_schema = ON */";
/// Takes whatever values a source can hold, and cuts none to fit.
pub const EXACT_MODE: &str =
    "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";

pub const AS_BYTES: &str = "SET character_set_results = binary";
pub const AS_TEXT: &str = "SET character_set_results = utf8mb4";

/// Sets a session up to create tables just as they are written.
pub async fn prepare_to_define(conn: &mut Connection) -> DbResult<()> {
    let required = format!("{PLAIN_SYNTAX}, sql_mode = '{EXACT_MODE}', foreign_key_checks = 0");
    // Not every server has these, or lets every login set them. `Dialect` sees what is left.
    let optional = [
        "explicit_defaults_for_timestamp = ON",
        "restrict_fk_on_non_standard_key = OFF",
        "sql_generate_invisible_primary_key = OFF",
        // Indexes build about a quarter faster than with the default of 1 MB.
        "innodb_ddl_buffer_size = GREATEST(@@innodb_ddl_buffer_size, 64 << 20)",
        // MySQL 8 may otherwise answer with sizes and counters that are a day old.
        "information_schema_stats_expiry = 0",
    ];
    let statements = Vec::from_iter(
        [required].into_iter().chain(optional.map(|setting| format!("SET {setting}"))),
    );
    conn.run_each(&statements).await?.into_iter().next().unwrap_or(Ok(()))
}

/// The rows of the `statements`, with no text converted. That would change the bytes of a binary
/// value, or of a string in another charset.
pub async fn show_in_bytes(conn: &mut Connection, statements: &str) -> DbResult<Vec<Row>> {
    let rows = conn.rows_among(&format!("{AS_BYTES}; {statements}; {AS_TEXT}")).await;
    if rows.is_err() && !conn.is_broken() {
        conn.run(AS_TEXT).await?;
    }
    rows
}
