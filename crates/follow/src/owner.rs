//! The right to write to a followed target.
//!
//! A follower holds one named lock for its whole life. A command that needs the target for a while,
//! such as `cutover`, holds another, for which the follower makes way. Whoever applies changes
//! raises the epoch first, and commits nothing unless the epoch is still its own. A repair runs
//! beside the owner's commits, so it holds a named lock, which a new owner waits for.

use async_trait::async_trait;
use datax_database::state::followed::TABLE;
use datax_database::{Databases, SERVER_STATE};
use datax_engine::{Error, Result};
use datax_mysql::target::Fence;
use datax_mysql_client::locks::LOCK_WAIT;
use datax_mysql_client::locks::job_lock::JobLock;
use datax_mysql_client::locks::writer_lock::Takeover;
use datax_mysql_client::{Connection, DbError, DbResult};
use sha2::{Digest, Sha256};

use crate::state::Record;

const MAX_REPAIRS: usize = 8;
const SETTINGS: &str =
    "SET autocommit = 0, unique_checks = 1, sql_safe_updates = 0, timestamp = DEFAULT";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Follower,
    Command,
}

pub struct Owner {
    pub conn: Connection,
    pub max_packet: usize,
    pub ignores_case: bool,
    epoch: Epoch,
    databases: Databases,
}

#[derive(Clone, Copy)]
pub struct Epoch {
    record_id: u8,
    is_of_server: bool,
    number: u64,
}

pub struct RepairFence {
    epoch: Epoch,
    lock: String,
}

impl Role {
    pub async fn lock(self, databases: &Databases) -> Result<JobLock> {
        let lock = JobLock::try_acquire(
            &databases.target.endpoint.without_database(),
            &self.lock_name(databases),
            LOCK_WAIT,
        )
        .await?;
        let holder = if self == Self::Follower {
            "another copy --follow is writing to"
        } else {
            "a cutover or a verify is working on"
        };
        lock.ok_or_else(|| {
            Error::fatal(format_args!(
                "{holder} {}; wait until it ends, or stop it",
                databases.target.endpoint
            ))
        })
    }

    pub async fn is_present(self, conn: &mut Connection, databases: &Databases) -> DbResult<bool> {
        conn.row(&format!("SELECT IS_USED_LOCK('{}') IS NOT NULL", self.lock_name(databases))).await
    }

    fn lock_name(self, databases: &Databases) -> String {
        lock_name(if self == Self::Follower { "follower" } else { "command" }, databases)
    }
}

