//! A registry as a folder, and back: every table in `COPY`'s text form, and every blob.

use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::{Code, Digest, Hasher, problem, require};
use paxcast_registry::{Blobs, Error, Registry, Result, db};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, PgConnection, query, query_as, query_scalar, raw_sql};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

const FORMAT: u32 = 1;
/// Written last, so that a backup without it is known to be partial.
const INDEX: &str = "backup.json";
/// `COPY`'s text follows these settings.
const PLAIN_TEXT: &str =
    "SET LOCAL DateStyle = 'ISO'; SET LOCAL TimeZone = 'UTC'; SET LOCAL bytea_output = 'hex'";

#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    format: u32,
    /// The last migration. A later paxcast restores to this one and then migrates.
    schema: i64,
    pub log_entries: i64,
    pub head: Digest,
    pub blobs: usize,
    /// Blobs that were already damaged or missing, and so are not in the backup.
    pub damaged: Vec<Digest>,
    /// In the order of their creation, which is that of their foreign keys.
    tables: Vec<(String, Digest)>,
    /// Each parent table, with the year or the run of one of its partitions.
    partitions: Vec<(String, i64)>,
}

async fn table_names(db: &mut PgConnection) -> Result<Vec<String>> {
    let sql = "SELECT relname::text FROM pg_class WHERE relnamespace = current_schema()::regnamespace
               AND relkind IN ('r', 'p') AND NOT relispartition AND relname <> '_sqlx_migrations' ORDER BY oid";
    Ok(query_scalar(sql).fetch_all(db).await?)
}

async fn blob_digests(db: &mut PgConnection) -> Result<Vec<Digest>> {
    Ok(query_scalar("SELECT digest FROM blobs").fetch_all(db).await?)
}

