//! Which imports lie behind a dataset, a run or a file.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use futures::TryStreamExt;
use futures::stream::BoxStream;
use paxcast_api::{DatasetUse, DateRange, Digest, Flight, Import, ImportSource};
use sqlx::{FromRow, PgConnection, Result, query_as};

use crate::db::select_imports;

#[derive(FromRow)]
struct Step {
    origin: i64,
    #[sqlx(flatten)]
    import: Import,
}

/// Shows a stream's batches of one day as one import, with all of their rows and offsets.
async fn merged(mut steps: BoxStream<'_, Result<Step>>) -> Result<Vec<Import>> {
    let (mut imports, union) = (BTreeMap::new(), |a: DateRange, b: DateRange| DateRange {
        first: a.first.min(b.first),
        last: a.last.max(b.last),
    });
    while let Some(Step { origin, import }) = steps.try_next().await? {
        match imports.entry((origin, import.withdrawn)) {
            Entry::Vacant(place) => _ = place.insert(import),
            Entry::Occupied(first) => {
                let first = first.into_mut();
                (first.rows, first.rejected) =
                    (first.rows + import.rows, first.rejected + import.rejected);
                (first.departures, first.booked) = (
                    union(first.departures, import.departures),
                    union(first.booked, import.booked),
                );
                if let (
                    Some(ImportSource::Kafka { offsets, .. }),
                    Some(ImportSource::Kafka { offsets: more, .. }),
                ) = (&mut first.source, import.source)
                {
                    more.into_iter().for_each(|range| range.merge_into(offsets));
                }
            }
        }
    }
    Ok(imports.into_values().collect())
}

pub async fn of_datasets(db: &mut PgConnection, datasets: &[DatasetUse]) -> Result<Vec<Import>> {
    let numbers: Vec<_> = datasets.iter().flat_map(|used| &used.imports).collect();
    let files: Vec<_> = datasets.iter().map(|used| used.digest).collect();
    let sql =
        select_imports!("(origin = ANY($1) AND import <= $3) OR dataset = ANY($2) ORDER BY import");
    merged(query_as(sql).bind(&numbers).bind(files).bind(numbers.iter().max()).fetch(db)).await
}

/// Those that count for a flight in one state of the bookings.
pub async fn of_flight(db: &mut PgConnection, flight: Flight, state: i64) -> Result<Vec<Import>> {
    let sql = select_imports!(
        "import <= $1 AND coalesce(withdrawal > $1, true) AND $2 = ANY(flights) ORDER BY import"
    );
    merged(query_as(sql).bind(state).bind(flight).fetch(db)).await
}

pub async fn of_file(db: &mut PgConnection, file: Digest) -> Result<Vec<Import>> {
    query_as(select_imports!("dataset = $1 ORDER BY import")).bind(file).fetch_all(db).await
}
