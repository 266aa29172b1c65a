//! Looks at both sides, locks the target's tables, and decides or refuses. Nothing is changed.

use std::sync::Arc;
use std::time::Duration;

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, Fault};
use datax_mysql_schema::{Notes, Object, ObjectKind, Translator, test_create_trigger};

use crate::accounts::Accounts;
use crate::database_copy::DatabaseCopy;
use crate::decide::Decider;
use crate::guard::Writer;
use crate::locks::{LockNames, TableLocks};
use crate::origins::TableOrigins;
use crate::pool::Pool;
use crate::request::{IfExists, Request};
use crate::source::Source;
use crate::table_copy::{TableAction, TableCopy};
use crate::target::Target;
use crate::watermarks::{self, Watermark};
use crate::{earlier_run, fit, guard, job, objects, trial};

impl DatabaseCopy {
    pub async fn survey(request: Arc<Request>, run_options: &RunOptions) -> Result<Self> {
        let (notes, refusals) = (Notes::default(), Notes::default());
        let [from, to] = [&request.source, &request.target]
            .map(|side| Pool::new(&side.endpoint, request.channels, &run_options.pause_signal));
        let server = request.target.endpoint.without_database();
        let (mut source_conn, mut conn) = futures_util::try_join!(
            Connection::connect(&request.source.endpoint),
            Connection::connect(&server)
        )?;
        let mut source = Source::survey(&from, &request, &notes).await?;
        let mut target = Target::of_server(&mut conn, &source, &request).await?;
        let locks = match request.will_write {
            true => Some(Arc::new(lock_tables(&request, run_options, &source, &target).await?)),
            false => None,
        };
        target.survey(&mut conn, &to, &source, &request, &notes).await?;
        target.require_readable()?;
        let conns = [&mut source_conn, &mut conn];
        let provenance = guard::check(conns, &request, &source, &target, Writer::Copy).await?;
        for table in &source.tables {
            let origins = TableOrigins::find([&from, &to], &request, table, &provenance, &target);
            let origins = origins.await?;
            target.origins.insert(table.name.clone(), origins);
        }
        measure_clock_changes(&mut source_conn, &request, &mut target.watermarks).await?;
        let earlier = match target.collation {
            Some(_) => job::ledger(&request, run_options).recorded_tables(&mut conn).await?,
            None => None,
        };
        futures_util::join!(conn.close(), source_conn.close());
        let has_earlier_run = earlier.is_some();
        let continued =
            match earlier.filter(|_| run_options.resume && !run_options.restart).transpose()? {
                Some(run) if earlier_run::suits(&request, &run)? => Some(run),
                _ => None,
            };

        if continued.is_some() {
            source.recall_clocks(&target.recorded_rules);
        } else if request.if_exists == IfExists::Recreate {
            target.replace_tables(&source, &notes);
        } else if has_earlier_run && request.schema_only {
            refusals.add("the database", "holds an unfinished copy; finish that first");
        }
        let accounts = match request.copies_users {
            true => {
                let surveying = from.with(async |conn| {
                    let mut accounts =
                        Accounts::survey(conn, &request, &source, &target, &notes).await?;
                    let mut target_conn = Connection::connect(&server).await?;
                    accounts.avoid_shadowing([conn, &mut target_conn], &notes).await?;
                    target_conn.close().await;
                    Ok(accounts)
                });
                surveying.await?
            }
            false => Accounts::default(),
        };
        let definitions = source.definitions();
        if !target.dialect.is_mariadb {
            source.sequences.drain(..).for_each(|sequence| {
                notes.add_loss(sequence.name, "left out, as a sequence is not copied")
            });
        }
        objects::translate(&mut source, &target, &request, &notes);
        let collation = default_collation(&source, &target, &notes);
        let decider = Decider {
            request: &request,
            source: &source,
            target: &target,
            notes: &notes,
            needs_innodb: run_options.resume,
            continued: continued.as_ref(),
        };
        let mut tables = decider.decide(&refusals);
        check_readable(&from, &tables, &target).await?;
        if target.provenance.follower().is_some()
            && !request.follows
            && !(target.tables.is_empty() && target.replaced.is_empty())
        {
            refusals.add(
                "the database",
                format!(
                    "is kept up to date by copy --follow; add --follow, or drop its table {} to give that up",
                    crate::followed::TABLE
                ),
            );
        }
        if refusals.lines().is_empty() && !(request.schema_only && target.replaced.is_empty()) {
            let replaced = target.replaced.values().flat_map(|table| &table.triggers);
            let replaced = replaced.filter(|trigger| {
                source.has_trigger(&trigger.name) && request.withholds_triggers().is_none()
            });
            let triggers = tables.iter().flat_map(|table| &table.triggers_to_drop).chain(replaced);
            test_create_triggers(&request, triggers.collect(), &refusals).await?;
            if continued.is_none() && !request.schema_only {
                fit::check([&from, &to], &tables, &target, request.follows, &refusals).await?;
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
                request.target.endpoint,
                lines.join("\n")
            )));
        }
        let marks = match request.will_write && continued.is_none() {
            true => take_marks(&from, &request, &tables, &target).await?,
            false => Vec::new(),
        };
        futures_util::join!(from.close(), to.close());

        let copy = Self {
            objects: objects::choose(source.objects, &tables, &target.listing, &request, &notes),
            lacks_triggers: tables
                .iter()
                .any(|table| table.to_restore.len() > table.triggers_to_drop.len())
                .into(),
            request,
            run_options: run_options.clone(),
            target,
            collation,
            tables,
            definitions,
            source_names: source.table_names,
            sequences: source.sequences,
            accounts,
            marks,
            notes,
            has_earlier_run,
            continues: continued.is_some(),
            locks,
        };
        for table in &copy.tables {
            match continued.as_ref().and_then(|run| run.get(&identifier(&table.name))) {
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
                .require_alone(&alone.map(|table| table.name.as_str()).collect::<Vec<_>>())
                .await?;
        }
        // A table that is still to be created stays locked until it is.
        copy.share_tables(|table| !matches!(table.action, TableAction::Create(_))).await;
        Ok(copy)
    }
}

