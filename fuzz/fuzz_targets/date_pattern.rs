//! Java date patterns, and time zone names.
#![no_main]

use datax_record::{DatePattern, DateTime, Formats, parse_zone};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (pattern, text) = input.split_once('|').unwrap_or(("yyyy-MM-dd HH:mm:ss.SX", input));
    let zone = parse_zone(text).unwrap_or(Formats::DEFAULT_ZONE);
    if let Ok(pattern) = DatePattern::new(pattern) {
        let at = pattern.parse(text, &zone).unwrap_or(DateTime::default());
        assert!(at.is_zero() || at.to_civil().is_some());
        pattern.format(at, &zone);
    }
});
