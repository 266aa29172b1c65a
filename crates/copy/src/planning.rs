//! Surveys both sides, with the target's tables locked, and decides or refuses. Nothing is changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use datax_database::guard::Writes;
use datax_database::state::watermarks::{self, Watermark};
use datax_database::{Locking, Pool, Source, Survey, TableMap, Target, test_create_triggers};
use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_schema::{Notes, ObjectKind, Translator};

use crate::accounts::Accounts;
use crate::database_copy::DatabaseCopy;
use crate::decide::{Decider, take_replaced};
use crate::request::{CopyRequest, IfExists};
use crate::subset::SubsetRows;
use crate::table_copy::{TableAction, TableCopy};
use crate::{earlier_run, fit, objects, origins, source_changes, trial};

impl DatabaseCopy {
    pub async fn plan(request: Arc<CopyRequest>, run_options: &RunOptions) -> Result<Self> {
        let (notes, refusals, databases) = (Notes::default(), Notes::default(), &request.databases);
        let locking = match () {
            () if !request.will_write => Locking::None,
            () if request.needs_tables_alone() => Locking::Alone,
            () => Locking::Shared,
        };
        let (mut survey, mut conns) =
            Survey::take(databases, run_options, locking, [&notes, &notes]).await?;
        survey.require_readable()?;
        survey.ask_guard(&mut conns, databases, writes(&request)).await?;
        let mut origins = Vec::new();
        for table in &survey.source.tables {
            origins.push(origins::find(&survey, &request, table).await?);
        }
        let [mut source_conn, mut conn] = conns;
        let source_alters = source_changes::count_alters(&mut source_conn).await?;
        let marks =
            survey.target.databases.values_mut().flat_map(|held| &mut held.provenance.watermarks);
        measure_clock_changes(&mut source_conn, &request, marks.collect()).await?;
        let earlier = match survey.target.databases.values().find(|held| held.collation.is_some()) {
            Some(_) => databases.ledger(run_options).recorded_tables(&mut conn).await?,
            None => None,
        };
        futures_util::join!(conn.close(), source_conn.close());
        let has_earlier_run = earlier.is_some();
        let continued =
            match earlier.filter(|_| run_options.resume && !run_options.restart).transpose()? {
                Some(run) if earlier_run::suits(&request, &run)? => Some(run),
                _ => None,
            };

        let mut replaced = Default::default();
        if continued.is_some() {
            survey.recall_clocks();
        } else if request.if_exists == IfExists::Recreate {
            replaced = take_replaced(&mut survey, &notes, &refusals);
        } else if has_earlier_run && request.schema_only {
            refusals.add("the database", "holds an unfinished copy; finish that first");
        }
        survey.source.choose_subset(databases, run_options).await?;
        let accounts = match request.copies_users {
            true => Accounts::survey(&survey, databases, &notes).await?,
            false => Accounts::default(),
        };
        let definitions = survey.source.definitions();
        survey.translate_objects(&notes);
        survey.source.unmergeable.iter().for_each(|(label, cause)| notes.add_loss(label, cause));
        let Survey { mut source, target, source_pool: from, target_pool: to, locks, .. } = survey;
        if !target.dialect.is_mariadb {
            source.sequences.drain(..).for_each(|sequence| {
                notes.add_loss(sequence.name, "left out, as a sequence is not copied")
            });
        }
        let new_databases = new_databases(&source, &target, &databases.map, &notes);
        let decider = Decider {
            request: &request,
            source: &source,
            target: &target,
            notes: &notes,
            needs_innodb: run_options.resume,
            continued: continued.as_ref(),
        };
        let mut tables = decider.decide(origins, replaced, &refusals);
        check_readable(&from, &tables).await?;
        let replaces = tables.iter().any(|table| table.replaces.is_some());
        if request.handover.is_none() && (replaces || !target.tables.is_empty()) {
            for (name, held) in &target.databases {
                let cause = held.provenance.keeper_objection(databases, false);
                cause
                    .into_iter()
                    .for_each(|cause| refusals.add(databases.map.database_label(name), cause));
            }
        }
        if refusals.lines().is_empty() && (replaces || !request.schema_only) {
            let replaced =
                tables.iter().flat_map(|table| &table.replaces).flat_map(|table| &table.triggers);
            let replaced = replaced.filter(|trigger| {
                source.has_trigger(trigger) && request.withholds_triggers().is_none()
            });
            let triggers = tables.iter().flat_map(|table| &table.triggers_to_drop).chain(replaced);
            let words = ["until the rows are in", ", or add --fire-triggers"];
            test_create_triggers(
                &databases.target.endpoint,
                &Vec::from_iter(triggers),
                words,
                &refusals,
            )
            .await?;
            if continued.is_none() && !request.schema_only {
                fit::check([&from, &to], &tables, &target, request.handover.is_some(), &refusals)
                    .await?;
                fit::check_constants([&from, &to], &tables, &target, &refusals).await?;
            }
        }
        if refusals.lines().is_empty() {
            trial::check(&to, &mut tables, &target, request.will_write, [&notes, &refusals])
                .await?;
        }
        if let Some(run) = &continued {
            // If a column is new in the source, adding it to the target would not help.
            earlier_run::check_tables(run, &tables)?;
        }
        if let lines @ [_, ..] = &refusals.lines()[..] {
            let advice = match has_earlier_run && !run_options.resume {
                true => "\nAn unfinished run of this copy wrote there, and --resume continues it.",
                false => "",
            };
            return Err(Error::fatal(format_args!(
                "Nothing was copied to {}.\n{}{advice}",
                request.databases.target.endpoint,
                lines.join("\n")
            )));
        }
        let marks = match request.will_write && continued.is_none() {
            true => take_marks(&from, &request, &tables).await?,
            false => Vec::new(),
        };
        futures_util::join!(from.close(), to.close());

        let copy = Self {
            subset: source.subset.map(|subset| SubsetRows::new(subset, &request, &tables, &notes)),
            objects: objects::choose(source.objects, &tables, &target, &request, &notes),
            lacks_triggers: tables
                .iter()
                .any(|table| table.to_restore.len() > table.triggers_to_drop.len())
                .into(),
            request,
            run_options: run_options.clone(),
            target,
            new_databases,
            tables,
            definitions,
            source_databases: source.databases,
            sequences: source.sequences,
            accounts,
            marks,
            notes,
            has_earlier_run,
            continues: continued.is_some(),
            source_alters,
            locks: locks.map(Arc::new),
        };
        for table in copy.first_tables() {
            match continued.as_ref().and_then(|run| run.get(&table.quoted)) {
                Some(run) if run.began_empty => copy.expect_only_own_rows(table, run.written),
                None if matches!(
                    table.action,
                    TableAction::Create(_) | TableAction::FoundEmpty
                ) =>
                {
                    copy.expect_only_own_rows(table, 0)
                }
                _ => {}
            }
        }
        if let Some(locks) = &copy.locks {
            let alone = copy.tables.iter().filter(|table| !table.can_be_shared(&copy.request));
            locks
                .require_alone(&alone.map(|table| table.quoted.as_str()).collect::<Vec<_>>())
                .await?;
        }
        // A table that is still to be created stays locked until it is.
        copy.share_tables(|table| !matches!(table.action, TableAction::Create(_))).await;
        Ok(copy)
    }
}

