//! The statements that give one table of the target the source's definition, or take it away.

use datax_database::{Databases, DdlStep, SourceTable, Survey};
use datax_engine::{Error, Result};
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::{Drift, Notes, TableDefinition, respellings};
use tracing::info;

/// One clause may have to wait for another, as a column does for the foreign key on it.
const PASSES: usize = 2;

/// Whether the survey has found the table in the target just as the source defines it.
pub async fn is_alike(
    conn: &mut Connection,
    survey: &Survey,
    table: &SourceTable,
) -> DbResult<bool> {
    let Some(held) = survey.target.tables.get(&table.target) else { return Ok(false) };
    Ok(drifts(conn, survey, table, &held.definition).await?.is_empty())
}

pub async fn reshape(
    conn: &mut Connection,
    survey: &Survey,
    databases: &Databases,
    table: &SourceTable,
    notes: &Notes,
) -> Result<()> {
    let (name, target) = (&table.name, &databases.target);
    // A table that was just dropped may have had this name in another case.
    if let Some(held) =
        unless_refused(TableDefinition::fetch(conn, &target.quote(&table.target)).await)?
    {
        let is_shared = survey
            .target
            .tables
            .get(&table.target)
            .map_or(databases.map.rules.label().is_some(), |held| held.has_other_rows);
        if is_shared
            && let Some(Drift { subject, difference, .. }) = drifts(conn, survey, table, &held)
                .await?
                .iter()
                .find(|drift| drift.concerns_rows && !drift.is_missing)
        {
            return Err(Error::fatal(format_args!(
                "{subject} conflicts with the other sources of that table, as {difference}; once all of them agree, alter the target's table yourself"
            )));
        } else if !alter(conn, survey, table).await?.iter().any(|drift| drift.concerns_rows)
            || is_shared
        {
            return Ok(());
        }
        DdlStep::DropTable(&table.target).run(conn, target, notes).await?;
    }
    info!(target: "Follow", "Creating {name}.");
    let definition = survey.translator(notes).table(name, &table.definition);
    Ok(DdlStep::CreateTable(&table.target, &definition).run(conn, target, notes).await.map(drop)?)
}

/// Drops the table with that key, whose `sources` are gone. With an origin column, other sources' rows stay.
pub async fn remove(
    conn: &mut Connection,
    databases: &Databases,
    key: &str,
    sources: &[TableName],
) -> DbResult<()> {
    let (table, target, unheard) =
        (databases.map.in_target(key), &databases.target, Notes::default());
    if let Some(column) = sources.first().and_then(|source| databases.map.origin_column(source))
        && unless_refused(TableDefinition::fetch(conn, &target.quote(&table)).await)?.is_some()
    {
        info!(target: "Follow", "Deleting the rows of {key} that came from the source, which no longer has it.");
        DdlStep::Delete(&table, &column.condition(sources)).run(conn, target, &unheard).await?;
        if column.label.is_some()
            || conn.row(&format!("SELECT EXISTS (SELECT 1 FROM {})", target.quote(&table))).await?
        {
            return Ok(());
        }
    }
    info!(target: "Follow", "Dropping {key}, which the source no longer has.");
    DdlStep::DropTable(&table).run(conn, target, &unheard).await.map(drop)
}

/// Gives what still differs.
pub async fn alter(
    conn: &mut Connection,
    survey: &Survey,
    table: &SourceTable,
) -> DbResult<Vec<Drift>> {
    conn.enter(&table.target.database).await?;
    let mut passes = 0;
    loop {
        let held = TableDefinition::fetch(conn, &table.target.quoted()).await?;
        let drifts = drifts(conn, survey, table, &held).await?;
        if drifts.is_empty() || passes == PASSES {
            return Ok(drifts);
        }
        passes += 1;
        for ddl in drifts.iter().filter_map(|drift| drift.ddl.as_deref()) {
            if unless_refused(conn.run_ddl(ddl.trim_end_matches(';')).await)?.is_some() {
                info!(target: "Follow", "Ran {ddl}");
            }
        }
    }
}

async fn drifts(
    conn: &mut Connection,
    survey: &Survey,
    table: &SourceTable,
    held: &TableDefinition,
) -> DbResult<Vec<Drift>> {
    let ignored = Notes::default();
    let mut drifts = survey.compare_table(conn, table, held, &ignored).await?;
    drifts.extend(respellings(
        survey.translator(&ignored),
        &table.target.table,
        &table.definition,
        held,
    ));
    Ok(drifts)
}
