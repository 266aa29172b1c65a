//! `job.setting.errorLimit`.

use datax_job::ErrorLimit;

use crate::api::Counters;
use crate::error::{Cause, Error, Result};

const REMEDY: &str = "mend the records that the log shows, or raise the limit";

pub fn check_so_far(limit: ErrorLimit, totals: &Counters) -> Result<()> {
    match limit {
        ErrorLimit::Records(max) if totals.dirty > max => Err(exceeded(format_args!(
            "job.setting.errorLimit.record: {} dirty records are more than the limit of {max}; {REMEDY}",
            totals.dirty
        ))),
        _ => Ok(()),
    }
}

pub fn check_at_end(limit: ErrorLimit, totals: &Counters, publishes_files: bool) -> Result<()> {
    let outcome = if publishes_files {
        "No file is published. To keep every row, do as the log says for each; for a value that \
         would split its row, write CSV or choose another delimiter"
    } else {
        "Rows that a table took stay there, but postSql is skipped. To keep every row, mend the \
         records that the log shows, and remove this run's rows before the next unless its preSql or \
         writeMode does"
    };
    match limit {
        ErrorLimit::Unset if totals.dirty > 0 => Err(exceeded(format_args!(
            "job.setting.errorLimit: {} of {} records are dirty, and the job allows none. {outcome}. \
             To drop the dirty ones instead, allow some with \"errorLimit\": {{\"record\": {0}}}, \
             or any number with \"errorLimit\": {{\"percentage\": 1}}",
            totals.dirty, totals.read
        ))),
        ErrorLimit::Fraction(max) if totals.dirty as f64 / totals.read.max(1) as f64 > max => {
            Err(exceeded(format_args!(
                "job.setting.errorLimit.percentage: {} of {} records are dirty, \
                 more than the fraction {max}; {REMEDY}",
                totals.dirty, totals.read
            )))
        }
        _ => check_so_far(limit, totals),
    }
}

fn exceeded(message: std::fmt::Arguments<'_>) -> Error {
    Error::fatal(message).caused_by(Cause::DirtyRecords)
}