fn writes(request: &CopyRequest) -> Writes {
    let discards_rows = request.if_exists.discards_rows();
    Writes {
        undone: "copied to",
        touches_rows: discards_rows || !request.schema_only,
        removes_rows: request.if_exists.mirrors(),
        discards_rows,
        redefines_tables: request.if_exists == IfExists::Recreate,
        fires_triggers: request.fire_triggers,
        may_probe: request.will_write,
    }
}

/// No table may be dropped or emptied whose rows cannot be read again.
async fn check_readable(pool: &Pool, tables: &[TableCopy]) -> Result<()> {
    let discarded = tables
        .iter()
        .filter(|table| table.replaces.is_some() || matches!(table.action, TableAction::Truncate));
    let questions = |table: &TableCopy| {
        let name = table.source.quoted();
        [format!("SELECT * FROM {name} LIMIT 0"), format!("SELECT 1 FROM {name} LIMIT 1")]
    };
    let queries = Vec::from_iter(discarded.flat_map(questions));
    if queries.is_empty() {
        return Ok(());
    }
    pool.with(async |conn| {
        Ok(conn.answers(&queries).await?.into_iter().try_for_each(|rows| rows.map(drop))?)
    })
    .await
}

async fn measure_clock_changes(
    source: &mut Connection,
    request: &CopyRequest,
    marks: Vec<&mut Watermark>,
) -> Result<()> {
    let Some(incremental) = &request.incremental else { return Ok(()) };
    let values = Vec::from_iter(marks.iter().filter_map(|watermark| watermark.mark.as_deref()));
    let changes = watermarks::clock_changes(source, &values, incremental.overlap).await?;
    for (watermark, change) in marks.into_iter().filter(|it| it.mark.is_some()).zip(changes) {
        watermark.clock_change = change;
    }
    Ok(())
}

/// Takes the watermarks. Must run before any row is read, and so before a snapshot too.
async fn take_marks(
    pool: &Pool,
    request: &CopyRequest,
    tables: &[TableCopy],
) -> Result<Vec<Watermark>> {
    let Some(incremental) = &request.incremental else { return Ok(Vec::new()) };
    let (utc, earlier) = pool.with(async |conn| Ok(watermarks::clocks(conn).await?)).await?;
    let taking = pool.each(tables, async |conn, table| {
        let mark = match table.tracked.as_ref().and_then(|name| table.definition.column(name)) {
            Some(column) => {
                let clock = if column.type_name() == "timestamp" { &utc } else { &earlier };
                conn.enter(&table.source.database).await?;
                watermarks::take(conn, &table.source.table, &column.name, clock).await?
            }
            None => None,
        };
        Ok(Watermark {
            source: table.origins.own.name.clone(),
            has_succeeded: false,
            table: table.target.table.clone(),
            column: incremental.column.to_lowercase(),
            mark,
            clock_change: Duration::ZERO,
        })
    });
    taking.await
}

/// The databases that the target lacks, each with the source's default collation.
fn new_databases(
    source: &Source,
    target: &Target,
    map: &TableMap,
    notes: &Notes,
) -> Vec<(String, String)> {
    let (discarded, mut new) = (Notes::default(), Vec::new());
    let routines = source
        .objects
        .iter()
        .filter(|found| matches!(found.object.kind, ObjectKind::Function | ObjectKind::Procedure));
    let with_routines: HashSet<_> = routines.map(|found| &found.database).collect();
    for database in source.first_databases() {
        let (held, label) =
            (&target.database(&database.target).collation, map.database_label(&database.target));
        let heard = if held.is_none() { notes } else { &discarded };
        let collation = Translator { from: &source.dialect, to: &target.dialect, notes: heard }
            .collation(&database.collation, &label);
        match held {
      None => new.push((database.target.clone(), collation)),
      Some(held) if *held != collation && with_routines.contains(&database.name) => notes.add(label, format!("keeps its default {held}, not {collation}, and the variables of routines take it")),
      Some(_) => {}
    }
    }
    new
}
