//! Which imports lie behind a dataset, a run or a file.

use paxcast_api::{DatasetUse, Digest, Flight, Import};
use sqlx::{PgConnection, Result, query_as};

use crate::db::select_imports;

pub async fn of_datasets(db: &mut PgConnection, datasets: &[DatasetUse]) -> Result<Vec<Import>> {
    let numbers: Vec<_> = datasets.iter().flat_map(|used| &used.imports).collect();
    let files: Vec<_> = datasets.iter().map(|used| used.digest).collect();
    query_as(select_imports!("import = ANY($1) OR dataset = ANY($2) ORDER BY import"))
        .bind(numbers)
        .bind(files)
        .fetch_all(db)
        .await
}

/// Those that count for a flight in one state of the bookings.
pub async fn of_flight(db: &mut PgConnection, flight: Flight, state: i64) -> Result<Vec<Import>> {
    let sql = select_imports!(
        "import <= $1 AND coalesce(withdrawal > $1, true) AND $2 = ANY(flights) ORDER BY import"
    );
    query_as(sql).bind(state).bind(flight).fetch_all(db).await
}

pub async fn of_file(db: &mut PgConnection, file: Digest) -> Result<Vec<Import>> {
    query_as(select_imports!("dataset = $1 ORDER BY import")).bind(file).fetch_all(db).await
}
