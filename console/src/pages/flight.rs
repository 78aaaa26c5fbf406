//! One flight: what serves each of its keys, and one departure's curves.

use std::collections::BTreeSet;

use paxcast_bookings::Reach;
use paxcast_forecasting::{View, date, day, label};

use super::departure::Departure;
use super::fleet::channels_in_use;
use super::prelude::*;

#[derive(Deserialize)]
pub struct Choice {
    channel: Option<Channel>,
    departure: Option<Date>,
    /// Such as `Y/M`.
    class: Option<String>,
    run: Option<i64>,
}

/// One that is near enough to have bookings, and far enough to have a forecast worth seeing.
fn usual_departure(view: View) -> Option<Date> {
    let today = view.today();
    view.departures(today + 21..=i32::MAX)
        .next()
        .or(view.departures(i32::MIN..=today + 21).next_back())
        .map(date)
}

pub async fn page(
    State(console): State<Console>,
    visitor: Visitor,
    Path(flight): Path<Flight>,
    Query(choice): Query<Choice>,
) -> Result<Markup> {
    let (serving, channel) = (&console.serving, choice.channel.unwrap_or_default());
    let (ledger, channels) =
        (serving.bookings.ledger(None).await?, channels_in_use(&console).await?);
    let today = ledger.as_of(None).unwrap_or_default();
    let reach = Reach::as_of(day(choice.departure.map_or(today, |departure| departure.min(today))));
    let book = serving.bookings.book(&ledger, flight, reach).await?;
    let view = book.as_of(day(today));
    let mut keys: BTreeSet<_> = view.series().map(|series| series.key()).collect();
    keys.extend(serving.routed_keys(Some(flight)).await?);

    let departure = choice.departure.or(usual_departure(view));
    let on_hand = |key: Key| Some(view.find(key)?.curve(day(departure?))?.total());
    let busiest = keys.iter().copied().max_by_key(|key| on_hand(*key).map(|seats| seats as i64));
    let chosen = keys.iter().copied().find(|key| Some(label(*key)) == choice.class).or(busiest);
    let shown = match chosen.zip(departure) {
        Some((key, departure)) => {
            Some(Departure::read(&console, key, departure, channel, choice.run, &channels).await?)
        }
        None => None,
    };
    let mut rows = Vec::new();
    for &key in &keys {
        let query = ResolveQuery { channel: Some(channel), departure, at: None };
        rows.push((key, found(serving.resolve(key.into(), query).await)?));
    }

    let (path, class) = (format!("/console/flights/{flight}"), or_blank(chosen.map(label)));
    let step = |to: Option<i32>, text: &str| {
        html! { @if let Some(to) = to {
            a.button href=(link_to(&path, &[("departure", &date(to)), ("class", &class), ("channel", &channel)])) { (text) }
        } }
    };
    let controls = html! {
        form.inline action=(path) {
            input type="hidden" name="class" value=(class);
            (select("Channel", "channel", channels.iter().map(|summary| option(summary.channel)), channel.as_str()))
            label { "Departure" input type="date" name="departure" value=(or_blank(departure)); }
            button { "Show" }
            @if let Some(departure) = departure.map(day) {
                (step(view.departures(i32::MIN..=departure - 1).next_back(), "← Earlier"))
                (step(view.departures(departure + 1..=i32::MAX).next(), "Later →"))
            }
        }
    };
    let about = html! { (count(keys.len(), "key")) @if ledger.as_of(None).is_ok() { ", booked up to " (today) } };
    let place = |key: Key, run: Option<i64>| {
        link_to(
            &path,
            &[
                ("departure", &or_blank(departure)),
                ("class", &label(key)),
                ("channel", &channel),
                ("run", &or_blank(run)),
            ],
        )
    };
    let is_flown = departure.is_some_and(|departure| departure <= today);
    Ok(layout::page(
        &visitor,
        Section::Fleet,
        flight.as_str(),
        html! {
            (heading(flight.as_str(), about, controls))
            @match &shown {
                Some(shown) => (shown.card(|run| place(shown.key, Some(run)))),
                None => section.card { (empty(&format!("{flight} has no bookings."), "paxcast bookings import FILE")) },
            }
            @if !rows.is_empty() {
                (card(html! { "Cabins and classes in " (channel) }, table(&["Class", if is_flown { ">Flown" } else { ">On hand" }, ">Forecast", ">80% interval", "Serves now", "Family", "Why"], html! {
                    @for (key, resolution) in &rows {
                        @let forecast = shown.as_ref().and_then(|shown| shown.forecast_of(*key));
                        @let bounds = forecast.and_then(|forecast| Some((forecast.lower.as_ref()?.last()?, forecast.upper.as_ref()?.last()?)));
                        tr.chosen[Some(*key) == chosen] {
                            td { a.id href=(place(*key, choice.run)) aria-current=[(Some(*key) == chosen).then_some("true")] { (label(*key)) } }
                            td.number { (figure(on_hand(*key), 0)) }
                            td.number { (figure(forecast.and_then(|forecast| forecast.cumulative.last().copied()), 1)) }
                            td.number { (bounds.map_or("–".into(), |(lower, upper)| format!("{lower:.0} to {upper:.0}"))) }
                            @match resolution {
                                Some(found) => {
                                    td { (version_link(VersionId { scope: found.scope, version: found.version })) }
                                    td { (found.family) }
                                    td.muted { (why(found)) }
                                },
                                None => td colspan="3" { (badge(Tone::Bad, "no model")) " " code { "paxcast train --promote " (channel) } },
                            }
                        }
                    }
                })))
            }
        },
    ))
}

fn why(found: &Resolution) -> String {
    let limit = or_blank(
        (!found.departures.is_all()).then(|| format!(", for departures {}", found.departures)),
    );
    let scope = found.scope;
    let whose = match (scope.flight(), scope.cabin(), scope.class()) {
        (Some(_), _, Some(_)) => return format!("It has a model of its own{limit}"),
        (Some(_), Some(_), None) => "its cabin's on this flight",
        (Some(_), None, None) => "its flight's",
        (None, _, Some(_)) => "its class's on all flights",
        (None, Some(_), None) => "its cabin's on all flights",
        (None, None, None) => "the fleet's",
    };
    format!("The narrowest route is {whose}{limit}")
}
