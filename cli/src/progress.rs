//! How far a long command has come.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::output::note;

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
