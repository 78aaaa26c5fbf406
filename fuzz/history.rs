//! The series that `predict` reads from a file.

#![no_main]

#[path = "../cli/src/history.rs"]
mod history;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let _ = history::read(file.path());
});
