use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use paxcast_api::Collect;
use paxcast_api::client::Client;
use paxcast_api::prose::count;
use paxcast_audit::backup;

use super::audit::describe_verification;
use crate::output::{Output, joined};
use crate::progress::Progress;
use crate::session::Storage;
use crate::settings::{Settings, create_private};

#[derive(clap::Args)]
pub struct Gc {
    /// Only bytes that nothing has named for this long, such as 365d
    #[arg(long, value_name = "AGE")]
    older_than: humantime::Duration,
    /// Really free them; without this it only says what would go
    #[arg(long)]
    apply: bool,
}

impl Gc {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(
            &client
                .collect(&Collect {
                    older_than_seconds: self.older_than.as_secs(),
                    apply: self.apply,
                })
                .await?,
            |gone| {
                let what = format!(
                    "{} ({}), among them the files of {}",
                    count(gone.blobs, "blob"),
                    ByteSize(gone.bytes),
                    count(gone.versions.len(), "version")
                );
                if gone.applied {
                    format!("Freed {what}.")
                } else {
                    format!("Would free {what}. This was a dry run; --apply does it.")
                }
            },
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Folder {
    /// The backup's folder
    pub dir: PathBuf,
}

async fn open(settings: &Settings) -> Result<Storage> {
    ensure!(
        settings.server()?.is_none(),
        "this works on the database and the store themselves; unset PAXCAST_URL and PAXCAST_TOKEN"
    );
    Storage::open(settings).await
}

fn progress() -> impl Fn(usize, usize) + Sync {
    let progress = Progress::staged();
    move |done, total| progress("Copying blobs", done, total)
}

pub async fn back_up(settings: &Settings, dir: &Path, out: &Output) -> Result<()> {
    crate::files::ensure_free(dir)?;
    settings.ensure_used()?;
    let storage = open(settings).await?;
    create_private(dir)?;
    let written = backup::back_up(&storage.registry, dir, &progress()).await;
    storage.close().await;
    let written = written?;
    if !written.damaged.is_empty() {
        out.fail();
    }
    out.show(&written, |backup| {
        let damaged = backup
            .damaged
            .iter()
            .map(|digest| format!("{digest} is damaged or missing, and was left out."));
        let done = format!(
            "Backed up {} log entries and {} to {}. The signing key is not among them.",
            backup.log_entries,
            count(backup.blobs, "blob"),
            dir.display()
        );
        joined(damaged.chain([done]), "\n")
    });
    Ok(())
}

pub async fn restore(settings: &Settings, dir: &Path, out: &Output) -> Result<()> {
    let storage = open(settings).await?;
    let restored = async {
        backup::restore(&storage.registry, dir, &progress()).await?;
        paxcast_audit::verify(&storage.registry, None).await
    };
    let verification = restored.await;
    storage.close().await;
    let verification = verification?;
    if !verification.ok {
        out.fail();
    }
    out.show(&verification, |verification| {
        format!(
            "Restored {}.\n{}\nA backup has no signing key. Put the old one in place before the next checkpoint or evidence.",
            dir.display(),
            describe_verification(verification)
        )
    });
    Ok(())
}
