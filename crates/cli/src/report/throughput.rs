//! Rows over time, in a bounded number of buckets that widen as a run goes on.

use std::time::Duration;

const FIRST_WIDTH: Duration = Duration::from_millis(250);
const MAX_BUCKETS: usize = 240;

#[derive(Default)]
pub struct Throughput {
    doublings: u32,
    rows: Vec<u64>,
}

impl Throughput {
    pub fn add(&mut self, at: Duration, rows: u64) {
        while self.bucket(at) >= MAX_BUCKETS {
            self.rows = self.rows.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.doublings += 1;
        }
        let bucket = self.bucket(at);
        self.rows.resize(self.rows.len().max(bucket + 1), 0);
        self.rows[bucket] += rows;
    }

    pub fn width(&self) -> Duration {
        FIRST_WIDTH * (1 << self.doublings)
    }

    /// Each bucket's start in seconds, and its rows.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        self.rows
            .iter()
            .enumerate()
            .map(|(index, rows)| (index as f64 * self.width().as_secs_f64(), *rows))
    }

    fn bucket(&self, at: Duration) -> usize {
        at.div_duration_f64(self.width()) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_every_row_in_few_buckets() {
        let mut throughput = Throughput::default();
        (0..100_000).for_each(|second| throughput.add(Duration::from_secs(second), 3));
        assert_eq!(throughput.buckets().map(|(_, rows)| rows).sum::<u64>(), 300_000);
        assert_eq!((throughput.buckets().count(), throughput.width().as_secs()), (196, 512));
    }
}
