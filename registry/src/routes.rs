//! A channel's routes as a value: planning changes to them and resolving a key. All pure.

use std::collections::{BTreeMap, BTreeSet};

use paxcast_api::{
    Cabin, Date, DateRange, Flight, Key, Lookup, Problem, RouteChange, Scope, problem,
};

/// What each scope leads to for each range of departures.
#[derive(Debug, Clone, PartialEq)]
pub struct Routes<T> {
    entries: BTreeMap<(Scope, DateRange), T>,
    /// Every cabin that a route has named, which is where a key's missing cabin is looked for.
    cabins: BTreeSet<Cabin>,
}

/// The route that serves a key.
#[derive(Debug, PartialEq)]
pub struct Match<'a, T> {
    pub scope: Scope,
    pub departures: DateRange,
    pub target: &'a T,
}

impl<T> Default for Routes<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), cabins: BTreeSet::new() }
    }
}

impl<T> FromIterator<((Scope, DateRange), T)> for Routes<T> {
    fn from_iter<I: IntoIterator<Item = ((Scope, DateRange), T)>>(entries: I) -> Self {
        let entries: BTreeMap<_, _> = entries.into_iter().collect();
        let mut cabins = BTreeSet::new();
        cabins.extend(entries.keys().filter_map(|(scope, _)| scope.cabin()));
        Self { entries, cabins }
    }
}

impl<T> Routes<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Match<'_, T>> {
        self.entries.iter().map(|(&(scope, departures), target)| Match {
            scope,
            departures,
            target,
        })
    }

    /// Sets a route, or removes it if there is no target.
    pub fn set(&mut self, scope: Scope, departures: DateRange, target: Option<T>) {
        self.cabins.extend(scope.cabin());
        match target {
            Some(target) => self.entries.insert((scope, departures), target),
            None => self.entries.remove(&(scope, departures)),
        };
    }

    pub fn of_scope(&self, scope: Scope) -> impl Iterator<Item = Match<'_, T>> {
        self.starting_at(scope).take_while(move |route| route.scope == scope)
    }

    /// The routes that can cover a key of one flight: its own, and those for every flight.
    pub fn around(&self, flight: Flight) -> impl Iterator<Item = Match<'_, T>> {
        [Scope::of_flight(flight), Scope::ALL].into_iter().flat_map(|widest| {
            self.starting_at(widest)
                .take_while(move |route| route.scope.flight() == widest.flight())
        })
    }

    fn starting_at(&self, scope: Scope) -> impl Iterator<Item = Match<'_, T>> {
        let earliest = DateRange { first: Date::MIN, last: Date::MIN };
        self.entries.range((scope, earliest)..).map(|(&(scope, departures), target)| Match {
            scope,
            departures,
            target,
        })
    }

    /// Within one scope, a route that is limited to the departure beats the unlimited one.
    fn applicable(&self, scope: Scope, departure: Option<Date>) -> Option<Match<'_, T>> {
        let applies = |route: &Match<T>| {
            route.departures.is_all()
                || departure.is_some_and(|date| route.departures.contains(date))
        };
        self.of_scope(scope).filter(applies).min_by_key(|route| route.departures.is_all())
    }

    pub fn find(&self, key: Key, departure: Option<Date>) -> Option<Match<'_, T>> {
        key.scopes().into_iter().find_map(|scope| self.applicable(scope, departure))
    }

    /// Like [`Routes::find`], for a key that may lack its cabin. The cabin is then the only one in
    /// which a route names the class; where none does, the answer must not depend on the cabin.
    pub fn resolve(
        &self,
        lookup: Lookup,
        departure: Option<Date>,
    ) -> Result<Option<Match<'_, T>>, Problem> {
        let Lookup { flight, class, .. } = lookup;
        if let Some(cabin) = lookup.cabin {
            return Ok(self.find(Key { flight, cabin, class }, departure));
        }
        let keys = || self.cabins.iter().map(|&cabin| Key { flight, cabin, class });
        let ambiguous = || {
            problem!(
                Ambiguous,
                "the model for {lookup} depends on the cabin; give it, as in {flight}/Y/{class}"
            )
        };
        let names_class = |key: &Key, own: bool| {
            let scope = key
                .scopes()
                .into_iter()
                .find(|s| s.class().is_some() && s.flight().is_some() == own);
            scope.is_some_and(|scope| self.of_scope(scope).next().is_some())
        };
        for own_flight in [true, false] {
            match keys().filter(|key| names_class(key, own_flight)).collect::<Vec<_>>()[..] {
                [] => {}
                [key] => return Ok(self.find(key, departure)),
                _ => return Err(ambiguous()),
            }
        }
        if keys()
            .filter_map(|key| self.find(key, departure))
            .any(|route| route.scope.cabin().is_some())
        {
            return Err(ambiguous());
        }
        Ok([Scope::of_flight(flight), Scope::ALL]
            .into_iter()
            .find_map(|scope| self.applicable(scope, departure)))
    }

    pub fn ensure_no_overlap(&self) -> Result<(), Problem> {
        let limited: Vec<_> = self.entries.keys().filter(|(_, range)| !range.is_all()).collect();
        match limited.array_windows().find(|[a, b]| a.0 == b.0 && a.1.overlaps(&b.1)) {
            Some([(scope, a), (_, b)]) => Err(problem!(
                Conflict,
                "{scope} would have routes for the overlapping departures {a} and {b}; remove one first"
            )),
            None => Ok(()),
        }
    }
}

