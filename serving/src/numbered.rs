//! Finding a key's version from its number alone.

use paxcast_api::{Channel, Date, Key, Lookup, Scope, Target, problem, require};
use paxcast_registry::{Result, db};

use crate::Serving;

impl Serving {
    /// Numbers count within a scope. This one is meant for the scope that serves the key in
    /// production, or for the key's narrowest scope that has any version.
    pub(crate) async fn resolve_number(
        &self,
        lookup: Lookup,
        number: i32,
        departure: Option<Date>,
    ) -> Result<(Scope, Target)> {
        let table = self.routing.table(Channel::default()).await?;
        let serving = table.routes.resolve(lookup, departure)?.map(|route| route.scope);
        let Lookup { flight, cabin, class } = lookup;
        let scopes = cabin.into_iter().flat_map(|cabin| Key { flight, cabin, class }.scopes());
        let scopes: Vec<_> = scopes.chain(serving).collect();
        let published = db::routes::numbered_targets(&self.registry.pool, &scopes, number).await?;
        let meant = published
            .iter()
            .enumerate()
            .filter(|(place, (scope, _))| *place == 0 || Some(*scope) == serving);
        let mut found: Vec<_> =
            meant.filter_map(|(_, (scope, target))| Some((*scope, (*target)?))).collect();
        found.dedup();
        let (scope, target) = match found[..] {
            [only] => only,
            [(a, _), (b, _), ..] => Err(problem!(
                Ambiguous,
                "version {number} could be {a}@{number} or {b}@{number}; name a channel instead"
            ))?,
            [] => Err(problem!(NotFound, "{lookup} has no version {number}"))?,
        };
        let id = paxcast_api::VersionId { scope, version: number };
        let is_barred =
            db::barred::is_quarantined(&mut *self.registry.pool.acquire().await?, id).await?;
        require!(!is_barred, Quarantined, "{id} is in quarantine");
        Ok((scope, target))
    }
}
