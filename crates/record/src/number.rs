//! Floating-point numbers as the text that Java DataX gets from a database.

use std::fmt::{Display, LowerExp};

/// Passes `use_text` the shortest text that reads back as `number`, or `scale` fixed digits.
#[inline]
pub fn with_text<F, T>(number: F, scale: Option<u8>, use_text: impl FnOnce(&str) -> T) -> T
where
    F: zmij::Float + Copy + Into<f64> + Display + LowerExp,
{
    let size = number.into().abs();
    if let Some(scale) = scale {
        return use_text(&format!("{number:.*}", usize::from(scale)));
    }
    let is_plain =
        size == 0.0 || (1e-15..1e15).contains(&size) || size > 1.0 && size.fract() != 0.0;
    let mut buffer = zmij::Buffer::new();
    match buffer.format(number) {
        _ if !is_plain => use_text(&format!("{number:e}")),
        text if text.as_bytes().contains(&b'e') => use_text(&format!("{number}")),
        text => use_text(text.strip_suffix(".0").unwrap_or(text)),
    }
}
