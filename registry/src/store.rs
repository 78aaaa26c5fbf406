//! Opening the object store that a URL names.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, RetryConfig};
use paxcast_api::{problem, require};
use url::Url;

use crate::{Blobs, Result};

/// Opens `file:///folder` or `s3://bucket/prefix`. S3 takes its settings from `AWS_*` variables.
pub fn open_store(url: &str, instance_credentials: bool) -> Result<Blobs> {
    let unknown = || {
        problem!(Invalid, "the store's URL must be file:///absolute/folder or s3://bucket/prefix")
    };
    let url = Url::parse(url).map_err(|_| unknown())?;
    match url.scheme() {
        "file" => Blobs::in_folder(&url.to_file_path().map_err(|()| unknown())?),
        "s3" => Ok(Blobs::new(s3(&url, instance_credentials)?)),
        _ => Err(unknown().into()),
    }
}

impl Blobs {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        if !folder.exists() {
            let mut private = fs::DirBuilder::new();
            std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700)
                .recursive(true)
                .create(folder)?;
            fs::File::open(folder.join(".."))?.sync_all()?;
        }
        Ok(Self::new(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))))
    }
}

fn s3(url: &Url, instance_credentials: bool) -> Result<Arc<dyn ObjectStore>> {
    paxcast_api::client::install_tls();
    // The default of three minutes would hold callers long after they gave up.
    let retry = RetryConfig {
        max_retries: 4,
        retry_timeout: Duration::from_secs(15),
        ..Default::default()
    };
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(url.host_str().unwrap_or_default())
        .with_retry(retry);
    // Without keys, the library would ask the cloud's metadata address.
    require!(
        instance_credentials || builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_some(),
        Invalid,
        "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or PAXCAST_S3_INSTANCE_CREDENTIALS=true \
         to use the role of this machine or pod"
    );
    let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
    if endpoints
        .iter()
        .filter_map(|key| builder.get_config_value(key))
        .any(|e| e.starts_with("http://"))
    {
        builder = builder.with_allow_http(true);
    }
    Ok(Arc::new(PrefixStore::new(builder.build()?, url.path())))
}
