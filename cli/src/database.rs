//! Reads a query's rows from another Postgres, which it never writes to.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use paxcast_api::client::Client;
use paxcast_api::{Cursor, ImportFilter, ImportSource};
use sqlx::postgres::PgConnectOptions;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, Executor, PgConnection, SqlSafeStr,
    Statement, TypeInfo, query_as, query_scalar,
};

pub struct Database {
    options: PgConnectOptions,
    /// Without the user and the password, so that it may be shown and recorded.
    pub name: String,
}

pub struct Request<'a> {
    pub query: &'a str,
    pub cursor: Option<&'a str>,
    /// Reads from the start, whatever has been read before.
    pub is_fresh: bool,
    /// Goes on although rows that were read before have gone.
    pub allows_loss: bool,
    pub time_zone: Option<&'a str>,
    pub conditions: &'a [String],
}

/// The rows as CSV, in a file that has no name and goes with this value.
pub struct Extract {
    file: std::fs::File,
    pub source: ImportSource,
}

impl Extract {
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file)).into()
    }
}

impl Database {
    /// `None` for what is not a URL.
    pub fn at(text: &str) -> Option<Result<Self>> {
        let (scheme, _) = text.split_once("://")?;
        let is_postgres = ["postgres", "postgresql"].contains(&&*scheme.to_lowercase());
        // No error may quote the URL.
        let options = text
            .parse::<PgConnectOptions>()
            .ok()
            .filter(|_| is_postgres && text.matches('@').count() <= 1 && !text.contains('#'));
        let options =
            options.filter(|options| !options.get_database().unwrap_or_default().contains('@'));
        let database = options.map(|options| {
            let host = options
                .get_socket()
                .map_or(options.get_host().into(), |folder| folder.display().to_string());
            let name = format!(
                "postgres://{host}:{}/{}",
                options.get_port(),
                options.get_database().unwrap_or(options.get_username())
            );
            Self { options, name }
        });
        Some(database.ok_or_else(|| anyhow!("the URL must be like postgres://user@host/database, with any special characters percent-encoded")))
    }

    /// `None` if there are no new rows.
    pub async fn extract(&self, client: &Client, request: Request<'_>) -> Result<Option<Extract>> {
        let options =
            self.options.clone().application_name("paxcast import").disable_statement_logging();
        let mut db = options.connect().await.context("cannot connect")?;
        // One snapshot serves the cursor's bounds and the rows.
        let mut tx = db.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?;
        let query = request.query.trim().trim_end_matches(';');
        let mut rows = format!("SELECT * FROM ({query}\n) AS source");
        // A prepared statement cannot be several, so the query cannot end the transaction.
        let prepared =
            tx.prepare(AssertSqlSafe(&*rows).into_sql_str()).await.context("the query failed")?;
        // The driver overrides the database's own zone with UTC, in which a flight may leave on another day.
        let zoned =
            prepared.columns().iter().find(|column| column.type_info().name() == "TIMESTAMPTZ");
        if let (Some(column), None) = (zoned, request.time_zone) {
            bail!(
                "{} is a timestamptz, whose date depends on the zone; pass --time-zone, such as Europe/Lisbon",
                column.name()
            );
        }
        let zone = sqlx::query("SELECT set_config('TimeZone', $1, true)")
            .bind(request.time_zone.unwrap_or("UTC"));
        zone.execute(&mut *tx).await?;
        let source = |cursor| ImportSource::Postgres {
            database: self.name.clone(),
            query: query.into(),
            cursor,
        };

        let mut cursor = request.cursor.map(|column| Cursor {
            column: column.into(),
            after: None,
            through: String::new(),
            rows: 0,
        });
        if let Some(new) = &mut cursor {
            let feed =
                ImportFilter { feed: Some(source(Some(new.clone())).feed(request.conditions)) };
            let last = client
                .imports(&feed, Some(1))
                .await?
                .pop()
                .and_then(|import| import.source)
                .filter(|_| !request.is_fresh);
            let Some(condition) = advance(
                &mut tx,
                &rows,
                new,
                last.as_ref().and_then(ImportSource::cursor),
                request.allows_loss,
            )
            .await?
            else {
                return Ok(None);
            };
            rows = format!("{rows} WHERE {condition}");
        }

        let mut file = BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
        let mut lines =
            tx.copy_out_raw(&format!("COPY ({rows}) TO STDOUT (FORMAT csv, HEADER)")).await?;
        while let Some(line) = lines.try_next().await.context("the query failed")? {
            file.write_all(&line).context("cannot write to TMPDIR")?;
        }
        drop(lines);
        tx.rollback().await?;
        db.close().await?;
        Ok(Some(Extract { file: file.into_inner()?, source: source(cursor) }))
    }
}

/// Fills in the new cursor, and gives the condition that selects its rows, if there are any.
async fn advance(
    db: &mut PgConnection,
    rows: &str,
    new: &mut Cursor,
    last: Option<&Cursor>,
    allows_loss: bool,
) -> Result<Option<String>> {
    let column: String =
        query_scalar("SELECT quote_ident($1)").bind(&new.column).fetch_one(&mut *db).await?;
    new.after = last.map(|last| last.through.clone());
    let after: Option<String> =
        query_scalar("SELECT quote_literal($1::text)").bind(&new.after).fetch_one(&mut *db).await?;
    let condition = after.map_or("true".into(), |after| format!("{column} > {after}"));
    let sql = format!(
        "SELECT max({column})::text, count(*), count({column}), count(*) FILTER (WHERE {condition}) FROM ({rows}) AS counted"
    );
    let (through, all, known, fresh): (Option<String>, i64, i64, i64) =
        query_as(AssertSqlSafe(sql))
            .fetch_one(db)
            .await
            .with_context(|| format!("cannot use {column} as the cursor"))?;
    ensure!(
        all == known,
        "{} rows have no {column}, so a cursor would never reach them",
        all - known
    );
    if let Some(Cursor { through, rows, .. }) = last {
        ensure!(
            all - fresh <= *rows,
            "{} rows have appeared with {column} at or below {through}, which the last import had passed. Nothing was \
             imported: --replace reads everything again, and a column that only ever rises avoids this",
            all - fresh - rows
        );
        ensure!(
            allows_loss || all - fresh == *rows,
            "{} rows that were read before have gone or have a new {column}, and could count twice or hide late \
             ones. Nothing was imported: --add goes on if they were only purged, and --replace reads everything again",
            rows + fresh - all
        );
    }
    (new.through, new.rows) = (through.unwrap_or_default(), all);
    Ok((fresh > 0).then_some(condition))
}
