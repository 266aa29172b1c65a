//! `--use-checksums`: the servers sum their rows' hashes in buckets, so that only the rows of
//! buckets that differ need to cross the network.

use std::collections::BTreeMap;

use datax_engine::{Error, Result};

use super::pair::{Side, TablePair};
use super::scan::numbers;
use super::subset::Subset;

const BUCKETS: usize = 1 << 14;
/// Stands for a hash that the server could not compute, and makes its bucket's sum negative.
const NO_HASH: i128 = -10i128.pow(27);

pub struct Checksums {
    /// The rows that each side has in the buckets that need no further look.
    pub source_rows: u64,
    pub target_rows: u64,
    pub differing: Vec<i128>,
}

/// A bucket's rows, the same unless one could not be hashed, and the sum of their hashes. An XOR would
/// cancel a doubled pair.
type Digest = [i128; 3];

impl Checksums {
    pub async fn compare(pair: &TablePair, subset: &Subset) -> Result<Self> {
        let target = std::slice::from_ref(&pair.target);
        let (sources, targets) = futures_util::try_join!(
            digests(pair, &pair.sources, subset),
            digests(pair, target, subset)
        )?;
        let mut found = Self { source_rows: 0, target_rows: 0, differing: Vec::new() };
        for bucket in
            sources.keys().chain(targets.keys().filter(|bucket| !sources.contains_key(bucket)))
        {
            let [source, target] =
                [&sources, &targets].map(|side| side.get(bucket).copied().unwrap_or_default());
            if source == target && source[0] == source[1] || source[0] == 0 && !pair.counts_extra {
                found.source_rows += source[0] as u64;
                found.target_rows += target[0] as u64;
            } else {
                found.differing.push(*bucket);
            }
        }
        Ok(found)
    }

    /// The condition that a row of `side` is in a bucket that differs.
    pub fn condition(&self, pair: &TablePair, side: &Side) -> String {
        let list: Vec<_> = self.differing.iter().map(i128::to_string).collect();
        format!("{} IN ({})", bucket(pair, side), list.join(","))
    }
}

async fn digests(
    pair: &TablePair,
    sides: &[Side],
    subset: &Subset,
) -> Result<BTreeMap<i128, Digest>> {
    let mut buckets = BTreeMap::<_, Digest>::new();
    for side in sides {
        // MySQL 9.6 has no MD5 or SHA1. 60 bits stay an integer on every server.
        let hash = format!(
            "CAST(CONV(LEFT(SHA2({}, 256), 15), 16, 10) AS SIGNED)",
            joined(side, 0..pair.columns.len())
        );
        let what = format!("{}, COUNT(*), SUM(IFNULL({hash}, {NO_HASH}))", bucket(pair, side));
        let query =
            format!("{} GROUP BY 1", side.select(&what, subset.condition(pair, side).as_deref()));
        for row in numbers(&side.runner, &query).await? {
            let [Some(bucket), Some(rows), Some(sum)] = row[..] else {
                return Err(Error::fatal("the server gave no checksum; leave out --use-checksums"));
            };
            let digest = buckets.entry(bucket).or_default();
            *digest =
                [digest[0] + rows, digest[1] + if sum < 0 { 0 } else { rows }, digest[2] + sum];
        }
    }
    Ok(buckets)
}

fn bucket(pair: &TablePair, side: &Side) -> String {
    format!(
        "IFNULL(MOD(CRC32({}), {BUCKETS}), 0)",
        joined(side, pair.identifying_columns().into_iter())
    )
}

fn joined(side: &Side, places: impl Iterator<Item = usize>) -> String {
    let texts: Vec<_> = places.map(|at| side.selected[at].checksum_text.as_str()).collect();
    format!("CONCAT({})", texts.join(", ',', "))
}
