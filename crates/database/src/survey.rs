//! What the two sides hold. Every command begins with one, and a survey changes nothing.

use std::collections::BTreeMap;

use datax_engine::api::RunOptions;
use datax_engine::{Error, Result};
use datax_mysql_client::sql::TableName;
use datax_mysql_client::{Connection, DbResult};
use datax_mysql_schema::{Drift, Notes, TableDefinition, Translator, compare_tables};

use crate::databases::Databases;
use crate::guard::{self, Writes};
use crate::ownership::{LockNames, TableLocks};
use crate::pool::Pool;
use crate::provenance::Provenances;
use crate::sequences::Sequence;
use crate::source::{Source, SourceTable};
use crate::target::Target;

pub struct Survey {
    pub source: Source,
    pub target: Target,
    pub source_pool: Pool,
    pub target_pool: Pool,
    pub locks: Option<TableLocks>,
    /// What the source's state tables say, once the guard has been asked.
    pub provenance: Provenances,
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
        let mut source = Source::read(&source_pool, databases, left_out).await?;
        let mut target = Target::of_server(&mut conn, &source).await?;
        let locks = match locking {
            Locking::None => None,
            _ => Some(lock_tables(databases, options, (&source, &target), locking).await?),
        };
        target.read(&mut conn, &target_pool, &source, databases, notes).await?;
        for table in source.tables.iter_mut().filter(|_| databases.map.rules.label().is_some()) {
            target
                .tables
                .get(&table.target)
                .inspect(|held| table.share_with_servers(&held.definition));
        }
        let provenance = Provenances::default();
        Ok((
            Self { source, target, source_pool, target_pool, locks, provenance },
            [source_conn, conn],
        ))
    }

    pub fn require_readable(&self) -> Result<()> {
        self.source.require_readable().and(self.target.require_readable())
    }

    /// A whole server may lack some databases, as one database may lack some tables.
    pub fn require_target(&self, databases: &Databases) -> Result<()> {
        match databases
            .target
            .database
            .as_ref()
            .is_none_or(|name| self.target.database(name).collation.is_some())
        {
            true => Ok(()),
            false => Err(Error::fatal(format_args!(
                "{} does not exist; check the name, or make it with datax-rs copy",
                databases.target.endpoint
            ))),
        }
    }

    /// Fails if the guard refuses these `writes`. The `conns` are those that came with the survey.
    pub async fn ask_guard(
        &mut self,
        conns: &mut [Connection; 2],
        databases: &Databases,
        writes: Writes,
    ) -> Result<()> {
        self.provenance =
            Provenances::read(&mut conns[0], &self.source_pool, &self.source, databases).await?;
        guard::check(conns.each_mut(), databases, self, writes).await
    }

    /// Has each condition take the time that it had when its table was copied.
    pub fn recall_clocks(&mut self) {
        for table in &mut self.source.tables {
            let earlier =
                self.target.around(&table.target).provenance.rules.of(&table.target.table);
            if earlier.choice() == table.rules.choice() {
                table.rules.now = earlier.now;
            }
        }
    }

    /// Rewrites the source's objects for the target's server and databases.
    pub fn translate_objects(&mut self, notes: &Notes) {
        self.source.translate_objects(&self.target, notes);
    }

    pub fn translator<'a>(&'a self, notes: &'a Notes) -> Translator<'a> {
        Translator { from: &self.source.dialect, to: &self.target.dialect, notes }
    }

    /// How the `held` definition differs from the `table`'s. Leaves `conn` in the table's database, where
    /// the statements that mend it are to run.
    pub async fn compare_table(
        &self,
        conn: &mut Connection,
        table: &SourceTable,
        held: &TableDefinition,
        notes: &Notes,
    ) -> DbResult<Vec<Drift>> {
        conn.enter(&table.target.database).await?;
        let (name, prefix) = (
            &table.target.table,
            table.name.strip_suffix(table.target.table.as_str()).unwrap_or_default(),
        );
        let mut drifts =
            compare_tables(conn, self.translator(notes), name, &table.definition, held).await?;
        // Another server's follower may rely on that constraint.
        drifts.retain(|drift| {
            !(drift.is_extra
                && !drift.concerns_rows
                && table.shard.as_ref().is_some_and(|shard| shard.has_label))
        });
        Ok(drifts
            .into_iter()
            .map(|drift| Drift { subject: format!("{prefix}{}", drift.subject), ..drift })
            .collect())
    }

    /// Records each table's rules, and the shards that it has rows from.
    pub async fn record_rules(&self) -> Result<()> {
        for (database, tables) in by_database(&self.source.tables, |table| &table.target) {
            let held = &self.target.database(database).provenance;
            let rules = tables
                .iter()
                .filter(|table| table.is_first())
                .map(|table| (table.target.table.as_str(), &table.rules));
            held.rules.update(&self.target_pool, database, rules).await?;
            let mut origins = BTreeMap::new();
            for table in tables.iter().filter(|table| table.shard.is_some()) {
                let (name, own) = (table.target.table.as_str(), self.provenance.origin_of(table));
                let known = origins.entry(name).or_insert_with(|| held.origins(name));
                if !known.iter().any(|origin| origin.may_be(&own)) {
                    let own = own.named_among(known);
                    known.push(own);
                }
            }
            let origins = Vec::from_iter(
                origins.into_iter().filter(|(table, origins)| !held.has_on_record(table, origins)),
            );
            if !origins.is_empty() {
                self.target_pool
                    .with_in(database, async |conn| Ok(held.record(conn, &origins).await?))
                    .await?;
            }
        }
        Ok(())
    }

    pub async fn advance_sequences(&self) -> Result<()> {
        let sequences =
            if self.target.dialect.is_mariadb { &self.source.sequences[..] } else { &[] };
        Sequence::advance_all(sequences, [&self.source_pool, &self.target_pool]).await
    }

    /// The chosen tables that both sides have, the largest first.
    pub fn shared_tables(&self) -> impl Iterator<Item = &SourceTable> {
        self.source.first_tables().filter(|table| self.target.tables.contains_key(&table.target))
    }

    /// Closes the pools' connections. They open new ones if they are used again.
    pub async fn close(&self) {
        futures_util::join!(self.source_pool.close(), self.target_pool.close());
    }
}

async fn lock_tables(
    databases: &Databases,
    options: &RunOptions,
    (source, target): (&Source, &Target),
    locking: Locking,
) -> Result<TableLocks> {
    let tables =
        Vec::from_iter(source.first_tables().map(|table| databases.target.quote(&table.target)));
    let folded = source.first_tables().map(|table| target.fold_table(&table.target));
    let read = databases.source.database.as_deref().map(|name| source.case.fold(name));
    let names = LockNames::new(folded, &format!("{}/{}", source.server, read.unwrap_or_default()));
    let ledger = options.resume.then(|| databases.ledger(options));
    TableLocks::acquire(
        &databases.target.endpoint,
        names,
        tables,
        locking == Locking::Alone,
        ledger,
    )
    .await
}

/// Groups the `items` by the database of each one's table.
pub fn by_database<'a, T>(
    items: impl IntoIterator<Item = &'a T>,
    table: impl Fn(&'a T) -> &'a TableName,
) -> BTreeMap<&'a str, Vec<&'a T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    items
        .into_iter()
        .for_each(|item| groups.entry(table(item).database.as_str()).or_default().push(item));
    groups
}
