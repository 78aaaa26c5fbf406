//! Fixtures, and the outside data that some tests read.

use std::path::{Path, PathBuf};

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
