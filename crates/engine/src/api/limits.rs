//! Bounds on what a batch and a row may hold.

/// A batch closes when it reaches any of these limits.
#[derive(Debug, Clone, Copy)]
pub struct BatchLimits {
    pub rows: u64,
    /// Memory by DataX's measure: 80 bytes a record, 24 a column, and the counted bytes.
    pub datax_memory: u64,
    /// Bytes as DataX's byte counter counts them.
    pub counted_bytes: u64,
    pub held_bytes: usize,
}

impl Default for BatchLimits {
    fn default() -> Self {
        Self {
            rows: u64::MAX,
            datax_memory: u64::MAX,
            counted_bytes: u64::MAX,
            held_bytes: 1 << 20,
        }
    }
}

/// Refuses a row that the job's own text would make too large to hold.
pub fn check_row_bytes(bytes: usize) -> Result<(), String> {
    const MAX_MEGABYTES: usize = 256;
    match bytes <= MAX_MEGABYTES << 20 {
        true => Ok(()),
        false => Err(format!(
            "could make a row larger than the limit of {MAX_MEGABYTES} MiB; give smaller lengths"
        )),
    }
}
