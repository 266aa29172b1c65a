//! Whether writing the same rows again leaves a table as it is.

use datax_engine::api::Repetition;
use datax_mysql_client::indexes::{self, Index};
use datax_mysql_client::{Connection, DbResult};

use super::destination::Destination;
use crate::target::{Triggers, WriteMode};

/// Whether the mode lets a row meet its own earlier copy.
pub fn meets_duplicates(mode: &WriteMode) -> bool {
    match mode {
        WriteMode::Insert => false,
        WriteMode::Replace | WriteMode::Update => true,
        WriteMode::Verbatim(words) => words.starts_with("replace") || words.contains("ignore"),
    }
}

/// Assesses a repeated write in a mode that [`meets_duplicates`]. `has_generated_ids` says that some row left
/// its AUTO_INCREMENT column to the server.
pub async fn assess(
    conn: &mut Connection,
    destination: &Destination,
    has_generated_ids: bool,
) -> DbResult<Repetition> {
    let mut unique = indexes::list(conn, &destination.table.name).await?;
    unique.retain(|index| index.is_unique);
    let is_given = |name: &str| {
        let mut written = destination.placement.iter().flatten();
        written.any(|column| column.name == name && !(column.auto_increment && has_generated_ids))
    };
    let finds_copy = |index: &Index| index.identifies_rows() && index.columns().all(is_given);
    // An update can move a row from one of two keys to the other, so a second pass may differ.
    let can_collide =
        |index: &&Index| index.parts.iter().any(|part| part.column.as_deref().is_none_or(is_given));
    let is_ambiguous =
        destination.task.mode == WriteMode::Update && unique.iter().filter(can_collide).count() > 1;
    Ok(if is_ambiguous || !unique.iter().any(finds_copy) {
        Repetition::Doubles
    } else if destination.table.triggers == Triggers::None {
        Repetition::Harmless
    } else {
        Repetition::MayFireTriggers
    })
}
