use anyhow::Result;
use paxcast_api::client::Client;
use paxcast_api::prose::{count, or_blank};
use paxcast_api::{
    Channel, DateRange, Family, Promotion, ReleaseId, ReleaseOptions, ReleaseReply, RouteChange,
    Scope, VersionId,
};

use super::Limit;
use crate::output::{Output, moment, table};

#[derive(clap::Args)]
struct Options {
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
    /// Refuse unless the channel is still at this release
    #[arg(long, value_name = "RELEASE")]
    expect_release: Option<i32>,
    /// List the changes without making them
    #[arg(long)]
    dry_run: bool,
}

impl From<Options> for ReleaseOptions {
    fn from(Options { reason, expect_release, dry_run }: Options) -> Self {
        Self { reason, expect_release, dry_run }
    }
}

#[derive(clap::Args)]
pub struct Promote {
    /// production, staging, classic, or a new name
    channel: Channel,
    /// Versions to route to, such as SU100/Y/M@3
    versions: Vec<VersionId>,
    /// Route every scope to its latest version
    #[arg(long)]
    latest: bool,
    /// Route each scope to its latest version with this tag. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    tag: Vec<String>,
    /// Route each scope to its latest version of this family
    #[arg(long)]
    family: Option<Family>,
    /// Remove this scope's routes. May be repeated
    #[arg(long, value_name = "SCOPE")]
    remove: Vec<Scope>,
    /// Mirror this channel or release, removing the routes that it lacks
    #[arg(long, value_name = "CHANNEL")]
    from: Option<ReleaseId>,
    /// Limit the routes that are set or removed to these departure dates
    #[arg(long, value_name = "FROM..TO")]
    departures: Option<DateRange>,
    #[command(flatten)]
    options: Options,
}

impl Promote {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let Self {
            channel,
            versions,
            latest,
            tag: tags,
            family,
            remove,
            from,
            departures,
            options,
        } = self;
        let promotion = Promotion {
            versions,
            latest,
            tags,
            family,
            remove,
            from,
            departures,
            options: options.into(),
        };
        out.show(&client.promote(channel, &promotion).await?, describe_release);
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Rollback {
    channel: Channel,
    /// The release whose routes to restore [default: one step back]
    #[arg(long, value_name = "NUMBER")]
    to: Option<i32>,
    #[command(flatten)]
    options: Options,
}

impl Rollback {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        let rollback = paxcast_api::Rollback { to: self.to, options: self.options.into() };
        out.show(&client.rollback(self.channel, &rollback).await?, describe_release);
        Ok(())
    }
}

pub fn describe_release(reply: &ReleaseReply) -> String {
    let ReleaseReply { channel, release, added, changed, removed, .. } = reply;
    let summary = format!("{} added, {changed} changed, {removed} removed", count(*added, "route"));
    let restored =
        or_blank(reply.restores.map(|restored| format!(", with the routes of release {restored}")));
    let skipped: String = reply
        .quarantined
        .iter()
        .map(|id| format!("Left out {id}, which is in quarantine.\n"))
        .collect();
    skipped
        + &match &reply.changes {
            _ if added + changed + removed == 0 => {
                format!("Nothing to change: {channel} stays at release {release}.")
            }
            Some(changes) => format!(
                "{}\nDry run: {summary}{restored}. {channel} stays at release {release}.",
                changes_table(changes)
            ),
            None if !reply.created => {
                let proposal = or_blank(reply.proposal);
                format!(
                    "{channel} is protected. Proposal {proposal} ({summary}) waits for someone else's `paxcast approve {proposal}`."
                )
            }
            None if *release == 1 => format!("{channel} has its first release: {summary}."),
            None => format!("{channel} is now at release {release}{restored}: {summary}."),
        }
}

pub fn departures(range: DateRange) -> String {
    or_blank(Some(range).filter(|range| !range.is_all()))
}

pub fn changes_table(changes: &[RouteChange]) -> String {
    let version =
        |version: Option<i32>| version.map_or("-".into(), |version| format!("@{version}"));
    let rows = changes.iter().map(|c| {
        [c.scope.to_string(), version(c.before), version(c.after), departures(c.departures)]
    });
    table(["scope", "before", "after", "departures"], rows)
}

pub async fn channels(client: &Client, out: &Output) -> Result<()> {
    out.list(
        &client.channels().await?,
        "",
        ["channel", "release", "routes", "released", "protected"],
        |c| {
            [
                c.channel.to_string(),
                c.release.to_string(),
                c.routes.to_string(),
                or_blank(c.released_at.map(moment)),
                or_blank(c.protected.then_some("yes")),
            ]
        },
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct Releases {
    #[arg(default_value = "production")]
    channel: Channel,
    #[command(flatten)]
    limit: Limit,
}

impl Releases {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.list(
            &client.releases(self.channel, self.limit.limit).await?,
            "No releases yet. `paxcast promote` makes one.",
            ["release", "released", "by", "approved by", "routes", "restores", "reason"],
            |r| {
                let routes = format!("+{} ~{} -{}", r.added, r.changed, r.removed);
                let (by, reason) = (r.released_by.clone(), or_blank(r.reason.as_ref()));
                [
                    r.release.to_string(),
                    moment(r.released_at),
                    by,
                    or_blank(r.approved_by.as_ref()),
                    routes,
                    or_blank(r.restores),
                    reason,
                ]
            },
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Routes {
    /// A channel, or a release such as production@7
    #[arg(default_value = "production", value_name = "CHANNEL")]
    release: ReleaseId,
    #[command(flatten)]
    limit: Limit,
}

impl Routes {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.list(
            &client.routes(self.release, self.limit.limit).await?,
            "No routes. `paxcast promote` sets some.",
            ["scope", "version", "departures"],
            |route| {
                [route.scope.to_string(), route.version.to_string(), departures(route.departures)]
            },
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Diff {
    /// A channel, or a release such as production@7
    from: ReleaseId,
    /// Another
    to: ReleaseId,
}

impl Diff {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        out.show(&client.diff(self.from, self.to).await?, |diff| match diff.changes.len() {
            0 => format!("{} and {} have the same routes.", diff.from, diff.to),
            n => format!(
                "{}\n{} from {} to {}.",
                changes_table(&diff.changes),
                count(n, "change"),
                diff.from,
                diff.to
            ),
        });
        Ok(())
    }
}
