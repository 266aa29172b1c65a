//! What two databases hold. Every command begins with one, and a survey changes nothing.

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::Connection;
use datax_mysql_client::sql::TableName;
use datax_mysql_schema::{Notes, Relocation, Translator};

use crate::databases::Databases;
use crate::guard::{self, Writes};
use crate::ownership::{LockNames, TableLocks};
use crate::pool::Pool;
use crate::provenance::Provenance;
use crate::sequences::Sequence;
use crate::source::{SourceDatabase, SourceObject};
use crate::target::TargetDatabase;

pub struct Survey {
    pub source: SourceDatabase,
    pub target: TargetDatabase,
    pub source_pool: Pool,
    pub target_pool: Pool,
    pub locks: Option<TableLocks>,
    /// What the source's state tables say, once the guard has been asked.
    pub provenance: Provenance,
}

/// How the target's tables are locked before they are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locking {
    None,
    /// Copies that only add rows may go on.
    Shared,
    Alone,
}

impl Survey {
    /// Goes on past a table that cannot be read. Also gives a connection to the source and one to the
    /// target's server, for the caller's further questions. What is not chosen goes to `left_out`, and
    /// remarks on the target to `notes`.
    pub async fn take(
        databases: &Databases,
        options: &RunOptions,
        locking: Locking,
        [left_out, notes]: [&Notes; 2],
    ) -> Result<(Self, [Connection; 2])> {
        let [source_pool, target_pool] = databases.pools(options);
        let server = databases.target.endpoint.without_database();
        let (source_conn, mut conn) = futures_util::try_join!(
            Connection::connect(&databases.source.endpoint),
            Connection::connect(&server)
        )?;
        let source = SourceDatabase::read(&source_pool, databases, left_out).await?;
        let mut target = TargetDatabase::of_server(&mut conn, &source, databases).await?;
        let locks = match locking {
            Locking::None => None,
            _ => Some(lock_tables(databases, options, (&source, &target), locking).await?),
        };
        target.read(&mut conn, &target_pool, &source, databases, notes).await?;
        let provenance = Provenance::default();
        Ok((
            Self { source, target, source_pool, target_pool, locks, provenance },
            [source_conn, conn],
        ))
    }

    pub fn require_readable(&self) -> Result<()> {
        self.source.require_readable().and(self.target.require_readable())
    }

    pub fn require_target(&self, databases: &Databases) -> Result<()> {
        self.target.collation.as_ref().map(drop).ok_or_else(|| {
            Error::fatal(format_args!(
                "{} does not exist; check the name, or make it with datax-rs copy",
                databases.target.endpoint
            ))
        })
    }

    /// Fails if the guard refuses these `writes`. The `conns` are those that came with the survey.
    pub async fn ask_guard(
        &mut self,
        conns: &mut [Connection; 2],
        databases: &Databases,
        writes: Writes,
    ) -> Result<()> {
        self.provenance =
            guard::check(conns.each_mut(), databases, &self.source, &self.target, writes).await?;
        Ok(())
    }

    /// Has each condition take the time that it had when its table was copied.
    pub fn recall_clocks(&mut self) {
        for table in &mut self.source.tables {
            let earlier = self.target.provenance.rules.of(&table.target.table);
            if earlier.choice() == table.rules.choice() {
                table.rules.now = earlier.now;
            }
        }
    }

    /// Rewrites the source's objects for the target's server and database.
    pub fn translate_objects(&mut self, databases: &Databases, notes: &Notes) {
        let SourceDatabase { case, table_names, dialect, objects, .. } = &mut self.source;
        let stored_names = table_names.iter().map(|name| (case.fold(name), name.as_str()));
        let relocation = Relocation {
            from: &databases.source.database,
            to: &databases.target.database,
            case,
            stored_names: (case.is_ignored && !self.target.case.is_ignored)
                .then(|| stored_names.collect()),
        };
        for SourceObject { object, .. } in objects {
            object.translate(
                Translator { from: dialect, to: &self.target.dialect, notes },
                &relocation,
            );
        }
    }

    pub fn translator<'a>(&'a self, notes: &'a Notes) -> Translator<'a> {
        Translator { from: &self.source.dialect, to: &self.target.dialect, notes }
    }

    pub async fn record_rules(&self) -> Result<()> {
        let rules =
            self.source.tables.iter().map(|table| (table.target.table.as_str(), &table.rules));
        self.target.provenance.rules.update(&self.target_pool, rules).await
    }

    pub async fn advance_sequences(&self) -> Result<()> {
        let sequences =
            if self.target.dialect.is_mariadb { &self.source.sequences[..] } else { &[] };
        Sequence::advance_all(sequences, [&self.source_pool, &self.target_pool]).await
    }

    /// The target's names for the chosen tables that both sides have, the largest first.
    pub fn shared_tables(&self) -> impl Iterator<Item = &TableName> {
        let names = self.source.tables.iter().map(|table| &table.target);
        names.filter(|name| self.target.tables.contains_key(name))
    }

    /// Closes the pools' connections. They open new ones if they are used again.
    pub async fn close(&self) {
        futures_util::join!(self.source_pool.close(), self.target_pool.close());
    }
}

async fn lock_tables(
    databases: &Databases,
    options: &RunOptions,
    (source, target): (&SourceDatabase, &TargetDatabase),
    locking: Locking,
) -> Result<TableLocks> {
    let tables: Vec<_> = source.tables.iter().map(|table| table.target.table.as_str()).collect();
    let folded = tables.iter().map(|table| target.fold(table));
    let names = LockNames::new(target.fold(&databases.target.database), folded, &source.identity);
    let ledger = options.resume.then(|| databases.ledger(options));
    TableLocks::acquire(
        &databases.target.endpoint,
        names,
        &tables,
        locking == Locking::Alone,
        ledger,
    )
    .await
}
