//! Pickup: a departure will gain what earlier departures gained from the same day on.

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::weights::{Shapes, Tensor, Tensors, Weights, ensure_shapes};
use crate::{Path, Result, Spec};

/// The horizons, in days, at which past errors are measured.
pub const ERROR_HORIZONS: [usize; 6] = [1, 3, 7, 14, 28, 56];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// On hand, plus the mean net pickup.
    #[default]
    Additive,
    /// On hand, times the ratio by which earlier departures grew.
    Multiplicative,
    /// On hand plus the mean new bookings, times the share of those that was not cancelled.
    Gross,
}

/// Sums over earlier departures, between one day before departure and a later one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sums {
    pub departures: f32,
    pub before: f32,
    pub after: f32,
    /// Bookings made in between, whether or not they were cancelled.
    pub new: f32,
}

impl Method {
    #[inline]
    pub fn project(self, on_hand: f32, Sums { departures, before, after, new }: Sums) -> f32 {
        let mean = |sum: f32| sum / departures.max(1.0);
        match self {
            Self::Multiplicative if before > 0.0 => on_hand * (after / before),
            Self::Gross if before + new > 0.0 => (on_hand + mean(new)) * (after / (before + new)),
            _ => on_hand + mean(after - before),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub method: Method,
    /// The window of departures.
    pub weeks: usize,
    pub by_weekday: bool,
    /// `CABIN/CLASS`, in the order of the tensors' rows.
    pub keys: Vec<String>,
}

impl Config {
    pub(crate) fn shapes(&self, tensors: &Tensors) -> Shapes {
        let moves = tensors.get("moves").and_then(|moves| moves.shape.first().copied());
        vec![
            ("departures".into(), vec![self.groups()]),
            ("ends".into(), vec![self.keys.len(), self.groups()]),
            ("moves".into(), vec![moves.unwrap_or(0), 3]),
            ("errors".into(), vec![self.keys.len(), ERROR_HORIZONS.len(), 2]),
        ]
    }

    /// Departures are grouped by weekday, or all together.
    pub fn groups(&self) -> usize {
        if self.by_weekday { 7 } else { 1 }
    }
}

/// A day before departure, with the net and the new bookings that a group had on it.
pub type Move = [f32; 3];

#[derive(Debug, Clone, PartialEq)]
pub struct Pickup {
    pub config: Config,
    /// How many departures each group has.
    pub departures: Vec<f32>,
    /// Where the moves of each key's each group end.
    pub ends: Vec<f32>,
    /// Only days with bookings, nearest to departure first, so that the horizon has no limit.
    pub moves: Vec<Move>,
    /// For each key and error horizon, the 10% and 90% quantiles of actual less forecast.
    pub errors: Vec<[f32; 2]>,
}

impl Pickup {
    pub(crate) fn load(config: Config, tensors: &Tensors) -> Result<Self> {
        ensure_shapes(tensors, &config.shapes(tensors))?;
        let model = Self {
            config,
            departures: tensors["departures"].values(),
            ends: tensors["ends"].values(),
            moves: tensors["moves"].values().as_chunks().0.into(),
            errors: tensors["errors"].values().as_chunks().0.into(),
        };
        let within = model.ends.last().is_none_or(|&end| end as usize <= model.moves.len());
        ensure!(
            model.ends.is_sorted() && within,
            Invalid,
            "tensor ends does not divide tensor moves"
        );
        Ok(model)
    }

    pub fn weights(&self) -> Weights<'static> {
        let (keys, groups) = (self.config.keys.len(), self.config.groups());
        let tensors = [
            ("departures", Tensor::new(vec![groups], &self.departures)),
            ("ends", Tensor::new(vec![keys, groups], &self.ends)),
            ("moves", Tensor::new(vec![self.moves.len(), 3], self.moves.as_flattened())),
            (
                "errors",
                Tensor::new(vec![keys, ERROR_HORIZONS.len(), 2], self.errors.as_flattened()),
            ),
        ];
        Weights {
            spec: Spec::Pickup(self.config.clone()),
            tensors: tensors.map(|(name, t)| (name.into(), t)).into(),
        }
    }

    /// The model of one key, up to `days` before departure. A key that the model never saw had no
    /// bookings to pick up.
    pub fn of_key(&self, key: &str, days: usize) -> KeyPickup {
        let index = self.config.keys.iter().position(|known| known == key);
        let groups = self.config.groups();
        let mut movement = vec![0.0; days + 1];
        let group = |group: usize| {
            let (mut on_hand, mut new) = (vec![0.0; days + 1], vec![0.0; days + 1]);
            let slot = index.map(|index| index * groups + group);
            let end = |slot: Option<usize>| slot.map_or(0, |slot| self.ends[slot] as usize);
            for &[lead, net, made] in
                &self.moves[end(slot.and_then(|s| s.checked_sub(1)))..end(slot)]
            {
                let lead = (lead as usize).min(days);
                on_hand[lead] += net;
                new[lead] += made;
                movement[lead] += 2.0 * made - net;
            }
            Group {
                departures: self.departures[group],
                on_hand: accumulate(on_hand),
                new: accumulate(new),
            }
        };
        let groups = (0..groups).map(group).collect();
        let errors = index.map_or([[0.0; 2]; _], |index| self.errors.as_chunks().0[index]);
        // A little movement on every day keeps a silent stretch from having no uncertainty.
        let steady = accumulate(movement)
            .into_iter()
            .zip(0..)
            .map(|(moved, lead)| moved - lead as f32 / 16.0);
        KeyPickup { method: self.config.method, groups, movement: steady.collect(), errors }
    }

    pub(crate) fn try_out(&self) -> Result<()> {
        let sound = |key: &String| {
            (0..7).all(|weekday| self.of_key(key, 7).path(weekday, 7, 1.0).is_finite())
        };
        ensure!(self.config.keys.iter().take(64).all(sound), Input, "the forecast is not finite");
        Ok(())
    }

    pub(crate) fn memory(&self) -> usize {
        size_of_val(&self.moves[..]) + 160 * self.config.keys.len() + 512
    }
}

/// Turns each day's amount into the total up to that day before departure.
fn accumulate(mut days: Vec<f32>) -> Vec<f32> {
    for lead in (1..days.len()).rev() {
        days[lead - 1] += days[lead];
    }
    days
}

/// Totals by days before departure.
struct Group {
    departures: f32,
    on_hand: Vec<f32>,
    new: Vec<f32>,
}

pub struct KeyPickup {
    method: Method,
    groups: Vec<Group>,
    /// Bookings and cancellations of all groups, which the interval widens with.
    movement: Vec<f32>,
    errors: [[f32; 2]; ERROR_HORIZONS.len()],
}

impl KeyPickup {
    /// `weekday` is the departure's, from Monday as 0.
    pub fn path(&self, weekday: usize, days_left: usize, on_hand: f32) -> Path {
        let Group { departures, on_hand: held, new } = &self.groups[weekday % self.groups.len()];
        let ahead =
            (held[..days_left].iter().zip(&new[..days_left]).rev()).map(|(&after, made)| {
                let sums = Sums {
                    departures: *departures,
                    before: held[days_left],
                    after,
                    new: made - new[days_left],
                };
                self.method.project(on_hand, sums)
            });
        let cumulative: Vec<f32> = ahead.collect();
        let start = self.movement[days_left];
        let whole = self.movement[0] - start;
        let bounds = self.final_errors(days_left).map(|error| {
            let shares =
                self.movement[..days_left].iter().rev().map(|moved| (moved - start) / whole);
            cumulative
                .iter()
                .zip(shares)
                .map(|(value, share)| value + error * share.sqrt())
                .collect()
        });
        Path { cumulative, bounds: Some(bounds) }
    }

    /// Between the measured horizons errors are interpolated; beyond them they grow like a walk's.
    fn final_errors(&self, days_left: usize) -> [f32; 2] {
        let next = ERROR_HORIZONS.partition_point(|&horizon| horizon <= days_left).max(1);
        let (near, errors) = (ERROR_HORIZONS[next - 1] as f32, self.errors[next - 1]);
        match ERROR_HORIZONS.get(next) {
            Some(&far) => {
                let share = (days_left as f32 - near) / (far as f32 - near);
                [0, 1].map(|side| errors[side] + share * (self.errors[next][side] - errors[side]))
            }
            None => errors.map(|error| error * (days_left as f32 / near).sqrt()),
        }
    }
}
