//! Results on standard output, for people or for programs; everything else on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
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

    pub fn exit_code(&self) -> ExitCode {
        if self.failed.load(Ordering::Relaxed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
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

pub fn or_blank(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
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

/// Writes a table in the format of the path's extension. The file appears only once it is whole.
pub async fn write_table<T>(
    path: &std::path::Path,
    columns: &[(&str, paxcast_tables::Kind)],
    fill: impl AsyncFnOnce(&mut paxcast_tables::Writer<std::fs::File>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let format = paxcast_tables::Format::of(path)?;
    let partial = tempfile::TempPath::try_from_path(path.with_added_extension("partial"))?;
    let file = anyhow::Context::with_context(std::fs::File::create(&partial), || {
        format!("cannot write {}", path.display())
    })?;
    let mut writer = paxcast_tables::Writer::new(format, file, columns)?;
    let result = fill(&mut writer).await?;
    writer.finish()?;
    partial.persist(path)?;
    Ok(result)
}

/// Refuses to write over a file that is being read.
pub fn ensure_distinct(written: &std::path::Path, read: &std::path::Path) -> anyhow::Result<()> {
    let is_same = written.canonicalize().is_ok_and(|a| read.canonicalize().is_ok_and(|b| a == b));
    anyhow::ensure!(!is_same, "writing {} would overwrite the file itself", written.display());
    Ok(())
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn moment(time: Time) -> String {
    time.0.format("%Y-%m-%d %H:%M:%SZ").to_string()
}

/// `1 route`, `40,000 routes`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// A program that draws its own bar from the lines asks for them more often.
static LINE_INTERVAL: std::sync::LazyLock<Duration> = std::sync::LazyLock::new(|| {
    let asked = std::env::var("PAXCAST_PROGRESS_INTERVAL").ok();
    asked.and_then(|text| humantime::parse_duration(&text).ok()).unwrap_or(Duration::from_secs(5))
});

/// A bar on a terminal, and a line every few seconds in a log.
pub struct Progress {
    bar: ProgressBar,
    reported: Instant,
}

impl Progress {
    pub fn new(what: &'static str, total: u64) -> Self {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: ProgressBar::new(total).with_style(style).with_message(what),
            reported: Instant::now(),
        }
    }

    /// For work in several stages, each of which says what it is.
    pub fn staged() -> paxcast_trainer::Progress {
        let current = std::sync::Mutex::new(None::<Self>);
        std::sync::Arc::new(move |what, done, total| {
            let Ok(mut current) = current.lock() else { return };
            current.take_if(|progress| progress.bar.message() != what);
            current.get_or_insert_with(|| Self::new(what, total as u64)).set(done as u64);
        })
    }

    pub fn set(&mut self, done: u64) {
        self.bar.set_position(done);
        if !std::io::stderr().is_terminal() && self.reported.elapsed() > *LINE_INTERVAL {
            self.reported = Instant::now();
            note(format!("{} {done}/{}", self.bar.message(), self.bar.length().unwrap_or(0)));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
