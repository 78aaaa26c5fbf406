//! A candidate as it would have served over the past weeks.

use std::sync::Arc;

use paxcast_api::Scope;
use paxcast_forecasting::{Book, Day};

use crate::Result;
use crate::cells::{Cell, Grid};
use crate::families::Recipe;
use crate::lineup::{FleetFeatures, Lineup};

/// Pickup and Prophet know nothing of what came after their fit, where a network reads each day's history.
const REFIT_DAYS: Day = 14;

pub struct Understudy {
    pub recipe: Recipe,
    start: Day,
    /// A network's models, fitted at the start. The others' are fitted as they are needed.
    networks: Option<Lineup>,
}

impl Understudy {
    pub fn new(recipe: &Recipe, books: &Arc<[Book]>, start: Day) -> Result<Self> {
        let networks = (!recipe.is_quick()).then(|| recipe.lineup(books, start));
        Ok(Self { recipe: recipe.clone(), start, networks: networks.transpose()? })
    }

    pub fn is_fitted(&self) -> bool {
        self.networks.as_ref().is_none_or(|lineup| !lineup.is_empty())
    }

    pub fn cells(&self, grid: &Grid, book: &Book, fleet: &FleetFeatures) -> Result<Vec<Cell>> {
        if let Some(lineup) = &self.networks {
            return Ok(grid.cells(book, lineup, fleet));
        }
        let mut cells = Vec::new();
        for (fitted_on, period) in grid.periods(self.start, REFIT_DAYS) {
            let scopes = match self.recipe {
                Recipe::Pickup(_) => vec![Scope::of_flight(book.flight)],
                _ => self.recipe.scopes(std::slice::from_ref(book), fitted_on),
            };
            let lineup = self.recipe.lineup_of(scopes, &fleet.books, fitted_on)?;
            cells.extend(period.cells(book, &lineup, fleet));
        }
        Ok(cells)
    }
}
