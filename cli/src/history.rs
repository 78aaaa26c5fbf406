//! Reads the series that `predict` is given.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use paxcast_registry::http::parse_json;
use paxcast_tables::{Cell, Conventions, Table, normalise};
use serde::Deserialize;

const VALUE_COLUMNS: &[&str] = &["y", "history", "bookings", "seats", "value"];
const TIME_COLUMNS: &[&str] = &["ds", "date"];
const MAX_BYTES: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    #[serde(alias = "y")]
    pub history: Vec<f32>,
    #[serde(alias = "futr_exog")]
    pub exogenous: Option<BTreeMap<String, Vec<f32>>>,
    pub available_mask: Option<Vec<f32>>,
}

/// A JSON list or object, bare numbers, or a table.
pub fn read(path: &Path) -> Result<History> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(if path == "-" { "/dev/stdin".as_ref() } else { path })?;
    std::io::Read::read_to_end(&mut std::io::Read::take(file, MAX_BYTES + 1), &mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "the file is larger than {} MiB", MAX_BYTES >> 20);
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}').trim();
    let history = match text.chars().next() {
        Some('{') => return Ok(parse_json(text.as_bytes())?),
        Some('[') => parse_json(text.as_bytes())?,
        _ => match bare_numbers(text)? {
            Some(numbers) => numbers,
            None => {
                // A table is read more than once, which a pipe does not allow.
                let copy = tempfile::NamedTempFile::new()?;
                std::fs::write(&copy, &bytes)?;
                return table(copy.path());
            }
        },
    };
    Ok(History { history, ..History::default() })
}

/// One number on each line, or one line of them. `None` if the text has a header.
fn bare_numbers(text: &str) -> Result<Option<Vec<f32>>> {
    let lines: Vec<_> =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).collect();
    let fields: Vec<_> = match lines[..] {
        [line] => match [';', ',', '\t'].into_iter().find(|&mark| line.contains(mark)) {
            // An empty field within the line is an error, as the days before it would shift.
            Some(mark) => line.trim_end_matches([mark, ' ']).split(mark).collect(),
            None => line.split_whitespace().collect(),
        },
        _ => lines,
    };
    let cells = fields.iter().map(|field| Cell::Text(field.trim().as_bytes()));
    let number = |(index, cell): (usize, Cell)| {
        let number = cell.number(&Conventions::default()).map(|number| number as f32);
        number.map_err(|cause| anyhow!("value {}: {cell} {cause}", index + 1))
    };
    let mut numbers = cells.enumerate().map(number).peekable();
    if numbers.peek().is_some_and(Result::is_err) {
        Ok(None)
    } else {
        numbers.collect::<Result<_>>().map(Some)
    }
}

/// Rows after the last value hold the exogenous columns' future.
fn table(path: &Path) -> Result<History> {
    let known = [VALUE_COLUMNS, TIME_COLUMNS, &["uniqueid"]].concat();
    let table = Table::open(path, |name| known.contains(&name))?;
    let columns: Vec<_> = (0..table.columns.len()).collect();
    let target = table.find(VALUE_COLUMNS)?.with_context(|| {
        format!(
            "the file has no column called y or bookings; its columns are {}",
            table.columns.join(", ")
        )
    })?;
    let (time, id) = (table.find(TIME_COLUMNS)?, table.find(&["unique_id"])?);
    let numeric: Vec<_> =
        columns.iter().copied().filter(|&c| Some(c) != time && Some(c) != id).collect();
    let conventions = table.settle(Conventions::default(), time.as_slice(), &numeric)?;

    let (mut rows, mut series) = (Vec::new(), None);
    let mut read_row = |row: paxcast_tables::Row| {
        let at = |column: usize, cause| {
            anyhow!("line {}: {} {} {cause}", row.line, table.columns[column], row.cells[column])
        };
        ensure!(
            row.ragged.is_none(),
            "line {} does not have the header's {} fields",
            row.line,
            columns.len()
        );
        let name = id.map(|column| row.cells[column].text().into_owned());
        ensure!(
            *series.get_or_insert(name.clone()) == name,
            "line {}: the file holds more than one unique_id",
            row.line
        );
        // Curves are often numbered instead of dated.
        let when = time.map(|column| {
            let (cell, seconds) =
                (row.cells[column], |t: chrono::NaiveDateTime| t.and_utc().timestamp());
            cell.time(&conventions)
                .map(seconds)
                .or_else(|e| cell.whole_number(&conventions).map_err(|_| at(column, e)))
        });
        let values: Vec<_> =
            row.cells.iter().map(|cell| cell.number(&conventions).map(|n| n as f32)).collect();
        if let (Err(cause), false) = (values[target], row.cells[target].is_missing()) {
            return Err(at(target, cause));
        }
        rows.push((when.transpose()?, row.line, values));
        Ok(())
    };
    if let Some(error) = table.scan(&columns, |row| {
        read_row(row).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })? {
        return Err(error);
    }
    rows.sort_by_key(|(when, ..)| *when);
    if let Some([a, b]) = rows.array_windows().find(|[a, b]| a.0.is_some() && a.0 == b.0) {
        bail!("lines {} and {} have the same date", a.1, b.1);
    }
    let steps = rows.array_windows().filter_map(|[a, b]| Some((b.0?.abs_diff(a.0?), a.1, b.1)));
    // Months differ in length, but not by half.
    let longest = steps.clone().min().map_or(0, |(step, ..)| step.saturating_add(step / 2));
    if let Some((_, a, b)) = steps.clone().find(|(step, ..)| *step > longest) {
        bail!(
            "a date is missing between lines {a} and {b}; give it a row, with 0 if it had no bookings"
        );
    }
    let column = |column: usize| {
        rows.iter().map_while(|(.., values)| values[column].ok()).collect::<Vec<_>>()
    };
    let mut result = History { history: column(target), ..History::default() };
    let future = &rows[result.history.len()..];
    for &other in numeric.iter().filter(|&&other| other != target) {
        match &table.columns[other] {
            name if normalise(name) == "availablemask" => {
                result.available_mask =
                    Some(column(other).into_iter().take(result.history.len()).collect());
            }
            name => {
                _ = result.exogenous.get_or_insert_default().insert(name.clone(), column(other))
            }
        }
    }
    let has_future =
        result.exogenous.iter().flatten().any(|(_, values)| values.len() == rows.len());
    if let Some((_, line, _)) =
        future.first().filter(|_| !has_future || future.iter().any(|r| r.2[target].is_ok()))
    {
        bail!("line {line}: {} is missing or not finite", table.columns[target]);
    }
    Ok(result)
}
