//! `bookings import`, from files and from other databases.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use paxcast_api::client::Client;
use paxcast_api::prose::{count, or_blank};
use paxcast_api::*;
use serde::Serialize;

use crate::database::{Database, Request};
use crate::files::{ensure_distinct, read_text};
use crate::output::{Output, as_problem, details, joined, note, printable};

const AHEAD: &str = "some rows are booked in the future, which moves the as-of date there; \
                     `paxcast bookings withdraw` undoes an import";

#[derive(Default, clap::Args)]
pub struct ImportFiles {
    /// Files, or a URL such as postgres://reader@host/inventory, whose password may be in PGPASSWORD
    #[arg(required = true, value_name = "FILE|URL")]
    pub files: Vec<PathBuf>,
    /// The SELECT that gives a database's rows
    #[arg(long, value_name = "SQL")]
    pub query: Option<String>,
    /// A column of the query that only ever rises; each import then takes only the rows past the last
    #[arg(long, value_name = "COLUMN", requires = "query")]
    pub cursor: Option<String>,
    /// The zone in which the query runs and its times become dates [default: UTC, unless a column is a timestamptz]
    #[arg(long, value_name = "ZONE", requires = "query")]
    pub time_zone: Option<String>,
    /// A TOML file that names the columns, the date format and constants
    #[arg(long, value_name = "FILE")]
    pub mapping: Option<PathBuf>,
    /// events, snapshots or schedule [default: by the columns]
    #[arg(long)]
    pub kind: Option<ImportKind>,
    /// Keep only such rows: flight=SU100,SU101 or departure_date=2027-01-01..2027-03-31. May be repeated
    #[arg(long = "where", value_name = "FIELD=VALUES")]
    pub conditions: Vec<String>,
    /// day_first or month_first, where the file cannot settle it
    #[arg(long, value_name = "ORDER", value_parser = date_order)]
    pub date_order: Option<DateOrder>,
    /// Put the file in place of the stored rows of its keys and dates
    #[arg(long, conflicts_with = "add")]
    pub replace: bool,
    /// Count the file as well as the stored rows that it overlaps
    #[arg(long)]
    pub add: bool,
    /// Write bad rows to this CSV file, and import the rest
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// Record the file's hash without storing its bytes
    #[arg(long)]
    pub hash_only: bool,
    /// Show what was understood, and store nothing
    #[arg(long)]
    pub dry_run: bool,
}

pub fn date_order(text: &str) -> Result<DateOrder, Problem> {
    text.replace('-', "_").parse()
}

#[derive(Serialize)]
struct Report {
    imports: Vec<FileOutcome>,
    /// The first failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
}

#[derive(Serialize)]
struct FileOutcome {
    file: String,
    /// Nothing for a cursor with no new rows.
    #[serde(flatten)]
    outcome: Option<Outcome<ImportReply>>,
}

