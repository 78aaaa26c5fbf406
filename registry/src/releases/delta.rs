//! The text form of a release's changes, whose digest the log keeps.

use paxcast_api::{Digest, RouteChange, VersionId};

/// A set of changes with its counts.
pub struct Delta {
    pub changes: Vec<RouteChange>,
    pub added: i32,
    pub changed: i32,
    pub removed: i32,
}

impl Delta {
    pub fn new(changes: Vec<RouteChange>) -> Self {
        let added = changes.iter().filter(|route| route.before.is_none()).count() as i32;
        let removed = changes.iter().filter(|route| route.after.is_none()).count() as i32;
        Self { changed: changes.len() as i32 - added - removed, changes, added, removed }
    }

    /// The lines `SCOPE DEPARTURES BEFORE AFTER` in byte order, with 0 for no route.
    pub fn text(&self) -> String {
        let line = |c: &RouteChange| {
            format!(
                "{} {} {} {}\n",
                c.scope,
                c.departures,
                c.before.unwrap_or(0),
                c.after.unwrap_or(0)
            )
        };
        let mut lines: Vec<_> = self.changes.iter().map(line).collect();
        lines.sort_unstable();
        lines.concat()
    }

    /// The versions that it routes to.
    pub fn versions(&self) -> impl Iterator<Item = VersionId> {
        self.changes
            .iter()
            .filter_map(|change| Some(VersionId { scope: change.scope, version: change.after? }))
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.text())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let version = |text: &str| {
            text.parse().ok().map(|version| Some(version).filter(|version| *version > 0))
        };
        let change = |line: &str| {
            let [scope, departures, before, after] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(RouteChange {
                scope: scope.parse().ok()?,
                departures: departures.parse().ok()?,
                before: version(before)?,
                after: version(after)?,
            })
        };
        text.lines().map(change).collect::<Option<_>>().map(Self::new)
    }
}
