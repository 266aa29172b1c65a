//! Sums of row hashes by id. They show in fixed memory which rows cannot differ, in whatever order
//! the two sides come.

const BUCKETS: usize = 1 << 16;

/// For each bucket, the source's sum less the target's, and whether a source row was among them.
pub struct Digests(Vec<(u128, bool)>);

impl Digests {
    pub fn new() -> Self {
        Self(vec![(0, false); BUCKETS])
    }

    /// `copies` is negative for the target's rows.
    #[inline]
    pub fn add(&mut self, id: u64, hash: u128, copies: i64) {
        let (sum, has_source) = &mut self.0[id as usize % BUCKETS];
        *sum = sum.wrapping_add(hash.wrapping_mul(i128::from(copies) as u128));
        *has_source |= copies > 0;
    }

    /// Whether a row with this id may be a difference.
    #[inline]
    pub fn is_suspect(&self, id: u64, counts_extra: bool) -> bool {
        let (sum, has_source) = self.0[id as usize % BUCKETS];
        sum != 0 && (has_source || counts_extra)
    }

    pub fn has_suspects(&self, counts_extra: bool) -> bool {
        (0..BUCKETS as u64).any(|id| self.is_suspect(id, counts_extra))
    }
}
