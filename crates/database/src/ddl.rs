//! One change of the target's definitions, which is either run or printed.

use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{TableName, identifier};
use datax_mysql_client::{Connection, DbResult, Endpoint, Fault};
use datax_mysql_schema::{
    Notes, Object, ObjectKind, TableDefinition, add_parts, create_object, create_table,
    prepare_to_define, test_create_trigger,
};
use tracing::info;

use crate::location::Location;

pub enum DdlStep<'a> {
    CreateDatabase {
        name: &'a str,
        collation: &'a str,
    },
    DropTable(&'a TableName),
    /// Leaves out and notes the parts that the target refuses.
    CreateTable(&'a TableName, &'a TableDefinition),
    Truncate(&'a TableName),
    /// Deletes the rows that meet the condition.
    Delete(&'a TableName, &'a str),
    /// `held` is the table's present definition.
    SetCounter {
        table: &'a TableName,
        held: &'a TableDefinition,
        counter: u64,
    },
    /// Adds the keys that the table lacks when this runs. `held` is what it is expected to have by then.
    AddKeys {
        table: &'a TableName,
        held: &'a TableDefinition,
        wanted: &'a TableDefinition,
    },
    DropObject(ObjectKind, &'a TableName),
    DropTrigger(&'a Object),
    CreateObject(&'a Object),
    /// Keeps the target's object if it is alike, or if the new one is refused.
    ReplaceObject(&'a Object),
}

impl DdlStep<'_> {
    /// The step as lines of a script, for a session in the `target`'s database.
    pub fn script(&self, target: &Location) -> String {
        let entry = self.object().and_then(|object| object.database.as_ref());
        entry.map(|database| format!("USE {};\n", identifier(database))).unwrap_or_default()
            + &self.lines(target)
    }

    fn object(&self) -> Option<&Object> {
        match self {
            Self::DropTrigger(object)
            | Self::CreateObject(object)
            | Self::ReplaceObject(object) => Some(object),
            _ => None,
        }
    }

    fn lines(&self, target: &Location) -> String {
        match (self, self.statement(target)) {
            (Self::ReplaceObject(object), _) => {
                format!(
                    "{};\n{}",
                    object.drop_statement(),
                    Self::CreateObject(object).lines(target)
                )
            }
            (_, statement) if statement.is_empty() => statement,
            (Self::CreateObject(object), statement) if object.kind != ObjectKind::View => {
                format!("DELIMITER ;;\n{statement}\n;;\nDELIMITER ;\n")
            }
            (_, statement) => format!("{statement};\n"),
        }
    }

    /// The step's SQL; empty if there is nothing to do.
    pub fn statement(&self, target: &Location) -> String {
        match *self {
            Self::CreateDatabase { name, collation } => {
                format!(
                    "CREATE DATABASE IF NOT EXISTS {} COLLATE {}",
                    identifier(name),
                    identifier(collation)
                )
            }
            Self::DropTable(table) => format!("DROP TABLE IF EXISTS {}", target.quote(table)),
            Self::CreateTable(table, definition) => definition.statement(&target.quote(table)),
            Self::Truncate(table) => format!("TRUNCATE TABLE {}", target.quote(table)),
            Self::Delete(table, condition) => {
                format!("DELETE FROM {} WHERE {condition}", target.quote(table))
            }
            Self::DropTrigger(trigger) => trigger.drop_statement(),
            Self::SetCounter { table, held, counter } => {
                format!(
                    "ALTER TABLE {} AUTO_INCREMENT = {counter}{}",
                    target.quote(table),
                    held.clauses_that_keep_defaults()
                )
            }
            Self::AddKeys { table, held, wanted } => {
                let keys = wanted.keys_missing_in(held).map(|key| key.addition());
                let keys = keys.reduce(|all, key| format!("{all},\n  {key}"));
                keys.map(|keys| format!("ALTER TABLE {}\n  {keys}", target.quote(table)))
                    .unwrap_or_default()
            }
            Self::DropObject(kind, name) => {
                format!("DROP {} IF EXISTS {}", kind.keyword().to_uppercase(), target.quote(name))
            }
            Self::CreateObject(object) | Self::ReplaceObject(object) => object.statement(),
        }
    }

    /// False if it has changed nothing: an object was refused, as the `notes` then say, or was alike.
    pub async fn run(
        &self,
        conn: &mut Connection,
        target: &Location,
        notes: &Notes,
    ) -> DbResult<bool> {
        if let Some(object) = self.object() {
            object.enter(conn).await?;
        }
        match *self {
            Self::CreateTable(table, definition) => {
                conn.enter(&table.database).await?;
                create_table(conn, &target.quote(table), &target.label(table), definition, notes)
                    .await?
            }
            Self::AddKeys { table, wanted, .. } => {
                conn.enter(&table.database).await?;
                let (name, label) = (target.quote(table), target.label(table));
                let held = TableDefinition::fetch(conn, &name).await?;
                let parts: Vec<_> = wanted
                    .keys_missing_in(&held)
                    .map(|key| (key.label(), key.addition()))
                    .collect();
                if !parts.is_empty() {
                    info!(target: "Copy", "Adding {} indexes and foreign keys to {label}.", parts.len());
                    add_parts(conn, &name, &label, &held, &parts, notes).await?
                }
            }
            Self::CreateObject(object) => return create_object(conn, object, notes).await,
            Self::ReplaceObject(object) => return replace(conn, object, notes).await,
            _ => conn.run_ddl(&self.statement(target)).await?,
        }
        Ok(true)
    }

    /// Runs the first `steps` in one round trip, as far as each is one statement that the target takes.
    /// Says how many have run; the next is for [`Self::run`], which knows what to do about a refusal.
    pub async fn run_plain(
        steps: &[&Self],
        conn: &mut Connection,
        target: &Location,
        notes: &Notes,
    ) -> DbResult<usize> {
        let plain = steps.iter().take_while(|step| match step {
            // A sequence in a default is looked for in the current database.
            Self::CreateTable(table, definition) => {
                !definition.has_delicate_values()
                    && (target.database.is_some()
                        || !conn.is_mariadb()
                        || conn.entered() == Some(&table.database))
            }
            Self::DropTable(_) | Self::Truncate(_) | Self::SetCounter { .. } => true,
            _ => false,
        });
        let statements = Vec::from_iter(plain.map(|step| step.statement(target)));
        if statements.len() < 2 {
            return Ok(0);
        }
        let (done, outcome) = conn.run_until_failure(&statements).await;
        let count = done.len();
        for (step, warnings) in steps.iter().zip(done) {
            if let Self::CreateTable(table, _) = step {
                notes.add_all(&target.label(table), warnings);
            }
        }
        match outcome {
            Err(error) if !matches!(error.fault(), Fault::Job | Fault::Row | Fault::Contention) => {
                Err(error)
            }
            _ => Ok(count),
        }
    }

    /// Creating an object leaves the session with that object's settings. This puts ours back.
    pub async fn end_objects(conn: &mut Connection) -> DbResult<()> {
        conn.run("SET NAMES utf8mb4").await?;
        prepare_to_define(conn).await
    }
}

async fn replace(conn: &mut Connection, object: &Object, notes: &Notes) -> DbResult<bool> {
    DdlStep::end_objects(conn).await?;
    let held = unless_refused(Object::fetch(conn, object.kind, &object.name).await)?;
    if held.as_ref().is_some_and(|held| held.is_like(object)) {
        return Ok(false);
    } else if held.is_some() {
        conn.run_ddl(&object.drop_statement()).await?;
    }
    let is_created = create_object(conn, object, notes).await?;
    if let Some(held) = held.filter(|_| !is_created) {
        create_object(conn, &held, notes).await?;
    }
    Ok(is_created)
}

/// Refuses each of the `triggers` that the login could not create again. `purpose` says why they are
/// to be dropped, and `other_remedy` follows the usual ones.
pub async fn test_create_triggers(
    target: &Endpoint,
    triggers: &[&Object],
    [purpose, other_remedy]: [&str; 2],
    refusals: &Notes,
) -> Result<()> {
    if triggers.is_empty() {
        return Ok(());
    }
    let mut conn = Connection::connect(target).await?;
    for trigger in triggers {
        match test_create_trigger(&mut conn, trigger).await {
            Err(error) if error.fault() == Fault::Job => refusals.add(
                trigger.label(),
                format!(
                    "must be dropped {purpose}, and the login could not create it again: {error}. Use a login that may \
                     create triggers, or set log_bin_trust_function_creators in the target{other_remedy}"
                ),
            ),
            outcome => outcome?,
        }
    }
    conn.close().await;
    Ok(())
}
