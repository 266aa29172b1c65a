//! Limits on a whole job, for what a few bytes of it can ask for in great numbers.

use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Copy)]
pub enum Resource {
    /// Tables read or written. A querySql counts as one table.
    Tables,
    Hosts,
    /// Bytes of table names, and of a plugin's `column` and `where` once for each of its tables.
    SqlBytes,
}

const MAX_TABLES_OF_JOB: usize = 1_000_000;
const MAX_HOSTS: usize = 1_000_000;
pub const MAX_SQL_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Quota([AtomicUsize; 3]);

impl Quota {
    /// A refused amount stays counted, so that the rest of a job that is too large is skipped.
    pub fn reserve(&self, resource: Resource, amount: usize) -> Result<(), String> {
        let used = &self.0[resource as usize];
        let total = used.load(Ordering::Relaxed).saturating_add(amount);
        used.store(total, Ordering::Relaxed);
        match resource {
            Resource::Tables if total > MAX_TABLES_OF_JOB => Err(format!(
                "takes the job past its limit of {MAX_TABLES_OF_JOB} tables and queries; split the job"
            )),
            Resource::Hosts if total > MAX_HOSTS => {
                Err(format!("takes the job past its limit of {MAX_HOSTS} hosts; name fewer"))
            }
            Resource::SqlBytes if total > MAX_SQL_BYTES => Err(format!(
                "takes the job's SQL past its limit of {} MiB, as each table has a query of its own; \
                 shorten column or where, or split the job",
                MAX_SQL_BYTES >> 20
            )),
            _ => Ok(()),
        }
    }
}

pub const MAX_FILE_BYTES: usize = 16 << 20;

pub(crate) fn too_large() -> String {
    format!(
        "the job is larger than the limit of {} MiB; use table ranges, or split it",
        MAX_FILE_BYTES >> 20
    )
}
