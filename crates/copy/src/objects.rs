//! The routines, views, triggers and events that a copy creates after the rows.

use datax_database::{SourceObject, Target};
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::{Notes, Object, ObjectKind, in_dependency_order};

use crate::request::{CopyRequest, IfExists};
use crate::table_copy::TableCopy;

pub const LACKING: &str =
    "missing in the target, which had its table already; --create-missing creates it";

/// The objects to create, in an order in which each can be created. A table gets triggers only if they are pending.
pub fn choose(
    objects: Vec<SourceObject>,
    tables: &[TableCopy],
    held: &Target,
    request: &CopyRequest,
    notes: &Notes,
) -> Vec<Object> {
    let mut chosen = Vec::new();
    // The target gets its own triggers back, whatever has become of the source's.
    let mut to_restore: Vec<_> = tables
        .iter()
        .filter(|table| table.is_first())
        .flat_map(|table| &table.to_restore)
        .cloned()
        .collect();
    for SourceObject { object, table, .. } in objects {
        if table.is_some()
            && let Some(own) =
                to_restore.extract_if(.., |own| own.full_name() == object.full_name()).next()
        {
            chosen.push(own);
            continue;
        }
        let is_kept = held.has_object(&object) && request.if_exists != IfExists::Recreate;
        if object.kind == ObjectKind::Event && !is_kept {
            notes.add(object.label(), "left disabled; ALTER EVENT ... ENABLE starts it");
        }
        let has_pending_ddl = |name: TableName| {
            tables.iter().any(|table| table.target == name && table.pending_ddl.is_some())
        };
        match (table.map(has_pending_ddl), request.withholds_triggers()) {
            (None, _) => chosen.push(object),
            _ if held.has_object(&object) => {}
            (_, Some(remark)) => notes.add(object.label(), remark),
            (Some(false), _) => notes.add_loss(object.label(), LACKING),
            (Some(true), _) => chosen.push(object),
        }
    }
    chosen.append(&mut to_restore);
    in_dependency_order(chosen)
}
