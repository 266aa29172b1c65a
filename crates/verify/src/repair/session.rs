//! Where a repair's statements go: to the target, or into a script.

use std::fs::File;
use std::io::Write;

use datax_engine::{Error, Result};
use datax_mysql::target::Fence;
use datax_mysql_client::sql::{identifier, utf8_literal};
use datax_mysql_client::{Connection, EnumError, Purpose};
use datax_mysql_schema::EXACT_MODE;

use crate::rows::TablePair;

/// Statements travel together up to this size, which every server's default packet holds.
pub const PACKET_BYTES: usize = 256 << 10;
const TRANSACTION_BYTES: usize = 4 << 20;

/// For one table. If it is dropped, the server rolls back what it has not committed.
pub struct RepairSession<'a> {
    pub conn: Connection,
    pub(super) max_packet: usize,
    /// Quoted.
    pub(super) table: String,
    /// Set once a row has had that value.
    pub(super) enum_error: Option<EnumError>,
    output: Output<'a>,
    unsent: String,
    uncommitted_bytes: usize,
}

enum Output<'a> {
    Target(&'a dyn Fence),
    Script(&'a File),
}

impl<'a> RepairSession<'a> {
    pub async fn on_target(pair: &TablePair, fence: &'a dyn Fence) -> Result<Self> {
        Self::open(pair, Output::Target(fence)).await
    }

    pub async fn into_script(pair: &TablePair, script: &'a File) -> Result<Self> {
        Self::open(pair, Output::Script(script)).await
    }

    async fn open(pair: &TablePair, output: Output<'a>) -> Result<Self> {
        let runner = &pair.target.runner;
        let mut conn = Connection::connect(runner.endpoint()?).await?;
        conn.run_session("the writer's session", runner.session(), Purpose::Inspecting).await?;
        let (max_packet, zone, has_ansi_quotes): (usize, String, bool) =
            conn.row("SELECT @@max_allowed_packet, @@time_zone, FIND_IN_SET('ANSI_QUOTES', @@sql_mode) > 0").await?;
        // Without foreign key checks no cascade fires, and the tables may come in any order.
        let settings = format!(
            "SET NAMES utf8mb4, sql_mode = '{EXACT_MODE}{}', time_zone = {}, foreign_key_checks = 0, unique_checks = 1, \
             sql_safe_updates = 0, autocommit = 0",
            if has_ansi_quotes { ",ANSI_QUOTES" } else { "" },
            utf8_literal(&zone)
        );
        let database = format!("USE {}", identifier(&pair.resolved.database));
        conn.run(&format!("{settings}; {database}")).await?;
        let table = identifier(&pair.resolved.table);
        let mut session = Self {
            conn,
            max_packet,
            table,
            enum_error: None,
            output,
            unsent: String::new(),
            uncommitted_bytes: 0,
        };
        if session.is_script() {
            session.add(&format!("{settings};\n{database}")).await?;
        }
        Ok(session)
    }

    pub(super) fn is_script(&self) -> bool {
        matches!(self.output, Output::Script(_))
    }

    pub(super) async fn add(&mut self, statement: &str) -> Result<()> {
        if self.unsent.len() + statement.len() > PACKET_BYTES {
            self.send().await?;
        }
        self.unsent.extend([statement, ";\n"]);
        self.uncommitted_bytes += statement.len();
        Ok(())
    }

    /// For a statement that writes values.
    pub(super) async fn add_write(&mut self, statement: &str) -> Result<()> {
        match self.enum_error.and_then(|error| error.enclose(statement)) {
            // A client that runs the script would split a block at its semicolons.
            Some(block) => self.add(&format!("EXECUTE IMMEDIATE {}", utf8_literal(&block))).await,
            None if statement.len() > self.max_packet => Err(Error::fatal(format_args!(
                "a row needs a statement of {} bytes; raise the target's max_allowed_packet above that",
                statement.len()
            ))),
            None => self.add(statement).await,
        }
    }

    pub(super) async fn send(&mut self) -> Result<()> {
        let statements = std::mem::take(&mut self.unsent);
        match self.output {
            _ if statements.is_empty() => Ok(()),
            Output::Target(fence) => {
                // Each time, as some engines cannot roll back.
                fence.admit(&mut self.conn, &self.table, 0).await?;
                Ok(self.conn.run(statements.trim_end_matches([';', '\n'])).await?)
            }
            Output::Script(mut file) => file.write_all(statements.as_bytes()).map_err(|error| {
                Error::fatal(format_args!(
                    "--sql: cannot keep the statements ({error}); set TMPDIR to a directory with room"
                ))
            }),
        }
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        self.send().await?;
        self.add("COMMIT").await?;
        self.uncommitted_bytes = 0;
        self.send().await
    }

    pub(super) async fn commit_if_due(&mut self) -> Result<()> {
        if self.uncommitted_bytes >= TRANSACTION_BYTES { self.commit().await } else { Ok(()) }
    }
}
