use anyhow::{Context, Result};
use chrono::Utc;
use paxcast_api::client::Client;
use paxcast_api::prose::or_blank;
use paxcast_api::{NewToken, Role, Time};

use crate::output::{Output, moment, note};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Issue a token and print it, this once
    Create {
        /// The person or job that will use it; the log names them
        owner: String,
        /// reader, publisher, approver, auditor or admin
        #[arg(long)]
        role: Role,
        /// A time, or a duration such as 90d [default: never]
        #[arg(long, value_name = "WHEN", visible_alias = "expires-in", value_parser = expiry)]
        expires: Option<Time>,
    },
    /// List tokens, without their secrets
    List,
    /// Revoke a token by the id that `token list` shows
    Revoke { id: i64 },
}

fn expiry(text: &str) -> Result<Time> {
    let after = || {
        Utc::now().checked_add_signed(
            chrono::TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?,
        )
    };
    text.parse().ok().or_else(|| after().map(Time)).context("write it like 90d, 12h or 2027-06-01")
}

impl Token {
    pub async fn run(self, client: &Client, out: &Output) -> Result<()> {
        match self {
            Self::Create { owner, role, expires } => {
                let issued =
                    client.issue_token(&NewToken { owner, role, expires_at: expires }).await?;
                if !out.json {
                    note(format!(
                        "Token {} for {} ({role}). It is shown only now:",
                        issued.details.id, issued.details.owner
                    ));
                }
                out.show(&issued, |issued| issued.token.clone());
            }
            Self::List => out.list(
                &client.tokens().await?,
                "No tokens yet. `paxcast token create NAME --role reader` issues one.",
                ["id", "owner", "role", "issued by", "issued", "expires", "revoked"],
                |token| {
                    let [expires, revoked] =
                        [token.expires_at, token.revoked_at].map(|at| or_blank(at.map(moment)));
                    let (owner, issuer) = (token.owner.clone(), token.issued_by.clone());
                    [
                        token.id.to_string(),
                        owner,
                        token.role.to_string(),
                        issuer,
                        moment(token.issued_at),
                        expires,
                        revoked,
                    ]
                },
            ),
            Self::Revoke { id } => {
                out.show(&client.revoke_token(id).await?, |token| {
                    format!("Token {id} of {} is revoked.", token.owner)
                });
            }
        }
        Ok(())
    }
}