pub async fn lock_tables(
    request: &Request,
    run_options: &RunOptions,
    source: &Source,
    target: &Target,
) -> Result<TableLocks> {
    let tables: Vec<_> = source.tables.iter().map(|table| table.name.as_str()).collect();
    let folded = tables.iter().map(|table| target.fold(table));
    let names = LockNames::new(target.fold(&request.target.database), folded, &source.identity);
    let ledger = run_options.resume.then(|| job::ledger(request, run_options));
    TableLocks::acquire(
        &request.target.endpoint,
        names,
        &tables,
        request.needs_tables_alone(),
        ledger,
    )
    .await
}

/// No table may be dropped or emptied whose rows cannot be read again.
async fn check_readable(pool: &Pool, tables: &[TableCopy], target: &Target) -> Result<()> {
    let discarded = tables.iter().filter(|table| {
        target.replaced.contains_key(&table.name) || matches!(table.action, TableAction::Truncate)
    });
    let checking = pool.each(discarded, async |conn, table| {
        let name = identifier(&table.origin);
        conn.describe(&format!("SELECT * FROM {name}")).await?;
        Ok(conn.run(&format!("SELECT 1 FROM {name} LIMIT 1")).await?)
    });
    checking.await.map(drop)
}

async fn measure_clock_changes(
    source: &mut Connection,
    request: &Request,
    marks: &mut [Watermark],
) -> Result<()> {
    let Some(incremental) = &request.incremental else { return Ok(()) };
    for watermark in marks {
        if let Some(mark) = &watermark.mark {
            watermark.clock_change =
                watermarks::clock_change(source, mark, incremental.overlap).await?;
        }
    }
    Ok(())
}

async fn test_create_triggers(
    request: &Request,
    triggers: Vec<&Object>,
    refusals: &Notes,
) -> Result<()> {
    if triggers.is_empty() {
        return Ok(());
    }
    let mut conn = Connection::connect(&request.target.endpoint).await?;
    for trigger in triggers {
        match test_create_trigger(&mut conn, trigger).await {
            Err(error) if error.fault() == Fault::Job => refusals.add(
                trigger.label(),
                format!("must be dropped until the rows are in, and the login could not create it again: {error}. Use a login \
                 that may create triggers, or set log_bin_trust_function_creators in the target, or add --fire-triggers"),
            ),
            outcome => outcome?,
        }
    }
    conn.close().await;
    Ok(())
}

/// Before any row is read, and so before a snapshot too.
async fn take_marks(
    pool: &Pool,
    request: &Request,
    tables: &[TableCopy],
    target: &Target,
) -> Result<Vec<Watermark>> {
    let Some(incremental) = &request.incremental else { return Ok(Vec::new()) };
    let (utc, earlier) = pool.with(async |conn| Ok(watermarks::clocks(conn).await?)).await?;
    let taking = pool.each(tables, async |conn, table| {
        let mark = match table.tracked.as_ref().and_then(|name| table.definition.column(name)) {
            Some(column) => {
                let clock = if column.type_name() == "timestamp" { &utc } else { &earlier };
                watermarks::take(conn, &table.origin, &column.name, clock).await?
            }
            None => None,
        };
        Ok(Watermark {
            source: target.origins[&table.name].own.name.clone(),
            has_succeeded: false,
            table: table.name.clone(),
            column: incremental.column.to_lowercase(),
            mark,
            clock_change: Duration::ZERO,
        })
    });
    taking.await
}

fn default_collation(source: &Source, target: &Target, notes: &Notes) -> String {
    let discarded = Notes::default();
    let heard = if target.collation.is_none() { notes } else { &discarded };
    let collation = Translator { from: &source.dialect, to: &target.dialect, notes: heard }
        .collation(&source.collation, "the database");
    let has_routines = source
        .objects
        .iter()
        .any(|found| matches!(found.object.kind, ObjectKind::Function | ObjectKind::Procedure));
    if let Some(held) = target.collation.as_ref().filter(|held| has_routines && **held != collation)
    {
        notes.add(
            "the database",
            format!(
                "keeps its default {held}, not {collation}, and the variables of routines take it"
            ),
        );
    }
    collation
}
