//! The SQL schema.

use sqlx::migrate::Migrator;

/// The Postgres schema that holds all of paxcast's tables.
pub const SCHEMA: &str = "paxcast";

/// Applies what is missing under a lock, and refuses a database that is newer than this build.
pub fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!("./sql");
    migrator.create_schema(SCHEMA);
    migrator
}
