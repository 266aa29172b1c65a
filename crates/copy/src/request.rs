//! What the command line asks of a copy.

use std::time::Duration;

use datax_database::Databases;
use datax_job::Rate;

#[derive(Clone)]
pub struct CopyRequest {
    pub databases: Databases,
    pub if_exists: IfExists,
    pub incremental: Option<Incremental>,
    pub fire_triggers: bool,
    /// Existing tables get the indexes, foreign keys and triggers that they lack.
    pub creates_missing: bool,
    pub schema_only: bool,
    /// A loss fails the copy.
    pub is_strict: bool,
    pub copies_users: bool,
    /// The target's settings may be changed for speed.
    pub is_bulk: bool,
    pub rate: Rate,
    /// False for `--dry-run` and `--emit-job`.
    pub will_write: bool,
    pub handover: Option<Handover>,
}

/// A caller's promise to compare and complete the tables after the copy, and to keep them from then
/// on. The copy then needs no instant, and creates no trigger.
#[derive(Clone, Copy)]
pub struct Handover {
    /// What to say of a trigger in the source, and of a table that has triggers in the target.
    pub source_trigger: &'static str,
    pub target_triggers: &'static str,
}

/// What to do with a target table that has rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Refuse,
    Append,
    Upsert,
    Truncate,
    /// Its rows are compared with the source's, and only those that differ are written.
    Repair,
    /// Whether or not it has rows.
    Recreate,
}

impl IfExists {
    pub fn discards_rows(self) -> bool {
        matches!(self, Self::Truncate | Self::Recreate)
    }

    /// Whether the table ends with the source's rows and no others.
    pub fn mirrors(self) -> bool {
        self.discards_rows() || self == Self::Repair
    }
}

#[derive(Clone)]
pub struct Incremental {
    pub column: String,
    pub overlap: Duration,
}

impl CopyRequest {
    /// The text that makes two commands the same job.
    pub fn identity(&self) -> String {
        self.databases
            .identity(self.incremental.as_ref().map(|incremental| incremental.column.as_str()))
    }

    /// Whether the copy must find or make its tables empty, and so cannot share them with another.
    pub(crate) fn needs_tables_alone(&self) -> bool {
        self.if_exists.mirrors() || self.if_exists == IfExists::Refuse && self.incremental.is_none()
    }

    /// What to say of a trigger that is not created, as it would fire for rows that hold its effects already.
    pub(crate) fn withholds_triggers(&self) -> Option<&'static str> {
        let incremental =
            self.incremental.as_ref().map(|_| "left out, as --incremental creates no triggers");
        self.handover.map(|handover| handover.source_trigger).or(incremental)
    }
}
