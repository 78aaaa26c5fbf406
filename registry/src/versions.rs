//! Finding versions.

use paxcast_api::{
    Digest, Manifest, Page, Paging, Problem, Version, VersionFilter, VersionId, VersionSummary,
    problem, require,
};

use crate::{Registry, Result, db};

pub(crate) fn unknown_version(id: VersionId) -> Problem {
    problem!(
        NotFound,
        "there is no version {id}; `paxcast versions '{}'` lists that scope's",
        id.scope
    )
}

impl Registry {
    pub async fn versions(
        &self,
        filter: &VersionFilter,
        paging: &Paging,
    ) -> Result<Page<VersionSummary>> {
        let rows = db::search::versions(&self.pool, filter, paging.after()?, paging.rows()).await?;
        Ok(paging.page(rows, VersionSummary::id))
    }

    pub async fn version(&self, id: VersionId) -> Result<Version> {
        read_version(&mut *self.pool.acquire().await?, id).await
    }

    /// Fails unless the digest is one of the version's own files, which any reader may have.
    pub async fn ensure_file_of(&self, id: VersionId, digest: Digest) -> Result<()> {
        let manifest = self.version(id).await?.manifest;
        require!(
            manifest.files().iter().any(|file| file.1 == digest),
            NotFound,
            "{id} has no file {digest}"
        );
        Ok(())
    }
}

pub async fn read_version(db: &mut sqlx::PgConnection, id: VersionId) -> Result<Version> {
    let summary = db::versions::summary(db, id).await?.ok_or_else(|| unknown_version(id))?;
    let text = db::versions::manifest(db, summary.digest).await?.unwrap_or_default();
    let manifest = serde_json::from_str::<Manifest>(&text)
        .ok()
        .filter(|_| Digest::of(&text) == summary.digest);
    let manifest = manifest.ok_or_else(|| {
        problem!(Damaged, "the manifest of {id} no longer matches its digest; run `paxcast verify`")
    })?;
    let files: Vec<_> = manifest.files().into_iter().map(|(_, digest)| digest).collect();
    let kept = db::blobs::sizes(&mut *db, &files).await?;
    let (routes, quarantined) =
        (db::routes::serving(db, id).await?, db::barred::is_quarantined(db, id).await?);
    Ok(Version {
        summary,
        manifest,
        routes,
        quarantined,
        freed: files.iter().any(|file| !kept.contains_key(file)),
    })
}
