//! MySQL 8 skips the update of a row that it finds equal, and finds `[1.1]` equal to `[1.10]`.
//! So an upsert first makes such a document differ, and then runs again.

use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult, indexes};

use super::binding::Binding;
use crate::target::{Table, Triggers};

const FOUND: &str = "@datax_rs_equal_json";

/// The upsert's `tail` for its first run. `None` if none is needed, or if a second run could be felt.
pub async fn first_tail(
    conn: &mut Connection,
    table: &Table,
    bindings: &[Binding],
    tail: &str,
) -> DbResult<Option<String>> {
    let mut first = tail.to_owned();
    for binding in bindings.iter().filter(|binding| binding.target.json_parser().is_some()) {
        let name = identifier(&binding.target.name);
        let text = |value: &str| format!("CAST(CONCAT({value}) AS BINARY)");
        let new = format!("VALUES({name})");
        let is_skipped = format!("{name} = {new} AND {} <> {}", text(&name), text(&new));
        let assignment = format!("{name}=IF({is_skipped}, JSON_ARRAY({FOUND} := 1), {new})");
        first = first.replacen(&format!("{name}={new}"), &assignment, 1);
    }
    if first == tail
        || !conn.is_mysql_8_or_9()
        || !table.can_roll_back()
        || table.triggers == Triggers::Some
    {
        return Ok(None);
    }
    let is_written = |name: &str| bindings.iter().any(|binding| binding.target.name == name);
    let indexes = indexes::list(conn, &table.name).await?;
    let has_key =
        indexes.iter().any(|index| index.identifies_rows() && index.columns().all(is_written));
    Ok(has_key.then_some(first))
}

pub async fn begin(conn: &mut Connection) -> DbResult<()> {
    conn.run(&format!("SET {FOUND} = 0; SAVEPOINT datax_rs_upsert")).await
}

/// Whether the first run has left a row that needs the second.
pub async fn is_unfinished(conn: &mut Connection) -> DbResult<bool> {
    conn.row(&format!("SELECT {FOUND}")).await
}

pub async fn undo(conn: &mut Connection) -> DbResult<()> {
    conn.run("ROLLBACK TO datax_rs_upsert").await
}
