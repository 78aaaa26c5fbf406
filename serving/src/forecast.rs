//! Forecasts on demand, from the stored bookings.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use paxcast_api::*;
use paxcast_bookings::Ledger;
use paxcast_forecasting::{Day, View, date, day};
use paxcast_registry::{Error, Result};

use crate::Serving;
use crate::pinned::Pinned;
use crate::runs::MAX_DAYS;

impl Serving {
    /// `admit_days` may refuse the number of days that the reply would hold.
    pub async fn forecast(
        &self,
        channel: Channel,
        as_of: Option<Date>,
        items: Vec<Result<ForecastItem, Problem>>,
        admit_days: impl FnOnce(usize) -> Result<(), Problem>,
    ) -> Result<ForecastReply> {
        let (table, ledger) =
            (self.routing.table(channel).await?, self.bookings.ledger(None).await?);
        let as_of = ledger.as_of(as_of)?;
        let days_left = |item: &ForecastItem| (day(item.departure) - day(as_of)).clamp(0, MAX_DAYS);
        admit_days(items.iter().flatten().map(|item| days_left(item) as usize).sum())?;
        let pinned = Pinned::stored(table, &self.bookings, ledger.clone(), day(as_of));
        let (mut results, mut flights) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (index, item) in items.into_iter().enumerate() {
            match item {
                Ok(item) => flights.entry(item.flight).or_default().push((index, item)),
                Err(problem) => results.push((index, Err(problem))),
            }
        }
        let is_sweep = flights.len() > 8;
        let answers = stream::iter(flights)
            .map(|(flight, items)| self.answer(&pinned, &ledger, flight, items, is_sweep));
        results.extend(answers.buffer_unordered(4).try_concat().await?);
        results.sort_unstable_by_key(|(index, _)| *index);
        let results = results.into_iter().map(|(_, result)| result.into()).collect();
        Ok(ForecastReply {
            channel,
            release: pinned.table.release,
            as_of,
            state: pinned.state,
            results,
        })
    }

    async fn answer(
        &self,
        pinned: &Pinned,
        ledger: &Ledger,
        flight: Flight,
        items: Vec<(usize, ForecastItem)>,
        is_sweep: bool,
    ) -> Result<Vec<(usize, Result<Forecast, Problem>)>> {
        let book = match self.bookings.book(ledger, flight, pinned.reach(flight)).await {
            Err(Error::Refused(damage)) if damage.code == Code::Damaged => {
                return Ok(items.iter().map(|(index, _)| (*index, Err(damage.clone()))).collect());
            }
            book => book?,
        };
        let view = book.as_of(pinned.today);
        let known: Vec<_> = view.series().map(|series| series.key()).collect();
        let (mut results, mut keys) = (Vec::new(), BTreeMap::<Key, (Vec<usize>, Vec<Day>)>::new());
        for (index, item) in items {
            match locate(view, &known, &item) {
                Ok(key) => keys.entry(key).or_default().extend([(index, day(item.departure))]),
                Err(problem) => results.push((index, Err(problem))),
            }
        }
        let wanted: Vec<_> =
            keys.iter().map(|(key, (_, departures))| (*key, &departures[..])).collect();
        for ((key, (indices, _)), made) in
            keys.iter().zip(self.engine.forecast_flight(pinned, &book, &wanted, is_sweep).await)
        {
            results.extend(
                indices
                    .iter()
                    .copied()
                    .zip(made.into_iter().map(|made| made.map(|made| made.describe(*key)))),
            );
        }
        Ok(results)
    }
}

/// The key of an item whose departure is open.
fn locate(view: View, known: &[Key], item: &ForecastItem) -> Result<Key, Problem> {
    let (ForecastItem { flight, cabin, class, departure }, as_of) = (*item, date(view.today()));
    let lookup = Lookup { flight, cabin, class };
    let mut matching = known
        .iter()
        .filter(|key| key.class == class && cabin.is_none_or(|cabin| cabin == key.cabin));
    let key = matching
        .next()
        .ok_or_else(|| problem!(NotFound, "{lookup} has no bookings as of {as_of}"))?;
    require!(
        matching.next().is_none(),
        Ambiguous,
        "{flight} has the class {class} in several cabins; give the cabin"
    );
    require!(
        departure > as_of,
        InvalidInput,
        "the departure on {departure} is not after the as-of date {as_of}"
    );
    require!(
        day(departure) - view.today() <= MAX_DAYS,
        InvalidInput,
        "the departure is more than {MAX_DAYS} days ahead"
    );
    let operates = view.departures(day(departure)..=day(departure)).next().is_some();
    require!(
        operates,
        NotFound,
        "{flight} does not operate on {departure}: it has no booking and no schedule lists it"
    );
    Ok(*key)
}
