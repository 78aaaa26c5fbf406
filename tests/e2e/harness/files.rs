//! Fixtures, and the outside data that some tests read.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use paxcast_tables::{Cell, Table};
use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/neuralforecast")
}

pub fn model(fixture: &str) -> PathBuf {
    fixtures().join(fixture).join("model")
}

pub fn cases(fixture: &str) -> Vec<Value> {
    let file: Value = serde_json::from_slice(
        &std::fs::read(fixtures().join(fixture).join("cases.json")).unwrap(),
    )
    .unwrap();
    file["cases"].as_array().unwrap().clone()
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// Changes one byte near the end of a file.
pub fn damage(path: &Path) {
    let mut bytes = std::fs::read(path).unwrap();
    let position = bytes.len() - 4;
    bytes[position] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

/// Rewrites a safetensors file's header.
pub fn edit_header(path: &Path, edit: impl FnOnce(&mut Value)) {
    let bytes = std::fs::read(path).unwrap();
    let (length, rest) = bytes.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(usize::from_le_bytes(*length));
    let mut header = serde_json::from_slice(header).unwrap();
    edit(&mut header);
    let header = header.to_string();
    std::fs::write(path, [&header.len().to_le_bytes(), header.as_bytes(), data].concat()).unwrap();
}

pub fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[track_caller]
pub fn assert_close(got: &[f64], expected: &[f64], tolerance: f64) {
    let close = |(got, expected): (&f64, &f64)| {
        (got - expected).abs() <= tolerance * expected.abs().max(1.0)
    };
    assert!(
        got.len() == expected.len() && got.iter().zip(expected).all(close),
        "{got:?} is not {expected:?}"
    );
}

/// A file of the real data beside the checkout, or `None` with a note.
pub fn shared_data(name: &str) -> Option<PathBuf> {
    let path = Some(repository().join("../shared/data").join(name)).filter(|path| path.exists());
    path.or_else(|| {
        super::skip(&format!("../shared/data/{name} is absent"));
        None
    })
}

/// A table's rows as text, by column.
pub fn rows(path: &Path) -> Vec<BTreeMap<String, String>> {
    let (table, mut rows) = (Table::open(path, |_| false).unwrap(), Vec::new());
    let columns: Vec<_> = (0..table.columns.len()).collect();
    let text = |cell: &Cell| cell.text().trim_end_matches(" 00:00:00").to_owned();
    let read = table.scan(&columns, |row| {
        rows.push(table.columns.iter().cloned().zip(row.cells.iter().map(text)).collect());
        ControlFlow::<()>::Continue(())
    });
    read.unwrap();
    rows
}

pub const HEADER: &str = "flight,departure_date,cabin,booking_class,booked_on,seats\n";

pub fn days_after(date: &str, days: i64) -> String {
    (date.parse::<chrono::NaiveDate>().unwrap() + chrono::TimeDelta::days(days)).to_string()
}
