//! Prophet's model: a piecewise-linear trend with seasonalities, holidays and regressors.

mod fit;
mod intervals;
mod saved;
mod settings;
mod solve;
mod stored;
mod terms;

use std::collections::BTreeMap;

use nalgebra::DVectorView;

use crate::error::ensure;
use crate::{Error, Input, Outputs, Result};
pub use saved::Saved;
pub use settings::{Growth, Holiday, Mode, Order, Regressor, Scaling, Seasonality, Settings};
pub use terms::Config;

pub const DAY: i64 = 86_400;
/// The most rows that `predict` gives.
const MAX_ROWS: usize = 10_000;
const USUAL_HORIZON: usize = 30;
const MAX_CHANGEPOINTS: usize = 500;

/// Moments to fit or forecast, with the columns that the model needs for them.
#[derive(Debug, Clone, Default)]
pub struct Rows {
    /// Seconds since 1970, in no time zone.
    pub times: Vec<i64>,
    pub columns: BTreeMap<String, Vec<f64>>,
}

impl Rows {
    pub fn on_days(days: impl IntoIterator<Item = i32>) -> Self {
        Self {
            times: days.into_iter().map(|day| i64::from(day) * DAY).collect(),
            columns: BTreeMap::new(),
        }
    }

    fn column(&self, name: &str) -> Result<&[f64]> {
        let is_whole = |values: &&Vec<f64>| {
            values.len() == self.times.len() && values.iter().all(|value| value.is_finite())
        };
        let column = self.columns.get(name).filter(is_whole);
        Ok(column.ok_or_else(|| {
            Error::Input(format!("the model needs a value of {name} for each date"))
        })?)
    }
}

