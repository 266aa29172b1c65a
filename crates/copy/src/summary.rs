//! How a copy has ended.

use datax_engine::{Error, Result};
use datax_mysql_schema::Remarks;

use crate::request::CopyRequest;

/// What a copy says at its end, even if it fails.
#[derive(Default)]
pub struct CopySummary {
    /// Whether it has got as far as giving the target all its tables.
    pub has_tables: bool,
    pub created: Option<String>,
    /// The tables that it has filled from empty in this one run. Set only on success.
    pub filled: Vec<String>,
    /// What it has left out or changed.
    pub remarks: Remarks,
}

impl CopySummary {
    /// Fails if anything was lost, unless `--no-strict` accepts that.
    pub fn check_losses(&self, request: &CopyRequest) -> Result<()> {
        match self.remarks.losses {
            1.. if request.is_strict => Err(Error::fatal(
                "the target does not get what is listed as lost; mend that, or add --no-strict to accept it",
            )),
            _ => Ok(()),
        }
    }
}
