//! One key's departure: its bookings, its profile, and each channel's forecast.

use super::prelude::*;
use crate::chart::{Axis, Chart, Line, Stroke};

/// Earlier runs that can be chosen.
const RUNS_SHOWN: usize = 12;

pub struct Departure {
    pub key: Key,
    date: Date,
    channel: Channel,
    curve: Option<Curve>,
    profile: Option<Curve>,
    /// The chosen channel's comes first.
    outlooks: Vec<Outlook>,
    /// The chosen channel's runs that forecast this departure, newest first.
    runs: Vec<Run>,
}

struct Outlook {
    channel: Channel,
    colour: usize,
    /// `None` for a forecast that was made for this page.
    run: Option<i64>,
    as_of: Date,
    forecasts: Vec<Forecast>,
}

impl Outlook {
    /// From a run, or else made now.
    async fn read(
        console: &Console,
        key: Key,
        departure: Date,
        channel: Channel,
        colour: usize,
        run: Option<i64>,
    ) -> Result<Option<Self>> {
        let Key { flight, cabin, class } = key;
        if run.is_some() {
            let stored = console
                .serving
                .stored_forecasts(flight, departure, StoredQuery { run, ..Default::default() })
                .await;
            return Ok(found(stored)?.map(|StoredForecasts { as_of, forecasts, .. }| Self {
                channel,
                colour,
                run,
                as_of,
                forecasts,
            }));
        }
        let item = ForecastItem { flight, cabin: Some(cabin), class, departure };
        Ok(found(console.serving.forecast(channel, None, vec![Ok(item)], |_| Ok(())).await)?.map(
            |ForecastReply { as_of, results, .. }| Self {
                channel,
                colour,
                run,
                as_of,
                forecasts: results.into_iter().flat_map(Outcome::into_result).collect(),
            },
        ))
    }

    fn of(&self, key: Key) -> Option<&Forecast> {
        self.forecasts
            .iter()
            .find(|forecast| (forecast.cabin, forecast.class) == (key.cabin, key.class))
    }

    /// Starts from what was on hand.
    fn line(&self, key: Key, with_band: bool) -> Option<Line> {
        let forecast = self.of(key)?;
        let path = |days: &[f32]| {
            [forecast.on_hand].iter().chain(days).map(|&seats| f64::from(seats)).collect::<Vec<_>>()
        };
        let points = (0..=forecast.cumulative.len())
            .rev()
            .zip(path(&forecast.cumulative))
            .map(|(days, seats)| [days as f64, seats]);
        let mut line =
            Line::new(format!("Forecast, {}", self.channel), Stroke::Colour(self.colour), points);
        if let (Some(lower), Some(upper), true) = (&forecast.lower, &forecast.upper, with_band) {
            line.band = path(lower).into_iter().zip(path(upper)).map(Into::into).collect();
            line.name += ", with 80% band";
        }
        Some(line)
    }
}

impl Departure {
    pub async fn read(
        console: &Console,
        key: Key,
        date: Date,
        channel: Channel,
        run: Option<i64>,
        channels: &[ChannelSummary],
    ) -> Result<Self> {
        let all = console.serving.runs_of_departure(key.flight, date).await?;
        let runs: Vec<_> = all.iter().filter(|run| run.channel == channel).cloned().collect();
        let chosen = runs.iter().find(|each| Some(each.run) == run).or(runs.first());
        let mut outlooks = Vec::new();
        for (colour, summary) in channels.iter().enumerate() {
            // Channels are compared as of the same day, or as near to it as their runs allow.
            let distance = |run: &&Run| {
                chosen.map(|chosen| (run.run != chosen.run, (run.as_of - chosen.as_of).abs()))
            };
            let nearest =
                all.iter().filter(|run| run.channel == summary.channel).min_by_key(distance);
            outlooks.extend(
                Outlook::read(
                    console,
                    key,
                    date,
                    summary.channel,
                    colour,
                    nearest.map(|run| run.run),
                )
                .await?,
            );
        }
        outlooks.retain(|outlook| outlook.channel == channel || outlook.of(key).is_some());
        outlooks.sort_by_key(|outlook| outlook.channel != channel);
        let (bookings, then) = (
            &console.serving.bookings,
            Vantage { as_of: chosen.map(|run| run.as_of), state: None },
        );
        let curve = found(bookings.curve(key, Some(date), Vantage::default()).await)?;
        Ok(Self {
            key,
            date,
            channel,
            curve,
            profile: found(bookings.curve(key, None, then).await)?,
            outlooks,
            runs,
        })
    }

