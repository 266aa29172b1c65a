//! The survey for a comparison, with what must be so before a repair.

use datax_database::guard::Writes;
use datax_database::{
    Databases, Locking, Source, SourceTable, Survey, TableLocks, Target, TargetDatabase, bulk,
};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult, Identity};
use datax_mysql_schema::Notes;

use super::request::{Action, VerifyRequest};
use super::triggers;
use crate::verdict::Verdict;

/// Tells the `verdict` what it leaves out. Only a repair gets locks.
pub async fn take(
    request: &VerifyRequest,
    options: &RunOptions,
    action: Action<'_>,
    verdict: &mut Verdict,
) -> Result<Survey> {
    let (databases, repairs) = (&request.databases, matches!(action, Action::Repair));
    let (left_out, unheard) = (Notes::default(), Notes::default());
    let locking = if repairs { Locking::Alone } else { Locking::None };
    let (mut survey, mut conns) =
        Survey::take(databases, options, locking, [&left_out, &unheard]).await?;
    survey.locks = survey.locks.map(TableLocks::without_regaining);
    survey.require_target(databases)?;
    if !request.is_followed {
        check_rules(&survey.source, &survey.target, action.keeps_differences())?;
    }
    survey.recall_clocks();
    survey.source.choose_subset(databases, options).await?;
    if action.keeps_differences() {
        survey
            .ask_guard(&mut conns, databases, Writes { may_probe: repairs, ..Writes::REPAIR })
            .await?;
    }
    let [source_conn, mut conn] = conns;
    let Survey { source, target, .. } = &survey;
    if Identity::fetch(&mut conn).await?.is_some_and(|server| source.server == server.name)
        && source
            .databases
            .iter()
            .any(|database| target.fold(&database.name) == target.fold(&database.target))
    {
        verdict
            .notes
            .push("both URLs lead to the same database, so it was compared with itself".to_owned());
    }
    if repairs && !options.restart {
        refuse_cut_over(&survey, databases)?;
    }
    if repairs {
        bulk::restore_abandoned(&databases.target.endpoint, false).await?;
        if restore_triggers(&survey, verdict).await? {
            survey
                .target
                .read(&mut conn, &survey.target_pool, &survey.source, databases, &unheard)
                .await?;
        }
    }
    report_redo_log(&mut conn, verdict).await?;
    futures_util::join!(conn.close(), source_conn.close());
    verdict.not_compared = left_out.lines();
    leave_out_unreadable(&mut survey, verdict);
    survey.translate_objects(&unheard);
    Ok(survey)
}

/// Takes the tables that either side cannot read out of the `survey`, and tells the `verdict`.
pub fn leave_out_unreadable(Survey { source, target, .. }: &mut Survey, verdict: &mut Verdict) {
    for table in source.unreadable_tables.iter().chain(&target.unreadable) {
        verdict.add_unreadable(&table.name, &table.cause);
    }
    source
        .tables
        .retain(|table| target.unreadable.iter().all(|other| other.target != table.target));
}

/// A server's cutover covers each of its databases, and the other way round.
fn refuse_cut_over(survey: &Survey, databases: &Databases) -> Result<()> {
    for table in survey.shared_tables() {
        let (source, held) = (
            &survey.provenance.of(&table.source.database).place,
            &survey.target.around(&table.target).provenance,
        );
        let mut cut_over = held
            .followers
            .iter()
            .filter(|follower| follower.is_cut_over && follower.has(&table.target.table));
        if cut_over.any(|follower| follower.upstream().iter().any(|place| place.may_be(source))) {
            return Err(Error::fatal(format_args!(
                "--repair: {} has been cut over in {}, and this would undo its newer writes; add --restart to make it equal to the source all the same",
                table.name, databases.target.endpoint
            )));
        }
    }
    Ok(())
}

/// Nothing is verified while a `--bulk` has the redo log off. An administrator may have reasons.
pub async fn report_redo_log(conn: &mut Connection, verdict: &mut Verdict) -> DbResult<()> {
    let Some(danger) = bulk::redo_log_danger(conn).await? else { return Ok(()) };
    match bulk::has_record(conn).await? {
        true => verdict.dangers.push(danger),
        false => verdict.notes.push(format!("in the target, {danger}")),
    }
    Ok(())
}

/// Creates the triggers that a killed repair has dropped, and says whether there were any. An
/// unfinished copy creates its own, after the rows.
async fn restore_triggers(survey: &Survey, verdict: &mut Verdict) -> Result<bool> {
    let (Survey { target, target_pool, .. }, notes) = (survey, Notes::default());
    let tables = survey
        .shared_tables()
        .filter(|table| !target.around(&table.target).pending.contains_key(&table.target.table));
    let dropped: Vec<_> =
        tables.filter_map(|table| Some((table, target.dropped_triggers(&table.target)?))).collect();
    for &(SourceTable { target, name, .. }, recorded) in &dropped {
        target_pool
            .with_in(&target.database, async |conn| {
                triggers::restore(conn, &target.table, recorded, &notes).await
            })
            .await?;
        target_pool.close().await;
        notes.add(name, "has its triggers again, which an unfinished repair had dropped");
    }
    verdict.notes.extend(notes.lines());
    Ok(!dropped.is_empty())
}

/// Under other masks, even a report would show what they hide. A repair needs all the same rules.
fn check_rules(source: &Source, target: &Target, repairs: bool) -> Result<()> {
    let refusals = Notes::default();
    for SourceTable {
        source: TableName { table: origin, .. },
        target: table,
        name: key,
        rules,
        ..
    } in &source.tables
    {
        let (TargetDatabase { provenance, catalog, .. }, name) =
            (target.around(table), &table.table);
        let recorded = &provenance.rules;
        let held = recorded.of(name);
        // Several tables may have been renamed into one.
        let is_origin = held.renamed_from == rules.renamed_from
            || provenance.origins(name).iter().any(|known| known.table == *origin);
        let other = match target.tables.contains_key(table) {
            true if repairs && (held.choice() != rules.choice() || !is_origin) => {
                Some(held.describe(name))
            }
            true if held.origin_column.is_some() && held.origin_column != rules.origin_column => {
                Some(held.describe(name))
            }
            true => recorded.other_masks(name, rules),
            false => recorded
                .renamed(origin)
                .filter(|new| repairs && catalog.names().any(|held| held == *new))
                .map(|new| recorded.of(new).describe(new)),
        };
        other.into_iter().for_each(|flags| refusals.add(key, format!("was copied with {flags}")));
    }
    match refusals.lines().join("\n") {
        lines if lines.is_empty() => Ok(()),
        lines => Err(Error::fatal(format_args!(
            "Nothing was {}, as the target was copied under other rules; give the same flags as the copy had.\n{lines}",
            if repairs { "repaired" } else { "compared" }
        ))),
    }
}
