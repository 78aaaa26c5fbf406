use std::path::PathBuf;

use anyhow::{Context, Result};
use paxcast_api::client::{Client, Uploader};
use paxcast_api::{Channel, Promotion, Published, ReleaseOptions, ReleaseReply, Scope, VersionId};
use serde::Serialize;

use super::releases::describe_release;
use crate::output::Output;
use crate::upload::{Describe, Listed, Preparer};

#[derive(clap::Args)]
pub struct Publish {
    /// What the model covers: SU100/Y/M, 'SU100/Y/*' or '*/*/*'
    scope: Scope,
    /// A folder that neuralforecast saved, Prophet's JSON, or any file or folder with --family external
    path: PathBuf,
    #[command(flatten)]
    describe: Describe,
    #[command(flatten)]
    then: ThenPromote,
}

#[derive(Default, clap::Args)]
pub struct ThenPromote {
    /// Also release the result to this channel
    #[arg(long, value_name = "CHANNEL")]
    pub promote: Option<Channel>,
    /// Why, for the release's record
    #[arg(long, requires = "promote")]
    pub reason: Option<String>,
}

impl ThenPromote {
    pub async fn run(
        self,
        client: &Client,
        versions: Vec<VersionId>,
    ) -> Result<Option<ReleaseReply>> {
        let Some(channel) = self.promote else { return Ok(None) };
        let options = ReleaseOptions { reason: self.reason, ..Default::default() };
        let reply =
            client.promote(channel, &Promotion { versions, options, ..Default::default() }).await;
        reply.map(Some).context("published, but not released")
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    published: Published,
    release: Option<ReleaseReply>,
}

impl Publish {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let upload = Preparer::new(self.describe, false)?
            .prepare("".as_ref(), &Listed::new(self.scope, self.path))?;
        let published = Uploader::new(client, true)
            .publish(vec![upload])
            .await?
            .pop()
            .context("no reply")??;
        let release = self.then.run(client, vec![published.id()]).await?;
        out.show(&Report { published, release }, |Report { published, release }| {
            let what = if published.created { "Published" } else { "Already published as" };
            let release =
                release.as_ref().map(|release| format!("\n{}", describe_release(release)));
            format!(
                "{what} {} ({}){}",
                published.id(),
                published.digest,
                release.unwrap_or_default()
            )
        });
        Ok(())
    }
}
