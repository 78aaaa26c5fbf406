//! Imports of booking records, and the curves and profiles that they give.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Date, DateRange, Digest, Flight, Key, Time};

word_enum! {
    /// What a file's rows are.
    ImportKind {
        /// Bookings and cancellations.
        Events,
        /// Bookings on hand on a date.
        Snapshots,
        /// Dates on which flights operate.
        Schedule,
    }
}

word_enum! {
    /// What to do where a file without event ids covers what is already stored.
    Overlap {
        /// Hide the stored rows of the file's keys within the file's dates.
        Replace,
        /// Count both.
        Add,
    }
}

word_enum! { DateOrder { DayFirst, MonthFirst } }

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// The file's name, for the record.
    pub name: Option<String>,
    /// By default, what the mapping or the columns say.
    pub kind: Option<ImportKind>,
    /// The text of a mapping file.
    pub mapping: Option<String>,
    /// Keeps only the rows with `field=value,value` or `field=FROM..TO`. May be repeated.
    #[serde(default, rename = "where")]
    pub conditions: Vec<String>,
    /// For dates such as 05/01/2027, where the file cannot settle it.
    pub date_order: Option<DateOrder>,
    /// Without it, an overlap is refused.
    pub overlap: Option<Overlap>,
    /// Sets bad rows aside instead of stopping.
    #[serde(default)]
    pub skip_bad_rows: bool,
    /// Records the file's hash without storing its bytes.
    #[serde(default)]
    pub hash_only: bool,
    /// Reports what was understood and stores nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// For CSV that Postgres wrote, an `ImportSource` as JSON.
    pub source: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Import {
    /// Imports and withdrawals share one sequence; its last number is the state of the bookings.
    pub import: i64,
    pub kind: ImportKind,
    pub name: String,
    /// The file's digest.
    pub dataset: Digest,
    pub rows: i64,
    /// Of those, the rows whose event id was already known. They count once.
    pub repeats: i64,
    pub rejected: i64,
    /// The rejected rows, as CSV.
    pub rejects: Option<Digest>,
    pub departures: DateRange,
    pub booked: DateRange,
    pub replaces: bool,
    pub imported_by: String,
    pub imported_at: Time,
    /// The number of the withdrawal, if there was one.
    pub withdrawn: Option<i64>,
    /// Null for a file.
    #[cfg_attr(feature = "sqlx", sqlx(json(nullable)))]
    pub source: Option<crate::ImportSource>,
    /// Equal for the imports that carry on from one another.
    pub feed: Option<String>,
}

impl Import {
    /// Its name, with any offsets or query.
    pub fn origin(&self) -> String {
        self.source.as_ref().map_or(self.name.clone(), |source| format!("{}: {source}", self.name))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ImportReply {
    /// False for a dry run, and for a file that was imported before.
    pub created: bool,
    #[serde(flatten)]
    pub import: Import,
    /// Null for a file that was imported before.
    pub reading: Option<Reading>,
}

/// What was understood of a file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reading {
    /// Where each field came from.
    pub fields: BTreeMap<String, String>,
    pub unused_columns: Vec<String>,
    pub date_order: Option<DateOrder>,
    pub flights: usize,
    /// Rows that `where` left out.
    pub filtered: u64,
    /// Stored rows within the file's keys and dates.
    pub overlapping: u64,
    /// The first rows, as they were read.
    pub sample: Vec<String>,
    /// The first bad rows.
    pub bad_rows: Vec<BadRow>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BadRow {
    pub line: u64,
    pub cause: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reason {
    pub reason: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BookingsSummary {
    pub state: i64,
    /// The last `booked_on`, which is the default as-of date. Null if nothing is stored.
    #[schema(value_type = Option<String>, format = Date)]
    pub as_of: Option<Date>,
    pub flights: Vec<Flight>,
}

/// Which bookings to look at.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Vantage {
    /// By default, the last `booked_on`.
    #[param(value_type = Option<String>, format = Date)]
    pub as_of: Option<Date>,
    /// By default, the current state.
    pub state: Option<i64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    pub state: Option<i64>,
    #[serde(default)]
    pub departures: DateRange,
    #[serde(default)]
    pub fares: bool,
}

/// A departure's curve, or a key's profile. The lists run towards the day of departure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Curve {
    pub key: Key,
    #[schema(value_type = String, format = Date)]
    pub as_of: Date,
    pub state: i64,
    /// Null for a profile.
    #[schema(value_type = Option<String>, format = Date)]
    pub departure: Option<Date>,
    /// How many departures the figures are the mean of.
    pub departures: usize,
    pub days_before: Vec<i32>,
    /// Net bookings on each day.
    pub bookings: Vec<f32>,
    pub cumulative: Vec<f32>,
}