impl ImportFiles {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        ensure!(
            self.rejects.is_none() || self.files.len() == 1,
            "--rejects takes one file at a time"
        );
        self.rejects.iter().try_for_each(|rejects| ensure_distinct(rejects, &self.files[0]))?;
        let mut report = Report { imports: Vec::new(), error: None };
        let databases =
            self.files.iter().map(|file| Database::at(&file.to_string_lossy()).transpose());
        for (file, database) in self.files.iter().zip(databases.collect::<Result<Vec<_>>>()?) {
            let name = database
                .as_ref()
                .map_or(file.to_string_lossy().into(), |database| database.name.clone());
            let spinner = indicatif::ProgressBar::new_spinner()
                .with_message(format!("Importing {}", printable(&name)));
            spinner.enable_steady_tick(std::time::Duration::from_millis(120));
            let outcome = match &database {
                Some(database) => self.copy(client, database).await,
                None => self.import(client, file).await.map(Some),
            };
            let outcome = outcome.map_err(|error| as_problem(&error));
            spinner.finish_and_clear();
            if let Err(problem) = &outcome {
                out.fail();
                note(format!("error: {name}: {problem}"));
                report.error.get_or_insert(problem.clone());
            }
            report
                .imports
                .push(FileOutcome { file: name, outcome: outcome.transpose().map(Into::into) });
        }
        let describe = |FileOutcome { file, outcome }: &FileOutcome| match outcome {
            Some(Outcome::Failed(_)) => None,
            Some(Outcome::Done(reply)) => Some(self.describe(reply)),
            None => Some(format!("{} has no new rows. Nothing changed.", printable(file))),
        };
        let text = joined(report.imports.iter().filter_map(describe), "\n");
        if out.json || !text.is_empty() {
            out.show(&report, |_| text);
        }
        Ok(())
    }

    pub async fn import(&self, client: &Client, file: &Path) -> Result<ImportReply> {
        ensure!(self.query.is_none(), "--query is for a postgres:// URL");
        self.send(client, file, file.file_name().map(|name| name.to_string_lossy().into()), None)
            .await
    }

    async fn copy(&self, client: &Client, database: &Database) -> Result<Option<ImportReply>> {
        let query = self.query.as_deref().context("a database needs a --query")?;
        let request = Request {
            query,
            cursor: self.cursor.as_deref(),
            is_fresh: self.replace,
            allows_loss: self.add,
            time_zone: self.time_zone.as_deref(),
            conditions: &self.conditions,
        };
        let Some(extract) = database.extract(client, request).await? else { return Ok(None) };
        let reply = self
            .send(
                client,
                &extract.path(),
                Some(database.name.clone()),
                Some(canonical_json(&extract.source)),
            )
            .await?;
        Ok(Some(reply).filter(|reply| reply.import.rows > 0))
    }

    async fn send(
        &self,
        client: &Client,
        file: &Path,
        name: Option<String>,
        source: Option<String>,
    ) -> Result<ImportReply> {
        let options = ImportOptions {
            name,
            source,
            kind: self.kind,
            mapping: self.mapping.as_deref().map(read_text).transpose()?,
            conditions: self.conditions.clone(),
            date_order: self.date_order,
            overlap: self.replace.then_some(Overlap::Replace).or(self.add.then_some(Overlap::Add)),
            skip_bad_rows: self.rejects.is_some(),
            hash_only: self.hash_only,
            dry_run: self.dry_run,
        };
        let reply = client.import_bookings(file, &options).await?;
        if let Some((path, digest)) = self.rejects.as_ref().zip(reply.import.rejects) {
            client
                .download_rejects(reply.import.import, digest, path)
                .await
                .context("imported, but the rejects were not written")?;
        }
        Ok(reply)
    }

    pub fn describe(&self, ImportReply { import, reading, .. }: &ImportReply) -> String {
        let Some(reading) = reading else {
            return format!(
                "{} is already stored as import {}. Nothing changed.",
                printable(&import.name),
                import.import
            );
        };
        let some = |number: u64, what: &str| {
            or_blank((number > 0).then(|| format!("{} {what}", count(number, "row"))))
        };
        let overlap = match (self.replace, self.add) {
            (true, _) => "that were stored are replaced",
            (_, true) => "that were stored lie within the same dates",
            _ => "that were stored lie within the same dates; pass --replace or --add",
        };
        let tomorrow = chrono::Utc::now().date_naive().succ_opt();
        let is_ahead = import.kind != ImportKind::Schedule && Some(import.booked.last) > tomorrow;
        let explained = |lines: String| if self.dry_run { lines } else { String::new() };
        details([
            (
                "Import",
                if self.dry_run {
                    "none: this is a dry run".into()
                } else {
                    import.import.to_string()
                },
            ),
            ("File", format!("{} ({})", import.name, import.dataset.short())),
            (
                "Read",
                format!(
                    "{} of {} for {}",
                    count(import.rows, "row"),
                    import.kind,
                    count(reading.flights, "flight")
                ),
            ),
            ("Departing", import.departures.to_string()),
            ("Booked", or_blank((import.kind != ImportKind::Schedule).then_some(import.booked))),
            ("Note", or_blank(is_ahead.then_some(AHEAD))),
            ("Not read", reading.unused_columns.join(", ")),
            (
                "Dates",
                or_blank(reading.date_order.map(|order| order.to_string().replace('_', " "))),
            ),
            ("Repeats", some(import.repeats as u64, "had a known event id and count once")),
            ("Left out", some(reading.filtered, "did not meet --where")),
            ("Rejected", some(import.rejected as u64, "could not be read")),
            ("Overlap", some(reading.overlapping, overlap)),
            (
                "Fields",
                explained(joined(
                    reading.fields.iter().map(|(field, source)| format!("{field}: {source}")),
                    "\n",
                )),
            ),
            ("First rows", explained(reading.sample.join("\n"))),
            (
                "Bad rows",
                explained(joined(
                    reading.bad_rows.iter().map(|row| format!("line {}: {}", row.line, row.cause)),
                    "\n",
                )),
            ),
        ])
    }
}
