//! Replays the log: for each table, what the log says it holds beside what it holds.
//!
//! The queries use no view or function of the schema, which an administrator could redefine.

use paxcast_api::Finding;
use paxcast_registry::Result;
use sqlx::PgConnection;

use crate::finding;

/// Two queries that give a subject and then the named fields.
struct Check {
    what: &'static str,
    fields: &'static str,
    logged: &'static str,
    stored: &'static str,
}

/// The last entry about each thing that is turned on and off.
const SWITCHES: &str = "
    SELECT DISTINCT ON (switch, subject) * FROM log JOIN (VALUES
        (1, 'version_quarantined'), (1, 'quarantine_lifted'), (2, 'channel_protected'), (2, 'protection_lifted'),
        (3, 'schedule_set'), (3, 'schedule_removed'), (4, 'blob_freed'), (4, 'blob_restored'), (5, 'setting_changed')
    ) kinds (switch, kind) USING (kind) ORDER BY switch, subject, seq DESC";

const CHECKS: &[Check] = &[
    Check {
        what: "version",
        fields: "digest, publisher, time",
        logged: "SELECT subject, detail->>'digest', actor, at FROM log WHERE kind = 'version_published'",
        stored: "SELECT scope || '@' || version, 'sha256:' || encode(digest, 'hex'), published_by, published_at FROM versions",
    },
    Check {
        what: "scope",
        fields: "last_version, latest",
        logged: "SELECT split_part(subject, '@', 1), max(split_part(subject, '@', 2)::integer),
                        (max(ARRAY[seq, split_part(subject, '@', 2)::bigint]))[2]
                 FROM log WHERE kind IN ('version_published', 'version_republished') GROUP BY 1",
        stored: "SELECT scope, last_version, latest FROM scopes WHERE last_version > 0 OR latest > 0",
    },
    Check {
        what: "annotation",
        fields: "tags, metrics, note",
        logged: "SELECT DISTINCT ON (subject) subject, detail::jsonb->'tags', detail::jsonb->'metrics', detail->>'note'
                 FROM log WHERE kind = 'version_annotated' ORDER BY subject, seq DESC",
        stored: "SELECT scope || '@' || version, tags, metrics, note FROM annotations",
    },
    Check {
        what: "quarantine",
        fields: "reason",
        logged: "SELECT subject, detail->>'reason' FROM switches WHERE kind = 'version_quarantined'",
        stored: "SELECT scope || '@' || version, reason FROM quarantines",
    },
    Check {
        what: "release",
        fields: "time, author, approver, proposal, reason, restores, parent, counts",
        logged: "SELECT subject, at, detail->>'author', detail->>'approved_by', detail->>'proposal', detail->>'reason',
                        detail->>'restores', detail->>'parent', concat_ws(' ', detail->>'added', detail->>'changed', detail->>'removed')
                 FROM log WHERE kind = 'release_created'",
        stored: "SELECT channel || '@' || release, released_at, released_by, approved_by, proposal::text, reason,
                        restores::text, parent::text, concat_ws(' ', added, changed, removed) FROM releases",
    },
    Check {
        what: "set of changes",
        fields: "digest",
        logged: "SELECT subject, detail->>'changes' FROM log WHERE kind = 'release_created'",
        stored: "SELECT channel || '@' || release, 'sha256:' || encode(sha256(convert_to(string_agg(line, '' ORDER BY line), 'UTF8')), 'hex')
                 FROM route_changes, concat(scope, ' ', departures, ' ', coalesce(before, 0), ' ', coalesce(after, 0), E'\\n') line
                 GROUP BY channel, release",
    },
    Check {
        what: "route",
        fields: "version",
        logged: "SELECT concat_ws(' ', channel, scope, nullif(departures, '..')), after FROM (
                     SELECT DISTINCT ON (scope, channel, departures) * FROM route_changes ORDER BY scope, channel, departures, release DESC
                 ) last WHERE after IS NOT NULL",
        stored: "SELECT concat_ws(' ', channel, scope, nullif(departures, '..')), version FROM routes",
    },
    Check {
        what: "channel",
        fields: "release, routes",
        logged: "SELECT split_part(subject, '@', 1), count(*), sum((detail->>'added')::integer - (detail->>'removed')::integer)
                 FROM log WHERE kind = 'release_created' GROUP BY 1",
        stored: "SELECT channel, release, routes FROM channels WHERE (release, routes) <> (0, 0)",
    },
    Check {
        what: "protection",
        fields: "state",
        logged: "SELECT subject, true FROM switches WHERE kind = 'channel_protected'",
        stored: "SELECT channel, true FROM channels WHERE protected",
    },
    Check {
        what: "proposal",
        fields: "channel, author, time, base, restores, reason, counts, digest, changes",
        logged: "SELECT 'proposal:' || seq, subject, actor, at, detail->>'base', detail->>'restores', detail->>'reason',
                        concat_ws(' ', detail->>'added', detail->>'changed', detail->>'removed'), detail->>'changes', detail->>'changes'
                 FROM log WHERE kind = 'release_proposed'",
        stored: "SELECT 'proposal:' || proposal, channel, proposed_by, proposed_at, base::text, restores::text, reason,
                        concat_ws(' ', added, changed, removed), 'sha256:' || encode(digest, 'hex'), 'sha256:' || encode(sha256(convert_to(changes, 'UTF8')), 'hex')
                 FROM proposals",
    },
    Check {
        what: "rejection",
        fields: "actor",
        logged: "SELECT subject, actor FROM log WHERE kind = 'proposal_rejected'",
        stored: "SELECT 'proposal:' || proposal, rejected_by FROM rejections",
    },
    Check {
        what: "token",
        fields: "owner, role, secret, expiry, issuer, issuing_token, time, revocation",
        logged: "SELECT 'token ' || issue.seq, issue.subject, issue.detail->>'role', issue.detail->>'hash',
                        (issue.detail->>'expires_at')::timestamptz, issue.actor, issue.detail->>'issuer_token', issue.at, revocation.at
                 FROM log issue LEFT JOIN log revocation ON revocation.kind = 'token_revoked' AND revocation.detail->>'id' = issue.seq::text
                 WHERE issue.kind = 'token_issued'",
        stored: "SELECT 'token ' || id, owner, role, 'sha256:' || encode(hash, 'hex'), expires_at, issued_by, issuer_token::text, issued_at, revoked_at FROM tokens",
    },
    Check {
        what: "import",
        fields: "actor, time, kind, name, file, reading, counts, rejects, departures, booked, replaces, mask, flights, source, feed, origin",
        logged: "SELECT subject, actor, at, detail->>'kind', detail->>'name', detail->>'dataset', detail->>'identity',
                        concat_ws(' ', detail->>'rows', detail->>'repeats', detail->>'rejected'), detail->>'rejects',
                        detail->>'departures', detail->>'booked', detail->>'replaces', detail->>'mask', detail->>'flights',
                        nullif(detail::jsonb->'source', 'null'), detail->>'feed', detail->>'origin'
                 FROM log WHERE kind = 'bookings_imported'",
        stored: "SELECT 'import:' || import, imported_by, imported_at, kind, name, 'sha256:' || encode(dataset, 'hex'), 'sha256:' || encode(identity, 'hex'),
                        concat_ws(' ', rows, repeats, rejected), 'sha256:' || encode(rejects, 'hex'), departures, booked, replaces::text,
                        'sha256:' || encode(sha256(convert_to(mask::text, 'UTF8')), 'hex'),
                        'sha256:' || encode(sha256(convert_to(to_json(flights)::text, 'UTF8')), 'hex'),
                        source::jsonb, feed, origin::text FROM imports",
    },
    Check {
        what: "list of offsets",
        fields: "digest",
        logged: "SELECT subject, detail->>'dataset' FROM log WHERE kind = 'bookings_imported' AND detail->'source'->>'kind' = 'kafka'",
        stored: "SELECT 'import:' || import, 'sha256:' || encode(sha256(convert_to(string_agg(line, '' ORDER BY line), 'UTF8')), 'hex')
                 FROM import_offsets, concat(concat_ws(' ', cluster, topic, partition, first, last, array_to_string(conditions, ' ')), E'\\n') line
                 GROUP BY import",
    },
    Check {
        what: "withdrawal",
        fields: "number",
        logged: "SELECT subject, detail->>'withdrawal' FROM log WHERE kind = 'bookings_withdrawn'",
        stored: "SELECT 'import:' || import, withdrawal::text FROM withdrawals",
    },
    Check {
        what: "state",
        fields: "number",
        logged: "SELECT 'bookings', count(*) FROM log WHERE kind IN ('bookings_imported', 'bookings_withdrawn')",
        stored: "SELECT 'bookings', state FROM booking_state",
    },
    Check {
        what: "run",
        fields: "actor, start, inputs, status, end_time, digest, counts, expiry",
        logged: "SELECT s.subject, s.actor, s.at,
                        concat_ws(' ', s.detail->>'channel', s.detail->>'release', s.detail->>'state', s.detail->>'as_of',
                                  s.detail->>'days', s.detail->>'allow_later_cutoff', s.detail->>'flights'),
                        coalesce(e.detail->>'status', 'running'), e.at, e.detail->>'digest',
                        concat_ws(' ', e.detail->>'flights_done', e.detail->>'keys', e.detail->>'keys_failed', e.detail->>'keys_without_cutoff'), x.at
                 FROM log s LEFT JOIN log e ON e.subject = s.subject AND e.kind = 'run_ended'
                            LEFT JOIN log x ON x.subject = s.subject AND x.kind = 'run_expired'
                 WHERE s.kind = 'run_started'",
        stored: "SELECT 'run:' || run, started_by, started_at,
                        concat_ws(' ', channel, release, state, to_char(as_of, 'YYYY-MM-DD'), days, allow_later_cutoff::text, flights),
                        status, finished_at, 'sha256:' || encode(digest, 'hex'),
                        CASE status WHEN 'running' THEN '' ELSE concat_ws(' ', flights_done, keys, keys_failed, keys_without_cutoff) END, expired_at
                 FROM runs",
    },
    Check {
        what: "schedule",
        fields: "trigger",
        logged: "SELECT subject, detail::jsonb FROM switches WHERE kind = 'schedule_set'",
        stored: "SELECT name, to_jsonb(s) - '{name, next_at, counted_from, last_run, last_error}'::text[] FROM schedules s",
    },
    Check {
        what: "setting",
        fields: "value",
        logged: "SELECT subject, detail::jsonb FROM switches WHERE kind = 'setting_changed'",
        stored: "SELECT name, value FROM settings",
    },
    Check {
        what: "freeing",
        fields: "state",
        logged: "SELECT subject, true FROM switches WHERE kind = 'blob_freed'",
        stored: "SELECT 'sha256:' || encode(digest, 'hex'), true FROM freed_blobs",
    },
    Check {
        what: "blob",
        fields: "state",
        logged: "SELECT digest, true FROM (
                     SELECT 'sha256:' || encode(file, 'hex') FROM manifest_files WHERE stored
                     UNION SELECT 'sha256:' || encode(dataset, 'hex') FROM version_datasets JOIN log ON subject = scope || '@' || version
                           WHERE kind = 'version_published' AND detail->>'hash_only' = 'false'
                     UNION SELECT unnest(ARRAY[detail->>'rejects', CASE detail->>'hash_only' WHEN 'false' THEN detail->>'dataset' END])
                           FROM log WHERE kind = 'bookings_imported'
                 ) needed (digest) WHERE digest IS NOT NULL",
        // Bytes may also be uploaded ahead of a version that never comes.
        stored: "SELECT subject, true FROM logged WHERE subject IN (SELECT 'sha256:' || encode(digest, 'hex') FROM blobs UNION ALL SELECT 'sha256:' || encode(digest, 'hex') FROM freed_blobs)",
    },
];

