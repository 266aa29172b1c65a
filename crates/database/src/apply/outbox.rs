//! Where an applier's statements go, many at a time: to the target, or into a script.

use std::fs::File;
use std::io::Write;

use datax_engine::Error;
use datax_mysql::target::Fence;
use datax_mysql_client::sql::utf8_literal;
use datax_mysql_client::{Connection, DbError, EnumError};

/// Statements travel together up to this size, which every server's default packet holds.
pub(super) const PACKET_BYTES: usize = 256 << 10;

/// The session must read utf8mb4, and be strict. Statements that are not sent are dropped with it.
pub struct Applier<'a> {
    pub conn: &'a mut Connection,
    /// The target's `max_allowed_packet`.
    pub(super) max_packet: usize,
    /// Set once the statement being built has an ENUM's error value.
    pub(super) enum_error: Option<EnumError>,
    output: Output<'a>,
    unsent: Unsent,
    /// The size of all statements so far.
    added_bytes: usize,
}

#[derive(Clone, Copy)]
pub enum Output<'a> {
    /// The target, where each statement must affect just the rows that it is meant to.
    Counted,
    /// The target, for as long as the fence admits writes to the table of that quoted name.
    Fenced(&'a dyn Fence, &'a str),
    Script(&'a File),
}

#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// No statement can write the row exactly.
    #[error("{0}")]
    Unwritable(String),
    #[error("a changed row is missing in the target, or differs")]
    Miscounted,
    #[error("--sql: cannot keep the statements ({0}); set TMPDIR to a directory with room")]
    Script(std::io::Error),
    #[error("{0}")]
    Server(DbError),
}

pub(super) type Applied = Result<(), ApplyError>;

#[derive(Default)]
struct Unsent {
    text: String,
    statements: usize,
    /// No statement can affect more rows than it is meant to, so the sum shows any that falls short.
    affected_rows: u64,
}

impl<'a> Applier<'a> {
    pub fn new(conn: &'a mut Connection, max_packet: usize, output: Output<'a>) -> Self {
        let unsent = Unsent::default();
        Self { conn, max_packet, enum_error: None, output, unsent, added_bytes: 0 }
    }

    pub fn is_script(&self) -> bool {
        matches!(self.output, Output::Script(_))
    }

    pub fn added_bytes(&self) -> usize {
        self.added_bytes
    }

    /// Adds one statement, which is meant to affect that many rows.
    pub async fn add(&mut self, statement: &str, affected_rows: u64) -> Applied {
        if statement.len() >= self.max_packet {
            return Err(ApplyError::Unwritable(format!(
                "a row needs a statement of {} bytes; raise the target's max_allowed_packet above that",
                statement.len()
            )));
        } else if self.unsent.text.len() + statement.len() > PACKET_BYTES {
            self.send().await?;
        }
        self.unsent.text.extend([statement, ";\n"]);
        self.unsent.statements += 1;
        self.unsent.affected_rows += affected_rows;
        self.added_bytes += statement.len();
        Ok(())
    }

    /// Adds a statement that writes values.
    pub(super) async fn add_write(&mut self, statement: &str, affected_rows: u64) -> Applied {
        // A client that runs a script would split a block at its semicolons.
        let block = self.enum_error.take().and_then(|error| error.enclose(statement));
        let block = block.map(|block| format!("EXECUTE IMMEDIATE {}", utf8_literal(&block)));
        self.add(block.as_deref().unwrap_or(statement), affected_rows).await
    }

    pub async fn send(&mut self) -> Applied {
        let Unsent { text, statements, affected_rows } = std::mem::take(&mut self.unsent);
        let sql = text.trim_end_matches([';', '\n']);
        match self.output {
            _ if statements == 0 => Ok(()),
            Output::Counted if self.conn.run_counted(sql, statements).await? == affected_rows => {
                Ok(())
            }
            Output::Counted => Err(ApplyError::Miscounted),
            Output::Fenced(fence, table) => {
                // Asked each time, as some engines cannot roll back.
                fence.admit(self.conn, table).await?;
                Ok(self.conn.run(sql).await?)
            }
            Output::Script(mut file) => file.write_all(text.as_bytes()).map_err(ApplyError::Script),
        }
    }

    /// The fence is asked again between the last write and the COMMIT.
    pub async fn commit(&mut self) -> Applied {
        self.send().await?;
        self.add("COMMIT", 0).await?;
        self.send().await
    }
}

impl From<DbError> for ApplyError {
    fn from(error: DbError) -> Self {
        Self::Server(error)
    }
}

impl From<ApplyError> for Error {
    fn from(error: ApplyError) -> Self {
        match error {
            ApplyError::Server(error) => error.into(),
            error => Self::fatal(error),
        }
    }
}
