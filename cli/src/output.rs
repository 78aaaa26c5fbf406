//! Results on standard output, for people or for programs; everything else on standard error.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use comfy_table::{Table, presets};
use paxcast_api::prose::or_blank;
use paxcast_api::{ErrorBody, Problem, Time, problem};
use serde::Serialize;

pub struct Output {
    pub json: bool,
    is_silent: bool,
    failed: AtomicBool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, is_silent: false, failed: AtomicBool::new(false) }
    }

    pub fn silent() -> Self {
        Self { is_silent: true, ..Self::new(false) }
    }

    /// Prints a command's one result.
    pub fn show<T: Serialize + ?Sized>(&self, value: &T, text: impl FnOnce(&T) -> String) {
        if self.is_silent {
            return;
        }
        let text = if self.json {
            serde_json::to_string_pretty(value).unwrap_or_default()
        } else {
            text(value)
        };
        // A reader such as `head` may have gone; any other failure loses the result.
        if let Err(error) = writeln!(std::io::stdout().lock(), "{text}")
            && error.kind() != std::io::ErrorKind::BrokenPipe
        {
            self.fail();
            note(format!("error: cannot write the result: {error}"));
        }
    }

    /// Prints a list as a table, or `empty` if there is nothing in it.
    pub fn list<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        empty: &str,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) {
        self.show(items, |items| {
            if items.is_empty() { empty.into() } else { table(header, items.iter().map(row)) }
        });
    }

    /// Tells people what is happening, ahead of the result.
    pub fn narrate(&self, text: &str) {
        if self.json { note(text) } else { self.show(text, str::to_owned) }
    }

    /// Makes the command exit non-zero, because a part of it failed.
    pub fn fail(&self) {
        self.failed.store(true, Ordering::Relaxed);
    }

    pub fn error(&self, error: &anyhow::Error) {
        self.fail();
        note(format!("error: {error:#}"));
        if self.json {
            self.error_document(as_problem(error));
        }
    }

    pub fn error_document(&self, error: Problem) {
        self.show(&ErrorBody { error }, |_| String::new());
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// The whole chain of causes, under the code of the server's refusal if there is one.
pub fn as_problem(error: &anyhow::Error) -> Problem {
    let cause = error.downcast_ref().cloned().unwrap_or_else(|| problem!(Invalid, ""));
    Problem { message: format!("{error:#}"), ..cause }
}

pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr().lock(), "{}", printable(&text.to_string()));
}

/// File names and other people's text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { '\u{fffd}' } else { c }).collect()
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    wide_table(header.map(str::to_uppercase).into(), rows.into_iter().map(Vec::from))
}

/// A table of any number of columns, with no header if that is empty.
pub fn wide_table(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    if !header.is_empty() {
        table.set_header(header);
    }
    table.load_style(presets::NOTHING);
    table.add_rows(
        rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()),
    );
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Labelled values, without those that are empty.
pub fn details<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    wide_table(Vec::new(), rows.map(|(label, value)| vec![label.into(), value]))
}

/// A figure with a fixed number of decimals, right-aligned, or blank.
pub fn figure(value: Option<impl Into<f64>>, decimals: usize) -> String {
    or_blank(value.map(|value| format!("{:8.decimals$}", value.into())))
}

pub const SCORE_COLUMNS: [&str; 5] = ["  WAPE %", "    RMSE", "  BIAS %", " COVER %", " PINBALL"];

pub fn score_cells(scores: &paxcast_api::Scores) -> [String; 5] {
    [
        figure(scores.wape, 1),
        figure(scores.rmse, 3),
        figure(scores.bias, 1),
        figure(scores.coverage, 1),
        figure(scores.pinball, 3),
    ]
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn moment(time: Time) -> String {
    time.0.format("%Y-%m-%d %H:%M:%SZ").to_string()
}
