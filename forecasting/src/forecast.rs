//! From a model and a key's bookings to the bookings expected on each remaining day.

use paxcast_api::{InputKind, Key, Problem, problem, require};
use paxcast_models::autoformer::Autoformer;
use paxcast_models::prophet::{Prophet, Rows};
use paxcast_models::{Model, Path};

use crate::features::Tallies;
use crate::inputs::Timeline;
use crate::{Curve, Day, Inputs, View, date, label, pooled, weekday};

#[derive(Debug, Clone, PartialEq)]
pub struct Projection {
    pub on_hand: f32,
    pub path: Path,
}

/// A model at work on one flight on one day.
pub struct Forecaster<'a> {
    model: &'a Model,
    kind: Option<InputKind>,
    view: View<'a>,
    pooled: Option<pooled::Flight<'a>>,
}

impl<'a> Forecaster<'a> {
    /// `fleet` holds the model's features that span flights, as of the view's day.
    pub fn new(
        model: &'a Model,
        kind: Option<InputKind>,
        view: View<'a>,
        fleet: &'a Tallies,
    ) -> Self {
        let pooled = if let Model::Pooled(model) = model {
            Some(pooled::Flight::new(view, &model.config.features, fleet))
        } else {
            None
        };
        Self { model, kind, view, pooled }
    }

    /// Forecasts departures after the view's day. Each gets the same answer whichever others come
    /// with it.
    pub fn forecast(&self, key: Key, departures: &[Day]) -> Result<Vec<Projection>, Problem> {
        let series =
            self.view.find(key).ok_or_else(|| problem!(NotFound, "{key} has no bookings"))?;
        let (today, inputs) = (series.today(), Inputs::new(series));
        assert!(departures.iter().all(|day| *day > today));
        let curves: Vec<_> =
            departures.iter().map(|&departure| series.curve_or_empty(departure)).collect();
        let paths = match (self.model, self.kind) {
            (Model::Pickup(model), _) => {
                let furthest = departures.iter().max().map_or(0, |last| last - today);
                let model = model.of_key(&label(key), furthest as usize);
                curves
                    .iter()
                    .map(|c| {
                        model.path(weekday(c.departure), (c.departure - today) as usize, c.total())
                    })
                    .collect()
            }
            (Model::Pooled(model), _) => {
                self.pooled.iter().flat_map(|flight| flight.paths(model, series, &curves)).collect()
            }
            (Model::Prophet(model), Some(InputKind::Daily)) => {
                from_prophet(model, &inputs, &curves)?
            }
            (Model::Autoformer(model), Some(InputKind::Daily)) => {
                from_finals(model, &inputs, &curves)?
            }
            (Model::Autoformer(model), Some(kind)) => curves
                .iter()
                .map(|&curve| along_the_curve(model, kind, &inputs, curve))
                .collect::<Result<_, _>>()?,
            (Model::Prophet(_), _) => Err(problem!(
                NotRunnable,
                "a Prophet model forecasts only with the input kind daily"
            ))?,
            (Model::Autoformer(_), None) => Err(problem!(
                NotRunnable,
                "the version has no input kind, so its series is unknown; publish it again with --input curve, profile or daily"
            ))?,
        };
        let projection = |(curve, mut path): (&Curve, Path)| {
            require!(
                path.is_finite(),
                InvalidInput,
                "the forecast for {} is not finite",
                date(curve.departure)
            );
            if let Model::Autoformer(model) = self.model
                && let Some(errors) = model.config().final_errors
            {
                path = path.tidy();
                let units = error_unit(curve.total(), &path.cumulative);
                path.bounds = Some(errors.map(|error| {
                    path.cumulative
                        .iter()
                        .zip(&units)
                        .map(|(value, unit)| value + error as f32 * unit)
                        .collect()
                }));
            }
            Ok(Projection { on_hand: curve.total(), path: path.tidy() })
        };
        curves.iter().zip(paths).map(projection).collect()
    }
}

/// For each day of a path, the scale of its error: that of a count with the movement forecast so far.
pub fn error_unit(on_hand: f32, cumulative: &[f32]) -> Vec<f32> {
    let (mut before, mut moved) = (on_hand, 0.0);
    let unit = |&after: &f32| {
        moved += (after - std::mem::replace(&mut before, after)).abs() + 0.01;
        moved.sqrt()
    };
    cumulative.iter().map(unit).collect()
}

