//! A Prophet-style model for each group of a long table. It needs no database.

mod frequency;
mod holidays;
mod read;
mod series;

pub use frequency::Frequency;
pub use holidays::read_holidays;
pub use read::{Columns, Groups, read};
pub use series::{Aggregate, Job, Outcome, Series};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Table(#[from] paxcast_tables::Error),
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The column with one of these names, of which the first is the usual one.
fn column(table: &paxcast_tables::Table, names: &[&str]) -> Result<usize> {
    let missing = || {
        Error::Invalid(format!(
            "the file has no column {}; its columns are {}",
            names[0],
            table.columns.join(", ")
        ))
    };
    table.find(names)?.ok_or_else(missing)
}

pub fn moment(seconds: i64) -> chrono::NaiveDateTime {
    chrono::DateTime::from_timestamp(seconds, 0).unwrap_or_default().naive_utc()
}
