//! Substitution, and the lenient JSON that follows it.
#![no_main]

use datax_job::{Diagnostics, Json, Variables};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (definition, text) = input.split_once('|').unwrap_or(("a=1", input));
    let problems = Diagnostics::default();
    let mut variables = Variables::default();
    assert_eq!(variables.substitute(text, &problems).as_deref(), Some(text));
    variables.define(&format!("-D{definition}"));
    let problems = Diagnostics::default();
    assert!(
        Json::from_file(text.as_bytes(), &variables, &problems).is_some() || problems.has_errors()
    );
});