/// Named as in Prophet. Time is scaled so that the history runs from 0 to 1.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Parameters {
    /// With `t_scale` and `step`, in seconds.
    pub start: f64,
    pub t_scale: f64,
    /// The smallest between two rows of the history.
    pub step: f64,
    pub floor: f64,
    pub y_scale: f64,
    pub k: f64,
    pub m: f64,
    pub sigma_obs: f64,
    pub changepoints_t: Vec<f64>,
    pub delta: Vec<f64>,
    pub beta: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Prophet {
    pub config: Config,
    pub parameters: Parameters,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Forecast {
    pub yhat: Vec<f64>,
    /// `None` for a model with no uncertainty samples.
    pub bounds: Option<[Vec<f64>; 2]>,
    pub trend: Vec<f64>,
    /// One for each of [`Config::terms`]. A multiplicative one is a share of the trend.
    pub components: Vec<Vec<f64>>,
}

impl Prophet {
    /// The history's last moment.
    pub fn end(&self) -> i64 {
        (self.parameters.start + self.parameters.t_scale).round() as i64
    }

    /// `width` is the share of outcomes that the bounds are to hold.
    pub fn forecast(&self, rows: &Rows, width: f64) -> Result<Forecast> {
        let Parameters {
            start,
            t_scale,
            floor,
            y_scale,
            k,
            m,
            ref changepoints_t,
            ref delta,
            ref beta,
            ..
        } = self.parameters;
        let positions: Vec<_> =
            rows.times.iter().map(|&time| (time as f64 - start) / t_scale).collect();
        let level = |position: &f64| {
            let bends = changepoints_t
                .iter()
                .zip(delta)
                .map(|(at, change)| change * (position - at).max(0.0));
            floor + y_scale * (m + k * position + bends.sum::<f64>())
        };
        let (trend, features): (Vec<_>, _) =
            (positions.iter().map(level).collect(), self.config.features(rows)?);
        let (mut factors, mut added, mut components) =
            (vec![1.0; trend.len()], vec![0.0; trend.len()], Vec::new());
        for term in self.config.terms().into_iter().filter(|_| !trend.is_empty()) {
            let weights = DVectorView::from(&beta[term.columns.clone()]);
            let (sums, unit) = if term.mode == Mode::Additive {
                (&mut added, y_scale)
            } else {
                (&mut factors, 1.0)
            };
            let values: Vec<f64> =
                (features.columns_range(term.columns) * weights * unit).data.into();
            sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += value);
            components.push(values);
        }
        let yhat: Vec<_> =
            (0..trend.len()).map(|row| trend[row] * factors[row] + added[row]).collect();
        let widths = (self.config.uncertainty_samples > 0)
            .then(|| self.half_widths(&positions, &factors, width))
            .transpose()?;
        let bounds = widths.map(|widths| {
            [-y_scale, y_scale].map(|unit| {
                yhat.iter()
                    .zip(&widths)
                    .map(|(value, width)| value + unit * width)
                    .collect::<Vec<_>>()
            })
        });
        let is_finite = yhat
            .iter()
            .chain(bounds.iter().flatten().flatten())
            .all(|value| (*value as f32).is_finite());
        ensure!(is_finite, Input, "the forecast is not finite");
        Ok(Forecast { yhat, bounds, trend, components })
    }

    pub fn steps_in_days(&self) -> bool {
        let step = self.parameters.step as i64;
        step % DAY == 0 && step < 28 * DAY
    }

    pub fn output_names(&self) -> Vec<String> {
        let count = if self.config.uncertainty_samples > 0 { 3 } else { 1 };
        ["yhat", "yhat_lower", "yhat_upper"][..count].iter().map(|name| name.to_string()).collect()
    }

    /// Forecasts the input's dates, or else its horizon after the model's own history. The input's
    /// history plays no part.
    pub fn predict(&self, input: &Input) -> Result<Outputs> {
        let (step, count) = (self.parameters.step as i64, input.horizon.unwrap_or(USUAL_HORIZON));
        ensure!(input.times.len().max(count) <= MAX_ROWS, Input, "the limit is {MAX_ROWS} dates");
        let times = match (input.times.is_empty(), input.horizon) {
            (false, None) => input.times.clone(),
            (false, Some(_)) => {
                return Err(Error::Input("give dates or a horizon, not both".into()));
            }
            (true, _) => {
                ensure!(
                    (1..28 * DAY).contains(&step),
                    Input,
                    "the model's steps are months or longer, so give the dates"
                );
                (1..=count as i64).map(|ahead| self.end().saturating_add(ahead * step)).collect()
            }
        };
        let ahead = |values: &Vec<f32>| {
            let skipped = if values.len() == times.len() { 0 } else { input.history.len() };
            values.iter().skip(skipped).map(|&value| f64::from(value)).collect()
        };
        let columns =
            input.exogenous.iter().map(|(name, values)| (name.clone(), ahead(values))).collect();
        let rows = Rows { times, columns };
        let Forecast { yhat, bounds, .. } = self.forecast(&rows, self.config.interval_width)?;
        let columns = [yhat].into_iter().chain(bounds.into_iter().flatten());
        let columns =
            columns.map(|values| values.into_iter().map(|value| value as f32).collect()).collect();
        Ok(Outputs { names: self.output_names().into(), columns, times: rows.times })
    }

    pub(crate) fn try_out(&self) -> Result<()> {
        let columns = self.config.inputs().map(|name| (name.clone(), vec![0.0])).collect();
        self.forecast(
            &Rows { times: vec![self.end().saturating_add(1)], columns },
            self.config.interval_width,
        )
        .map(drop)
    }

    pub(crate) fn memory(&self) -> usize {
        let holidays: usize = self
            .config
            .holiday_columns
            .iter()
            .map(|column| 100 + size_of_val(&column.days[..]))
            .sum();
        1024 + holidays
            + size_of::<f64>() * (self.parameters.beta.len() + 2 * self.parameters.delta.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A bend on day 60, and a weekly wave.
    fn history(wobble: f64) -> (Rows, Vec<f64>) {
        let value = |day: i32| {
            let wave = (std::f64::consts::TAU * f64::from(day) / 7.0).sin();
            10.0 + 0.1 * f64::from((day - 60).max(0))
                + wave
                + wobble * f64::from(day * day % 11 - 4)
        };
        (Rows::on_days(0..200), (0..200).map(value).collect())
    }

    #[test]
    fn a_model_survives_storage_exactly_and_a_date_does_not_depend_on_its_neighbours() {
        let (rows, values) = history(0.1);
        let model = Prophet::fit(&Settings::default(), &rows, &values).unwrap();
        let (weights, ahead) =
            (model.weights(), model.forecast(&Rows::on_days(200..300), 0.8).unwrap());
        crate::Model::check(&weights.write().unwrap(), &weights.spec).unwrap();
        assert_eq!(Prophet::load(model.config.clone(), &weights.tensors).unwrap(), model);

        let (alone, [lower, upper]) =
            (model.forecast(&Rows::on_days([280, 3]), 0.8).unwrap(), ahead.bounds.unwrap());
        assert_eq!((alone.yhat[0], alone.bounds.unwrap()[0][0]), (ahead.yhat[80], lower[80]));
        assert!(
            (ahead.yhat[80] - 32.0).abs() < 0.3
                && upper[99] - lower[99] > 2.0 * (upper[0] - lower[0])
        );
    }

    #[test]
    fn series_that_can_be_matched_exactly_still_fit() {
        for seasonality_mode in [Mode::Additive, Mode::Multiplicative] {
            let settings = Settings { seasonality_mode, ..Default::default() };
            for (values, next) in [
                (vec![0.0; 50], 0.0),
                (vec![-7.0; 50], -7.0),
                (vec![1.0, 2.0], 3.0),
                ((0..40).map(f64::from).collect(), 40.0),
            ] {
                let model =
                    Prophet::fit(&settings, &Rows::on_days(0..values.len() as i32), &values)
                        .unwrap();
                let forecast = model.forecast(&Rows::on_days([values.len() as i32]), 0.8).unwrap();
                assert!((forecast.yhat[0] - next).abs() < 1e-3, "{forecast:?} is not {next}");
            }
            assert!(Prophet::fit(&settings, &Rows::on_days([1]), &[1.0]).is_err());
        }
    }
}
