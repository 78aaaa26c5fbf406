//! Commands that write a version or a dataset to files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use paxcast_api::client::Client;
use paxcast_api::prose::count;
use paxcast_api::{SourceFile, VersionId, canonical_json};
use serde_json::json;

use crate::files::ensure_free;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Download {
    /// A version such as SU100/Y/M@3, or a dataset's digest
    #[arg(value_name = "VERSION|DIGEST")]
    what: String,
    /// A new folder for a version, or a new file for a dataset
    #[arg(long, short, value_name = "PATH")]
    out: PathBuf,
}

impl Download {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        ensure_free(&self.out)?;
        let files = match self.what.contains('/') {
            true => download_version(client, self.what.parse()?, &self.out).await?,
            false => {
                client.download_dataset(self.what.parse()?, &self.out).await?;
                vec![self.out.clone()]
            }
        };
        let text = format!(
            "Wrote {} to {}, checked against their digests.",
            count(files.len(), "file"),
            self.out.display()
        );
        out.show(&json!({ "files": files.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>() }), |_| text);
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Export {
    /// An Autoformer, such as SU100/Y/M@3
    version: VersionId,
    /// A new folder
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
}

impl Export {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        ensure_free(&self.out)?;
        let manifest = client.version(self.version).await?.manifest;
        let weights = manifest.weights.context(
            "an external version is not converted; `paxcast download` fetches its files",
        )?;
        let files = paxcast_models::neuralforecast::export(
            &client.file(self.version, weights).await?,
            &manifest.hyperparameters,
        )?;
        std::fs::create_dir_all(&self.out)?;
        files.iter().try_for_each(|file| std::fs::write(self.out.join(&file.name), &file.bytes))?;
        let folder = self.out.to_string_lossy();
        out.show(&json!({ "folder": folder }), |_| {
            format!("Wrote {}; read it with NeuralForecast.load({folder:?}).", self.version)
        });
        Ok(())
    }
}

async fn download_version(client: &Client, id: VersionId, folder: &Path) -> Result<Vec<PathBuf>> {
    let manifest = client.version(id).await?.manifest;
    let mut written = Vec::new();
    for (name, digest) in manifest.files() {
        ensure!(
            SourceFile::is_safe_name(name),
            "the version has a file with the unsafe name {name:?}"
        );
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        client.download_file(id, digest, &path).await?;
        written.push(path);
    }
    // An external version's folder gets no file that was not published.
    if manifest.weights.is_some() {
        written.push(folder.join("manifest.json"));
        std::fs::write(folder.join("manifest.json"), canonical_json(&manifest))?;
    }
    Ok(written)
}
