//! Keeps the target's views, routines and events as the source has them.

use std::collections::BTreeSet;

use datax_copy::Survey;
use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::{
    Notes, Object, ObjectKind, compare_objects, create_object, prepare_to_define,
};

/// Triggers wait for the cutover. `known` are the labels of the objects that came from the source.
/// No other is dropped or replaced.
pub async fn update_objects(
    conn: &mut Connection,
    survey: &Survey,
    database: &str,
    known: &BTreeSet<String>,
    notes: &Notes,
) -> DbResult<BTreeSet<String>> {
    let removal = |kind: ObjectKind, name: &str| {
        format!("DROP {} IF EXISTS {}", kind.keyword(), identifier(name))
    };
    let wanted: Vec<_> = survey
        .source
        .objects
        .iter()
        .filter(|found| found.table.is_none())
        .map(|found| found.object.clone())
        .collect();
    let mut labels: BTreeSet<_> = wanted.iter().map(Object::label).collect();
    for held in &survey.target.listing.objects {
        let label = held.kind.label(&held.name);
        if known.contains(&label) && !labels.contains(&label) {
            unless_refused(conn.run_ddl(&removal(held.kind, &held.name)).await)?;
        }
    }
    let (views, mut ordered): (Vec<_>, Vec<_>) =
        wanted.into_iter().partition(|object| object.kind == ObjectKind::View);
    ordered.extend(datax_mysql_schema::in_dependency_order(views));
    let enabled: Vec<String> =
        conn.rows("SELECT EVENT_NAME FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE() AND STATUS = 'ENABLED'").await?;
    for object in &ordered {
        let held = unless_refused(Object::fetch(conn, object.kind, &object.name).await)?;
        let would_run = object.kind == ObjectKind::Event && enabled.contains(&object.name);
        let differs = compare_objects(
            conn,
            survey.translator(&Notes::default()),
            database,
            object,
            held.as_ref(),
        )
        .await?
        .is_some();
        if differs && held.is_some() && !known.contains(&object.label()) {
            notes.add(object.label(), "left as the target has it, which differs from the source's");
            labels.remove(&object.label());
        } else if differs || would_run {
            unless_refused(conn.run_ddl(&removal(object.kind, &object.name)).await)?;
            create_object(conn, object, notes).await?;
            conn.run("SET NAMES utf8mb4").await?;
            prepare_to_define(conn).await?;
        }
    }
    Ok(labels)
}

/// Drops the target's triggers that the source has too, as a cutover has created those.
pub async fn drop_triggers(survey: &Survey) -> Result<()> {
    let dropping = survey.target_pool.with(async |conn| {
        for trigger in triggers_of(survey) {
            conn.run_ddl(&format!("DROP TRIGGER IF EXISTS {}", identifier(&trigger.name))).await?;
        }
        Ok(())
    });
    dropping.await
}

/// The source's, in their order of firing.
pub fn triggers_of(survey: &Survey) -> impl Iterator<Item = &Object> {
    survey.source.objects.iter().filter(|found| found.table.is_some()).map(|found| &found.object)
}
