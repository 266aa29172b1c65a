//! Masks, which hide a column's values in a staging copy.
//!
//! A [`Kind`] is what the user asks for, and a [`Mask`] is that fitted to one column. The source
//! gives [`Mask::input`], and [`TableMasks::apply`] does the rest here, so that no server sees the [`Key`].
//! Targets keep masked values, so the same input and key must give the same output in every release.

mod dates;
mod digits;
mod key;
mod mask;
mod names;
mod table;

pub use key::Key;
pub use mask::{Kind, Mask};
pub use table::TableMasks;
