//! `--if-exists recreate`: has the target try the new tables under other names, before any is dropped.

use std::collections::{BTreeMap, HashSet};

use datax_database::{Pool, Target};
use datax_engine::Result;
use datax_mysql_client::error::unless_refused;
use datax_mysql_client::sql::{TableName, identifier, is_plain_word};
use datax_mysql_client::{Connection, DbResult, Fault};
use datax_mysql_schema::{ItemKind, Notes, TableDefinition, create_table};

use crate::referring_keys::{self, KeyColumn};
use crate::table_copy::{TableAction, TableCopy};

/// A foreign key of a table that stays.
struct OwnKey {
    label: String,
    /// The type of each column, and the parent's column that it refers to.
    columns: Vec<(String, String)>,
}

/// A dry run writes nothing, so it only names the foreign keys.
pub async fn check(
    pool: &Pool,
    tables: &mut [TableCopy],
    target: &Target,
    will_write: bool,
    [notes, refusals]: [&Notes; 2],
) -> Result<()> {
    let replaced = tables.iter().filter(|table| table.replaces.is_some());
    let replaced: HashSet<_> = replaced.map(|table| target.fold_table(&table.target)).collect();
    if replaced.is_empty() {
        return Ok(());
    }
    let keys = pool.with(async |conn| Ok(own_keys(conn, target, &replaced).await?)).await?;
    let keys_of =
        |table: &TableCopy| keys.get(&target.fold_table(&table.target)).map_or(&[][..], |k| k);
    for table in tables.iter_mut().filter(|table| !keys_of(table).is_empty()) {
        // The index that such a key needs cannot wait for the rows.
        table.action = TableAction::Create(table.definition.clone());
    }
    let can_be_tried =
        |table: &&TableCopy| table.is_first() && target.around(&table.target).collation.is_some();
    let trying = pool.each(tables.iter().filter(can_be_tried), async |conn, table| {
        conn.enter(&table.target.database).await?;
        let (name, keys) = (&table.quoted, keys_of(table));
        for statement in
            [format!("CREATE TABLE {name} (id INT)"), format!("INSERT INTO {name} () VALUES ()")]
        {
            // Preparing a statement tries the login's privileges.
            if let Some(error) = conn.describe(&statement).await.err().filter(|e| e.is_denial()) {
                refusals.add(&table.name, format!("could not be made again: {error}; grant that"));
                return Ok(());
            }
        }
        let held = table.replaces.as_ref();
        if held.is_some_and(|held| held.definition.is_like(&table.definition)) && keys.is_empty() {
        } else if will_write {
            try_table(conn, table, keys, refusals).await?;
        } else {
            let remark =
                "must fit its new parent, which only a real copy can try, before it drops anything";
            keys.iter().for_each(|key| notes.add(&key.label, remark));
        }
        Ok(())
    });
    trying.await.map(drop)
}

async fn try_table(
    conn: &mut Connection,
    table: &TableCopy,
    keys: &[OwnKey],
    refusals: &Notes,
) -> DbResult<()> {
    let parent = format!("_datax_rs_trial_{:016x}", fastrand::u64(..));
    let child = format!("{parent}_child");
    let mut definition: TableDefinition = table.definition.clone();
    // Their names are taken, and the target's refusal of one fails no table.
    definition.items.retain(|item| !matches!(item.kind, ItemKind::ForeignKey | ItemKind::Check));
    let trying = async {
        match create_table(conn, &parent, &table.name, &definition, &Notes::default()).await {
            // The login may create only the tables that it is granted by name.
            Err(error) if error.is_denial() => {
                let held = keys.iter().map(|key| &key.label);
                held.for_each(|key| {
                    refusals.add(
                        key,
                        "cannot be tried with its new parent; grant the login CREATE and DROP on \
                         the database, or use --if-exists truncate",
                    )
                });
                return Ok(());
            }
            Err(error) if matches!(error.fault(), Fault::Job | Fault::Row) => {
                refusals.add(&table.name, format!("could not be made again: {error}"));
                return Ok(());
            }
            outcome => outcome?,
        }
        for key in keys {
            let outcome = conn.run_ddl(&key.statement(&child, &parent)).await;
            match outcome {
                Err(error) if !matches!(error.fault(), Fault::Job | Fault::Row) => {
                    return Err(error);
                }
                Err(error) if error.is_denial() => refusals.add(
                    &key.label,
                    format!(
                        "cannot be tried with its new parent: {error}; grant that, or use \
                         --if-exists truncate"
                    ),
                ),
                Err(error) => refusals.add(
                    &key.label,
                    format!(
                        "is the target's own, and does not fit {} as the source defines it (MySQL \
                         error {}); make its columns like the source's key, drop it, or use \
                         --if-exists truncate",
                        table.name,
                        error.code().unwrap_or_default()
                    ),
                ),
                Ok(()) => conn.run_ddl(&format!("DROP TABLE {child}")).await?,
            }
        }
        Ok(())
    };
    let outcome = trying.await;
    let dropping = format!("SET foreign_key_checks = 0; DROP TABLE IF EXISTS {child}, {parent}");
    outcome.and(unless_refused(conn.run(&dropping).await).map(drop))
}

impl OwnKey {
    fn statement(&self, child: &str, parent: &str) -> String {
        let list = |part: &dyn Fn(usize, &(String, String)) -> String| {
            let parts = self.columns.iter().enumerate().map(|(at, column)| part(at, column));
            parts.collect::<Vec<_>>().join(",")
        };
        format!(
            "SET foreign_key_checks = 1; CREATE TABLE {child} (id INT PRIMARY KEY, {}, FOREIGN \
             KEY ({}) REFERENCES {parent} ({})) ENGINE=InnoDB",
            list(&|at, (kind, _)| format!("c{at} {kind}")),
            list(&|at, _| format!("c{at}")),
            list(&|_, (_, referred)| identifier(referred)),
        )
    }
}

/// The foreign keys to each table of the target's databases, from any that the login can see and that is not
/// `replaced`. Those names are folded.
async fn own_keys(
    conn: &mut Connection,
    target: &Target,
    replaced: &HashSet<TableName>,
) -> DbResult<BTreeMap<TableName, Vec<OwnKey>>> {
    let mut keys = BTreeMap::<_, Vec<OwnKey>>::new();
    for KeyColumn { parent, child, name, column, referred } in
        referring_keys::list(conn, target).await?
    {
        if replaced.contains(&child) {
            continue;
        }
        let columns = datax_mysql_client::TableColumn::list(conn, &child.quoted()).await?;
        let Some(column) = columns.iter().find(|own| own.name.eq_ignore_ascii_case(&column)) else {
            continue;
        };
        let kind = match column.collation.as_deref().filter(|name| is_plain_word(name)) {
            Some(collation) => format!("{} COLLATE {collation}", column.declared),
            None => column.declared.clone(),
        };
        let label = format!("{child} (foreign key {name})");
        let keys = keys.entry(parent).or_default();
        match keys.last_mut().filter(|key| key.label == label) {
            Some(key) => key.columns.push((kind, referred)),
            None => keys.push(OwnKey { label, columns: vec![(kind, referred)] }),
        }
    }
    Ok(keys)
}