impl Owner {
    /// The caller holds the lock of its `role`.
    pub async fn take_over(databases: &Databases, role: Role) -> Result<(Self, Record)> {
        let mut conn = Connection::connect(&databases.home_endpoint()).await?;
        let (writer, command) =
            (lock_name("writer", databases), Role::Command.lock_name(databases));
        let yields_to = (role == Role::Follower).then_some(command.as_str());
        let takeover = Takeover { yields_to, waits_for_other_logins: true };
        takeover.take(&mut conn, &writer, || Ok(())).await?;
        conn.run(&format!(
            "UPDATE {TABLE} SET epoch = epoch + 1 WHERE id = {}",
            databases.record_id
        ))
        .await?;
        let if_used =
            |lock| format!("SELECT '{lock}' FROM DUAL WHERE IS_USED_LOCK('{lock}') IS NOT NULL");
        let used =
            Vec::from_iter((0..MAX_REPAIRS).map(|number| if_used(repair_lock(number, databases))));
        for repair in conn.rows_among::<String>(&used.join("; ")).await? {
            takeover.take(&mut conn, &repair, || Ok(())).await?;
            conn.run(&format!("DO RELEASE_LOCK('{repair}')")).await?;
        }
        let record = Record::read(&mut conn, databases).await?;
        let record = record.ok_or_else(|| {
            Error::fatal(format_args!(
                "{TABLE} has been emptied; drop it, and run copy --follow with --if-exists truncate"
            ))
        })?;
        let (max_packet, ignores_case, logs_statements): (usize, bool, bool) = conn
            .row("SELECT @@max_allowed_packet, @@lower_case_table_names > 0, @@log_bin AND @@binlog_format = 'STATEMENT'")
            .await?;
        if !logs_statements {
            conn.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
        }
        conn.run(SETTINGS).await?;
        Ok((
            Self {
                conn,
                max_packet,
                ignores_case,
                epoch: Epoch {
                    record_id: record.id,
                    is_of_server: databases.map.is_server(),
                    number: record.epoch,
                },
                databases: databases.clone(),
            },
            record,
        ))
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// One for each repair that may run at once.
    pub fn repair_fences(&self) -> [RepairFence; MAX_REPAIRS] {
        std::array::from_fn(|number| RepairFence {
            epoch: self.epoch,
            lock: repair_lock(number, &self.databases),
        })
    }

    /// Call after DDL has had the settings of the source's session. It commits, so no row may be pending.
    pub async fn restore_settings(&mut self) -> DbResult<()> {
        self.conn
            .run(&format!("{}; {SETTINGS}", self.databases.target.endpoint.own_settings()))
            .await
    }

    /// Commits the rows so far, together with these assignments to the record.
    pub async fn commit(&mut self, assignments: &str) -> Result<()> {
        let Epoch { record_id, number, .. } = self.epoch;
        let update = format!(
            "UPDATE {TABLE} SET commits = commits + 1{assignments} WHERE id = {record_id} AND epoch = {number}"
        );
        match self.conn.run_counted(&update, 1).await? {
            1 => Ok(self.conn.run("COMMIT").await?),
            _ => Err(taken_over()),
        }
    }

    /// For a follower, which holds no open transaction. Fails if a command wants the target.
    pub async fn make_way(&mut self) -> Result<()> {
        match Role::Command.is_present(&mut self.conn, &self.databases).await? {
            true => Err(taken_over()),
            false => Ok(()),
        }
    }
}

impl Epoch {
    /// What follows FROM in a query for the record.
    fn row(self) -> String {
        let table = if self.is_of_server { TABLE.within(SERVER_STATE) } else { TABLE };
        format!("{table} WHERE id = {}", self.record_id)
    }
}

#[async_trait]
impl Fence for Epoch {
    /// In a transaction, the lock on the record keeps a new owner waiting until its end.
    async fn admit(&self, conn: &mut Connection, _table: &str) -> DbResult<()> {
        let epochs: Vec<u64> =
            conn.rows(&format!("SELECT epoch FROM {} LOCK IN SHARE MODE", self.row())).await?;
        if epochs == [self.number] { Ok(()) } else { Err(DbError::JobLockLost) }
    }
}

#[async_trait]
impl Fence for RepairFence {
    /// The lock comes before the first read. A later owner has then either raised the epoch, or waits.
    async fn admit(&self, conn: &mut Connection, _table: &str) -> DbResult<()> {
        let (lock, epoch, row) = (&self.lock, self.epoch.number, self.epoch.row());
        let queries = format!(
            "SELECT IF(IS_USED_LOCK('{lock}') <=> CONNECTION_ID(), 1, GET_LOCK('{lock}', 10) <=> 1); \
             SELECT epoch = {epoch} FROM {row}"
        );
        if conn.rows_among::<bool>(&queries).await? == [true; 2] {
            Ok(())
        } else {
            Err(DbError::JobLockLost)
        }
    }
}

fn taken_over() -> Error {
    Error::transient("another datax-rs command has taken the target over")
}

fn repair_lock(number: usize, databases: &Databases) -> String {
    lock_name(&format!("repair{}", "+".repeat(number)), databases)
}

fn lock_name(purpose: &str, databases: &Databases) -> String {
    let number =
        if databases.record_id == 1 { String::new() } else { format!(":{}", databases.record_id) };
    format!(
        "datax-rs:{purpose}:{}{number}",
        hex::encode(&Sha256::digest(databases.home().to_lowercase())[..12])
    )
}