impl Routes<i32> {
    /// What turns these routes into `target`, in the order of scopes.
    pub fn changes_to(&self, target: &Self) -> Vec<RouteChange> {
        let change =
            |&(scope, departures), before, after| RouteChange { scope, departures, before, after };
        let removed = (self.entries.iter().filter(|(slot, _)| !target.entries.contains_key(slot)))
            .map(|(slot, &before)| change(slot, Some(before), None));
        let set = (target.entries.iter())
            .map(|(slot, &after)| change(slot, self.entries.get(slot).copied(), Some(after)))
            .filter(|change| change.before != change.after);
        let mut changes: Vec<_> = set.chain(removed).collect();
        changes.sort_by_key(|change| (change.scope, change.departures));
        changes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each route is `SCOPE` or `SCOPE RANGE`, and leads to its own position.
    fn routes(routes: &[&str]) -> Routes<i32> {
        let slot = |text: &str| {
            let (scope, range) = text.split_once(' ').unwrap_or((text, ".."));
            (scope.parse().unwrap(), range.parse().unwrap())
        };
        routes.iter().map(|text| slot(text)).zip(0..).collect()
    }

    fn resolve(
        routes: &Routes<i32>,
        key: &str,
        departure: Option<&str>,
    ) -> Result<Option<i32>, Problem> {
        let found =
            routes.resolve(key.parse().unwrap(), departure.map(|date| date.parse().unwrap()))?;
        Ok(found.map(|route| *route.target))
    }

    #[test]
    fn the_most_specific_scope_wins() {
        let scopes = ["SU1/Y/M", "SU1/Y/*", "SU1/*/*", "*/Y/M", "*/Y/*", "*/*/*"];
        for first in 0..scopes.len() {
            assert_eq!(resolve(&routes(&scopes[first..]), "SU1/Y/M", None), Ok(Some(0)));
        }
        assert_eq!(resolve(&routes(&scopes[..5]), "SU2/C/M", None), Ok(None));
    }

    #[test]
    fn a_range_beats_its_own_scope_only() {
        let table = routes(&[
            "SU1/Y/*",
            "SU1/Y/* 2027-06-01..2027-08-31",
            "SU1/Y/M",
            "SU1/Y/B ..2027-01-31",
        ]);
        for (key, departure, expected) in [
            ("SU1/Y/K", Some("2027-06-01"), 1),
            ("SU1/Y/K", Some("2027-08-31"), 1),
            ("SU1/Y/K", Some("2027-09-01"), 0),
            ("SU1/Y/K", None, 0),
            ("SU1/Y/M", Some("2027-07-01"), 2),
            ("SU1/Y/B", Some("2027-01-01"), 3),
            ("SU1/Y/B", Some("2027-07-01"), 1),
        ] {
            assert_eq!(resolve(&table, key, departure), Ok(Some(expected)), "{key} {departure:?}");
        }
    }

    #[test]
    fn a_missing_cabin_is_found_or_asked_for() {
        let table = routes(&["SU1/Y/M", "SU1/Y/B", "SU1/C/B", "*/C/J", "SU2/Y/*", "*/*/*"]);
        assert_eq!(resolve(&table, "SU1/M", None), Ok(Some(0)));
        assert_eq!(resolve(&table, "SU2/J", None), Ok(Some(3)));
        assert_eq!(resolve(&table, "SU3/M", None), Ok(Some(5)));
        assert!(resolve(&table, "SU1/B", None).is_err());
        assert!(resolve(&table, "SU2/M", None).is_err());
    }

    #[test]
    fn ranges_of_one_scope_may_not_overlap() {
        let check = |last| {
            routes(&["A/Y/M", "A/Y/M ..2027-06-01", "B/Y/M 2027-01-01..", last]).ensure_no_overlap()
        };
        assert!(check("A/Y/M 2027-06-02..").is_ok());
        assert!(check("A/Y/M 2027-06-01..").is_err());
    }

    fn any_routes() -> impl Strategy<Value = Routes<i32>> {
        let slot = ("[AB*]/Y/[MK*]", prop::sample::select(&["..", "..2027-01-01"][..]));
        prop::collection::vec((slot, 1..3), 0..12).prop_map(|entries| {
            entries
                .into_iter()
                .map(|((s, r), v)| ((s.parse().unwrap(), r.parse().unwrap()), v))
                .collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn changes_lead_there_and_back(from in any_routes(), to in any_routes()) {
            let (changes, mut routes) = (from.changes_to(&to), from.clone());
            changes.iter().for_each(|c| routes.set(c.scope, c.departures, c.after));
            prop_assert_eq!(&routes.entries, &to.entries);
            changes.iter().for_each(|c| routes.set(c.scope, c.departures, c.before));
            prop_assert_eq!(routes.entries, from.entries);
        }
    }
}
