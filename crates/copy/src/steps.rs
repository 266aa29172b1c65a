//! The one list of a copy's DDL steps. The copy runs it stage by stage, and `--dry-run` prints it.

use std::cell::Cell;
use std::time::Duration;

use datax_database::state::pending::PendingDdl;
use datax_database::{DdlStep, Pool};
use datax_engine::{Error, Result};
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, Fault, MANY_TABLES};
use datax_mysql_schema::{Object, ObjectKind};
use tracing::info;

use crate::database_copy::DatabaseCopy;
use crate::request::IfExists;
use crate::table_copy::{TableAction, TableCopy};

/// The steps of one stage may run at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    DroppingTables,
    CreatingTables,
    Emptying,
    SettingCounters,
    /// Last before the rows, so that a table which cannot be emptied costs no trigger.
    DroppingTriggers,
    AddingKeys,
}

impl Stage {
    fn title(self) -> &'static str {
        match self {
            Self::DroppingTables => "Dropping tables",
            Self::CreatingTables => "Creating tables",
            Self::Emptying => "Emptying tables",
            Self::SettingCounters => "Setting AUTO_INCREMENT counters",
            Self::DroppingTriggers => "Dropping triggers",
            Self::AddingKeys => "Adding keys",
        }
    }
}

const STEPS_AT_ONCE: usize = 25;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

const BEFORE_ROWS: [Stage; 5] = [
    Stage::DroppingTables,
    Stage::CreatingTables,
    Stage::Emptying,
    Stage::SettingCounters,
    Stage::DroppingTriggers,
];

