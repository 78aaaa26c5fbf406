//! The parameters as a weights file, which holds only float32.

use super::{Config, MAX_CHANGEPOINTS, Parameters, Prophet};
use crate::weights::{Shapes, Tensor, Tensors, Weights, ensure_shapes};
use crate::{Result, Spec};

/// A float64 is exactly the sum of this many float32.
const PARTS: usize = 3;
const SCALARS: usize = 8;

fn split(values: &[f64]) -> Tensor<'static> {
    let parts = |&(mut rest): &f64| {
        [(); PARTS].map(|()| {
            let part = rest as f32;
            rest -= f64::from(part);
            part
        })
    };
    Tensor::new(vec![values.len(), PARTS], &values.iter().flat_map(parts).collect::<Vec<_>>())
}

fn join(tensor: &Tensor) -> Vec<f64> {
    tensor
        .values()
        .chunks(PARTS)
        .map(|parts| parts.iter().rev().map(|&part| f64::from(part)).sum())
        .collect()
}

impl Config {
    pub(crate) fn shapes(&self, tensors: &Tensors) -> Result<Shapes> {
        self.validate()?;
        let changepoints = tensors
            .get("delta")
            .and_then(|delta| delta.shape.first())
            .map_or(0, |count| MAX_CHANGEPOINTS.min(*count));
        let lengths = [
            ("scalars", SCALARS),
            ("changepoints_t", changepoints),
            ("delta", changepoints),
            ("beta", self.prior_scales().len()),
        ];
        Ok(lengths.map(|(name, length)| (name.into(), vec![length, PARTS])).into())
    }
}

impl Prophet {
    pub fn weights(&self) -> Weights<'static> {
        let Parameters {
            start,
            t_scale,
            step,
            floor,
            y_scale,
            k,
            m,
            sigma_obs,
            ref changepoints_t,
            ref delta,
            ref beta,
        } = self.parameters;
        let scalars: [f64; SCALARS] = [start, t_scale, step, floor, y_scale, k, m, sigma_obs];
        let tensors = [
            ("scalars", &scalars[..]),
            ("changepoints_t", changepoints_t),
            ("delta", delta),
            ("beta", beta),
        ];
        Weights {
            spec: Spec::Prophet(self.config.clone()),
            tensors: tensors.map(|(name, values)| (name.into(), split(values))).into(),
        }
    }

    pub(crate) fn load(config: Config, tensors: &Tensors) -> Result<Self> {
        ensure_shapes(tensors, &config.shapes(tensors)?)?;
        let [scalars, changepoints_t, delta, beta] =
            ["scalars", "changepoints_t", "delta", "beta"].map(|name| join(&tensors[name]));
        let [start, t_scale, step, floor, y_scale, k, m, sigma_obs] =
            std::array::from_fn(|index| scalars[index]);
        let parameters = Parameters {
            start,
            t_scale,
            step,
            floor,
            y_scale,
            k,
            m,
            sigma_obs,
            changepoints_t,
            delta,
            beta,
        };
        Ok(Self { config, parameters })
    }
}
