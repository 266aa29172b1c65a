//! Byte and record rate limits, for one channel or for all of them.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use datax_job::Rate;
use tokio::time::Instant;

/// A limited batch holds this share of a second's allowance, so that rows flow evenly.
const BATCHES_PER_SECOND: u64 = 10;
/// Time spent reading counts toward the wait, but a long pause earns no burst.
const MAX_CREDIT: Duration = Duration::from_millis(100);

pub struct Throttle {
    rate: Rate,
    paid_until: Mutex<Instant>,
}

impl Throttle {
    pub fn new(rate: Rate) -> Self {
        Self { rate, paid_until: Mutex::new(Instant::now()) }
    }

    /// The most records and counted bytes that one batch should hold.
    pub fn batch_allowance(&self) -> (u64, u64) {
        let allowance =
            |limit: Option<u64>| limit.map_or(u64::MAX, |all| all.div_ceil(BATCHES_PER_SECOND));
        (allowance(self.rate.records), allowance(self.rate.bytes))
    }

    /// Counts a batch against the limits. Returns when it may be handed on, or `None` if there is no limit.
    pub fn reserve(&self, now: Instant, records: u64, bytes: u64) -> Option<Instant> {
        let cost = |amount: u64, limit: Option<u64>| {
            limit.map(|limit| Duration::from_secs_f64(amount as f64 / limit as f64))
        };
        let cost = cost(records, self.rate.records).max(cost(bytes, self.rate.bytes))?;
        let mut paid_until = self.paid_until.lock().unwrap_or_else(PoisonError::into_inner);
        let earliest = now.checked_sub(MAX_CREDIT).unwrap_or(*paid_until);
        *paid_until = earliest.max(*paid_until) + cost;
        Some(*paid_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stricter_limit_holds_and_idling_earns_little() {
        let throttle = Throttle::new(Rate { records: Some(100), bytes: Some(1000) });
        let start = *throttle.paid_until.lock().unwrap();
        let after = |millis| start + Duration::from_millis(millis);
        assert_eq!(throttle.reserve(start, 200, 1000), Some(after(2000)));
        assert_eq!(throttle.reserve(start, 100, 3000), Some(after(5000)));
        assert_eq!(throttle.reserve(after(60_000), 100, 0), Some(after(60_900)));
        assert_eq!(Throttle::new(Rate::default()).reserve(start, 1, 1), None);
    }
}
