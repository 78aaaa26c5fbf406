//! What a version has to pass before anything of it is stored.

use std::collections::HashMap;

use bytes::Bytes;
use paxcast_api::{
    Annotations, Digest, Family, Manifest, NewVersion, Problem, SourceFile, canonical_json,
    check_text, parse_date, problem, require,
};
use paxcast_models::{Model, Spec};
use tokio::task::spawn_blocking;

use crate::{Registry, Result, annotations};

const MAX_MANIFEST_BYTES: usize = 1 << 20;

/// A version that has passed.
pub struct Accepted {
    pub new: NewVersion,
    pub text: String,
    pub digest: Digest,
    pub content: Digest,
}

/// The bytes that a request can draw on.
pub struct Available {
    pub attached: HashMap<Digest, Bytes>,
    pub stored: HashMap<Digest, u64>,
}

impl Available {
    pub fn size(&self, digest: Digest) -> Option<u64> {
        self.attached
            .get(&digest)
            .map(|bytes| bytes.len() as u64)
            .or(self.stored.get(&digest).copied())
    }
}

impl Accepted {
    /// Checks all that can be checked without running the model.
    pub fn new(mut new: NewVersion, available: &Available) -> Result<Self, Problem> {
        new.manifest.datasets.sort();
        new.manifest.datasets.dedup();
        new.manifest.sources.sort();
        validate(&new.manifest)?;
        annotations::apply(Annotations::default(), &new.annotations)?;
        for digest in new.blobs() {
            require!(
                available.size(digest).is_some(),
                BlobMissing,
                "the bytes of {digest} were not sent; attach them, or upload them to /v1/blobs first"
            );
        }
        let manifest = &new.manifest;
        let sizes = (manifest.datasets.iter().map(|d| (&d.name, d.digest, d.size)))
            .chain(manifest.sources.iter().map(|s| (&s.name, s.digest, s.size)));
        for (name, digest, size) in sizes {
            let plausible =
                size < 1 << 53 && available.size(digest).is_none_or(|actual| actual == size);
            require!(plausible, Invalid, "{name} does not have the stated size of {size} bytes");
        }
        let text = canonical_json(manifest);
        require!(
            text.len() <= MAX_MANIFEST_BYTES,
            TooLarge,
            "the manifest is larger than {MAX_MANIFEST_BYTES} bytes"
        );
        Ok(Self { digest: Digest::of(&text), content: manifest.content_digest(), text, new })
    }
}

fn validate(manifest: &Manifest) -> Result<(), Problem> {
    match manifest.family {
        Family::External => require!(
            manifest.weights.is_none() && !manifest.sources.is_empty(),
            Invalid,
            "an external version has at least one file in `sources`, and no `weights`"
        ),
        family => require!(
            manifest.weights.is_some(),
            Invalid,
            "a version of the family {family} needs `weights`"
        ),
    }
    manifest.cutoff.iter().try_for_each(|date| parse_date(&date.to_string()).map(drop))?;
    for (what, text) in
        [("code_revision", &manifest.code_revision), ("library_version", &manifest.library_version)]
    {
        text.iter().try_for_each(|text| check_text(what, text, 256))?;
    }
    manifest
        .datasets
        .iter()
        .try_for_each(|dataset| check_text("a dataset's name", &dataset.name, 1024))?;
    for file in &manifest.sources {
        check_text("a file's name", &file.name, 1024)?;
        require!(
            SourceFile::is_safe_name(&file.name),
            Invalid,
            "the file name {:?} must be a relative path without . or ..",
            file.name
        );
    }
    match manifest.sources.array_windows().find(|[a, b]| a.name == b.name) {
        Some([file, _]) => Err(problem!(Invalid, "two files are called {:?}", file.name)),
        None => Ok(()),
    }
}

impl Registry {
    /// Loads and runs the model.
    pub(super) async fn try_out(&self, manifest: &Manifest, available: &Available) -> Result<()> {
        let Some(weights) = manifest.weights else { return Ok(()) };
        let spec = Spec::new(manifest.family.into(), &manifest.hyperparameters)?;
        let limit = paxcast_models::weights::MAX_BYTES;
        require!(
            available.size(weights) <= Some(limit as u64),
            TooLarge,
            "the weights exceed the limit of {} MiB",
            limit >> 20
        );
        let bytes = match available.attached.get(&weights) {
            Some(bytes) => bytes.clone(),
            None => self.blobs.get(weights).await?,
        };
        Ok(spawn_blocking(move || Model::check(&bytes, &spec)).await??)
    }
}
