//! The routes that a promotion asks for.

use std::collections::{HashMap, HashSet};

use paxcast_api::{Promotion, VersionFilter, VersionId, require};
use sqlx::PgConnection;

use super::{Draft, routes_at};
use crate::versions::unknown_version;
use crate::{Result, db};

pub(super) async fn plan(
    db: &mut PgConnection,
    draft: &mut Draft,
    promotion: &Promotion,
) -> Result<()> {
    let Promotion { versions, latest, tags, family, remove, from, departures, options: _ } =
        promotion;
    tags.iter().try_for_each(|tag| paxcast_api::check_text("a tag", tag, 4096))?;
    let selects = *latest || !tags.is_empty() || family.is_some();
    require!(
        selects || !versions.is_empty() || !remove.is_empty() || from.is_some(),
        Invalid,
        "nothing to promote; name versions, or use --latest, --tag, --from or --remove"
    );
    if let Some(source) = *from {
        let release;
        (release, draft.target) = routes_at(db, source).await?;
        require!(release > 0, Conflict, "{source} has no release to mirror");
    }
    for &scope in remove {
        let ranges = draft.target.of_scope(scope).map(|route| route.departures);
        let ranges: Vec<_> =
            ranges.filter(|range| departures.is_none_or(|only| only == *range)).collect();
        require!(
            !ranges.is_empty(),
            NotFound,
            "{} has no such route for {scope} to remove",
            draft.channel
        );
        ranges.into_iter().for_each(|range| draft.target.set(scope, range, None));
    }
    let mut selected = Vec::new();
    if selects {
        let filter = VersionFilter { tag: tags.clone(), family: *family, ..Default::default() };
        selected = db::search::latest_matching(db, &filter).await?;
        require!(
            !selected.is_empty(),
            NotFound,
            "no version matches, so there is nothing to promote"
        );
        let (removed, barred) = (
            HashSet::<_>::from_iter(remove),
            HashSet::<_>::from_iter(db::barred::hold_quarantined(db).await?),
        );
        selected.retain(|id| !removed.contains(&id.scope));
        draft.quarantined = selected.extract_if(.., |id| barred.contains(id)).collect();
    }
    if let Some(id) = db::versions::first_unknown(db, versions).await? {
        Err(unknown_version(id))?;
    }
    let mut named = HashMap::new();
    for &id in versions {
        let other = named.insert(id.scope, id).unwrap_or(id);
        require!(other == id, Invalid, "{other} and {id} are of one scope; promote one of them");
    }
    for &VersionId { scope, version } in selected.iter().chain(versions) {
        draft.target.set(scope, departures.unwrap_or_default(), Some(version));
    }
    Ok(())
}
