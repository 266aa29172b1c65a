//! All that a follower knows. It is one row in the target, which commits together with the rows.

use std::collections::{BTreeMap, BTreeSet};

use datax_binlog::Checkpoint;
use datax_database::state::followed::{CUT_OVER, TABLE};
use datax_database::{Databases, Place, Rules};
use datax_engine::{Error, Result};
use datax_mask::TableMasks;
use datax_mysql_client::error::{NO_SUCH_TABLE, UNKNOWN_DATABASE};
use datax_mysql_client::{Connection, DbResult, LogPosition, json_literal};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cascades::Cascade;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Copying,
    Following,
    /// The target may have triggers already.
    CuttingOver,
    CutOver,
}

#[derive(Clone)]
pub struct Record {
    /// Rises with each new owner.
    pub epoch: u64,
    pub phase: Phase,
    /// `None` until the first snapshot.
    pub checkpoint: Option<Checkpoint>,
    /// Where all tables were last found equal.
    pub verified: Option<Verified>,
    pub state: State,
    pub receipt: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The source as messages name it.
    pub source: String,
    pub server: String,
    pub database: String,
    /// The source, and the databases that the source followed in turn.
    #[serde(default)]
    pub upstream: Vec<Place>,
    /// What the first copy or `--until-caught-up` has lost, until `--no-strict` accepts it.
    #[serde(default)]
    pub lost: Vec<String>,
    pub tables: Vec<String>,
    pub exclude: Vec<String>,
    #[serde(default)]
    pub rules: Rules,
    /// Each table's masks. Here and below, a table goes by the target's name for it.
    #[serde(default)]
    pub masks: BTreeMap<String, TableMasks>,
    /// By table, the columns that are generated from masked values, or to which DDL may have moved them.
    /// The empty name stands for the tables that are not followed yet.
    #[serde(default)]
    pub exposed: BTreeMap<String, BTreeSet<String>>,
    /// Each followed table, with a hash of the source's definition that the target has been given, if it is
    /// known.
    pub followed: BTreeMap<String, Option<String>>,
    /// By table, the columns that came from the source, in lower case. No other is ever dropped.
    pub columns: BTreeMap<String, BTreeSet<String>>,
    pub stale: BTreeSet<String>,
    /// Whether the source may have other tables or objects by now.
    pub has_new_schema: bool,
    pub cascades: Vec<Cascade>,
    /// The views, routines and events that came from the source, such as `view v`.
    pub objects: BTreeSet<String>,
    /// The open XA transactions, each with the tables that it changes.
    pub prepared: BTreeMap<String, BTreeSet<String>>,
    /// The DDL after the checkpoint, which may have run already.
    #[serde(default)]
    pub intent: Option<Intent>,
    /// The default collation of the source's database, if it is known, and whether DDL may have changed it.
    #[serde(default)]
    pub collation: Option<String>,
    #[serde(default)]
    pub has_new_collation: bool,
    /// When the first change was made that waits for a resync, in microseconds since 1970.
    #[serde(default)]
    pub waiting_since: Option<u64>,
    /// How far the source has applied another server's changes without logging them, if it says so.
    #[serde(default)]
    pub unlogged: Option<String>,
    #[serde(default)]
    pub copies_users: bool,
    /// Where the target's own log stood at the cutover.
    #[serde(default)]
    pub way_back: Option<WayBack>,
    /// Under `--reverse`, the [`Record::cutover_id`] of the cutover that is followed back.
    #[serde(default)]
    pub reverses: Option<String>,
    /// The target's events that were enabled until `--reverse`.
    #[serde(default)]
    pub held_events: BTreeSet<String>,
}

/// DDL cannot commit together with the position, so this is committed before it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub tables: BTreeSet<String>,
    /// Hashes of the logged statement, and of the tables' definitions before it.
    pub statement: String,
    pub before: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WayBack {
    pub server: String,
    pub checkpoint: Checkpoint,
    pub collation: Option<String>,
    pub unlogged: Option<String>,
    /// The hash of each table's definition.
    pub followed: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verified {
    #[serde(flatten)]
    pub at: Checkpoint,
    /// The source and the target just before, as far as each has answered.
    #[serde(default)]
    pub marks: [Option<Mark>; 2],
}

/// What tells later whether a server's log holds all that has happened since.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    /// Changes at a restart, and when the server applies a change that it does not log.
    pub life: String,
    /// The server's clock, in seconds since 1970.
    pub time: u64,
    pub log_end: Option<LogPosition>,
    /// For the largest tables, a hash of each one's name and of what the storage engine says of it.
    #[serde(default)]
    pub stamps: BTreeSet<u32>,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Copying => "copying",
            Self::Following => "following",
            Self::CuttingOver => "cutting over",
            Self::CutOver => CUT_OVER,
        }
    }
}

