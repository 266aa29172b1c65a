//! MariaDB's sequences. Tables may need them for their defaults, so they are created first.

use datax_engine::Result;
use datax_mysql_client::sql::identifier;
use datax_mysql_client::{Connection, DbResult};

use crate::pool::Pool;

#[derive(Clone)]
pub struct Sequence {
    pub name: String,
    /// Its database in the source, and in the target.
    pub databases: [String; 2],
    pub statement: String,
}

impl Sequence {
    pub async fn fetch(conn: &mut Connection, databases: [&str; 2], name: &str) -> DbResult<Self> {
        conn.enter(databases[0]).await?;
        let (_, statement): (String, String) =
            conn.row(&format!("SHOW CREATE SEQUENCE {}", identifier(name))).await?;
        Ok(Self {
            name: name.to_owned(),
            databases: databases.map(str::to_owned),
            statement: statement.replacen("SEQUENCE", "SEQUENCE IF NOT EXISTS", 1),
        })
    }

    /// Creates it if it is missing, and moves it past all that the source has handed out. It never
    /// moves back.
    async fn advance(&self, source: &mut Connection, target: &mut Connection) -> DbResult<()> {
        let name = identifier(&self.name);
        source.enter(&self.databases[0]).await?;
        target.enter(&self.databases[1]).await?;
        let (next, round): (i64, u64) =
            source.row(&format!("SELECT next_not_cached_value, cycle_count FROM {name}")).await?;
        target.run_ddl(&self.statement).await?;
        target.run(&format!("DO SETVAL({name}, {next}, 0, {round})")).await
    }

    /// Gives the target each of the `sequences`, past all values that the source has handed out.
    pub async fn advance_all(sequences: &[Self], [from, to]: [&Pool; 2]) -> Result<()> {
        for sequence in sequences {
            let advancing = from.with(async |source| {
                Ok(to.with(async |target| Ok(sequence.advance(source, target).await?)).await)
            });
            advancing
                .await?
                .map_err(|error| error.at(format_args!("sequence {}", sequence.name)))?;
        }
        Ok(())
    }
}