/// Returns those that are damaged or missing at the source.
async fn copy_blobs(
    digests: &[Digest],
    from: &Blobs,
    to: &Blobs,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Vec<Digest>> {
    let copy = async |digest: Digest| match async {
        to.put_stream(digest, from.stream(digest).await?.1).await
    }
    .await
    {
        Ok(_) => Ok(None),
        Err(Error::Refused(problem))
            if [Code::Damaged, Code::DigestMismatch].contains(&problem.code) =>
        {
            Ok(Some(digest))
        }
        Err(error) => Err(error),
    };
    let copied = stream::iter(digests.iter().copied()).map(copy).buffer_unordered(8).enumerate();
    let counted =
        copied.map(|(done, outcome)| outcome.inspect(|_| progress(done + 1, digests.len())));
    counted.try_filter_map(async |damaged| Ok(damaged)).try_collect().await
}

/// One state of the registry, while it goes on being used.
pub async fn back_up(
    registry: &Registry,
    folder: &Path,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Backup> {
    // The hold has to come before the snapshot, so it takes a transaction of its own.
    let mut hold = registry.pool.begin().await?;
    db::blobs::hold(&mut hold).await?;
    let mut tx = crate::snapshot(registry).await?;
    raw_sql(PLAIN_TEXT).execute(&mut *tx).await?;
    let mut tables = Vec::new();
    for name in table_names(&mut tx).await? {
        let (mut file, mut hasher) = (
            tokio::io::BufWriter::with_capacity(
                1 << 20,
                File::create(folder.join(format!("{name}.tsv"))).await?,
            ),
            Hasher::default(),
        );
        let mut rows = tx.copy_out_raw(&format!("COPY (SELECT * FROM {name}) TO STDOUT")).await?;
        while let Some(bytes) = rows.try_next().await? {
            hasher.update(&bytes);
            file.write_all(&bytes).await?;
        }
        file.flush().await?;
        file.into_inner().sync_all().await?;
        tables.push((name, hasher.finish()));
    }
    let sql = "SELECT inhparent::regclass::text, substring(relname FROM '[0-9]+$')::bigint FROM pg_inherits JOIN pg_class ON oid = inhrelid
               WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'";
    let partitions = query_as(sql).fetch_all(&mut *tx).await?;
    let (log_entries, head) = paxcast_registry::db::log::head(&mut tx).await?;
    let schema =
        query_scalar("SELECT max(version) FROM _sqlx_migrations").fetch_one(&mut *tx).await?;
    let digests = blob_digests(&mut tx).await?;
    let damaged =
        copy_blobs(&digests, &registry.blobs, &Blobs::in_folder(&folder.join("store"))?, progress)
            .await?;
    let blobs = digests.len() - damaged.len();

    let backup =
        Backup { format: FORMAT, schema, log_entries, head, blobs, damaged, tables, partitions };
    let mut index = File::create(folder.join(INDEX)).await?;
    index.write_all(paxcast_api::canonical_json(&backup).as_bytes()).await?;
    index.flush().await?;
    index.sync_all().await?;
    File::open(folder).await?.sync_all().await?;
    Ok(backup)
}

/// Into a registry that has never been used. It gets all of the backup or none of it.
pub async fn restore(
    registry: &Registry,
    folder: &Path,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Backup> {
    let index = tokio::fs::read(folder.join(INDEX))
        .await
        .ok()
        .and_then(|bytes| serde_json::from_slice::<Backup>(&bytes).ok());
    let backup = index.ok_or_else(|| {
        problem!(
            Invalid,
            "{} is not a whole backup: its {INDEX} is missing or damaged",
            folder.display()
        )
    })?;
    let migrator = paxcast_migrations::migrator();
    require!(
        backup.format == FORMAT && migrator.version_exists(backup.schema),
        Conflict,
        "a newer paxcast made this backup; upgrade paxcast"
    );
    let failed = |error| problem!(Internal, "cannot make the schema: {error}");

    let mut tx = registry.pool.begin().await?;
    let (entries, ..) = db::log::lock_head(&mut tx).await?;
    require!(
        entries == 0,
        Conflict,
        "the registry to restore into is in use, with {entries} log entries; choose a new data directory or database"
    );
    raw_sql(AssertSqlSafe(format!(
        "{PLAIN_TEXT}; DROP SCHEMA {} CASCADE",
        paxcast_migrations::SCHEMA
    )))
    .execute(&mut *tx)
    .await?;
    migrator.run_direct(Some(backup.schema), &mut *tx, false).await.map_err(failed)?;
    raw_sql("DELETE FROM log_head; DELETE FROM channels; DELETE FROM booking_state")
        .execute(&mut *tx)
        .await?;
    for (parent, number) in &backup.partitions {
        query("SELECT add_partition($1, $2)").bind(parent).bind(number).execute(&mut *tx).await?;
    }
    for name in table_names(&mut tx).await? {
        let (path, expected) = (
            folder.join(format!("{name}.tsv")),
            backup.tables.iter().find(|(known, _)| *known == name),
        );
        let hashed = path.clone();
        let digest = spawn_blocking(|| std::fs::File::open(hashed).and_then(Digest::of_reader))
            .await?
            .ok()
            .map(|(digest, _)| digest);
        require!(
            digest.is_some() && digest == expected.map(|(_, digest)| *digest),
            Damaged,
            "{} is missing or damaged",
            path.display()
        );
        let mut copy = tx.copy_in_raw(&format!("COPY {name} FROM STDIN")).await?;
        copy.read_from(File::open(path).await?).await?;
        copy.finish().await?;
    }
    migrator.run_direct(None, &mut *tx, false).await.map_err(failed)?;
    let damaged = copy_blobs(
        &blob_digests(&mut tx).await?,
        &Blobs::in_folder(&folder.join("store"))?,
        &registry.blobs,
        progress,
    )
    .await?;
    if let Some(digest) = damaged.iter().find(|digest| !backup.damaged.contains(digest)) {
        Err(problem!(Damaged, "the backup's copy of {digest} is missing or damaged"))?;
    }
    tx.commit().await?;
    Ok(backup)
}
