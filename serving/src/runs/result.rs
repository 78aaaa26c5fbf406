//! One flight's part of a run: computing it, and taking it from a shard.

use paxcast_api::*;
use paxcast_forecasting::{Day, date, day, parse_label};
use paxcast_registry::{Error, Result};
use serde::{Deserialize, Serialize};

use super::layout::{Departure, Finals, flight_text};
use crate::engine::Engine;
use crate::flight::Made;
use crate::pinned::Pinned;
use crate::workers::Priority;

#[derive(Serialize, Deserialize)]
pub struct FlightResult {
    pub flight: Flight,
    /// Each with its daily figures.
    pub departures: Vec<(Departure, serde_bytes::ByteBuf)>,
    pub failures: Vec<RunFailure>,
    pub keys: i32,
    pub keys_without_cutoff: i32,
}

impl FlightResult {
    fn new(
        flight: Flight,
        keys: &[Key],
        days: &[Day],
        made: &[Vec<Result<Made, Problem>>],
    ) -> Self {
        let departure = |(index, &day): (usize, &Day)| {
            let forecasts = keys
                .iter()
                .zip(made)
                .filter_map(|(key, made)| Some((*key, made[index].as_ref().ok()?)));
            let (row, figures) = Departure::pack(date(day), forecasts);
            (!row.keys.is_empty()).then(|| (row, figures.into()))
        };
        let failure = |(&key, made): (&Key, &Vec<Result<Made, Problem>>)| {
            let Problem { code, message, .. } =
                made.iter().find_map(|made| made.as_ref().err())?.clone();
            Some(RunFailure { key, code, message })
        };
        let mut failures: Vec<_> = keys.iter().zip(made).filter_map(failure).collect();
        failures.sort_by_cached_key(|failure| failure.key.to_string());
        let count = |counts: fn(&Made) -> bool| {
            made.iter().filter(|made| made.iter().flatten().any(counts)).count() as i32
        };
        Self {
            flight,
            departures: days.iter().enumerate().filter_map(departure).collect(),
            failures,
            keys: count(|_| true),
            keys_without_cutoff: count(|made| made.target.cutoff.is_none()),
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(flight_text(self.departures.iter().map(|(row, _)| row), &self.failures))
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data")
    }

    /// Checks its shape, its dates and its versions. The figures are taken on the publisher's word.
    pub fn decode(bytes: &[u8], pinned: &Pinned, days: i32) -> Result<Self, Problem> {
        let result: Self = postcard::from_bytes(bytes).map_err(|error| {
            problem!(
                Invalid,
                "cannot read the flight ({error}); use the server's version of paxcast"
            )
        })?;
        let Self { flight, departures, failures, keys, keys_without_cutoff } = &result;
        let fits = pinned.flights.binary_search(flight).is_ok()
            && departures.is_sorted_by(|(a, _), (b, _)| a.departure < b.departure)
            && failures.is_sorted_by(|a, b| a.key.to_string() < b.key.to_string())
            && failures
                .iter()
                .all(|failure| failure.key.flight == *flight && !failure.message.contains('\0'))
            && (0..=i32::from(u16::MAX)).contains(keys)
            && (0..=*keys).contains(keys_without_cutoff)
            && departures
                .iter()
                .all(|(row, figures)| is_sound(*flight, row, figures, pinned, days));
        require!(
            fits,
            Invalid,
            "the forecasts of {flight} do not fit this run's release and dates"
        );
        Ok(result)
    }
}

fn is_sound(flight: Flight, row: &Departure, figures: &[u8], pinned: &Pinned, days: i32) -> bool {
    let (keys, days_left) = (row.keys.len(), day(row.departure) - pinned.today);
    let is_routed = |(label, place, _): (&str, usize, Finals)| {
        let (cabin, class) = parse_label(label)?;
        let chosen = pinned.choose(Key { flight, cabin, class }, day(row.departure)).ok()?;
        let id = VersionId { scope: chosen.scope, version: chosen.target.version };
        Some((row.versions.get(place)?, row.digests.get(place)?) == (&id, &chosen.target.digest))
    };
    (1..=days).contains(&days_left)
        && figures.len() == keys * 3 * days_left as usize * size_of::<f32>()
        && (row.key_versions.len(), row.finals.len()) == (keys, keys * size_of::<Finals>())
        && row.finals().all(|key| is_routed(key) == Some(true))
        && Digest::of(figures) == row.days_digest
}

impl Engine {
    /// Forecasts every known key of a flight for each of its open departures.
    pub(crate) async fn compute(
        &self,
        pinned: &Pinned,
        flight: Flight,
        days: i32,
    ) -> Result<FlightResult> {
        let book = pinned.book(flight, pinned.reach(flight)).await?;
        let view = book.as_of(pinned.today);
        let (keys, days): (Vec<_>, Vec<_>) =
            (view.series().map(|series| series.key()).collect(), view.open(days).collect());
        let wanted: Vec<_> = keys.iter().map(|key| (*key, &days[..])).collect();
        let made = self.forecast_flight(pinned, &book, &wanted, true).await;
        // An outage or a lapsed token is not the key's fault, and must not be recorded as that.
        let passing =
            [Code::Unavailable, Code::Overloaded, Code::Unauthenticated, Code::BadRequest];
        let mut problems = made.iter().flatten().filter_map(|made| made.as_ref().err());
        if let Some(outage) = problems.find(|problem| passing.contains(&problem.code)) {
            return Err(Error::Refused(outage.clone()));
        }
        Ok(self
            .workers
            .run(Priority::Bulk, move || FlightResult::new(flight, &keys, &days, &made))
            .await?)
    }
}