impl Check {
    /// Each subject that differs, with the first field that does and its two values.
    fn sql(&self) -> String {
        let Self { fields, logged, stored, .. } = self;
        let cases = |then: &dyn Fn(&str) -> String| {
            let case = |field: &str| {
                format!("WHEN logged.{field} IS DISTINCT FROM stored.{field} THEN {}", then(field))
            };
            fields.split(", ").map(case).collect::<Vec<_>>().join(" ")
        };
        let detail =
            cases(&|field| format!("ARRAY['{field}', logged.{field}::text, stored.{field}::text]"));
        format!(
            "WITH switches AS ({SWITCHES}), logged (subject, {fields}) AS ({logged}), stored (subject, {fields}) AS ({stored})
             SELECT * FROM (
                 SELECT subject, logged.subject IS NOT NULL, stored.subject IS NOT NULL,
                        CASE WHEN logged.subject IS NULL OR stored.subject IS NULL THEN '{{}}' {detail} END AS detail
                 FROM logged FULL JOIN stored USING (subject) OFFSET 0
             ) compared WHERE detail IS NOT NULL ORDER BY subject"
        )
    }

    fn describe(
        &self,
        (subject, is_logged, is_stored, detail): (String, bool, bool, Vec<Option<String>>),
    ) -> Finding {
        let (what, value) = (self.what, |index: usize| {
            detail.get(index).cloned().flatten().unwrap_or_else(|| "nothing".into())
        });
        match (is_logged, is_stored) {
            (true, true) => finding(
                subject,
                format!(
                    "the {what}'s {} is {}, but the log says {}",
                    value(0).replace('_', " "),
                    value(2),
                    value(1)
                ),
            ),
            (true, false) => {
                finding(subject, format!("the log has this {what}, but the database does not"))
            }
            (false, _) => {
                finding(subject, format!("the database has this {what}, but the log does not"))
            }
        }
    }
}

/// The findings of each check.
pub async fn replay(db: &mut PgConnection) -> Result<Vec<Vec<Finding>>> {
    let mut findings = Vec::new();
    for check in CHECKS {
        findings
            .push(super::attempt(db, check.sql(), check.what, |row| check.describe(row)).await?);
    }
    Ok(findings)
}