impl Record {
    /// `None` if the target is not followed.
    pub async fn read(conn: &mut Connection, database: &str) -> Result<Option<Self>> {
        type Stored = (u64, String, Vec<u8>, Vec<u8>, Vec<u8>, Option<String>);
        let table = TABLE.within(database);
        let reading =
            table.read::<Stored>(conn, "epoch, phase, checkpoint, verified, state, receipt", "");
        let (epoch, phase, checkpoint, verified, state, receipt) =
            match reading.await.map(|mut rows| rows.pop()) {
                Err(error) if !matches!(error.code(), Some(NO_SUCH_TABLE | UNKNOWN_DATABASE)) => {
                    return Err(error.into());
                }
                Err(_) | Ok(None) => return Ok(None),
                Ok(Some(row)) => row,
            };
        let phases = [Phase::Copying, Phase::Following, Phase::CuttingOver, Phase::CutOver];
        let phase = phases
            .into_iter()
            .find(|known| known.name() == phase)
            .ok_or_else(|| TABLE.damaged("its phase is unknown"))?;
        Ok(Some(Self {
            epoch,
            phase,
            checkpoint: TABLE.parse(&checkpoint)?,
            verified: TABLE.parse(&verified)?,
            state: TABLE.parse(&state)?,
            receipt,
        }))
    }

    /// Leaves a row that is there as it is.
    pub async fn create(conn: &mut Connection, state: State) -> DbResult<()> {
        Self::new(Phase::Copying, state).write(conn, "INSERT IGNORE").await
    }

    pub fn new(phase: Phase, state: State) -> Self {
        Self { epoch: 0, phase, checkpoint: None, verified: None, state, receipt: None }
    }

    /// Takes the place of a record that is there, which must have no owner.
    pub async fn store(&self, conn: &mut Connection) -> DbResult<()> {
        self.write(conn, "REPLACE").await
    }

    async fn write(&self, conn: &mut Connection, verb: &str) -> DbResult<()> {
        let (checkpoint, state) = (json_literal(&self.checkpoint), json_literal(&self.state));
        let row =
            format!("1, {}, 0, '{}', {checkpoint}, 'null', {state}", self.epoch, self.phase.name());
        TABLE.create(conn).await?;
        TABLE
            .write(
                conn,
                [verb, "id, epoch, commits, phase, checkpoint, verified, state", ""],
                &[row],
            )
            .await
    }

    /// Tells its cutover from any other.
    pub fn cutover_id(&self) -> Option<String> {
        self.receipt.as_ref().map(short_hash)
    }

    /// Fails unless the `databases` has the rules that the target is followed under.
    pub fn check_rules(&self, databases: &Databases) -> Result<()> {
        let rules = &self.state.rules;
        let key = if rules.flags() == databases.map.rules.flags() {
            ", and another DATAX_MASK_KEY"
        } else {
            ""
        };
        match *rules == databases.map.rules {
            true => Ok(()),
            false => Err(Error::fatal(format_args!(
                "the target is followed with {}{key}; give the same. Only copy --follow --restart can add a mask",
                rules.flags()
            ))),
        }
    }

    /// The `databases`, with the tables that are followed and their rules.
    pub fn followed(&self, databases: &Databases) -> Databases {
        let State { tables, exclude, rules, .. } = self.state.clone();
        let mut followed = Databases { is_continued: true, ..databases.clone() };
        (followed.map.tables, followed.map.exclude, followed.map.rules) = (tables, exclude, rules);
        followed
    }
}

impl State {
    pub fn check_losses(&self) -> Result<()> {
        if self.lost.is_empty() {
            return Ok(());
        }
        Err(Error::fatal(format_args!(
            "--follow: the target lacks what is listed here; add --no-strict to go on. The follower then creates what the target takes by now.\n{}",
            self.lost.join("\n")
        )))
    }

    /// The followed table that the target lists under this name, which may have lost its capitals.
    pub fn listed_as(&self, name: &str, ignores_case: bool) -> Option<&String> {
        let is_alike =
            |table: &&String| ignores_case && table.to_lowercase() == name.to_lowercase();
        self.followed
            .get_key_value(name)
            .map(|(table, _)| table)
            .or_else(|| self.followed.keys().find(is_alike))
    }

    pub fn needs_resync(&self) -> bool {
        self.has_new_schema || !self.stale.is_empty()
    }
}

pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}
