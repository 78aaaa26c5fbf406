//! A key's curves and profile, as of any date.

use paxcast_api::{Curve, Date, DateRange, Key, Vantage, problem, require};
use paxcast_forecasting::{Day, MEMORY_DAYS, date, day};
use paxcast_registry::Result;

use crate::{Bookings, Reach};

impl Reach {
    /// What a forecast on one day needs.
    pub fn as_of(today: Day) -> Self {
        Self {
            departures: DateRange { first: date(today - MEMORY_DAYS), last: Date::MAX },
            fares: false,
        }
    }
}

impl Bookings {
    /// A departure's curve so far, or without a departure, the key's profile.
    pub async fn curve(
        &self,
        key: Key,
        departure: Option<Date>,
        vantage: Vantage,
    ) -> Result<Curve> {
        let ledger = self.ledger(vantage.state).await?;
        let as_of = ledger.as_of(vantage.as_of)?;
        let reach = Reach::as_of(day(departure.map_or(as_of, |departure| departure.min(as_of))));
        let book = self.book(&ledger, key.flight, reach).await?;
        let series = book.as_of(day(as_of)).all_series().find(|series| series.key() == key);
        let series =
            series.ok_or_else(|| problem!(NotFound, "{key} has no bookings as of {as_of}"))?;
        let (furthest, bookings, departures) = match departure {
            Some(departure) => {
                let curve = series.curve(day(departure));
                let curve = curve.ok_or_else(|| {
                    problem!(
                        NotFound,
                        "{} does not operate on {departure}, as of {as_of}",
                        key.flight
                    )
                })?;
                let nearest = (curve.departure - day(as_of)).max(0);
                let furthest = curve.longest_lead().max(nearest);
                (furthest, curve.daily(furthest, nearest), 1)
            }
            None => {
                let profile = series.profile();
                require!(
                    profile.departures > 0,
                    NotFound,
                    "no departure of {} flew in the year up to {as_of}",
                    key.flight
                );
                let days = (0..=profile.longest_lead()).rev().map(|lead| profile.at(lead));
                (profile.longest_lead(), days.collect(), profile.departures)
            }
        };
        let mut sum = 0.0;
        let running = |day: &f32| {
            sum += f64::from(*day);
            sum as f32
        };
        let (cumulative, days_before) = (
            bookings.iter().map(running).collect(),
            (0..=furthest).rev().take(bookings.len()).collect(),
        );
        Ok(Curve {
            key,
            as_of,
            state: ledger.state,
            departure,
            departures,
            days_before,
            bookings,
            cumulative,
        })
    }
}
