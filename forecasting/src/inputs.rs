//! The series of each input kind, with the built-in exogenous columns.

use std::cell::OnceCell;

use paxcast_api::{InputKind, Problem, problem, require};

use paxcast_models::Input;
use paxcast_models::autoformer::Config;

use crate::{Day, Profile, Series, weekday};

pub const BUILT_IN_COLUMNS: [&str; 3] = ["days_left", "weekday", "profile"];

/// Builds one key's inputs, as of its day.
pub struct Inputs<'a> {
    pub series: Series<'a>,
    profile: OnceCell<Profile>,
}

impl<'a> Inputs<'a> {
    pub fn new(series: Series<'a>) -> Self {
        Self { series, profile: OnceCell::new() }
    }

    pub fn profile(&self) -> &Profile {
        self.profile.get_or_init(|| self.series.profile())
    }

    /// A series up to today, with room for `ahead` more rows. A curve or profile has `length`
    /// rows and leads to `departure`; the final bookings have a row for every flown departure.
    pub fn timeline(
        &self,
        kind: InputKind,
        departure: Day,
        length: usize,
        ahead: usize,
    ) -> Result<Timeline<'_>, Problem> {
        let (key, today) = (self.series.key(), self.series.today());
        if kind == InputKind::Daily {
            let (mut dates, history): (Vec<_>, Vec<_>) =
                self.series.flown(Day::MAX).map(|curve| (curve.departure, curve.total())).unzip();
            require!(
                !history.is_empty(),
                InvalidInput,
                "{key} has no flown departure to forecast from"
            );
            dates.extend(self.dates_ahead().take(ahead));
            return Ok(Timeline { inputs: self, history, dates, departure: None });
        }
        let dates: Vec<_> = (today + 1 - length as Day..=today + ahead as Day).collect();
        let history = if kind == InputKind::Curve {
            self.series.curve_or_empty(departure).daily(departure - dates[0], departure - today)
        } else {
            require!(
                self.profile().departures > 0,
                InvalidInput,
                "{key} has no profile: no departure flew in the past year"
            );
            dates[..length].iter().map(|day| self.profile().at(departure - day)).collect()
        };
        Ok(Timeline { inputs: self, history, dates, departure: Some(departure) })
    }

    /// The dates after today on which the flight operates, without end: those that are known, and
    /// the weekdays on which it flew lately, since distant departures may have no booking yet.
    pub fn dates_ahead(&self) -> impl Iterator<Item = Day> {
        let (view, today) = (self.series.view, self.series.today());
        let mut flies = [false; 7];
        let last = view.departures(Day::MIN..=today).next_back().unwrap_or(today);
        view.departures(last - 27..=last).for_each(|day| flies[weekday(day)] = true);
        let never_flew = !flies.contains(&true);
        (today + 1..).filter(move |&day| {
            never_flew || flies[weekday(day)] || view.departures(day..=day).next().is_some()
        })
    }
}

/// A model's series, and the date of each of its rows, past and future.
pub struct Timeline<'a> {
    inputs: &'a Inputs<'a>,
    pub history: Vec<f32>,
    /// Days of booking, or for final bookings, of departure.
    pub dates: Vec<Day>,
    departure: Option<Day>,
}

impl Timeline<'_> {
    /// The model's input for this history, which may have been rolled forward.
    pub fn input(&self, config: &Config, history: Vec<f32>) -> Result<Input, Problem> {
        let dates = &self.dates[..history.len() + config.h];
        let column = |name: &String| {
            Ok((
                name.clone(),
                dates.iter().map(|&day| self.value(name, day)).collect::<Result<_, _>>()?,
            ))
        };
        let exogenous = config.exogenous().iter().map(column).collect::<Result<_, Problem>>()?;
        Ok(Input { history, exogenous, ..Input::default() })
    }

    fn value(&self, column: &str, day: Day) -> Result<f32, Problem> {
        Ok(match (column, self.departure) {
            ("weekday", _) => weekday(day) as f32,
            ("days_left", Some(departure)) => (departure - day) as f32,
            ("days_left", None) => (day - self.inputs.series.today()).max(0) as f32,
            ("profile", Some(departure)) => self.inputs.profile().at(departure - day),
            ("profile", None) => self.inputs.profile().total,
            (other, _) => return Err(not_built_in(other)),
        })
    }
}

fn not_built_in(name: &str) -> Problem {
    problem!(
        NotRunnable,
        "the model needs the exogenous column {name}, and only {} can be built from bookings; use predict",
        BUILT_IN_COLUMNS.join(", ")
    )
}
