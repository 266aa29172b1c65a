//! The routines, views, triggers and events that a copy creates after the rows.

use datax_engine::Result;
use datax_mysql_client::Connection;
use datax_mysql_client::error::unless_refused;
use datax_mysql_schema::{
    Notes, Object, ObjectKind, Relocation, Translator, create_object, in_dependency_order,
    prepare_to_define,
};

use crate::listing::Listing;
use crate::request::Request;
use crate::source::{Source, SourceObject};
use crate::table_copy::TableCopy;
use crate::target::Target;

pub const LACKING: &str =
    "missing in the target, which had its table already; --create-missing creates it";

pub fn translate(source: &mut Source, target: &Target, request: &Request, notes: &Notes) {
    let case = &source.case;
    let stored_names = source.table_names.iter().map(|name| (case.fold(name), name.as_str()));
    let relocation = Relocation {
        from: &request.source.database,
        to: &request.target.database,
        case,
        stored_names: (case.is_ignored && !target.case.is_ignored).then(|| stored_names.collect()),
    };
    for SourceObject { object, .. } in &mut source.objects {
        object.translate(
            Translator { from: &source.dialect, to: &target.dialect, notes },
            &relocation,
        );
    }
}

/// In an order in which each can be created. A table gets triggers only if they are pending.
pub fn choose(
    objects: Vec<SourceObject>,
    tables: &[TableCopy],
    held: &Listing,
    request: &Request,
    notes: &Notes,
) -> Vec<Object> {
    let mut chosen = Vec::new();
    // The target gets its own triggers back, whatever has become of the source's.
    let mut to_restore: Vec<_> =
        tables.iter().flat_map(|table| &table.to_restore).cloned().collect();
    for SourceObject { object, table } in objects {
        if table.is_some()
            && let Some(own) = to_restore.extract_if(.., |own| own.name == object.name).next()
        {
            chosen.push(own);
            continue;
        }
        let has_pending_ddl = |name: String| {
            tables.iter().any(|table| table.name == name && table.pending_ddl.is_some())
        };
        match table.map(has_pending_ddl) {
            None => chosen.push(object),
            _ if is_held(&object, held) => {}
            Some(_) if request.follows => notes.add(object.label(), "waits for the cutover"),
            Some(_) if request.incremental.is_some() => {
                notes.add(object.label(), "left out, as --incremental creates no triggers")
            }
            Some(false) => notes.add_loss(object.label(), LACKING),
            Some(true) => chosen.push(object),
        }
    }
    chosen.append(&mut to_restore);
    let views = in_dependency_order(
        chosen.extract_if(.., |object| object.kind == ObjectKind::View).collect(),
    );
    chosen.extend(views);
    chosen.sort_by_key(|object| ObjectKind::ALL.iter().position(|kind| *kind == object.kind));
    chosen
}

/// Creates those that the target lacks, and gives their kinds. It `replaces` those that differ.
pub async fn create_missing(
    conn: &mut Connection,
    objects: &[Object],
    replaces: bool,
    notes: &Notes,
) -> Result<Vec<ObjectKind>> {
    let mut created = Vec::new();
    if objects.is_empty() {
        return Ok(created);
    }
    let held = Listing::fetch(conn, false).await?;
    let mut due = Vec::new();
    for object in objects {
        if !is_held(object, &held) {
            due.push((object, None));
            continue;
        }
        match unless_refused(Object::fetch(conn, object.kind, &object.name).await)? {
            Some(theirs) if theirs.is_like(object) => {}
            Some(theirs) if replaces => due.push((object, Some(theirs))),
            _ => notes.add(
                object.label(),
                "left as the target has it, which may differ from the source's",
            ),
        }
    }
    for (object, replaced) in due {
        if replaced.is_some() {
            conn.run_ddl(&object.drop_statement()).await?;
        }
        if create_object(conn, object, notes).await? {
            created.push(object.kind);
        } else if let Some(theirs) = replaced {
            create_object(conn, &theirs, notes).await?;
        }
    }
    conn.run("SET NAMES utf8mb4").await?;
    prepare_to_define(conn).await?;
    Ok(created)
}

pub fn is_held(object: &Object, held: &Listing) -> bool {
    held.objects.iter().any(|theirs| theirs.kind == object.kind && theirs.name == object.name)
}
