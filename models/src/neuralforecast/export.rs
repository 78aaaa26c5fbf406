//! Writes a version as the folder that neuralforecast 3.3 would have saved.

use serde_json::{Map, Value, json};

use super::{File, QUANTILES};
use crate::autoformer::Distribution;
use crate::error::ensure;
use crate::weights::{Tensor, Weights, serialize};
use crate::{Error, Result, Spec};

/// Training settings that the library's constructor takes under the same names.
const TRAINING: &[&str] = &[
    "dropout",
    "learning_rate",
    "max_steps",
    "windows_batch_size",
    "val_check_steps",
    "random_seed",
];

pub fn export(weights: &[u8], hyperparameters: &Map<String, Value>) -> Result<[File; 2]> {
    let Weights { spec, mut tensors } = Weights::read(weights)?;
    let (family, mut settings) = spec.parts();
    let Spec::Autoformer(config) = spec else {
        return Err(Error::Invalid(format!(
            "neuralforecast has no {family} model; only an Autoformer can be exported"
        )));
    };
    let (loss, early) =
        (&config.loss, [Distribution::EarlyStudentT, Distribution::EarlyNegativeBinomial]);
    ensure!(
        config.local_scaler_stats.is_none()
            && loss.distribution.is_none_or(|family| !early.contains(&family)),
        Invalid,
        "this model follows rules of an earlier neuralforecast, and today's would give other forecasts"
    );
    let (mut arguments, mut state) = (json!({}), json!({ "output_names": loss.output_names }));
    match (loss.name.as_str(), loss.distribution) {
        ("QuantileLoss" | "HuberQLoss", _) => {
            arguments["q"] =
                json!(loss.output_names[0].trim_start_matches("_ql").parse::<f64>().ok());
        }
        ("MASE", _) => {
            arguments["seasonality"] =
                hyperparameters.get("seasonality").cloned().unwrap_or(json!(1))
        }
        (_, Some(family)) => {
            arguments = json!({ "distribution": family, "return_params": loss.return_params })
        }
        _ => {}
    }
    if !loss.quantiles.is_empty() {
        // The constructor may sort them; the state puts their order back.
        const SAVED: &str = "__hparams__.loss.state.quantiles";
        arguments["quantiles"] = json!(loss.quantiles);
        state["quantiles"] = json!({ "__nf__": "tensor", "key": SAVED, "kind": "torch" });
        let quantiles = Tensor::new(
            vec![loss.quantiles.len()],
            &loss.quantiles.iter().map(|&q| q as f32).collect::<Vec<_>>(),
        );
        tensors.extend(
            [QUANTILES, "valid_loss.quantiles", SAVED].map(|name| (name.into(), quantiles.clone())),
        );
    }
    settings.retain(|name, _| {
        !["local_scaler_type", "local_scaler_stats", "futr_exog_ignored", "final_errors"]
            .contains(&name.as_str())
    });
    settings.extend(
        hyperparameters.clone().into_iter().filter(|(name, _)| TRAINING.contains(&name.as_str())),
    );
    let mut settings = Value::Object(settings);
    settings["loss"] =
        json!({ "__nf__": "loss", "cls": loss.name, "args": arguments, "state": state });
    settings["futr_exog_list"] =
        json!(Some(config.exogenous()).filter(|columns| !columns.is_empty()));
    settings["scaler_type"] = json!(config.scaler());
    settings["logger"] = false.into();

    let name = config.alias.as_deref().unwrap_or("Autoformer");
    // The library takes the model's name from its file's.
    ensure!(
        !name.contains(['/', '\0']),
        Invalid,
        "the model's alias {name:?} cannot be the name of a file"
    );
    let metadata = [
        ("nf_format", "2".into()),
        ("model_class", "Autoformer".into()),
        ("shared", "{}".into()),
        ("hyper_parameters", settings.to_string()),
    ];
    let configuration = json!({ "nf_format": "2", "configuration": {
        "h": config.h, "freq": hyperparameters.get("freq").filter(|freq| freq.is_string() || freq.is_u64()).unwrap_or(&json!("D")),
        "_fitted": true, "local_scaler_type": config.local_scaler_type, "local_static_scaler_type": null,
        "scalers_": {}, "static_scalers_": {}, "categorical_vocab_": {}, "prediction_intervals": null, "_cs_df": null,
        "id_col": "unique_id", "time_col": "ds", "target_col": "y", "alias_to_model": { "Autoformer": "autoformer", name: "autoformer" },
    }});
    Ok([
        File { name: format!("{name}_0.safetensors"), bytes: serialize(&tensors, metadata)? },
        File { name: "configuration.json".into(), bytes: configuration.to_string().into() },
    ])
}
