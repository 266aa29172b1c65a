//! What is done about the rows that differ.

use datax_database::{Origin, TableLocks, test_create_triggers};
use datax_engine::{Cause, Error, Result};
use datax_mysql_client::same_data::stored_code::trigger_bodies;
use datax_mysql_client::{Grants, catalog};
use datax_mysql_schema::{Notes, Object};

use super::request::Action;
use super::{deletes, triggers};
use crate::repair::{Destination, Repair, RepairSession};
use crate::rows::{Comparer, Findings, TablePair};
use crate::verdict::Verdict;

/// Tables that have been compared.
pub struct Compared<'a> {
    pub comparer: &'a Comparer,
    pub pairs: &'a [TablePair],
    /// Each pair's findings, or why the pair cannot be read.
    pub found: Vec<Result<Findings>>,
    pub deletes_extra: bool,
}

/// What a repair of one table needs beside its rows.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// Present under [`Action::Repair`].
    pub locks: Option<&'a TableLocks>,
    /// The table's triggers, if they may be dropped while it is written.
    pub droppable_triggers: &'a [Object],
    /// A job with preSql replaces its rows each time, so the target's own columns start anew anyway.
    pub is_reloaded: bool,
    /// The table's other origins, unless `--delete-extra` allows any delete.
    pub limits_deletes: Option<&'a [Origin]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Triggers {
    WillNotFire,
    ToDrop,
    Unknown,
}

impl Compared<'_> {
    pub fn has_differences(&self) -> bool {
        self.found.iter().flatten().any(|found| !found.is_equal())
    }

    /// Refuses before its first write if any table cannot be repaired. `access` has one for each pair.
    pub async fn conclude(
        &self,
        action: Action<'_>,
        access: &[Access<'_>],
        verdict: &mut Verdict,
    ) -> Result<()> {
        let repair = |(pair, found)| Repair {
            pair,
            found,
            comparer: self.comparer,
            deletes_extra: self.deletes_extra,
        };
        let (mut repairs, all, mut access) = (Vec::new(), access, Vec::new());
        for ((pair, found), own) in self.pairs.iter().zip(&self.found).zip(all) {
            match found {
                Ok(found) => {
                    repairs.push(repair((pair, found)));
                    access.push(*own);
                }
                Err(error) => verdict.add_unreadable(&pair.name, error),
            }
        }
        let access = &access;
        let (refusals, notes, mut due) = (Notes::default(), Notes::default(), Vec::new());
        for (repair, access) in repairs.iter().zip(access) {
            let is_due = action.keeps_differences() && !repair.events().is_empty();
            due.push(if is_due { Some(check(repair, access, &refusals).await?) } else { None });
        }
        let refusals = refusals.lines();
        for ((repair, access), due) in
            repairs.iter().zip(access).zip(&due).filter(|_| refusals.is_empty())
        {
            if let Some(due) = due {
                let outcome = apply(repair, action, access, *due, &notes).await;
                outcome.map_err(|error| {
                    with_remedy(error, self.deletes_extra)
                        .at(format_args!("repairing {}", repair.pair.name))
                })?;
            }
        }
        let has_written = refusals.is_empty() && matches!(action, Action::Repair);
        // An unseen trigger may have written to any table.
        let is_in_doubt = has_written && due.contains(&Some(Triggers::Unknown));
        for (repair, due) in repairs.iter().zip(&due) {
            if *due == Some(Triggers::Unknown) {
                notes.add(
                    &repair.pair.name,
                    "any triggers that the target's login cannot see fire for the repaired rows; grant it TRIGGER",
                );
            }
            match is_in_doubt || has_written && due.is_some() {
                true => {
                    verdict
                        .add(
                            repair.pair,
                            &repair.recheck(is_in_doubt).await?,
                            due.map(|_| repair.counts()),
                        )
                        .await?
                }
                false => verdict.add(repair.pair, repair.found, None).await?,
            }
        }
        verdict.notes.extend(notes.lines());
        match refusals.is_empty() {
            true => Ok(()),
            false => {
                Err(Error::fatal(format_args!("Nothing was repaired.\n{}", refusals.join("\n"))))
            }
        }
    }
}

async fn check(repair: &Repair<'_>, access: &Access<'_>, refusals: &Notes) -> Result<Triggers> {
    let TablePair { name, table, resolved, target, .. } = repair.pair;
    let asking = target.runner.ask(async |conn| {
        let mut would_fire = false;
        for event in repair.events() {
            would_fire |= !trigger_bodies(conn, resolved, event).await?.is_empty();
        }
        let sees_triggers =
            Grants::fetch(conn).await.can_see_triggers(&resolved.database, &resolved.table);
        Ok((would_fire, sees_triggers, catalog::body(conn, table).await?.is_some()))
    });
    let (would_fire, sees_triggers, is_table) = asking.await?;
    if let Some(obstacle) = repair.obstacle() {
        refusals.add(name, obstacle);
    } else if let Some(objection) = access.limits_deletes.and_then(|others| {
        deletes::objection(repair.counts().deleted, repair.found.target_rows, others)
    }) {
        refusals.add(name, objection);
    } else if repair.loses_own_values() && !access.is_reloaded {
        refusals.add(name, "has no NOT NULL unique key among the copied columns, so a changed row would be replaced, and lose the columns that only the target has; add such a key");
    } else if !is_table {
        refusals.add(name, "is a view, or a table whose definition the login may not see; name a table, and grant SELECT on all of it");
    } else if would_fire && access.droppable_triggers.is_empty() {
        refusals.add(name, "has triggers in the target, which could change or add rows; drop them for the repair, and create them again after it");
    } else if would_fire {
        let triggers = Vec::from_iter(access.droppable_triggers);
        test_create_triggers(
            target.runner.endpoint()?,
            &triggers,
            ["for the repair", ""],
            refusals,
        )
        .await?;
        return Ok(Triggers::ToDrop);
    }
    Ok(if sees_triggers { Triggers::WillNotFire } else { Triggers::Unknown })
}

async fn apply(
    repair: &Repair<'_>,
    action: Action<'_>,
    access: &Access<'_>,
    triggers: Triggers,
    notes: &Notes,
) -> Result<()> {
    let destination = match (action, access.locks) {
        (Action::Script(script), _) => Destination::Script(script),
        (_, Some(locks)) => Destination::Target(locks),
        (_, None) => return Err(Error::fatal("internal error: the table is not locked")),
    };
    let mut session = RepairSession::open(repair.pair, destination).await?;
    match triggers {
        Triggers::ToDrop => {
            triggers::apply_without(repair, &mut session, access.droppable_triggers, notes).await?
        }
        _ => repair.apply(&mut session).await?,
    }
    session.conn.close().await;
    Ok(())
}

fn with_remedy(mut error: Error, deletes_extra: bool) -> Error {
    if error.cause == Some(Cause::DuplicateKey) {
        error.message += match deletes_extra {
            true => {
                "; the target's key takes two source rows for one, so make the keys and collations alike"
            }
            false => {
                "; either two source rows have that value, or a row that only the target has, which --delete-extra would delete"
            }
        };
    }
    error.message += ". Rows that were repaired before this stay repaired";
    error
}
