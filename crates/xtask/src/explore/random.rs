//! Choices drawn from a seed.

pub use fastrand::Rng;

/// The generator of one numbered part, which does not depend on what the other parts draw.
pub fn derive(seed: u64, number: usize) -> Rng {
    let base = Rng::with_seed(seed).u64(..);
    Rng::with_seed(Rng::with_seed(base ^ number as u64).u64(..))
}

pub trait Choose {
    fn percent(&mut self, chance: u32) -> bool;
    /// `items` must not be empty.
    fn pick<T: Clone>(&mut self, items: &[T]) -> T;
    /// One of the words of `list`.
    fn word(&mut self, list: &'static str) -> &'static str {
        self.pick(&list.split_whitespace().collect::<Vec<_>>())
    }
}

impl Choose for Rng {
    fn percent(&mut self, chance: u32) -> bool {
        self.u32(..100) < chance
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.usize(..items.len())].clone()
    }
}
