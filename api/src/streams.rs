//! Bookings that come from Kafka or from another database.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Digest, Time};

/// Where an import's rows came from, if not from a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum ImportSource {
    Kafka {
        cluster: String,
        group: String,
        offsets: Vec<OffsetRange>,
    },
    /// The database is named without its user and password.
    Postgres {
        database: String,
        query: String,
        cursor: Option<Cursor>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OffsetRange {
    pub topic: String,
    pub partition: i32,
    pub first: i64,
    pub last: i64,
}

/// The rows whose column lies above `after`, up to and including `through`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cursor {
    pub column: String,
    pub after: Option<String>,
    pub through: String,
    /// How many rows the source had in all, by which late ones are noticed.
    pub rows: i64,
}

impl ImportSource {
    /// Equal for the imports that carry on from one another.
    pub fn feed(&self, conditions: &[String]) -> String {
        match self {
            Self::Kafka { cluster, group, .. } => {
                format!("kafka:{}", Digest::of_json(&(cluster, group)).hex())
            }
            Self::Postgres { database, query, cursor } => {
                let column = cursor.as_ref().map(|cursor| &cursor.column);
                format!(
                    "postgres:{}",
                    Digest::of_json(&(database, query, column, conditions)).hex()
                )
            }
        }
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        if let Self::Postgres { cursor, .. } = self { cursor.as_ref() } else { None }
    }
}

impl OffsetRange {
    /// Widens the range of the same partition to hold this one, or else adds it.
    pub fn merge_into(self, ranges: &mut Vec<Self>) {
        match ranges
            .iter_mut()
            .find(|range| (range.partition, &range.topic) == (self.partition, &self.topic))
        {
            Some(range) => {
                (range.first, range.last) = (range.first.min(self.first), range.last.max(self.last))
            }
            None => ranges.push(self),
        }
    }
}

impl Display for ImportSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kafka { offsets, .. } => {
                let range = |OffsetRange { topic, partition, first, last }: &OffsetRange| {
                    format!("{topic}[{partition}] {first}..{last}")
                };
                f.write_str(&offsets.iter().map(range).collect::<Vec<_>>().join(", "))
            }
            Self::Postgres { query, cursor: None, .. } => f.write_str(query),
            Self::Postgres {
                query, cursor: Some(Cursor { column, after, through, .. }), ..
            } => {
                let after =
                    after.as_ref().map(|after| format!(" after {after} and")).unwrap_or_default();
                write!(f, "{query}, with {column}{after} up to {through}")
            }
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportFilter {
    /// Only this feed's imports that have not been withdrawn.
    pub feed: Option<String>,
}

/// Who consumes, and how.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub cluster: String,
    pub group: String,
    /// The text of a mapping file.
    pub mapping: Option<String>,
    pub conditions: Vec<String>,
    /// Earlier messages are passed over.
    pub from: Option<Time>,
}

/// Messages that are stored in one transaction with their offsets. It travels in postcard's form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamBatch {
    pub subscription: Subscription,
    pub segments: Vec<Segment>,
    pub positions: Vec<Position>,
}

/// Messages of one partition in order, with none left out between them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub topic: String,
    pub partition: i32,
    /// Each one's offset and size.
    pub messages: Vec<(i64, u32)>,
    #[serde(with = "serde_bytes")]
    pub payloads: Vec<u8>,
}

/// How far a consumer has come once its batch is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub topic: String,
    pub partition: i32,
    pub next: i64,
    /// The offset after the partition's last message.
    pub end: i64,
}

impl StreamBatch {
    pub const MAX_BYTES: usize = 256 << 20;
}

impl Segment {
    pub fn push(&mut self, offset: i64, payload: &[u8]) {
        self.messages.push((offset, payload.len() as u32));
        self.payloads.extend_from_slice(payload);
    }

    /// Offsets and payloads, as far as the sizes fit the bytes.
    pub fn iter(&self) -> impl Iterator<Item = (i64, &[u8])> {
        let mut rest = &self.payloads[..];
        self.messages
            .iter()
            .map_while(move |&(offset, size)| Some((offset, rest.split_off(..size as usize)?)))
    }
}

/// What became of some messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Consumed {
    pub stored: u64,
    /// They had been stored before, by this group or another.
    pub known: u64,
    /// `where` left them out.
    pub filtered: u64,
    pub rejected: u64,
}

impl std::ops::AddAssign for Consumed {
    fn add_assign(&mut self, other: Self) {
        self.stored += other.stored;
        self.known += other.known;
        self.filtered += other.filtered;
        self.rejected += other.rejected;
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StreamFilter {
    pub group: Option<String>,
    pub topic: Option<String>,
}

/// One group's place in one partition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Stream {
    pub cluster: String,
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub next: i64,
    /// Messages that were waiting when the consumer was last heard from.
    pub lag: i64,
    pub rejects: i64,
    pub seen_at: Time,
}

/// A message that could not be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reject {
    pub id: i64,
    pub group: String,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub reason: String,
    /// Its first 4 KiB, as text. All of it is kept.
    pub payload: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// The text of a mapping file.
    pub mapping: Option<String>,
    /// Gives up on the messages that still cannot be read, on the record.
    pub discard: bool,
}