impl DatabaseCopy {
    pub(crate) fn database_steps(&self) -> impl Iterator<Item = DdlStep<'_>> {
        self.new_databases
            .iter()
            .map(|(name, collation)| DdlStep::CreateDatabase { name, collation })
    }

    fn table_steps<'a>(&'a self, table: &'a TableCopy, stage: Stage) -> Vec<DdlStep<'a>> {
        let (name, wanted) = (&table.target, &table.definition);
        let held = match &table.action {
            TableAction::Create(first) => first,
            _ => self.target.tables.get(name).map_or(wanted, |held| &held.definition),
        };
        let step = match (stage, &table.action) {
            (Stage::DroppingTables, _) => table.replaces.as_ref().map(|_| DdlStep::DropTable(name)),
            (Stage::CreatingTables, TableAction::Create(first)) => {
                Some(DdlStep::CreateTable(name, first))
            }
            (Stage::Emptying, TableAction::Truncate) => Some(
                table
                    .own_rows
                    .as_ref()
                    .map_or(DdlStep::Truncate(name), |own| DdlStep::Delete(name, own)),
            ),
            (Stage::SettingCounters, TableAction::Truncate) if table.own_rows.is_none() => {
                wanted.counter().map(|counter| DdlStep::SetCounter { table: name, held, counter })
            }
            (Stage::DroppingTriggers, _) => {
                let triggers = table.triggers_to_drop.iter();
                return triggers.map(DdlStep::DropTrigger).collect();
            }
            (Stage::AddingKeys, _) if table.pending_ddl == Some(PendingDdl::KeysAndTriggers) => {
                Some(DdlStep::AddKeys { table: name, held, wanted })
            }
            _ => None,
        };
        step.into_iter().collect()
    }

    /// `is_held` says which objects the target has already.
    pub(crate) fn object_steps(
        &self,
        is_held: impl Fn(&Object) -> bool,
    ) -> impl Iterator<Item = DdlStep<'_>> {
        let replaces = self.request.if_exists == IfExists::Recreate;
        self.objects.iter().filter_map(move |object| match is_held(object) {
            false => Some(DdlStep::CreateObject(object)),
            true => replaces.then_some(DdlStep::ReplaceObject(object)),
        })
    }

    pub(crate) async fn run_stage(&self, pool: &Pool, stage: Stage) -> Result<()> {
        let steps = self.first_tables().flat_map(|table| {
            self.table_steps(table, stage).into_iter().map(move |step| (table, step))
        });
        let (mut steps, done) = (Vec::from_iter(steps), Cell::new(0));
        // A connection then seldom changes its database.
        if stage == Stage::CreatingTables {
            steps.sort_by_key(|(table, _)| &table.target.database);
        }
        let running = async |conn: &mut Connection, mut rest: &[(&TableCopy, DdlStep<'_>)]| {
            let names = Vec::from_iter(rest.iter().map(|(table, _)| table.quoted.as_str()));
            self.check_locks(conn, &names).await?;
            while !rest.is_empty() {
                let steps = Vec::from_iter(rest.iter().map(|(_, step)| step));
                let target = &self.request.databases.target;
                let mut count = DdlStep::run_plain(&steps, conn, target, &self.notes).await?;
                if let Some((table, step)) = rest.get(count) {
                    self.run_step(conn, table, step).await?;
                    count += 1;
                }
                done.set(done.get() + count);
                for (table, step) in rest.split_off(..count).unwrap_or_default() {
                    if let DdlStep::Truncate(_) = step {
                        self.expect_only_own_rows(table, 0);
                    }
                }
            }
            Ok(())
        };
        // Building keys can take long, so the connections take such steps one by one.
        let at_once = if stage == Stage::AddingKeys { 1 } else { STEPS_AT_ONCE };
        let logging = async {
            loop {
                if steps.len() >= MANY_TABLES {
                    info!(target: "Copy", "{}: {} of {} done.", stage.title(), done.get(), steps.len());
                }
                tokio::time::sleep(PROGRESS_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            never = logging => never,
            outcome = pool.each_group(&steps, at_once, running) => outcome,
        }
    }

    async fn run_step(
        &self,
        conn: &mut Connection,
        table: &TableCopy,
        step: &DdlStep<'_>,
    ) -> Result<()> {
        let (name, target) = (&table.name, &self.request.databases.target);
        match (step.run(conn, target, &self.notes).await, step) {
            (Ok(_), _) => {}
            // The table is empty by now, and needs its rows more than its counter.
            (Err(error), DdlStep::SetCounter { .. }) if error.fault() == Fault::Job => {
                self.notes.add(
                    name,
                    format!(
                        "its AUTO_INCREMENT counter follows its last row, and not the source's \
                         counter: {error}"
                    ),
                )
            }
            (Err(error), _) => {
                return Err(Error::from(error).at(match step {
                    DdlStep::CreateTable(..) => {
                        format!("creating {name}, which --exclude can leave out")
                    }
                    DdlStep::AddKeys { .. } => format!("adding the keys of {name}"),
                    _ => step.statement(target),
                }));
            }
        }
        Ok(())
    }

    /// `--dry-run`: the statements that the copy would run.
    pub fn script(&self) -> String {
        let target = &self.request.databases.target;
        let lines = |steps: &mut dyn Iterator<Item = DdlStep<'_>>| {
            steps.map(|step| step.script(target)).collect::<String>()
        };
        let stage = |stage| {
            lines(&mut self.first_tables().flat_map(|table| self.table_steps(table, stage)))
        };
        // The triggers that the target has are dropped before the rows.
        let is_held =
            |object: &Object| object.kind != ObjectKind::Trigger && self.target.has_object(object);
        [
            "-- Before the rows\n".to_owned(),
            lines(&mut self.database_steps()),
            target.database.iter().map(|name| format!("USE {};\n", identifier(name))).collect(),
            format!("SET {};\n", target.settings.join(", ")),
            self.sequences
                .iter()
                .map(|sequence| {
                    format!(
                        "USE {};\n{};\n",
                        identifier(&sequence.databases[1]),
                        sequence.statement
                    )
                })
                .collect(),
            BEFORE_ROWS.map(stage).concat(),
            "\n-- After the rows\n".to_owned(),
            stage(Stage::AddingKeys),
            self.accounts.creation_script(),
            lines(&mut self.object_steps(is_held)),
            self.accounts.grant_script(),
        ]
        .concat()
    }
}
