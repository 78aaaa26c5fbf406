//! Seasonalities, holidays and regressors as the columns of a matrix, in Prophet's order.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::ops::Range;

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::{DAY, Growth, Holiday, Mode, Regressor, Rows, Seasonality};
use crate::Result;
use crate::error::ensure;

const MAX_COLUMNS: usize = 1000;
const MAX_SAMPLES: usize = 10_000;

/// All but the fitted parameters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub growth: Growth,
    pub seasonalities: Vec<Seasonality>,
    pub holiday_columns: Vec<HolidayColumn>,
    pub holidays_mode: Mode,
    pub extra_regressors: Vec<Regressor>,
    pub interval_width: f64,
    /// With none, there are no intervals.
    pub uncertainty_samples: usize,
    pub random_seed: u32,
}

/// One day of a holiday's window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HolidayColumn {
    pub name: String,
    /// Since 1970.
    pub days: Vec<i32>,
    pub prior_scale: f64,
}

/// Columns that are reported together.
pub struct Term<'a> {
    pub name: &'a str,
    pub mode: Mode,
    pub columns: Range<usize>,
}

pub(super) fn holiday_columns(
    holidays: &[Holiday],
    usual_prior_scale: f64,
) -> Result<Vec<HolidayColumn>> {
    let mut columns = BTreeMap::<String, HolidayColumn>::new();
    for Holiday { holiday, day, lower_window, upper_window, prior_scale } in holidays {
        let is_sound = (-366..=0).contains(lower_window) && (0..=366).contains(upper_window);
        ensure!(
            is_sound,
            Invalid,
            "{holiday} needs a lower_window from -366 to 0 and an upper_window from 0 to 366"
        );
        for offset in *lower_window..=*upper_window {
            // Prophet sorts its columns by this name.
            let (name, prior_scale) =
                (format!("{holiday}_delim_{offset:+}"), prior_scale.unwrap_or(usual_prior_scale));
            let column = columns.entry(name.clone()).or_insert(HolidayColumn {
                name,
                days: Vec::new(),
                prior_scale,
            });
            ensure!(
                column.prior_scale == prior_scale,
                Invalid,
                "{holiday} has several prior scales"
            );
            column.days.push(day.saturating_add(offset));
        }
        ensure!(
            columns.len() <= MAX_COLUMNS,
            Invalid,
            "the holidays' windows have more than {MAX_COLUMNS} distinct days"
        );
    }
    Ok(columns.into_values().collect())
}

impl Config {
    pub(super) fn validate(&self) -> Result<()> {
        for Seasonality { name, period, fourier_order, .. } in &self.seasonalities {
            let is_sound =
                (1e-6..1e6).contains(period) && (1..=MAX_COLUMNS).contains(fourier_order);
            ensure!(
                is_sound,
                Invalid,
                "the seasonality {name} needs a period above 0 and a Fourier order from 1 to {MAX_COLUMNS}"
            );
        }
        let (terms, priors) = (self.terms(), self.prior_scales());
        ensure!(
            priors.len() <= MAX_COLUMNS,
            Invalid,
            "seasonalities, holidays and regressors make more than {MAX_COLUMNS} columns"
        );
        ensure!(
            priors.iter().all(|scale| (1e-12..1e12).contains(scale)),
            Invalid,
            "prior scales must be above 0"
        );
        for (place, Term { name, .. }) in terms.iter().enumerate() {
            ensure!(
                terms[..place].iter().all(|other| other.name != *name),
                Invalid,
                "two components are called {name}"
            );
        }
        ensure!(
            self.interval_width > 0.0 && self.interval_width < 1.0,
            Invalid,
            "interval_width must be between 0 and 1"
        );
        ensure!(
            self.uncertainty_samples <= MAX_SAMPLES,
            Invalid,
            "the limit is {MAX_SAMPLES} uncertainty_samples"
        );
        Ok(())
    }

    pub fn terms(&self) -> Vec<Term<'_>> {
        let seasonal = self
            .seasonalities
            .iter()
            .map(|each| (each.name.as_str(), each.mode, 2 * each.fourier_order));
        let holidays = Some(("holidays", self.holidays_mode, self.holiday_columns.len()))
            .filter(|(.., width)| *width > 0);
        let regressors =
            self.extra_regressors.iter().map(|each| (each.name.as_str(), each.mode, 1));
        let mut end = 0;
        let term = |(name, mode, width)| {
            end += width;
            Term { name, mode, columns: end - width..end }
        };
        seasonal.chain(holidays).chain(regressors).map(term).collect()
    }

    /// One for each column.
    pub(super) fn prior_scales(&self) -> Vec<f64> {
        let seasonal = self
            .seasonalities
            .iter()
            .flat_map(|each| std::iter::repeat_n(each.prior_scale, 2 * each.fourier_order));
        let holidays = self.holiday_columns.iter().map(|column| column.prior_scale);
        seasonal
            .chain(holidays)
            .chain(self.extra_regressors.iter().map(|each| each.prior_scale))
            .collect()
    }

    /// The columns that rows have to bring.
    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        let conditions = self.seasonalities.iter().filter_map(|each| each.condition_name.as_ref());
        self.extra_regressors.iter().map(|each| &each.name).chain(conditions)
    }

    /// [rows, columns]
    pub(super) fn features(&self, rows: &Rows) -> Result<DMatrix<f64>> {
        let (length, mut values) =
            (rows.times.len(), Vec::with_capacity(rows.times.len() * self.prior_scales().len()));
        for Seasonality { period, fourier_order, condition_name, .. } in &self.seasonalities {
            let angle = |&time: &i64| (TAU * (time as f64 / DAY as f64 / period).fract()).sin_cos();
            let first: Vec<_> = rows.times.iter().map(angle).collect();
            let mut wave = vec![(0.0, 1.0); length];
            if let Some(name) = condition_name {
                wave.iter_mut()
                    .zip(rows.column(name)?)
                    .for_each(|(wave, holds)| wave.1 = f64::from(*holds != 0.0));
            }
            // Each harmonic is the one before, turned by the first.
            for _ in 0..*fourier_order {
                for ((sin, cos), (by_sin, by_cos)) in wave.iter_mut().zip(&first) {
                    (*sin, *cos) = (*sin * by_cos + *cos * by_sin, *cos * by_cos - *sin * by_sin);
                }
                values.extend(wave.iter().map(|(sin, _)| sin));
                values.extend(wave.iter().map(|(_, cos)| cos));
            }
        }
        for column in &self.holiday_columns {
            let mut days: Vec<_> = column.days.iter().map(|&day| i64::from(day)).collect();
            days.sort_unstable();
            values.extend(
                rows.times
                    .iter()
                    .map(|time| f64::from(days.binary_search(&time.div_euclid(DAY)).is_ok())),
            );
        }
        for Regressor { name, mu, std, .. } in &self.extra_regressors {
            values.extend(rows.column(name)?.iter().map(|value| (value - mu) / std));
        }
        Ok(DMatrix::from_vec(length, values.len() / length.max(1), values))
    }
}
