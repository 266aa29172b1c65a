//! Keeps the target's views, routines and events as the source has them.

use std::collections::BTreeSet;

use datax_database::{DdlStep, Location, Survey};
use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::{Notes, Object, ObjectKind, compare_objects};

/// Triggers wait for the cutover. `known` are the labels of the objects that came from the source.
/// No other is dropped or replaced.
pub async fn update_objects(
    conn: &mut Connection,
    survey: &Survey,
    target: &Location,
    known: &BTreeSet<String>,
    notes: &Notes,
) -> DbResult<BTreeSet<String>> {
    let wanted: Vec<_> = survey
        .source
        .objects
        .iter()
        .filter(|found| found.table.is_none())
        .map(|found| found.object.clone())
        .collect();
    let mut labels: BTreeSet<_> = wanted.iter().map(Object::label).collect();
    for held in &survey.target.catalog.objects {
        let label = held.kind.label(&held.name);
        if known.contains(&label) && !labels.contains(&label) {
            unless_refused(
                DdlStep::DropObject(held.kind, &held.name).run(conn, target, notes).await,
            )?;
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
            survey.target.fold(&target.database),
            object,
            held.as_ref(),
        )
        .await?
        .is_some();
        if differs && held.is_some() && !known.contains(&object.label()) {
            notes.add(object.label(), "left as the target has it, which differs from the source's");
            labels.remove(&object.label());
        } else if differs || would_run {
            unless_refused(
                DdlStep::DropObject(object.kind, &object.name).run(conn, target, notes).await,
            )?;
            DdlStep::CreateObject(object).run(conn, target, notes).await?;
            DdlStep::end_objects(conn).await?;
        }
    }
    Ok(labels)
}

/// Drops the target's triggers that the source has too, as a cutover has created those.
pub async fn drop_triggers(survey: &Survey, target: &Location) -> Result<()> {
    let dropping = survey.target_pool.with(async |conn| {
        for trigger in triggers_of(survey) {
            DdlStep::DropObject(trigger.kind, &trigger.name)
                .run(conn, target, &Notes::default())
                .await?;
        }
        Ok(())
    });
    dropping.await
}

/// The source's triggers, in their order of firing.
pub fn triggers_of(survey: &Survey) -> impl Iterator<Item = &Object> {
    survey.source.objects.iter().filter(|found| found.table.is_some()).map(|found| &found.object)
}
