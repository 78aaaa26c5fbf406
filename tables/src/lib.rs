//! Reads tables as people save them: CSV, gzipped or not, and Parquet. Writes both.

mod cell;
mod dates;
mod json;
mod numbers;
mod read;
mod write;

pub use cell::{Cell, Conventions, Unreadable};
pub use json::JsonRow;
pub use read::{Row, Table, find_column, normalise};
pub use write::{Field, Format, Kind, Writer};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("{0}")]
    Layout(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
