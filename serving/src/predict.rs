//! Running each key's model on a series that the caller brings.

use paxcast_api::{Digest, Lookup, PredictItem, Prediction, Problem, Scope, Target, Time, problem};
use paxcast_models::{Input, Model};
use paxcast_registry::Error;

use crate::Serving;
use crate::routing::Table;

/// The weights that a route leads to, if paxcast can run them.
pub fn runnable(scope: Scope, target: &Target) -> Result<Digest, Problem> {
    target.weights.ok_or_else(|| {
        problem!(
            NotRunnable,
            "{scope}@{} is {}, which paxcast does not run; download it instead",
            target.version,
            target.family
        )
    })
}

impl Serving {
    pub async fn predict(
        &self,
        table: &Table,
        items: Vec<Result<PredictItem, Problem>>,
    ) -> Vec<Result<Prediction, Problem>> {
        let route = |item: Result<PredictItem, Problem>| {
            let PredictItem {
                flight,
                cabin,
                class,
                departure,
                history,
                exogenous,
                available_mask,
                dates,
                horizon,
            } = item?;
            let route = table.resolve(Lookup { flight, cabin, class }, departure)?;
            let Target { version, digest, .. } = *route.target;
            let blank = Prediction {
                scope: route.scope,
                version,
                digest,
                outputs: Default::default(),
                dates: Vec::new(),
            };
            let times = dates.into_iter().flatten().map(|date| date.0.timestamp()).collect();
            let input = Input {
                history,
                exogenous: exogenous.unwrap_or_default(),
                available_mask,
                times,
                horizon,
            };
            Ok((runnable(route.scope, route.target)?, (blank, input)))
        };
        let run = |model: &Model, (mut prediction, input): (Prediction, Input)| {
            let outputs = model.predict(&input).map_err(Error::from)?;
            prediction.outputs = outputs.names.iter().cloned().zip(outputs.columns).collect();
            prediction.dates = outputs
                .times
                .iter()
                .map(|&time| Time(chrono::DateTime::from_timestamp(time, 0).unwrap_or_default()))
                .collect();
            Ok(prediction)
        };
        self.engine.evaluate(items.into_iter().map(route).collect(), run, false).await
    }
}
