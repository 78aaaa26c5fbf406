//! What a contest found, and the versions and scores that follow from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use paxcast_api::{Flight, Key, Scope};
use paxcast_forecasting::{Book, Day, Errors};

use crate::cells::{Cell, Grid, metrics};
use crate::families::Recipe;
use crate::lineup::{FleetFeatures, covering};
use crate::understudy::Understudy;
use crate::{Result, Verdict};

/// The candidates as they would have been some weeks ago, and how they then did.
pub(crate) struct Rehearsal {
    pub grid: Grid,
    pub validation: RangeInclusive<Day>,
    pub test: RangeInclusive<Day>,
    pub recipes: Vec<Recipe>,
    pub understudies: Vec<Understudy>,
    /// The fleet's champion at `*/*/*`, and any narrower scope's that differs from the wider one's.
    pub champions: BTreeMap<Scope, usize>,
    /// Each key's errors under its champion, in validation and in test.
    pub scores: BTreeMap<Flight, Vec<(Key, [Errors; 2])>>,
    pub verdict: Verdict,
}

/// One version to publish: a candidate's model for `fitted_for`, under `scope`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seat {
    pub scope: Scope,
    pub candidate: usize,
    pub fitted_for: Scope,
}

impl Rehearsal {
    /// The fewest routes that give every key its champion.
    pub fn seats(&self, books: &[Book], today: Day) -> Vec<Seat> {
        let made: Vec<BTreeSet<_>> = self
            .recipes
            .iter()
            .map(|recipe| recipe.scopes(books, today).into_iter().collect())
            .collect();
        let mut seats = BTreeMap::new();
        // Wider scopes come first, and narrower ones overwrite them.
        for (&scope, &candidate) in &self.champions {
            let lies_within = |other: &Scope| scope.covers(*other);
            let own: Vec<_> = match scope.and_wider().find(|wider| made[candidate].contains(wider))
            {
                Some(fitted_for) => vec![(scope, fitted_for)],
                None => made[candidate]
                    .range(scope..)
                    .copied()
                    .take_while(lies_within)
                    .map(|own| (own, own))
                    .collect(),
            };
            if !own.is_empty() {
                // A wider champion's models of single keys would stand in front of this one.
                let shadows: Vec<_> =
                    seats.range(scope..).map(|(scope, _)| *scope).take_while(lies_within).collect();
                shadows.iter().for_each(|shadow| _ = seats.remove(shadow));
            }
            seats.extend(
                own.into_iter()
                    .map(|(scope, fitted_for)| (scope, Seat { scope, candidate, fitted_for })),
            );
        }
        seats.into_values().collect()
    }

    fn champion(&self, key: Key) -> usize {
        covering(&self.champions, key).map_or(0, |(_, candidate)| *candidate)
    }

    pub fn champion_recipe(&self, key: Key) -> &Recipe {
        &self.recipes[self.champion(key)]
    }

    /// Each key's forecasts by its champion.
    pub fn cells(&self, grid: &Grid, book: &Book, fleet: &FleetFeatures) -> Result<Vec<Cell>> {
        let (chosen, mut cells): (Vec<_>, Vec<Cell>) =
            (grid.keys(book).into_iter().map(|key| self.champion(key)).collect(), Vec::new());
        for candidate in (0..self.recipes.len()).filter(|candidate| chosen.contains(candidate)) {
            let own = self.understudies[candidate].cells(grid, book, fleet)?;
            if cells.is_empty() {
                cells = own;
            } else {
                cells
                    .iter_mut()
                    .zip(own)
                    .filter(|(_, own)| chosen[own.key] == candidate)
                    .for_each(|(cell, own)| *cell = own);
            }
        }
        Ok(cells)
    }

    /// The champions' scores on a scope's keys.
    pub fn metrics(&self, scope: Scope) -> BTreeMap<String, f64> {
        let flights = scope.flight().map_or(self.scores.range::<Flight, _>(..), |flight| {
            self.scores.range(flight..=flight)
        });
        let within =
            flights.flat_map(|(_, keys)| keys).filter(|(key, _)| scope.covers((*key).into()));
        let sum = |period: usize| within.clone().map(|(_, errors)| errors[period]).sum();
        metrics("validation", sum(0)).into_iter().chain(metrics("test", sum(1))).collect()
    }
}
