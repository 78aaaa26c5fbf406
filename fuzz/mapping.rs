//! Mapping files and `--where`.

#![no_main]

use paxcast_bookings::{Filter, Mapping};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let lines: Vec<_> = text.lines().map(String::from).collect();
    let _ = Filter::parse(&lines);
    let _ = Mapping::parse(text).unwrap_or_default().apply(&lines, "file");
});
