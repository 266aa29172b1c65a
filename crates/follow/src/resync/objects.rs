//! Keeps the target's views, routines and events as the source has them.

use std::collections::BTreeSet;

use datax_database::{DdlStep, Location, Survey};
use datax_engine::Result;
use datax_mysql::target::Fence;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult, Fault};
use datax_mysql_schema::{Notes, Object, ObjectKind, compare_objects};

use crate::apply::Replay;

impl Replay<'_> {
    /// `schema_changes` is the replay's count when the `survey` began.
    pub(super) async fn finish_objects(
        &mut self,
        survey: &Survey,
        schema_changes: u64,
        notes: &Notes,
    ) -> Result<()> {
        let (epoch, known, target) =
            (self.owner.epoch(), self.record.state.objects.clone(), self.databases.target.clone());
        // After more DDL, an object may fail for now, and the next resync tries it again.
        let unheard = Notes::default();
        let notes = if self.schema_changes == schema_changes { notes } else { &unheard };
        let updating = survey.target_pool.with(async |conn| {
            epoch.admit(conn, "").await?;
            Ok(update_objects(conn, survey, &target, &known, notes).await?)
        });
        self.record.state.objects = self.alongside(updating).await?;
        Ok(())
    }
}

/// Triggers wait for the cutover. `known` are the labels of the objects that came from the source.
/// No other is dropped or replaced.
async fn update_objects(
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
    for (database, held) in &survey.target.databases {
        for (kind, name) in held
            .catalog
            .objects
            .iter()
            .map(|held| (held.kind, TableName::new(database, &held.name)))
        {
            let label = kind.label(&target.label(&name));
            if known.contains(&label) && !labels.contains(&label) {
                drop_object(conn, (kind, &name), target, notes).await?;
            }
        }
    }
    for object in &datax_mysql_schema::in_dependency_order(wanted) {
        let name = TableName::new(survey.target.around_object(object).0, &object.name);
        object.enter(conn).await?;
        let held = unless_refused(Object::fetch(conn, object.kind, &object.name).await)?;
        let differs = compare_objects(
            conn,
            survey.translator(&Notes::default()),
            survey.target.fold(&name.database),
            object,
            held.as_ref(),
        )
        .await?
        .is_some();
        if differs && held.is_some() && !known.contains(&object.label()) {
            notes.add(object.label(), "left as the target has it, which differs from the source's");
            labels.remove(&object.label());
        } else if differs && drop_object(conn, (object.kind, &name), target, notes).await? {
            DdlStep::CreateObject(object).run(conn, target, notes).await?;
            DdlStep::end_objects(conn).await?;
        }
    }
    Ok(labels)
}

/// Says whether the target has let it go.
async fn drop_object(
    conn: &mut Connection,
    (kind, name): (ObjectKind, &TableName),
    target: &Location,
    notes: &Notes,
) -> DbResult<bool> {
    match DdlStep::DropObject(kind, name).run(conn, target, notes).await {
        Err(error) if error.fault() == Fault::Job => {
            notes.add_loss(
                kind.label(&target.label(name)),
                format!("stays as it was, as the target refuses to drop it: {error}"),
            );
            Ok(false)
        }
        outcome => outcome,
    }
}

/// Drops the target's triggers that the source has too, as a cutover has created those, and those
/// that `--reverse` has put on record.
pub async fn drop_triggers(survey: &Survey, target: &Location) -> Result<()> {
    let dropping = survey.target_pool.with(async |conn| {
        let recorded = survey
            .target
            .databases
            .values()
            .flat_map(|held| held.dropped_triggers.values().flatten());
        let is_there =
            |trigger: &&Object| survey.target.around_object(trigger).1.collation.is_some();
        for trigger in triggers_of(survey).chain(recorded).filter(is_there) {
            DdlStep::DropTrigger(trigger).run(conn, target, &Notes::default()).await?;
        }
        Ok(())
    });
    dropping.await
}

/// The source's triggers, in their order of firing.
pub fn triggers_of(survey: &Survey) -> impl Iterator<Item = &Object> {
    survey.source.objects.iter().filter(|found| found.table.is_some()).map(|found| &found.object)
}
