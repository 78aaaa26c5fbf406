//! How each family is fitted.

pub mod autoformer;
mod pickup;
pub mod pooled;
mod prophet;

use std::collections::BTreeMap;
use std::sync::Arc;

use paxcast_api::{DatasetRole, Family, InputKind, Manifest, Scope, canonical_json};
pub use paxcast_forecasting::pickup::Settings as PickupSettings;
use paxcast_forecasting::{Book, Day};
use paxcast_models::weights::Weights;
use paxcast_models::{Backend, Model};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

pub(crate) use self::pickup::books_for as pickup_books;
use crate::lineup::{Entrant, Lineup};
use crate::snapshot::Slice;
use crate::{Result, refused};

/// The networks learn from the departures of two years and the weeks before them.
pub(crate) const TRAINING_DAYS: Day = 756;

/// A family with its settings.
#[derive(Debug, Clone)]
pub enum Recipe {
    Pickup(PickupSettings),
    Pooled(pooled::Settings),
    Autoformer(autoformer::Settings),
    Prophet(paxcast_models::prophet::Settings),
}

/// What a model will be fitted to.
pub(crate) struct Data {
    pub slices: Vec<(DatasetRole, Slice)>,
    pub cutoff: Day,
}

#[derive(Clone)]
pub(crate) struct Fitted {
    pub weights: Arc<Weights<'static>>,
    pub metrics: BTreeMap<String, f64>,
}

impl Recipe {
    pub fn family(&self) -> Family {
        match self {
            Self::Pickup(_) => Family::Pickup,
            Self::Pooled(_) => Family::Pooled,
            Self::Prophet(_) => Family::Prophet,
            Self::Autoformer(_) => Family::Autoformer,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Pickup(settings) => format!(
                "pickup ({} {}w)",
                json!(settings.method).as_str().unwrap_or_default(),
                settings.weeks
            ),
            other => other.family().to_string(),
        }
    }

    pub fn ensure_available(&self) -> Result<()> {
        let backend = match self {
            Self::Pickup(_) | Self::Prophet(_) => Backend::Native,
            Self::Pooled(settings) => Backend::Torch(settings.device),
            Self::Autoformer(settings) => Backend::Torch(settings.device),
        };
        backend.ensure_available().map_err(|error| {
            paxcast_api::problem!(Invalid, "cannot train {}: {error}", self.family())
        })
    }

    pub(crate) fn input_kind(&self) -> InputKind {
        match self {
            Self::Autoformer(settings) => settings.input,
            Self::Prophet(_) => InputKind::Daily,
            _ => InputKind::Curve,
        }
    }

    /// Whether a fit takes less time than publishing it.
    pub(crate) fn is_quick(&self) -> bool {
        matches!(self, Self::Pickup(_) | Self::Prophet(_))
    }

    /// Whether one flight's bookings are enough to fit its models.
    pub fn is_per_flight(&self) -> bool {
        match self {
            Self::Pickup(_) | Self::Prophet(_) => true,
            Self::Pooled(_) => false,
            Self::Autoformer(settings) => settings.level != autoformer::Level::All,
        }
    }

    /// How it was trained, which the version records beside what its weights say.
    pub(crate) fn training_settings(&self) -> Map<String, Value> {
        let settings = match self {
            Self::Pickup(_) => Value::Null,
            Self::Pooled(settings) => json!(settings),
            Self::Prophet(settings) => json!(settings),
            Self::Autoformer(settings) => json!(settings),
        };
        if let Value::Object(settings) = settings { settings } else { Map::new() }
    }

    /// Whether a version was made in just this way.
    pub(crate) fn made(&self, manifest: &Manifest) -> bool {
        let mut settings = self.training_settings();
        if let Self::Pickup(PickupSettings { method, weeks, by_weekday }) = self {
            settings.extend([
                ("method".into(), json!(method)),
                ("weeks".into(), json!(weeks)),
                ("by_weekday".into(), json!(by_weekday)),
            ]);
        }
        let is_recorded = |(name, value)| {
            manifest.hyperparameters.get(name).map(canonical_json) == Some(canonical_json(value))
        };
        (manifest.family, manifest.input_kind) == (self.family(), Some(self.input_kind()))
            && settings.iter().all(is_recorded)
    }

    /// The scopes that it makes a model for.
    pub(crate) fn scopes(&self, books: &[Book], today: Day) -> Vec<Scope> {
        match self {
            Self::Pickup(settings) => books
                .iter()
                .filter(|book| pickup::is_active(*settings, book.as_of(today)))
                .map(|book| Scope::of_flight(book.flight))
                .collect(),
            Self::Pooled(_) => vec![Scope::ALL],
            Self::Prophet(_) => prophet::scopes(books, today),
            Self::Autoformer(settings) => settings.level.scopes(books, today),
        }
    }

    pub(crate) fn data(&self, books: &[Book], scope: Scope, today: Day) -> Result<Data> {
        match self {
            Self::Pickup(settings) => pickup::data(*settings, books, scope, today),
            Self::Pooled(settings) => Ok(settings.data(today)),
            Self::Prophet(_) => prophet::data(books, scope, today),
            Self::Autoformer(_) => Ok(autoformer::Periods::new(books, scope, today)?.data(scope)),
        }
    }

    pub(crate) fn fit(&self, books: &Arc<[Book]>, scope: Scope, today: Day) -> Result<Fitted> {
        match self {
            Self::Pickup(settings) => pickup::fit(*settings, books, scope, today),
            Self::Prophet(settings) => prophet::fit(settings, books, scope, today),
            #[cfg(feature = "torch")]
            Self::Pooled(settings) => pooled::fit(settings, books, today),
            #[cfg(feature = "torch")]
            Self::Autoformer(settings) => autoformer::fit(settings, books, scope, today),
            #[cfg(not(feature = "torch"))]
            _ => Err(paxcast_api::problem!(
                Invalid,
                "this is the slim build, which cannot train {}",
                self.family()
            )),
        }
    }

    pub(crate) fn entrant(&self, fitted: &Fitted, today: Day) -> Result<Entrant> {
        let model = Model::new(&fitted.weights, Backend::Native).map_err(refused)?;
        Ok(Entrant { model: Arc::new(model), kind: Some(self.input_kind()), cutoff: Some(today) })
    }

    /// Fits all of its scopes, and leaves out those that have too little data.
    pub(crate) fn lineup(&self, books: &Arc<[Book]>, today: Day) -> Result<Lineup> {
        self.lineup_of(self.scopes(books, today), books, today)
    }

    pub(crate) fn lineup_of(
        &self,
        scopes: Vec<Scope>,
        books: &Arc<[Book]>,
        today: Day,
    ) -> Result<Lineup> {
        let entry = |scope: Scope| match self.fit(books, scope, today) {
            Err(problem) if problem.code == paxcast_api::Code::InvalidInput => None,
            fitted => Some(fitted.and_then(|fitted| Ok((scope, self.entrant(&fitted, today)?)))),
        };
        scopes.into_par_iter().filter_map(entry).collect()
    }
}
