//! Models by scope, as a channel would route them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use paxcast_api::{InputKind, Key, Scope};
use paxcast_forecasting::features::Tallies;
use paxcast_forecasting::{Book, Day};
use paxcast_models::Model;
use paxcast_models::features::Feature;

/// A model that is ready to forecast.
#[derive(Clone)]
pub struct Entrant {
    pub model: Arc<Model>,
    pub kind: Option<InputKind>,
    /// It is not asked about any day before this one.
    pub cutoff: Option<Day>,
}

/// The entry for the most specific scope that covers a key.
pub fn covering<T>(by_scope: &BTreeMap<Scope, T>, key: Key) -> Option<(Scope, &T)> {
    key.scopes().into_iter().find_map(|scope| Some((scope, by_scope.get(&scope)?)))
}

pub type Lineup = BTreeMap<Scope, Entrant>;

type Question = (Vec<Feature>, Day);

/// Features that span flights, computed once for each day.
pub struct FleetFeatures {
    pub books: Arc<[Book]>,
    known: Mutex<HashMap<Question, Arc<Tallies>>>,
}

impl FleetFeatures {
    pub fn new(books: Arc<[Book]>) -> Self {
        Self { books, known: Mutex::default() }
    }

    pub fn on(&self, today: Day, features: &[Feature]) -> Arc<Tallies> {
        if !Tallies::span_flights(features) {
            return Arc::default();
        }
        let mut known = self.known.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let tally = || {
            let mut tallies = Tallies::default();
            self.books.iter().for_each(|book| tallies.add_to_fleet(features, book.as_of(today)));
            Arc::new(tallies)
        };
        known.entry((features.into(), today)).or_insert_with(tally).clone()
    }

    pub fn for_model(&self, today: Day, model: &Model) -> Arc<Tallies> {
        if let Model::Pooled(model) = model {
            self.on(today, &model.config.features)
        } else {
            Arc::default()
        }
    }
}
