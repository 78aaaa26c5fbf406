//! One group's rows, and its forecast.

use paxcast_models::prophet::{DAY, Forecast, Prophet, Rows, Settings};

use crate::{Frequency, moment};

/// The most periods that filling gaps may make.
const MAX_FILLED: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub time: i64,
    /// NaN in a gap, and in a row that only brings the regressors' future.
    pub value: f64,
    /// Its row of the regressors.
    pub row: usize,
}

pub struct Series {
    /// One for each group column.
    pub labels: Vec<String>,
    pub(crate) points: Vec<Point>,
    /// Row by row.
    pub(crate) regressors: Vec<f64>,
    pub(crate) fault: Option<String>,
}

impl Series {
    pub(crate) fn new(labels: Vec<String>) -> Self {
        Self { labels, points: Vec::new(), regressors: Vec::new(), fault: None }
    }

    pub fn name(&self) -> String {
        if self.labels.is_empty() { "the series".into() } else { self.labels.join("/") }
    }

    pub fn times(&self) -> impl Iterator<Item = i64> + Clone {
        self.points.iter().map(|point| point.time)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aggregate {
    Sum,
    Mean,
}

/// What is done to every series.
pub struct Job {
    pub settings: Settings,
    pub frequency: Frequency,
    /// Without it, a period may have only one row.
    pub aggregate: Option<Aggregate>,
    /// Periods that start outside these times are left out, as their sums would be too small.
    pub whole_periods: Option<std::ops::Range<i64>>,
    /// The value of a period without rows, which is otherwise a gap.
    pub fill: Option<f64>,
    pub horizon: u32,
    /// Whether the forecast covers the history too.
    pub with_history: bool,
}

pub struct Outcome {
    pub history: Vec<(i64, f64)>,
    /// Of the forecast's rows.
    pub times: Vec<i64>,
    pub forecast: Forecast,
    pub model: Prophet,
}

/// One period's rows.
struct Period<'a> {
    time: i64,
    value: f64,
    points: &'a [Point],
}

/// The sum and count of those that are not missing.
fn total(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values
        .filter(|value| !value.is_nan())
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0))
}

fn text(time: i64) -> String {
    if time % DAY == 0 { moment(time).date().to_string() } else { moment(time).to_string() }
}

impl Job {
    fn periods<'a>(&self, series: &'a Series) -> Result<Vec<Period<'a>>, String> {
        let period = |points: &'a [Point]| {
            let ((sum, count), first) =
                (total(points.iter().map(|point| point.value)), points[0].time);
            match self.aggregate {
                None if count > 1.0 => Err(format!(
                    "it has {count} rows for the period of {}; pass --aggregate sum or mean, or more --group columns",
                    text(first)
                )),
                None => Ok(Period { time: first, value: sum / count, points }),
                Some(how) => Ok(Period {
                    time: self.frequency.floor(first),
                    value: if how == Aggregate::Sum && count > 0.0 { sum } else { sum / count },
                    points,
                }),
            }
        };
        series
            .points
            .chunk_by(|a, b| self.frequency.floor(a.time) == self.frequency.floor(b.time))
            .map(period)
            .collect()
    }

    /// Fails with the reason why this series has no forecast.
    pub fn forecast(&self, series: &Series) -> Result<Outcome, String> {
        series.fault.clone().map_or(Ok(()), Err)?;
        let periods = self.periods(series)?;
        let is_whole = |time| self.whole_periods.as_ref().is_none_or(|whole| whole.contains(time));
        let known =
            periods.iter().filter(|period| !period.value.is_nan() && is_whole(&period.time));
        let mut history: Vec<_> = known.map(|period| (period.time, period.value)).collect();
        if let (Some(filler), Some(&(first, _)), Some(&(last, _))) =
            (self.fill, history.first(), history.last())
        {
            let all = (0..)
                .map(|steps| self.frequency.after(first, steps))
                .take_while(|time| *time < last);
            let gaps = all.filter(|time| {
                history
                    .binary_search_by_key(&self.frequency.floor(*time), |(time, _)| {
                        self.frequency.floor(*time)
                    })
                    .is_err()
            });
            let gaps: Vec<_> = gaps.map(|time| (time, filler)).take(MAX_FILLED + 1).collect();
            if gaps.len() > MAX_FILLED {
                return Err(format!("it has more than {MAX_FILLED} gaps to fill"));
            }
            history.extend(gaps);
            history.sort_by_key(|(time, _)| *time);
        }

        let (mut times, values): (Vec<_>, Vec<_>) = history.iter().copied().unzip();
        let rows = |times| self.rows(series, &periods, times);
        let model = Prophet::fit(&self.settings, &rows(times.clone())?, &values)
            .map_err(|error| error.to_string())?;
        let ahead = self.frequency.following(&times, self.horizon);
        times.truncate(if self.with_history { times.len() } else { 0 });
        times.extend(ahead);
        let rows = rows(times)?;
        let forecast = model
            .forecast(&rows, self.settings.interval_width)
            .map_err(|error| error.to_string())?;
        Ok(Outcome { history, times: rows.times, forecast, model })
    }

    /// A regressor's value for a period is the mean of its rows.
    fn rows(&self, series: &Series, periods: &[Period], times: Vec<i64>) -> Result<Rows, String> {
        let (width, mut rows) = (self.settings.regressors.len(), Rows::default());
        let floor = |time| self.frequency.floor(time);
        for (column, regressor) in self.settings.regressors.iter().enumerate() {
            let value = |&time: &i64| {
                let found = periods.binary_search_by_key(&floor(time), |period| floor(period.time));
                let points = found.map_or(&[][..], |place| periods[place].points);
                match total(
                    points.iter().map(|point| series.regressors[point.row * width + column]),
                ) {
                    (_, 0.0) => Err(format!(
                        "it has no {} for {}; a future date needs a row with its regressors and no value",
                        regressor.name,
                        text(time)
                    )),
                    (sum, count) => Ok(sum / count),
                }
            };
            rows.columns
                .insert(regressor.name.clone(), times.iter().map(value).collect::<Result<_, _>>()?);
        }
        Ok(Rows { times, ..rows })
    }
}
