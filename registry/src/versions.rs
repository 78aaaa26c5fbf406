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
        let rows = db::versions::search(&self.pool, filter, paging.after()?, paging.rows()).await?;
        Ok(paging.page(rows, VersionSummary::id))
    }

    pub async fn version(&self, id: VersionId) -> Result<Version> {
        let mut db = self.pool.acquire().await?;
        let summary =
            db::versions::summary(&mut db, id).await?.ok_or_else(|| unknown_version(id))?;
        let text = db::versions::manifest(&mut db, summary.digest).await?.unwrap_or_default();
        let manifest: Option<Manifest> = serde_json::from_str(&text).ok();
        let manifest =
            (manifest.filter(|_| Digest::of(&text) == summary.digest)).ok_or_else(|| {
                problem!(
                    Damaged,
                    "the manifest of {id} no longer matches its digest; run `paxcast verify`"
                )
            })?;
        Ok(Version { summary, manifest, routes: db::routes::serving(&mut db, id).await? })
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
