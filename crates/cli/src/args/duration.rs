//! A flag's length of time.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parse = || {
        let length = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours());
        length.ok()?.try_into().ok()
    };
    parse().ok_or("give a number with its unit, such as 90s, 10m, 36h or 2d")
}
