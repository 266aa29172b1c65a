//! Whether the source has changed since the cutover. Such a write is missing in the target.

use datax_database::Databases;
use datax_engine::{Error, Result};
use jiff::Timestamp;

use super::cause_of;
use crate::impact::{Impact, Scope};
use crate::scan::Scan;
use crate::server::Server;
use crate::state::Record;

pub enum OldSource {
    Unchanged,
    /// With the time of the first change, in microseconds since 1970.
    Changed(u64),
    /// It follows the target by now.
    Reversed,
    /// With the cause. It may well have been shut down.
    Unknown(String),
}

impl OldSource {
    /// The `record` is cut over.
    pub async fn ask(databases: &Databases, record: &Record) -> Self {
        let unknown = |error| Self::Unknown(cause_of(&error));
        Self::read_log(databases, record.clone()).await.unwrap_or_else(unknown)
    }

    async fn read_log(databases: &Databases, mut record: Record) -> Result<Self> {
        let mut server = Server::connect(&databases.source.endpoint).await?;
        let own = Record::read_all(&mut server.conn, databases.swapped().home()).await;
        // A login for the source need not see the state of a whole server.
        let own = if databases.map.is_server() { own.unwrap_or_default() } else { own? };
        if own
            .iter()
            .any(|own| own.state.reverses.is_some() && own.state.reverses == record.cutover_id())
        {
            return Ok(Self::Reversed);
        }
        server.resume(&mut record).await?;
        let (end, state) = (server.log_end().await?, &record.state);
        let from = record
            .checkpoint
            .as_ref()
            .ok_or_else(|| Error::fatal("the cutover has no position"))?;
        let scope = Scope { source: &server.log, map: &record.followed(databases).map, state };
        let scan = Scan::start(&server.log, from, end).await?;
        Ok(match scan.first_change(scope, Impact::is_change_of_tables).await? {
            Some(time) => Self::Changed(time),
            None if state.unlogged.is_some() && state.unlogged != server.unlogged().await? => {
                Self::Unknown(
                    "it has applied changes of another server's, and does not log them".to_owned(),
                )
            }
            None => Self::Unchanged,
        })
    }

    pub fn has_changed(&self) -> Option<bool> {
        match self {
            Self::Unchanged => Some(false),
            Self::Changed(_) => Some(true),
            Self::Reversed | Self::Unknown(_) => None,
        }
    }

    /// Continues "the old source".
    pub fn predicate(&self) -> String {
        match self {
            Self::Unchanged => "has logged no change of a followed table".to_owned(),
            Self::Changed(time) => {
                let time = Timestamp::from_microsecond(time.cast_signed());
                format!("has changed, first on {}", time.unwrap_or_default().strftime("%F %T UTC"))
            }
            Self::Reversed => "has been followed back".to_owned(),
            Self::Unknown(cause) => format!("may or may not have changed: {cause}"),
        }
    }

    pub fn line(&self) -> String {
        format!("Since the cutover, the old source {}.", self.predicate())
            .replace(char::is_control, " ")
    }

    pub fn require_unchanged(&self) -> Result<()> {
        match self {
            Self::Changed(_) => Err(Error::fatal(format_args!(
                "since the cutover, the old source {}, and the target lacks that change; stop what writes to the old source. datax-rs verify shows the rows that differ",
                self.predicate()
            ))),
            _ => Ok(()),
        }
    }
}
