//! The stored form of a run's forecasts, and its digests.

use paxcast_api::{Date, Digest, Flight, Forecast, Key, Problem, RunFailure, VersionId, problem};
use paxcast_forecasting::{Projection, label, parse_label};
use paxcast_models::Path;
use sqlx::FromRow;

use crate::flight::{Made, describe};

/// A row of `forecasts`: one departure's keys.
#[derive(Debug, Clone, Default, PartialEq, FromRow, serde::Serialize, serde::Deserialize)]
pub struct Departure {
    pub departure: Date,
    pub keys: Vec<String>,
    pub versions: Vec<VersionId>,
    pub digests: Vec<Digest>,
    pub key_versions: Vec<i16>,
    pub finals: Vec<u8>,
    pub days_digest: Digest,
}

/// On hand, and the final cumulative, lower and upper figures.
pub type Finals = [f32; 4];

fn pack(into: &mut Vec<u8>, values: &[f32]) {
    let start = into.len();
    into.resize(start + size_of_val(values), 0);
    into[start..]
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(values)
        .for_each(|(bytes, value)| *bytes = value.to_be_bytes());
}

fn unpack(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_be_bytes(bytes))
}

impl Departure {
    /// The row, and the daily figures that go with it.
    pub fn pack<'a>(
        departure: Date,
        forecasts: impl Iterator<Item = (Key, &'a Made)>,
    ) -> (Self, Vec<u8>) {
        let (mut row, mut figures) = (Self { departure, ..Self::default() }, Vec::new());
        for (key, Made { scope, target, projection: Projection { on_hand, path } }) in forecasts {
            let id = VersionId { scope: *scope, version: target.version };
            if !row.versions.contains(&id) {
                row.versions.push(id);
                row.digests.push(target.digest);
            }
            row.keys.push(label(key));
            row.key_versions.extend(
                row.versions.iter().position(|known| *known == id).map(|place| place as i16 + 1),
            );
            let none;
            let [lower, upper] = match &path.bounds {
                Some([lower, upper]) => [lower, upper],
                None => {
                    none = vec![f32::NAN; path.cumulative.len()];
                    [&none; 2]
                }
            };
            pack(&mut row.finals, &[*on_hand]);
            for days in [&path.cumulative, lower, upper] {
                pack(&mut row.finals, &days[days.len() - 1..]);
                pack(&mut figures, days);
            }
        }
        row.days_digest = Digest::of(&figures);
        (row, figures)
    }

    /// Each key with its version's place in `versions`.
    pub fn finals(&self) -> impl Iterator<Item = (&str, usize, Finals)> {
        let finals = self.finals.as_chunks::<{ size_of::<Finals>() }>().0.iter().map(|bytes| {
            let mut values = unpack(bytes);
            std::array::from_fn(|_| values.next().unwrap_or(f32::NAN))
        });
        let places = self.key_versions.iter().map(|place| (*place as usize).wrapping_sub(1));
        self.keys
            .iter()
            .zip(places)
            .zip(finals)
            .map(|((key, place), finals)| (key.as_str(), place, finals))
    }

    pub fn unpack(&self, figures: &[u8]) -> Result<Vec<Forecast>, Problem> {
        let size = (figures.len() / self.keys.len().max(1)).max(1);
        let forecast = |((key, place, [on_hand, ..]), figures): ((&str, usize, Finals), &[u8])| {
            let [cumulative, lower, upper] = [0, 1, 2].map(|part| {
                unpack(&figures[part * size / 3..(part + 1) * size / 3]).collect::<Vec<_>>()
            });
            let bounds = (!lower.first()?.is_nan()).then_some([lower, upper]);
            let projection = Projection { on_hand, path: Path { cumulative, bounds } };
            Some(describe(
                parse_label(key)?,
                *self.versions.get(place)?,
                *self.digests.get(place)?,
                projection,
            ))
        };
        let all = || self.finals().zip(figures.chunks_exact(size)).map(forecast).collect();
        (Digest::of(figures) == self.days_digest).then(all).flatten().ok_or_else(|| {
            problem!(
                Damaged,
                "the stored forecasts for {} no longer match their digest; run `paxcast verify`",
                self.departure
            )
        })
    }
}

/// A line of compact JSON for each departure and then for each failure. Its SHA-256 is the flight's
/// digest.
pub fn flight_text<'a>(
    departures: impl IntoIterator<Item = &'a Departure>,
    failures: &[RunFailure],
) -> String {
    let departure = |Departure {
                         departure,
                         keys,
                         versions,
                         digests,
                         key_versions,
                         finals,
                         days_digest,
                     }: &Departure| {
        serde_json::to_string(&(
            departure,
            keys,
            versions,
            digests,
            key_versions,
            Digest::of(finals),
            days_digest,
        ))
    };
    let failure = |RunFailure { key, code, message }: &RunFailure| {
        serde_json::to_string(&(key, code, message))
    };
    departures
        .into_iter()
        .map(departure)
        .chain(failures.iter().map(failure))
        .flatten()
        .map(|line| line + "\n")
        .collect()
}

/// The lines `FLIGHT DIGEST`. Their SHA-256 is the run's digest.
pub fn run_text(flights: &[(Flight, Digest)]) -> String {
    flights.iter().map(|(flight, digest)| format!("{flight} {digest}\n")).collect()
}
