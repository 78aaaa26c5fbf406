//! The pattern that reads a scope from a folder's path.

#![no_main]

#[allow(dead_code)]
#[path = "../cli/src/upload/pattern.rs"]
mod pattern;

libfuzzer_sys::fuzz_target!(|input: (&str, &str)| {
    if let Ok(pattern) = pattern::Pattern::new(&format!("{}{{flight}}", input.0), None) {
        let _ = pattern.scope(input.1);
    }
});
