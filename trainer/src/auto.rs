//! Chooses a champion for each scope by a backtest on the latest departures.

use std::collections::BTreeMap;
use std::sync::Arc;

use paxcast_api::{Family, Key, Scope, Scores, require};
use paxcast_forecasting::{Book, Day, Errors};
use paxcast_models::pickup::Method;
use rayon::prelude::*;
use serde::Serialize;

use crate::Result;
use crate::bar::{FEWEST_WEEKS, FLEET_BAR, FLIGHT_BAR, KEY_BAR, Weeks, least_loss};
use crate::cells::Grid;
use crate::families::{PickupSettings, Recipe, TRAINING_DAYS};
use crate::lineup::FleetFeatures;
use crate::rehearsal::Rehearsal;
use crate::understudy::Understudy;

pub(crate) const REHEARSAL_DAYS: Day = 70;
const HORIZONS: [Day; 5] = [3, 7, 14, 28, 56];
/// Above this many flights, every fifth day's forecasts are evidence enough.
const LARGE_FLEET: usize = 100;

/// The candidates, the one that is trusted most first.
#[derive(Debug, Clone)]
pub struct Contest {
    pub candidates: Vec<Recipe>,
    /// Those that this build cannot train.
    pub skipped: Vec<String>,
}

/// How a candidate did, on the departures that chose the champions and on later ones that did not.
#[derive(Debug, Clone, Serialize)]
pub struct Candidate {
    pub name: String,
    pub validation: Scores,
    pub test: Scores,
    /// The keys that it is the champion of.
    pub keys: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct Verdict {
    pub candidates: Vec<Candidate>,
    pub skipped: Vec<String>,
}

impl Contest {
    /// Pickup brings two more of its variants along.
    pub fn new(mut candidates: Vec<Recipe>) -> Result<Self> {
        candidates.sort_by_key(|recipe| {
            (recipe.family() != Family::Pooled, recipe.family() != Family::Pickup)
        });
        if candidates.iter().any(|recipe| recipe.family() == Family::Pickup) {
            for (method, weeks) in [(Method::Additive, 52), (Method::Gross, 8)] {
                let variant = Recipe::Pickup(PickupSettings { method, weeks, by_weekday: true });
                candidates.extend(
                    candidates
                        .iter()
                        .all(|other| other.name() != variant.name())
                        .then_some(variant),
                );
            }
        }
        let (candidates, skipped): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|recipe| recipe.ensure_available().is_ok());
        let skipped: Vec<_> = skipped.iter().map(Recipe::name).collect();
        require!(
            !candidates.is_empty(),
            Invalid,
            "this is the slim build, which cannot train {}",
            skipped.join(" or ")
        );
        Ok(Self { candidates, skipped })
    }

    pub(crate) fn rehearse(&self, books: &Arc<[Book]>, today: Day) -> Result<Rehearsal> {
        let firsts: Vec<_> = books
            .iter()
            .filter_map(|book| book.as_of(today).departures(today - TRAINING_DAYS..=today).next())
            .collect();
        let days = ((today - firsts.iter().min().unwrap_or(&today)) / 2).min(REHEARSAL_DAYS);
        let (start, test_from, stride) =
            (today - days, today - days / 5 + 1, if firsts.len() > LARGE_FLEET { 5 } else { 1 });
        let grid = Grid::new(start + 1..=today, &HORIZONS)
            .with_origins(|origin| origin >= start && (origin - start) % stride == 0);
        let understudy = |recipe: &Recipe| Understudy::new(recipe, books, start);
        let mut understudies =
            self.candidates.iter().map(understudy).collect::<Result<Vec<_>>>()?;
        // A candidate that could not be fitted then is out, unless none could.
        if understudies.iter().any(Understudy::is_fitted) {
            understudies.retain(Understudy::is_fitted);
        }
        let recipes: Vec<_> = understudies.iter().map(|each| each.recipe.clone()).collect();

        let fleet = FleetFeatures::new(books.clone());
        let of_flight = |book: &Book| {
            let mut keys: Vec<_> = grid
                .keys(book)
                .into_iter()
                .map(|key| (key, vec![(Weeks::default(), Errors::default()); recipes.len()]))
                .collect();
            for (candidate, understudy) in understudies.iter().enumerate() {
                for cell in understudy.cells(&grid, book, &fleet)? {
                    let (weeks, test) = &mut keys[cell.key].1[candidate];
                    *if cell.departure < test_from {
                        &mut weeks[(cell.departure - start - 1) as usize / 7]
                    } else {
                        test
                    } += cell.errors();
                }
            }
            Ok(keys)
        };
        let flights = books.par_iter().map(of_flight).collect::<Result<Vec<_>>>()?;
        let total = |keys: &mut dyn Iterator<Item = &(Key, Vec<(Weeks, Errors)>)>| {
            let mut sums = vec![Weeks::default(); recipes.len()];
            for (sum, (weeks, _)) in keys.flat_map(|(_, candidates)| candidates.iter().enumerate())
            {
                sums[sum].iter_mut().zip(weeks).for_each(|(sum, week)| *sum += *week);
            }
            sums
        };

        let overall = total(&mut flights.iter().flatten());
        let has_evidence = overall[0].iter().filter(|week| week.cells > 0).count() >= FEWEST_WEEKS;
        let widest = if has_evidence {
            FLEET_BAR.choose(&overall, 0)
        } else {
            least_loss(&overall, 0..overall.len()).unwrap_or(0)
        };
        let (mut champions, mut scores, mut held) = (
            BTreeMap::from([(Scope::ALL, widest)]),
            BTreeMap::<_, Vec<_>>::new(),
            vec![0; recipes.len()],
        );
        for (book, keys) in books.iter().zip(&flights) {
            let wider = FLIGHT_BAR.choose(&total(&mut keys.iter()), widest);
            champions.extend((wider != widest).then_some((Scope::of_flight(book.flight), wider)));
            for entry @ (key, candidates) in keys {
                let own = KEY_BAR.choose(&total(&mut [entry].into_iter()), wider);
                champions.extend((own != wider).then_some(((*key).into(), own)));
                let errors = [candidates[own].0.into_iter().sum(), candidates[own].1];
                scores.entry(book.flight).or_default().push((*key, errors));
                held[own] += 1;
            }
        }
        let candidate = |(index, recipe): (usize, &Recipe)| Candidate {
            name: recipe.name(),
            validation: overall[index].into_iter().sum::<Errors>().scores(),
            test: flights
                .iter()
                .flatten()
                .map(|(_, candidates)| candidates[index].1)
                .sum::<Errors>()
                .scores(),
            keys: held[index],
        };
        let verdict = Verdict {
            candidates: recipes.iter().enumerate().map(candidate).collect(),
            skipped: self.skipped.clone(),
        };
        Ok(Rehearsal {
            grid,
            validation: start + 1..=test_from - 1,
            test: test_from..=today,
            recipes,
            understudies,
            champions,
            scores,
            verdict,
        })
    }
}
