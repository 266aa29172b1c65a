//! A condition that finds one row which a task has written. The ledger keeps it, as a row count
//! cannot show that a table was emptied if other rows have come since.

use datax_mysql_client::sql::{Form, equals, identifier};
use datax_mysql_client::{Connection, DbResult, indexes};
use datax_record::{Cell, Formats, Rows, TargetType, Value};

use super::binding::Binding;
use super::destination::Destination;
use crate::target::has_row;

/// Takes a sample of a `record` of the open transaction. `None` if no index finds it.
pub async fn take(
    conn: &mut Connection,
    destination: &Destination,
    record: &Rows,
    formats: &Formats,
) -> DbResult<Option<String>> {
    let table = &destination.table.name;
    let equality = |name: &str| {
        let binding = destination.bindings().iter().find(|binding| binding.target.name == name)?;
        let cell = binding.cell(record.row(0).value(binding.index), formats).ok()?;
        let form =
            Form::of_target(&binding.target.kind, binding.charset.as_deref().unwrap_or("binary"));
        Some(equals(&identifier(name), indexed_value(binding, &cell)?, form))
    };
    for index in indexes::list(conn, table).await?.iter().filter(|index| index.is_ordered) {
        let parts = index.parts.iter().map_while(|part| equality(part.column.as_deref()?));
        let condition = parts.collect::<Vec<_>>().join(" AND ");
        // The target may have rounded the value, or a trigger changed it.
        if !condition.is_empty() && has_row(conn, table, &condition).await? {
            return Ok(Some(condition));
        }
    }
    Ok(None)
}

/// `None` for a cell that an index cannot be trusted to find again.
fn indexed_value<'a>(binding: &Binding, cell: &'a Cell<'_>) -> Option<Value<'a>> {
    const LONGEST: usize = 3072;
    Some(match (cell, &binding.target.kind) {
        (&Cell::Int(number) | &Cell::Year(number), _) => Value::Long(number),
        (&Cell::Unsigned(number), _) => Value::Unsigned(number),
        (&Cell::Date(at) | &Cell::DateTime(at), _) => Value::DateTime(at),
        (
            Cell::Bytes(bytes),
            TargetType::Text { .. } | TargetType::Bytes { .. } | TargetType::Decimal { .. },
        ) if bytes.len() <= LONGEST => Value::Bytes(bytes),
        _ => return None,
    })
}