    pub fn forecast_of(&self, key: Key) -> Option<&Forecast> {
        self.outlooks.iter().find(|outlook| outlook.channel == self.channel)?.of(key)
    }

    fn lines(&self) -> Vec<Line> {
        let forecast_from = self
            .outlooks
            .first()
            .and_then(|outlook| outlook.of(self.key))
            .map_or(0, |forecast| forecast.cumulative.len() as i32);
        let days_left = self
            .curve
            .iter()
            .filter_map(|curve| curve.days_before.last())
            .fold(forecast_from, |a, b| a.max(*b));
        let furthest = (days_left + 45).max(90);
        let points = |curve: &Curve, nearest: i32, furthest: i32| {
            // Before its first booking a curve is at zero.
            let start = curve.days_before.first().copied().unwrap_or(0);
            let seats = |days: i32| {
                usize::try_from(start - days)
                    .map_or(Some(0.0), |place| curve.cumulative.get(place).copied())
            };
            (nearest..=furthest)
                .rev()
                .filter_map(|days| Some([days.into(), seats(days)?.into()]))
                .collect::<Vec<_>>()
        };
        let mut lines = Vec::new();
        if let Some(curve) = &self.curve {
            lines.push(Line::new("Booked", Stroke::Fact, points(curve, forecast_from, furthest)));
            let since = Line::new("Actual since", Stroke::Outcome, points(curve, 0, forecast_from));
            lines.extend(Some(since).filter(|line| line.points.len() > 1));
        }
        lines.extend(
            self.outlooks
                .iter()
                .enumerate()
                .filter_map(|(place, outlook)| outlook.line(self.key, place == 0)),
        );
        lines.extend(
            self.profile.iter().map(|profile| {
                Line::new("Profile", Stroke::Reference, points(profile, 0, furthest))
            }),
        );
        lines
    }

    pub fn card(&self, place: impl Fn(i64) -> String) -> Markup {
        let outlook = self.outlooks.first();
        let title = html! {
            span { span.id { (self.key) } " departing " (self.date.format("%a %-d %b %Y")) }
            @if self.runs.len() > 1 { span.tabs { span.muted { "As of" } @for run in self.runs.iter().take(RUNS_SHOWN).rev() {
                a href=(place(run.run)) aria-current=[(outlook.and_then(|outlook| outlook.run) == Some(run.run)).then_some("true")] { (run.as_of.format("%-d %b")) }
            } } }
        };
        card(
            title,
            html! {
                @if self.curve.is_none() { p.notice { (self.key) " has no bookings for this date." } }
                (Chart { axis: Axis::Countdown, x_label: "Days before departure", y_label: "Net bookings (seats)", from_zero: true, lines: self.lines() })
                p.foot.muted { @match outlook.and_then(|outlook| Some((outlook, outlook.of(self.key)?))) {
                    Some((outlook, forecast)) => span {
                        "Forecast in " (outlook.channel) " as of " (outlook.as_of) " by " (version_link(VersionId { scope: forecast.scope, version: forecast.version })) ", "
                        @match outlook.run { Some(run) => { "from " (run_link(run)) "." }, None => { "made just now. " code { "paxcast run" } " stores every class's." } }
                    },
                    None => span { "No forecast of this class and departure. " code { "paxcast run" } " forecasts every open departure." },
                } }
            },
        )
    }
}
