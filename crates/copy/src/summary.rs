//! How a copy has ended.

use datax_engine::{Error, Result};
use datax_mysql_schema::Remarks;

use crate::request::Request;

/// What a copy says at its end, even if it fails.
#[derive(Default)]
pub struct CopySummary {
    pub created: Option<String>,
    /// What it has left out or changed.
    pub remarks: Remarks,
}

impl CopySummary {
    /// Under `--strict`, fails if anything was lost.
    pub fn check_losses(&self, request: &Request) -> Result<()> {
        match self.remarks.losses {
            1.. if request.is_strict => {
                Err(Error::fatal("--strict allows no loss, and those listed above remain"))
            }
            _ => Ok(()),
        }
    }
}
