//! From a history to a fitted model.

use nalgebra::{DMatrix, DVector};

use super::settings::smallest_step;
use super::solve::{self, Prior};
use super::{Growth, Mode, Parameters, Prophet, Regressor, Rows, Scaling, Settings};
use crate::error::ensure;
use crate::{Error, Result};

/// Of the trend's offset and first slope.
const TREND_PRIOR: Prior = Prior::Normal(5.0);
const MAX_STEPS: usize = 100;
/// The design matrix is held twice, so this is 1.6 GB.
const MAX_CELLS: usize = 100_000_000;

/// The fit is `trend × (1 + multiplicative terms) + additive terms`.
struct Problem {
    /// The trend's columns, and then the terms'.
    design: DMatrix<f64>,
    trend_columns: usize,
    multiplicative: Vec<usize>,
    target: DVector<f64>,
    priors: Vec<Prior>,
}

impl Problem {
    /// The trend, and the sum of the multiplicative terms.
    fn factors(&self, at: &DVector<f64>) -> (DVector<f64>, DVector<f64>) {
        let mut sum = DVector::zeros(self.target.len());
        self.multiplicative
            .iter()
            .for_each(|&column| sum.axpy(at[column], &self.design.column(column), 1.0));
        (self.design.columns(0, self.trend_columns) * at.rows(0, self.trend_columns), sum)
    }

    fn squares(&self, at: &DVector<f64>) -> f64 {
        let (trend, sum) = self.factors(at);
        (&self.design * at - &sum + trend.component_mul(&sum) - &self.target).norm_squared()
    }

    fn cost(&self, at: &DVector<f64>) -> f64 {
        solve::cost(self.squares(at), self.target.len(), at, &self.priors)
    }

    fn noise(&self, at: &DVector<f64>) -> f64 {
        solve::best_noise(self.squares(at), self.target.len())
    }

    /// With multiplicative terms, Gauss-Newton steps solve one linearisation after another.
    fn solve(&self) -> Option<DVector<f64>> {
        let mut at = DVector::zeros(self.priors.len());
        at[0] = self.target.mean();
        if self.multiplicative.is_empty() {
            let noise = self.noise(&at);
            return solve::mode(&self.design, &self.target, &self.priors, at, noise);
        }
        let mut cost = self.cost(&at);
        for _ in 0..MAX_STEPS {
            let ((trend, sum), mut slopes) = (self.factors(&at), self.design.clone());
            let factor = sum.add_scalar(1.0);
            (0..self.trend_columns)
                .for_each(|column| slopes.column_mut(column).component_mul_assign(&factor));
            self.multiplicative
                .iter()
                .for_each(|&column| slopes.column_mut(column).component_mul_assign(&trend));
            let goal = solve::mode(
                &slopes,
                &(&self.target + trend.component_mul(&sum)),
                &self.priors,
                at.clone(),
                self.noise(&at),
            )?;
            let mut steps = (0..20)
                .map(|halvings| at.lerp(&goal, 0.5f64.powi(halvings)))
                .map(|to| (self.cost(&to), to));
            let Some((lower, to)) = steps.find(|(then, _)| *then < cost) else { break };
            at = to;
            if std::mem::replace(&mut cost, lower) - lower < 1e-5 {
                break;
            }
        }
        Some(at)
    }
}

/// Prophet leaves a constant column, and one of zeros and ones, as it is.
fn standardise(regressor: &mut Regressor, values: &[f64]) {
    let is_plain = values.iter().all(|value| *value == values[0])
        || values.iter().all(|value| [0.0, 1.0].contains(value));
    let values = DVector::from_column_slice(values);
    let deviation = (values.variance() * values.len() as f64 / (values.len() - 1) as f64).sqrt();
    (regressor.mu, regressor.std) = if is_plain { (0.0, 1.0) } else { (values.mean(), deviation) };
}

impl Prophet {
    /// `rows` are in the order of time, and `values` has a finite number for each.
    pub fn fit(settings: &Settings, rows: &Rows, values: &[f64]) -> Result<Self> {
        let times = &rows.times;
        ensure!(times.first() < times.last(), Input, "it has values for fewer than 2 dates");
        let mut config = settings.config(times)?;
        for regressor in &mut config.extra_regressors {
            standardise(regressor, rows.column(&regressor.name)?);
        }
        let values = DVector::from_column_slice(values);
        let (floor, range) = match settings.scaling {
            Scaling::Absmax => (0.0, values.amax()),
            Scaling::Minmax => (values.min(), values.max() - values.min()),
        };
        let (start, span, y_scale) = (
            times[0],
            (times[times.len() - 1] - times[0]) as f64,
            if range == 0.0 { 1.0 } else { range },
        );
        let scaled = |time: i64| (time - start) as f64 / span;
        let changepoints: Vec<_> =
            settings.changepoint_times(times).into_iter().map(scaled).collect();

        // The first slope is a bend at the start.
        let bends: Vec<_> = (settings.growth == Growth::Linear)
            .then_some(0.0)
            .into_iter()
            .chain(changepoints.iter().copied())
            .collect();
        let mut priors = vec![TREND_PRIOR; 1 + bends.len() - changepoints.len()];
        priors.resize(1 + bends.len(), Prior::Laplace(settings.changepoint_prior_scale));
        priors.extend(config.prior_scales().into_iter().map(Prior::Normal));
        ensure!(
            times.len() * priors.len() <= MAX_CELLS,
            Input,
            "it has more than {} rows; aggregate them",
            MAX_CELLS / priors.len()
        );
        let (positions, mut cells) = (
            times.iter().map(|&time| scaled(time)).collect::<Vec<_>>(),
            Vec::with_capacity(times.len() * priors.len()),
        );
        cells.resize(times.len(), 1.0);
        bends.iter().for_each(|bend| {
            cells.extend(positions.iter().map(|position| (position - bend).max(0.0)))
        });
        cells.extend_from_slice(config.features(rows)?.as_slice());

        let trend_columns = 1 + bends.len();
        let multiplied =
            config.terms().into_iter().filter(|term| term.mode == Mode::Multiplicative);
        let problem = Problem {
            design: DMatrix::from_vec(times.len(), priors.len(), cells),
            trend_columns,
            multiplicative: multiplied
                .flat_map(|term| term.columns)
                .map(|column| trend_columns + column)
                .collect(),
            target: values.add_scalar(-floor) / y_scale,
            priors,
        };
        let found = problem.solve().filter(|found| found.iter().all(|value| value.is_finite()));
        let found = found
            .ok_or_else(|| Error::Input("its values or regressors are too large to fit".into()))?;
        let (trend, beta) = found.as_slice().split_at(trend_columns);
        let parameters = Parameters {
            start: start as f64,
            t_scale: span,
            step: smallest_step(times) as f64,
            floor,
            y_scale,
            m: trend[0],
            k: trend.get(1).copied().unwrap_or(0.0),
            sigma_obs: problem.noise(&found),
            delta: trend[trend_columns - changepoints.len()..].into(),
            changepoints_t: changepoints,
            beta: beta.into(),
        };
        Ok(Self { config, parameters })
    }
}
