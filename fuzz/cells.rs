//! Numbers, dates and JSON messages.

#![no_main]

use paxcast_tables::{Cell, Conventions, JsonRow};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for decimal_comma in [None, Some(true), Some(false)] {
        let (cell, conventions) =
            (Cell::Text(bytes), Conventions { decimal_comma, ..Default::default() });
        assert!(cell.number(&conventions).ok().is_none_or(f64::is_finite));
        let _ = (cell.whole_number(&conventions), cell.time(&conventions));
    }
    let _ = JsonRow::default().read(bytes);
});
