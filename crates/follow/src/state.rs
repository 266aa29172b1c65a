//! All that a follower knows. It is one row in the target, which commits together with the rows.

use std::collections::{BTreeMap, BTreeSet};

use datax_binlog::Checkpoint;
use datax_database::state::followed::{CUT_OVER, TABLE};
use datax_database::{Databases, Place, Rules, TableMap};
use datax_engine::{Error, Result};
use datax_mask::TableMasks;
use datax_mysql_client::error::{NO_SUCH_TABLE, UNKNOWN_DATABASE};
use datax_mysql_client::sql::TableName;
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
    /// Tells it from other followers' records.
    pub id: u8,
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
    /// Empty for a whole server.
    pub database: String,
    /// The source, and the databases that the source followed in turn.
    #[serde(default)]
    pub upstream: Vec<Place>,
    /// What the first copy or `--until-caught-up` has lost, until `--no-strict` accepts it.
    #[serde(default)]
    pub lost: Vec<String>,
    #[serde(default)]
    pub chosen_databases: Vec<String>,
    pub tables: Vec<String>,
    pub exclude: Vec<String>,
    #[serde(default)]
    pub rules: Rules,
    /// Each table's masks. Here and below, a table goes by the [`TableMap::key`] of the target's.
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
    /// By table, its shards with their columns, in the order in which they are logged.
    #[serde(default)]
    pub shards: BTreeMap<String, Shards>,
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
    /// The source's databases with their default collations, and whether DDL may have changed one.
    #[serde(default)]
    pub databases: Collations,
    /// Where earlier records have their one collation.
    #[serde(default, skip_serializing)]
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

/// `None` where one is not known.
pub type Collations = BTreeMap<String, Option<String>>;
pub type Shards = BTreeMap<String, Vec<String>>;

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
    /// As in [`State`].
    #[serde(default)]
    pub databases: Collations,
    #[serde(default, skip_serializing)]
    pub collation: Option<String>,
    pub unlogged: Option<String>,
    /// The target's databases that were not followed, which do not go back either.
    #[serde(default)]
    pub others: Vec<String>,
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
    pub async fn read(conn: &mut Connection, databases: &Databases) -> Result<Option<Self>> {
        Ok(Self::select(conn, databases.home(), &format!("WHERE id = {}", databases.record_id))
            .await?
            .pop())
    }

    /// All that the `database` holds.
    pub async fn read_all(conn: &mut Connection, database: &str) -> Result<Vec<Self>> {
        Self::select(conn, database, "").await
    }

    async fn select(conn: &mut Connection, database: &str, clause: &str) -> Result<Vec<Self>> {
        type Stored = (u8, u64, String, Vec<u8>, Vec<u8>, Vec<u8>, Option<String>);
        let parse = |(id, epoch, phase, checkpoint, verified, state, receipt): Stored| {
            let phases = [Phase::Copying, Phase::Following, Phase::CuttingOver, Phase::CutOver];
            let phase = phases
                .into_iter()
                .find(|known| known.name() == phase)
                .ok_or_else(|| TABLE.damaged("its phase is unknown"))?;
            let mut state: State = TABLE.parse(&state)?;
            state
                .databases
                .extend(state.collation.take().map(|own| (state.database.clone(), Some(own))));
            if let Some(back) = &mut state.way_back {
                back.databases
                    .extend(back.collation.take().map(|own| (database.to_owned(), Some(own))));
            }
            Ok(Self {
                id,
                epoch,
                phase,
                checkpoint: TABLE.parse(&checkpoint)?,
                verified: TABLE.parse(&verified)?,
                state,
                receipt,
            })
        };
        match TABLE
            .within(database)
            .read(conn, "id, epoch, phase, checkpoint, verified, state, receipt", clause)
            .await
        {
            Err(error) if matches!(error.code(), Some(NO_SUCH_TABLE | UNKNOWN_DATABASE)) => {
                Ok(Vec::new())
            }
            rows => rows?.into_iter().map(parse).collect(),
        }
    }

    /// Leaves a row that is there as it is.
    pub async fn create(conn: &mut Connection, id: u8, state: State) -> DbResult<()> {
        Self::new(id, Phase::Copying, state).write(conn, "INSERT IGNORE").await
    }

    pub fn new(id: u8, phase: Phase, state: State) -> Self {
        Self { id, epoch: 0, phase, checkpoint: None, verified: None, state, receipt: None }
    }

    /// Takes the place of a record that is there, which must have no owner.
    pub async fn store(&self, conn: &mut Connection) -> DbResult<()> {
        self.write(conn, "REPLACE").await
    }

    async fn write(&self, conn: &mut Connection, verb: &str) -> DbResult<()> {
        let (checkpoint, state) = (json_literal(&self.checkpoint), json_literal(&self.state));
        let row = format!(
            "{}, {}, 0, '{}', {checkpoint}, 'null', {state}",
            self.id,
            self.epoch,
            self.phase.name()
        );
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
                "the target is followed with {}{key}; give the same. Only copy --follow --restart can add a mask or an origin column",
                rules.flags()
            ))),
        }
    }

    /// The `databases`, with the tables that are followed and their rules.
    pub fn followed(&self, databases: &Databases) -> Databases {
        let mut followed = Databases { is_continued: true, ..databases.clone() };
        self.state.choose_in(&mut followed.map);
        followed
    }
}

impl State {
    /// Gives the `map` the follower's patterns and rules.
    pub fn choose_in(&self, map: &mut TableMap) {
        (map.databases, map.tables, map.exclude) =
            (self.chosen_databases.clone(), self.tables.clone(), self.exclude.clone());
        (map.rules, map.only) = (self.rules.clone(), None);
    }

    /// Whether the `map` has the follower's patterns.
    pub fn chooses_as(&self, map: &TableMap) -> bool {
        (&self.chosen_databases, &self.tables, &self.exclude)
            == (&map.databases, &map.tables, &map.exclude)
    }

    /// The source's tables whose rows a followed `table` has.
    pub fn sources_of(&self, table: &str, map: &TableMap) -> Vec<TableName> {
        match self.shards.get(table) {
            Some(shards) => shards.keys().map(|shard| map.in_source(shard)).collect(),
            None => vec![map.source_of(&map.in_target(table))],
        }
    }

    /// Those of all followed tables.
    pub fn sources(&self, map: &TableMap) -> impl Iterator<Item = TableName> {
        self.followed.keys().flat_map(|table| self.sources_of(table, map))
    }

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
