//! Table lists and ranges.
#![no_main]

libfuzzer_sys::fuzz_target!(|entry: &str| {
    if let Ok(tables) = datax_job::expand_tables(entry, 100) {
        assert!(tables.len() <= 100 && tables.iter().all(|name| !name.is_empty()));
    }
});
