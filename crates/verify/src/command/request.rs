//! What the command line asks of a comparison.

use std::fs::File;

use datax_database::Databases;

pub struct VerifyRequest {
    pub databases: Databases,
    pub extra_rows: ExtraRows,
    /// The target gets its triggers at a cutover, and its follower's state holds its rules.
    pub is_followed: bool,
}

/// What becomes of the rows that only the target has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExtraRows {
    /// A repair between two URLs deletes them, unless they are many or may be another source's.
    Report,
    Allow,
    Delete,
}

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Report,
    Repair,
    /// Writes the statements to that file, and changes nothing.
    Script(&'a File),
}

impl Action<'_> {
    pub fn keeps_differences(self) -> bool {
        !matches!(self, Self::Report)
    }
}
