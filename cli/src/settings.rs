//! Where the data is, or which server to call.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Settings {
    /// Holds the private Postgres and the local store [default: ~/.local/share/paxcast]
    #[arg(
        long,
        global = true,
        env = "PAXCAST_DATA_DIR",
        value_name = "DIR",
        hide_short_help = true
    )]
    pub data_dir: Option<std::ffi::OsString>,
    /// An outside Postgres, instead of the private one
    #[arg(
        long,
        global = true,
        env = "PAXCAST_DATABASE_URL",
        value_name = "URL",
        hide_env_values = true,
        hide_short_help = true
    )]
    pub database_url: Option<String>,
    /// An outside store: file:///folder or s3://bucket/prefix
    #[arg(
        long,
        global = true,
        env = "PAXCAST_STORE_URL",
        value_name = "URL",
        hide_env_values = true,
        hide_short_help = true
    )]
    pub store_url: Option<String>,
    /// Let S3 use the role of this machine or pod when no keys are set
    #[arg(long, global = true, env = "PAXCAST_S3_INSTANCE_CREDENTIALS", hide_short_help = true)]
    pub s3_instance_credentials: bool,
    /// The file of the key that signs checkpoints [default: signing.key in the data directory]
    #[arg(
        long,
        global = true,
        env = "PAXCAST_SIGNING_KEY",
        value_name = "FILE",
        hide_short_help = true
    )]
    pub signing_key: Option<String>,
    /// A server to call, instead of working on the data directory
    #[arg(long, global = true, env = "PAXCAST_URL", hide_short_help = true)]
    pub url: Option<String>,
    /// The token for that server
    #[arg(
        long,
        global = true,
        env = "PAXCAST_TOKEN",
        hide_env_values = true,
        hide_short_help = true
    )]
    pub token: Option<String>,
}

/// A variable that is set to nothing counts as unset.
pub fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|text| !text.is_empty())
}

impl Settings {
    pub fn in_directory(directory: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(directory.into().into()), ..Self::default() }
    }

    /// The server's URL and its token.
    pub fn server(&self) -> Result<Option<(&str, &str)>> {
        match (given(&self.url), given(&self.token)) {
            (Some(_), None) => {
                bail!("PAXCAST_URL is set but PAXCAST_TOKEN is not; set both, or neither")
            }
            (None, Some(_)) => {
                bail!("PAXCAST_TOKEN is set but PAXCAST_URL is not; set both, or neither")
            }
            (url, token) => Ok(url.zip(token)),
        }
    }

    fn data_path(&self) -> Result<PathBuf> {
        match self.data_dir.as_ref().filter(|directory| !directory.is_empty()) {
            Some(directory) => Ok(std::path::absolute(directory)?),
            None => home_folder("XDG_DATA_HOME", ".local/share").context("set PAXCAST_DATA_DIR"),
        }
    }

    /// The data directory. If it is new, it is open to its owner alone.
    pub fn data_directory(&self) -> Result<PathBuf> {
        let directory = self.data_path()?;
        create_private(&directory)?;
        Ok(directory)
    }

    /// A mistyped directory would become an empty registry, which verifies and backs up well.
    pub fn ensure_used(&self) -> Result<()> {
        if self.server()?.is_none() && given(&self.database_url).is_none() {
            let directory = self.data_path()?;
            ensure!(
                directory.join("postgres").is_dir(),
                "{} holds no registry; check PAXCAST_DATA_DIR",
                directory.display()
            );
        }
        Ok(())
    }
}

/// paxcast's folder in one of the XDG base directories.
pub fn home_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let base = std::env::var_os(variable).map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("paxcast"))
}

pub fn create_private(directory: &std::path::Path) -> Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    if !directory.is_dir() {
        (std::fs::DirBuilder::new().mode(0o700).recursive(true).create(directory))
            .and_then(|()| std::fs::File::open(directory.join(".."))?.sync_all())
            .with_context(|| format!("cannot create {}", directory.display()))?;
    }
    Ok(())
}
