//! What is done about the rows that differ.

use std::cell::OnceCell;

use datax_database::{Origin, TableLocks, test_create_triggers};
use datax_engine::{Cause, Error, Result};
use datax_mysql_client::same_data::stored_code::trigger_bodies;
use datax_mysql_client::{Grants, catalog};
use datax_mysql_schema::{Notes, Object};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::request::Action;
use super::{deletes, triggers};
use crate::repair::{Destination, MIN_BULK_ROWS, Repair, RepairSession};
use crate::rows::{Comparer, Findings, TablePair};
use crate::verdict::Verdict;

/// More connections than this only wait for the client, which builds all their statements.
const MAX_WRITERS: usize = 4;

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

/// What the check has learnt of a table that is to be repaired.
#[derive(Clone, Copy)]
struct Due {
    triggers: Triggers,
    may_upsert: bool,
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
        let tables = self.found.iter().flatten().filter(|found| !found.is_equal()).count();
        let work = if matches!(action, Action::Repair) { "Repairing" } else { "Describing" };
        let log = || tracing::info!(target: "Progress", "{work} the rows that differ, in {tables} of {} tables.", self.pairs.len());
        crate::progress::logged(Box::pin(self.act(action, access, verdict)), log).await
    }

    async fn act(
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
        let (refusals, notes) = (Notes::default(), Notes::default());
        let at_once = self.comparer.repairs_at_once(repairs.len());
        let checking = repairs.iter().zip(access).map(async |(repair, access)| {
            match action.keeps_differences() && !repair.events().is_empty() {
                true => check(repair, access, &refusals).await.map(Some),
                false => Ok(None),
            }
        });
        let due: Vec<_> = stream::iter(checking).buffered(at_once).try_collect().await?;
        let refusals = refusals.lines();
        if refusals.is_empty() {
            let work = repairs.iter().zip(access).zip(&due);
            let work = work.filter_map(|((repair, access), due)| Some((repair, access, (*due)?)));
            self.apply_all(action, work.collect(), at_once, &notes).await?;
        }
        let has_written = refusals.is_empty() && matches!(action, Action::Repair);
        // An unseen trigger may have written to any table.
        let is_unknown =
            |due: &Option<Due>| due.is_some_and(|due| due.triggers == Triggers::Unknown);
        let is_in_doubt = has_written && due.iter().any(is_unknown);
        let rechecking = repairs.iter().zip(&due).map(async |(repair, due)| {
            match is_in_doubt || has_written && due.is_some() {
                true => repair.recheck(is_in_doubt).await.map(|found| (repair, due, Some(found))),
                false => Ok((repair, due, None)),
            }
        });
        let rechecked: Vec<_> =
            stream::iter(rechecking).buffered(self.comparer.channels).try_collect().await?;
        for (repair, due, now) in rechecked {
            if is_unknown(due) {
                notes.add(
                    &repair.pair.name,
                    "any triggers that the target's login cannot see fire for the repaired rows; grant it TRIGGER",
                );
            }
            let counts = now.as_ref().and(*due).map(|_| repair.counts());
            verdict.add(repair.pair, now.as_ref().unwrap_or(repair.found), counts).await?;
        }
        verdict.notes.extend(notes.lines());
        match refusals.is_empty() {
            true => Ok(()),
            false => {
                Err(Error::fatal(format_args!("Nothing was repaired.\n{}", refusals.join("\n"))))
            }
        }
    }

    /// After a failure it begins no further table, and lets those finish that it has begun.
    async fn apply_all(
        &self,
        action: Action<'_>,
        work: Vec<(&Repair<'_>, &Access<'_>, Due)>,
        at_once: usize,
        notes: &Notes,
    ) -> Result<()> {
        // A script is one file, and triggers tie tables to each other.
        let is_independent = matches!(action, Action::Repair)
            && work.iter().all(|(.., due)| due.triggers == Triggers::WillNotFire);
        let connections = if is_independent {
            self.comparer.channels.min(MAX_WRITERS).div_ceil(at_once.min(work.len()).max(1))
        } else {
            1
        };
        let failure = OnceCell::new();
        let applying = stream::iter(work).map(async |(repair, access, due)| {
            if failure.get().is_none()
                && let Err(error) = apply(repair, action, access, due, connections, notes).await
            {
                let mut error = repair.with_remedy(error);
                error.message += ". Rows that were repaired before this stay repaired";
                let _ = failure.set(error.at(format_args!("repairing {}", repair.pair.name)));
            }
        });
        applying.buffer_unordered(if is_independent { at_once } else { 1 }).count().await;
        failure.into_inner().map_or(Ok(()), Err)
    }
}

async fn check(repair: &Repair<'_>, access: &Access<'_>, refusals: &Notes) -> Result<Due> {
    let TablePair { name, table, resolved, target, .. } = repair.pair;
    let asking = target.runner.ask(async |conn| {
        let mut would_fire = false;
        for event in repair.events() {
            would_fire |= !trigger_bodies(conn, resolved, event).await?.is_empty();
        }
        let grants = Grants::fetch(conn).await;
        let sees_triggers = grants.can_see_triggers(&resolved.database, &resolved.table);
        let may_upsert = sees_triggers
            && repair.found.changed >= MIN_BULK_ROWS as u64
            && grants.has_on_database("INSERT", &resolved.database)
            && trigger_bodies(conn, resolved, "INSERT").await?.is_empty();
        Ok((would_fire, sees_triggers, may_upsert, catalog::body(conn, table).await?.is_some()))
    });
    let (would_fire, sees_triggers, may_upsert, is_table) = asking.await?;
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
        return Ok(Due { triggers: Triggers::ToDrop, may_upsert });
    }
    let triggers = if sees_triggers { Triggers::WillNotFire } else { Triggers::Unknown };
    Ok(Due { triggers, may_upsert })
}

async fn apply(
    repair: &Repair<'_>,
    action: Action<'_>,
    access: &Access<'_>,
    Due { triggers, may_upsert }: Due,
    connections: usize,
    notes: &Notes,
) -> Result<()> {
    let destination = match (action, access.locks) {
        (Action::Script(script), _) => Destination::Script(script),
        (_, Some(locks)) => Destination::Target(locks),
        (_, None) => return Err(Error::fatal("internal error: the table is not locked")),
    };
    let mut session = RepairSession::open(repair.pair, destination).await?;
    (session.may_upsert, session.connections) = (may_upsert, connections);
    match triggers {
        Triggers::ToDrop => {
            triggers::apply_without(repair, &mut session, access.droppable_triggers, notes).await?
        }
        _ => repair.apply(&mut session).await?,
    }
    session.conn.close().await;
    Ok(())
}

impl Repair<'_> {
    /// For an `error` of its writes.
    pub fn with_remedy(&self, mut error: Error) -> Error {
        if error.cause == Some(Cause::DuplicateKey) {
            error.message += match self.deletes_extra {
                _ if self
                    .pair
                    .sources
                    .iter()
                    .any(|side| side.from != self.pair.sources[0].from) =>
                {
                    "; two shards may have that key, and copy keeps them apart with --origin-column NAME, which a follower takes with --restart"
                }
                true => {
                    "; the target's key takes two source rows for one, so make the keys and collations alike"
                }
                false => {
                    "; either two source rows have that value, or a row that only the target has, which --delete-extra would delete"
                }
            };
        }
        error
    }
}
