//! A whole file: its encoding, separator, title and header.

#![no_main]

use std::ops::ControlFlow;

use paxcast_tables::{Conventions, Table};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(table) = Table::open(file.path(), |name| name.len() < 3) {
        let columns = Vec::from_iter(0..table.columns.len());
        let _ = table.settle(Conventions::default(), &columns, &columns);
        let _ = table.scan(&columns, |row| {
            assert_eq!(row.cells.len(), columns.len());
            ControlFlow::<()>::Continue(())
        });
    }
});
