//! How much a task reads with one query, if it reads in turns. It holds a turn's rows in memory, so
//! that a slow writer keeps neither the connection nor a table's lock from others.

use std::time::Duration;

const NEAR_BYTES: usize = 1 << 20;
/// A turn grows by [`NEAR_BYTES`] for each such wait for its first row, or a far source would stand idle.
const LATENCY_STEP: Duration = Duration::from_millis(4);
const MAX_STEPS: u128 = 6;
const FIRST_ROWS: usize = 1000;
const MAX_GROWTH: usize = 8;

pub struct TurnSize {
    rows: usize,
    shortest_latency: Option<Duration>,
}

impl Default for TurnSize {
    fn default() -> Self {
        Self { rows: FIRST_ROWS, shortest_latency: None }
    }
}

impl TurnSize {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adjusts the size after a full turn of that many `bytes`, whose first row has come after this
    /// `latency`.
    pub fn adjust(&mut self, bytes: usize, latency: Duration) {
        let latency =
            *self.shortest_latency.insert(self.shortest_latency.unwrap_or(latency).min(latency));
        let wanted = NEAR_BYTES
            * (latency.as_millis() / LATENCY_STEP.as_millis()).clamp(1, MAX_STEPS) as usize;
        self.rows = (self.rows * wanted / bytes.max(1)).clamp(1, MAX_GROWTH * self.rows);
    }
}
