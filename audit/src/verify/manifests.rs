//! Each manifest against its digest, and the columns and links that repeat what it says.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use paxcast_api::{Date, Digest, Finding, Manifest, Verification};
use paxcast_registry::Result;
use sqlx::{FromRow, PgConnection, query_as, query_scalar};

use crate::finding;

/// Read as plain text and bytes, since a column may hold anything by now.
#[derive(FromRow)]
struct Row {
    id: String,
    digest: Vec<u8>,
    content: Vec<u8>,
    family: String,
    weights: Option<Vec<u8>>,
    input_kind: Option<String>,
    cutoff: Option<Date>,
    manifest: Option<String>,
    /// Each digest, followed by its role.
    datasets: Vec<Vec<u8>>,
}

/// What a manifest's links should be: `manifest_files` and `dataset_imports`, each row as a digest.
#[derive(Default)]
struct Links {
    files: BTreeSet<(Digest, Digest, bool)>,
    imports: BTreeSet<(Digest, i64)>,
    sizes: BTreeSet<(Digest, i64)>,
}

impl Row {
    fn check(&self, links: &mut Links) -> Result<(), &'static str> {
        let digest =
            self.manifest.as_ref().map(Digest::of).filter(|digest| digest.0[..] == self.digest);
        let manifest =
            self.manifest.as_ref().and_then(|text| serde_json::from_str::<Manifest>(text).ok());
        let (digest, manifest) =
            digest.zip(manifest).ok_or("its manifest does not match its digest")?;
        links.files.extend(manifest.named_files().map(|(file, stored)| (file, digest, stored)));
        links.imports.extend(
            manifest
                .datasets
                .iter()
                .flat_map(|used| used.imports.iter().map(|import| (used.digest, *import))),
        );
        links.sizes.extend(manifest.datasets.iter().map(|used| (used.digest, used.size as i64)));
        let datasets: BTreeSet<_> = manifest
            .datasets
            .iter()
            .map(|used| [&used.digest.0[..], used.role.to_string().as_bytes()].concat())
            .collect();
        let agreements = [
            (
                self.weights.as_deref() == manifest.weights.as_ref().map(|weights| &weights.0[..]),
                "its weights are not its manifest's",
            ),
            (self.family == manifest.family.to_string(), "its family is not its manifest's"),
            (
                self.input_kind == manifest.input_kind.map(|kind| kind.to_string()),
                "its input kind is not its manifest's",
            ),
            (self.cutoff == manifest.cutoff, "its cut-off is not its manifest's"),
            (
                self.content == manifest.content_digest().0,
                "the digest of its content is not its manifest's",
            ),
            (
                datasets == self.datasets.iter().cloned().collect(),
                "its links to datasets are not its manifest's",
            ),
        ];
        agreements
            .into_iter()
            .find(|(agrees, _)| !agrees)
            .map_or(Ok(()), |(_, problem)| Err(problem))
    }
}

pub async fn check(db: &mut PgConnection, report: &mut Verification) -> Result<Vec<Finding>> {
    let sql = "SELECT scope || '@' || version AS id, digest, content, family, weights, input_kind, cutoff, manifest,
                      ARRAY(SELECT dataset || convert_to(role, 'UTF8') FROM version_datasets d
                            WHERE (d.scope, d.version) = (v.scope, v.version)) AS datasets
               FROM versions v LEFT JOIN manifests USING (digest)";
    let check_all = |rows: Vec<Row>| async move {
        let work = move || {
            let mut links = Links::default();
            let findings: Vec<_> = rows
                .iter()
                .filter_map(|row| Some(finding(&row.id, row.check(&mut links).err()?)))
                .collect();
            (rows.len() as u64, findings, links)
        };
        Ok::<_, paxcast_registry::Error>(tokio::task::spawn_blocking(work).await?)
    };
    let (mut findings, mut links) = (Vec::new(), Links::default());
    let batches =
        query_as::<_, Row>(sql).fetch(&mut *db).try_chunks(512).map_err(|error| error.1.into());
    let mut batches = batches.map_ok(check_all).try_buffered(4).boxed();
    while let Some((count, found, more)) = batches.try_next().await? {
        report.versions += count;
        findings.extend(found);
        links.files.extend(more.files);
        links.imports.extend(more.imports);
        links.sizes.extend(more.sizes);
    }
    drop(batches);
    // An altered manifest's links are unknown, so the rest would only echo it.
    if !findings.is_empty() {
        return Ok(findings);
    }
    let files: BTreeSet<_> = query_as::<_, (Digest, Digest, bool)>("SELECT * FROM manifest_files")
        .fetch(&mut *db)
        .try_collect()
        .await?;
    findings.extend(
        files
            .symmetric_difference(&links.files)
            .map(|(file, ..)| finding(file, "its link to a manifest was added or removed")),
    );
    let imports: BTreeSet<_> = query_as::<_, (Digest, i64)>("SELECT * FROM dataset_imports")
        .fetch(&mut *db)
        .try_collect()
        .await?;
    findings.extend(imports.symmetric_difference(&links.imports).map(|(dataset, import)| {
        finding(dataset, format!("its link to import {import} was added or removed"))
    }));
    let imported: BTreeSet<_> = query_scalar::<_, Digest>("SELECT dataset FROM imports")
        .fetch(&mut *db)
        .try_collect()
        .await?;
    let sizes: Vec<(Digest, i64)> =
        query_as("SELECT digest, size FROM datasets").fetch_all(db).await?;
    let unexplained =
        sizes.into_iter().filter(|row| !links.sizes.contains(row) && !imported.contains(&row.0));
    findings.extend(
        unexplained
            .map(|(dataset, _)| finding(dataset, "no manifest has this dataset with this size")),
    );
    Ok(findings)
}