/// Daily quantiles do not add up to a bound, so these paths have none of their own.
fn along_the_curve(
    model: &Autoformer,
    kind: InputKind,
    inputs: &Inputs,
    curve: Curve,
) -> Result<Path, Problem> {
    let steps = (curve.departure - inputs.series.today()) as usize;
    let (mut cumulative, _) = roll_forward(
        model,
        &inputs.timeline(
            kind,
            curve.departure,
            model.config().input_size,
            steps + model.config().h,
        )?,
        steps,
    )?;
    let mut sum = curve.total();
    for day in &mut cumulative {
        sum += *day;
        *day = sum;
    }
    Ok(Path { cumulative, bounds: None })
}

fn from_finals(
    model: &Autoformer,
    inputs: &Inputs,
    curves: &[Curve],
) -> Result<Vec<Path>, Problem> {
    let step_of = |departure: Day| inputs.dates_ahead().take_while(|day| *day < departure).count();
    let steps =
        curves.iter().map(|curve| curve.departure).max().map_or(0, |last| step_of(last) + 1);
    let (finals, bounds) = roll_forward(
        model,
        &inputs.timeline(InputKind::Daily, 0, 0, steps + model.config().h)?,
        steps,
    )?;
    let path = |curve: &Curve| {
        let step = step_of(curve.departure);
        spread(
            inputs,
            *curve,
            finals[step],
            bounds.as_ref().map(|[lower, upper]| [lower[step], upper[step]]),
        )
    };
    Ok(curves.iter().map(path).collect())
}

fn from_prophet(model: &Prophet, inputs: &Inputs, curves: &[Curve]) -> Result<Vec<Path>, Problem> {
    if let Some(name) = model.config.inputs().next() {
        return Err(problem!(
            NotRunnable,
            "the model needs the column {name}, which cannot be built from bookings; use predict"
        ));
    }
    let departures = Rows::on_days(curves.iter().map(|curve| curve.departure));
    let finals =
        model.forecast(&departures, 0.8).map_err(|error| problem!(InvalidInput, "{error}"))?;
    let path = |(row, curve): (usize, &Curve)| {
        let bounds =
            finals.bounds.as_ref().map(|[lower, upper]| [lower[row] as f32, upper[row] as f32]);
        spread(inputs, *curve, finals.yhat[row] as f32, bounds)
    };
    Ok(curves.iter().enumerate().map(path).collect())
}

/// Spreads what a final figure still lacks over the remaining days, by the profile.
fn spread(inputs: &Inputs, curve: Curve, expected: f32, bounds: Option<[f32; 2]>) -> Path {
    let (shares, on_hand) =
        (inputs.profile().shares(curve.departure - inputs.series.today()), curve.total());
    let towards = |end: f32| shares.iter().map(|share| on_hand + (end - on_hand) * share).collect();
    Path { cumulative: towards(expected), bounds: bounds.map(|bounds| bounds.map(towards)) }
}

type Rolled = (Vec<f32>, Option<[Vec<f32>; 2]>);

/// `steps` forecasts with their own 80% bounds, feeding the model its output beyond its horizon.
fn roll_forward(model: &Autoformer, timeline: &Timeline, steps: usize) -> Result<Rolled, Problem> {
    let point = model.point_column().ok_or_else(|| {
        problem!(NotRunnable, "the model has neither a mean nor a median among its outputs")
    })?;
    let (known, mut history) = (timeline.history.len(), timeline.history.clone());
    let mut bounds = model.interval_columns().map(|_| [Vec::new(), Vec::new()]);
    while history.len() < known + steps {
        let input = timeline.input(model.config(), history.clone())?;
        let outputs = model.predict(&input).map_err(|error| problem!(InvalidInput, "{error}"))?;
        history.extend(&outputs.columns[point]);
        for (bound, column) in
            bounds.iter_mut().flatten().zip(model.interval_columns().into_iter().flatten())
        {
            bound.extend(&outputs.columns[column]);
        }
    }
    Ok((history[known..known + steps].into(), bounds))
}
