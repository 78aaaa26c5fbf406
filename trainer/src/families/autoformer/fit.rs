//! Trains one Autoformer, calibrates its bounds and scores it.

use std::ops::RangeInclusive;

use paxcast_api::{Digest, Scope, problem};
use paxcast_forecasting::{Book, Day, Errors, Forecaster, Projection, Series, error_unit};
use paxcast_models::autoformer::{self, Config};
use paxcast_models::torch::{Learner, Objective, Tuning};
use paxcast_models::weights::Weights;
use paxcast_models::{Activation, Backend, Model, Spec};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::windows::{Units, Windows};
use super::{Loss, Periods, Settings};
use crate::cells::ends;
use crate::families::Fitted;
use crate::snapshot::books_in;
use crate::{Result, refused};

/// Batches in a validation check.
const VALIDATION_BATCHES: usize = 4;
/// Forecasts that calibrate the bounds, and that give the scores.
const TRIALS: usize = 200;
const TRIAL_HORIZONS: [Day; 4] = [7, 14, 28, 56];

fn design(settings: &Settings) -> (Config, Vec<Objective>) {
    let (name, endings, quantiles, objectives): (_, &[_], _, _) = match settings.loss {
        Loss::Mse => ("MSE", &[""], vec![], vec![Objective::Squared]),
        Loss::Mae => ("MAE", &[""], vec![], vec![Objective::Absolute]),
        Loss::Quantile => (
            "MQLoss",
            &["-median", "-lo-80", "-hi-80"],
            vec![0.5, 0.1, 0.9],
            [0.5, 0.1, 0.9].map(Objective::Quantile).into(),
        ),
    };
    let output_names = endings.iter().map(|ending| ending.to_string()).collect();
    let config = Config {
        h: settings.h,
        input_size: settings.input_size,
        decoder_input_size_multiplier: 0.5,
        hidden_size: settings.hidden_size,
        n_head: 4.min(settings.hidden_size),
        conv_hidden_size: 32,
        moving_average_window: 25,
        factor: 3.0,
        activation: Activation::Gelu,
        encoder_layers: 2,
        decoder_layers: 1,
        scaler_type: Some(settings.scaler_type),
        futr_exog_list: Some(settings.futr_exog_list.clone()),
        futr_exog_ignored: false,
        exclude_insample_y: false,
        alias: None,
        loss: autoformer::Loss {
            name: name.into(),
            output_names,
            distribution: None,
            quantiles,
            return_params: false,
        },
        local_scaler_type: None,
        local_scaler_stats: None,
        final_errors: None,
    };
    (config, objectives)
}

pub fn fit(settings: &Settings, books: &[Book], scope: Scope, today: Day) -> Result<Fitted> {
    let periods = Periods::new(books, scope, today)?;
    let series: Vec<_> = books_in(books, scope)
        .flat_map(|book| book.as_of(periods.cutoff()).series())
        .filter(|series| scope.covers(series.key().into()))
        .collect();
    paxcast_api::require!(
        !series.is_empty(),
        InvalidInput,
        "it has no bookings for a flown departure"
    );
    // Seeded by the scope, so that a model does not depend on which others are trained with it.
    let mut rng = Pcg64Mcg::from_seed(
        Digest::of(format!("{} {scope}", settings.random_seed)).0.as_chunks().0[0],
    );
    let (mut config, objectives) = design(settings);
    let tuning = Tuning {
        seed: rng.random(),
        device: settings.device,
        dropout: settings.dropout,
        weight_decay: 0.0,
    };
    let mut learner = Learner::new(config.clone(), objectives, tuning).map_err(refused)?;

    let units = Units::new(&config, settings.input, &series, &periods.train);
    let (windows, size) = (
        Windows { config: &config, kind: settings.input, series: &series, units },
        settings.windows_batch_size,
    );
    let validation = (0..VALIDATION_BATCHES)
        .map(|_| windows.batch(&periods.validation, size, &mut rng))
        .collect::<Result<Vec<_>>>()?;
    let (mut best, mut steps) = (None::<(f64, usize, _)>, 0);
    while steps < settings.max_steps {
        let cooling = (2.0 - 2.0 * steps as f64 / settings.max_steps as f64).min(1.0);
        learner.step(
            &windows.batch(&periods.train, size, &mut rng)?,
            settings.learning_rate * cooling,
        );
        steps += 1;
        if steps % settings.val_check_steps == 0 || steps == settings.max_steps {
            let loss = validation.iter().map(|batch| learner.evaluate(batch)).sum::<f64>()
                / validation.len() as f64;
            match best {
                _ if !loss.is_finite() => break,
                Some((least, at, _))
                    if least <= loss
                        && steps - at
                            >= settings.early_stop_patience_steps * settings.val_check_steps =>
                {
                    break;
                }
                Some((least, ..)) if least <= loss => {}
                _ => best = Some((loss, steps, learner.tensors())),
            }
        }
    }
    let (loss, best_step, mut tensors) =
        best.ok_or_else(|| problem!(InvalidModel, "training diverged; lower --learning-rate"))?;
    windows.units.fold(&mut tensors);

    let mut weights = Weights { spec: Spec::Autoformer(config.clone()), tensors };
    let mut errors: Vec<_> = (trials(&weights, settings, &series, &periods.validation, &mut rng)?
        .iter())
    .filter_map(|(made, actual)| {
        Some((actual - ends(made)?.0) / error_unit(made.on_hand, &made.path.cumulative).last()?)
    })
    .collect();
    errors.sort_by(f32::total_cmp);
    let quantile =
        |tenths: usize| (f64::from(errors[errors.len() * tenths / 10]) * 1e4).round() / 1e4;
    config.final_errors = (!errors.is_empty()).then(|| [quantile(1), quantile(9)]);
    weights.spec = Spec::Autoformer(config);

    let tested = trials(&weights, settings, &series, &periods.test, &mut rng)?;
    let tested = tested.iter().filter_map(|(made, actual)| {
        ends(made).map(|(forecast, bounds)| Errors::of(forecast, bounds, *actual))
    });
    let mut metrics = crate::cells::metrics("test", tested.sum());
    metrics.extend([
        ("validation_loss".into(), loss),
        ("steps".into(), steps as f64),
        ("best_step".into(), best_step as f64),
    ]);
    Ok(Fitted { weights: weights.into(), metrics })
}

/// Forecasts for random departures of a period, each with its final bookings.
fn trials(
    weights: &Weights,
    settings: &Settings,
    series: &[Series],
    period: &RangeInclusive<Day>,
    rng: &mut Pcg64Mcg,
) -> Result<Vec<(Projection, f32)>> {
    let (model, no_features) =
        (Model::new(weights, Backend::Native).map_err(refused)?, Default::default());
    let trial = |number: usize| {
        let series = series[rng.random_range(0..series.len())];
        let curve = series.curve(rng.random_range(period.clone()))?;
        let view =
            series.view.back_to(curve.departure - TRIAL_HORIZONS[number % TRIAL_HORIZONS.len()]);
        let made = Forecaster::new(&model, Some(settings.input), view, &no_features)
            .forecast(series.key(), &[curve.departure]);
        Some((made.ok()?.pop()?, curve.total()))
    };
    Ok((0..TRIALS).filter_map(trial).collect())
}
