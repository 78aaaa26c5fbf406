//! Finds releases that the log shows should never have been made. They are what remains when a
//! table is altered, used, and then put back.

use paxcast_api::Finding;
use paxcast_registry::Result;
use sqlx::PgConnection;

use crate::finding;

/// Each gives a release and what is wrong with it.
const RULES: [&str; 4] = [
    "SELECT subject, 'its channel was protected, but nobody approved it' FROM log r
     WHERE kind = 'release_created' AND detail->>'approved_by' IS NULL AND 'channel_protected' = (
         SELECT kind FROM log WHERE subject = split_part(r.subject, '@', 1) AND seq < r.seq
         AND kind IN ('channel_protected', 'protection_lifted') ORDER BY seq DESC LIMIT 1)",
    "SELECT subject, 'its approval was not for these changes' FROM log r
     WHERE kind = 'release_created' AND detail->>'approved_by' IS NOT NULL
       AND NOT EXISTS (SELECT FROM log WHERE seq = (r.detail->>'proposal')::bigint
                       AND actor <> r.actor AND detail->>'changes' = r.detail->>'changes')
       AND NOT EXISTS (SELECT FROM log WHERE subject = split_part(r.subject, '@', 1) || '@' || (r.detail->>'restores')
                       AND detail->>'approved_by' = r.detail->>'approved_by')",
    "SELECT r.subject, 'it routes to ' || q.subject || ', which was in quarantine' FROM log q
     JOIN route_changes c ON c.scope = split_part(q.subject, '@', 1) AND c.after::text = split_part(q.subject, '@', 2)
     JOIN log r ON r.subject = c.channel || '@' || c.release AND r.kind = 'release_created' AND r.seq > q.seq
     WHERE q.kind = 'version_quarantined' AND NOT EXISTS (
         SELECT FROM log WHERE subject = q.subject AND kind = 'quarantine_lifted' AND seq BETWEEN q.seq AND r.seq)",
    "SELECT channel || '@' || release, 'it found a route for ' || scope || ' that no release had made' FROM (
         SELECT *, lag(after) OVER (PARTITION BY scope, channel, departures ORDER BY release) FROM route_changes
     ) changes WHERE before IS DISTINCT FROM lag",
];

pub async fn check(db: &mut PgConnection) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for rule in RULES {
        findings.extend(
            super::attempt(db, rule.into(), "release", |(release, problem): (String, String)| {
                finding(release, problem)
            })
            .await?,
        );
    }
    Ok(findings)
}
