//! The generation without pickles: safetensors files, and JSON with values tagged `__nf__`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Configuration, SavedLoss, SavedModel, is_weight};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::weights::SafetensorsFile;

const FORMAT: &str = "2";

pub fn read_model(bytes: &[u8]) -> Result<SavedModel<'_>> {
    let file = SafetensorsFile::read(bytes)?;
    let entry = |name: &str| {
        let missing =
            || invalid!("neuralforecast did not save this file: its header has no {name}");
        file.metadata.get(name).ok_or_else(missing)
    };
    let format = entry("nf_format")?;
    ensure!(format == FORMAT, Unsupported, "neuralforecast's file format {format}");
    let class = entry("model_class")?.clone();
    let hyperparameters: Map<String, Value> = serde_json::from_str(entry("hyper_parameters")?)
        .map_err(|error| invalid!("hyper_parameters: {error}"))?;
    let shared: BTreeMap<String, Vec<String>> =
        serde_json::from_str(entry("shared").map_or("{}", String::as_str))
            .map_err(|error| invalid!("shared: {error}"))?;

    let mut tensors = file.floats(|name| is_weight(name) || shared.contains_key(name))?;
    for (kept, copies) in &shared {
        let Some(tensor) = tensors.get(kept).cloned() else { continue };
        tensors.extend(copies.iter().map(|name| (name.clone(), tensor.clone())));
    }
    tensors.retain(|name, _| is_weight(name));

    let loss = hyperparameters.get("loss").unwrap_or(&Value::Null);
    let loss = SavedLoss {
        name: loss["cls"].as_str().unwrap_or("of unknown class").into(),
        output_names: loss["state"]["output_names"].clone(),
        distribution: loss["args"]["distribution"].clone(),
        return_params: loss["args"]["return_params"].clone(),
    };
    Ok(SavedModel { class: Some(class), hyperparameters, loss, tensors })
}

pub fn read_configuration(bytes: &[u8]) -> Result<Configuration> {
    #[derive(Deserialize)]
    struct File {
        nf_format: String,
        configuration: Map<String, Value>,
    }
    let file: File = serde_json::from_slice(bytes).map_err(|error| invalid!("{error}"))?;
    ensure!(
        file.nf_format == FORMAT,
        Unsupported,
        "neuralforecast's file format {}",
        file.nf_format
    );
    Ok(Configuration { settings: file.configuration, ..Configuration::default() })
}

/// What a saved dataset holds, without the header whose order changes from save to save.
pub fn dataset_content(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut content = Vec::with_capacity(bytes.len());
    for (name, (dtype, tensor)) in SafetensorsFile::read(bytes)?.tensors {
        content.extend(format!("{name:?} {dtype} {:?}\n", tensor.shape).bytes());
        content.extend_from_slice(&tensor.bytes);
    }
    Ok(content)
}
