//! What is chosen before a fit, under Prophet's names and with its defaults.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::ensure;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    #[default]
    Linear,
    Flat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Additive,
    Multiplicative,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    #[default]
    Absmax,
    Minmax,
}

/// Whether a built-in seasonality is fitted, and with how many harmonics.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Auto,
    Usual,
    #[serde(untagged)]
    Given(usize),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seasonality {
    pub name: String,
    /// In days.
    pub period: f64,
    pub fourier_order: usize,
    pub prior_scale: f64,
    pub mode: Mode,
    /// A column that is zero wherever the seasonality does not apply.
    pub condition_name: Option<String>,
}

/// A row of Prophet's `holidays` frame.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Holiday {
    pub holiday: String,
    /// Since 1970.
    pub day: i32,
    pub lower_window: i32,
    pub upper_window: i32,
    pub prior_scale: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Regressor {
    pub name: String,
    pub prior_scale: f64,
    pub mode: Mode,
    /// With `std`, found by the fit.
    pub mu: f64,
    pub std: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Settings {
    pub growth: Growth,
    /// Seconds since 1970, in place of `n_changepoints` even ones.
    pub changepoints: Option<Vec<i64>>,
    pub n_changepoints: usize,
    pub changepoint_range: f64,
    pub changepoint_prior_scale: f64,
    pub yearly_seasonality: Order,
    pub weekly_seasonality: Order,
    pub daily_seasonality: Order,
    pub added_seasonalities: Vec<Seasonality>,
    pub seasonality_mode: Mode,
    pub seasonality_prior_scale: f64,
    pub holidays: Vec<Holiday>,
    pub holidays_mode: Mode,
    pub holidays_prior_scale: f64,
    #[serde(skip)]
    pub regressors: Vec<Regressor>,
    pub scaling: Scaling,
    pub interval_width: f64,
    pub uncertainty_samples: usize,
    pub random_seed: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            growth: Growth::Linear,
            changepoints: None,
            n_changepoints: 25,
            changepoint_range: 0.8,
            changepoint_prior_scale: 0.05,
            yearly_seasonality: Order::Auto,
            weekly_seasonality: Order::Auto,
            daily_seasonality: Order::Auto,
            added_seasonalities: Vec::new(),
            seasonality_mode: Mode::Additive,
            seasonality_prior_scale: 10.0,
            holidays: Vec::new(),
            holidays_mode: Mode::Additive,
            holidays_prior_scale: 10.0,
            regressors: Vec::new(),
            scaling: Scaling::Absmax,
            interval_width: 0.8,
            uncertainty_samples: 1000,
            random_seed: 1,
        }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        ensure!(
            (0.0..=1.0).contains(&self.changepoint_range),
            Invalid,
            "changepoint_range must be from 0 to 1"
        );
        ensure!(
            self.changepoint_prior_scale > 0.0,
            Invalid,
            "changepoint_prior_scale must be above 0"
        );
        let changepoints = self.changepoints.as_ref().map_or(self.n_changepoints, Vec::len);
        ensure!(
            changepoints <= super::MAX_CHANGEPOINTS,
            Invalid,
            "the limit is {} changepoints",
            super::MAX_CHANGEPOINTS
        );
        self.component_names(true).map(drop)
    }

    /// `trend`, and each term that a long enough series would have.
    pub fn component_names(&self, is_hourly: bool) -> Result<Vec<String>> {
        let config =
            self.config(&[0, if is_hourly { 3600 } else { super::DAY }, 1000 * super::DAY])?;
        Ok(["trend"]
            .into_iter()
            .chain(config.terms().iter().map(|term| term.name))
            .map(Into::into)
            .collect())
    }

    /// Makes Prophet's automatic choices for a history at these times, which are in order.
    pub(super) fn config(&self, times: &[i64]) -> Result<super::Config> {
        let days = |seconds: i64| seconds as f64 / super::DAY as f64;
        let (span, step) = (days(times[times.len() - 1] - times[0]), days(smallest_step(times)));
        let mut seasonalities = self.added_seasonalities.clone();
        for (name, period, order, is_apt, usual) in [
            (
                "yearly",
                365.25,
                self.yearly_seasonality,
                span >= 730.0,
                ((365.25 / (2.0 * step)) as usize).min(10),
            ),
            ("weekly", 7.0, self.weekly_seasonality, span >= 14.0 && step < 7.0, 3),
            ("daily", 1.0, self.daily_seasonality, span >= 2.0 && step < 1.0, 4),
        ] {
            let fourier_order = match order {
                Order::Auto if !is_apt => 0,
                Order::Auto | Order::Usual => usual,
                Order::Given(order) => order,
            };
            if fourier_order > 0 && seasonalities.iter().all(|added| added.name != name) {
                let (prior_scale, mode) = (self.seasonality_prior_scale, self.seasonality_mode);
                seasonalities.push(Seasonality {
                    name: name.into(),
                    period,
                    fourier_order,
                    prior_scale,
                    mode,
                    condition_name: None,
                });
            }
        }
        let config = super::Config {
            growth: self.growth,
            seasonalities,
            holiday_columns: super::terms::holiday_columns(
                &self.holidays,
                self.holidays_prior_scale,
            )?,
            holidays_mode: self.holidays_mode,
            extra_regressors: self.regressors.clone(),
            interval_width: self.interval_width,
            uncertainty_samples: self.uncertainty_samples,
            random_seed: self.random_seed,
        };
        config.validate().map(|()| config)
    }

    /// Evenly spaced among the first rows, as Prophet places them.
    pub(super) fn changepoint_times(&self, times: &[i64]) -> Vec<i64> {
        if self.growth == Growth::Flat {
            return Vec::new();
        }
        if let Some(given) = &self.changepoints {
            let mut inside: Vec<_> = given
                .iter()
                .copied()
                .filter(|time| (times[0]..=times[times.len() - 1]).contains(time))
                .collect();
            inside.sort_unstable();
            inside.dedup();
            return inside;
        }
        let last = ((times.len() as f64 * self.changepoint_range) as usize).saturating_sub(1);
        let count = self.n_changepoints.min(last);
        (1..=count)
            .map(|number| {
                times[(number as f64 * (last as f64 / count as f64)).round_ties_even() as usize]
            })
            .collect()
    }
}

pub(super) fn smallest_step(times: &[i64]) -> i64 {
    times.array_windows().map(|[a, b]| b - a).filter(|step| *step > 0).min().unwrap_or(super::DAY)
}
