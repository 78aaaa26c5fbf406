//! The pickled generation: `.ckpt` archives and `configuration.pkl`.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use serde_json::{Map, Value};
use zip::ZipArchive;

use super::pickle::Pickle;
use super::python::Object;
use super::{Configuration, SavedLoss, SavedModel, SavedStatistics, is_weight};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::weights::{MAX_BYTES, Tensor, Tensors};

pub fn read_model(bytes: &[u8]) -> Result<SavedModel<'static>> {
    let mut archive = Archive::open(bytes)?;
    let data = archive.read("data.pkl")?;
    let pickle = Pickle::parse(&data)?;
    let root = Object::root(&pickle);
    let part = |name: &str| root.get(name).ok_or_else(|| invalid!("the checkpoint has no {name}"));
    let settings = part("hyper_parameters")?;
    let Value::Object(hyperparameters) = settings.to_json()? else {
        return Err(invalid!("the checkpoint's hyper_parameters is not a dict"));
    };
    let mut tensors = Tensors::new();
    for (name, tensor) in part("state_dict")?.entries().filter(|(name, _)| is_weight(name)) {
        let tensor = archive.tensor(tensor).map_err(|error| invalid!("tensor {name}: {error}"))?;
        tensors.insert(name.into(), tensor);
    }
    let loss = settings.get("loss").ok_or_else(|| invalid!("the checkpoint has no loss"))?;
    let attribute = |name: &str| match loss.state().and_then(|state| state.get(name)) {
        Some(value) => value.to_json(),
        None => Ok(Value::Null),
    };
    let loss = SavedLoss {
        name: loss.class().unwrap_or("of unknown class").into(),
        output_names: attribute("output_names")?,
        distribution: attribute("distribution")?,
        return_params: attribute("return_params")?,
    };
    Ok(SavedModel { class: None, hyperparameters, loss, tensors })
}

pub fn read_configuration(bytes: &[u8]) -> Result<Configuration> {
    let pickle = Pickle::parse(bytes)?;
    let root = Object::root(&pickle);
    ensure!(root.get("h").is_some(), Invalid, "not a neuralforecast configuration");
    let mut settings = Map::new();
    for (name, value) in root.entries().filter(|(name, _)| Configuration::SETTINGS.contains(name)) {
        settings.insert(name.into(), value.to_json()?);
    }
    let scalers = root.get("scalers_").into_iter().flat_map(Object::entries).take(1024);
    let columns: HashMap<_, _> = scalers
        .filter_map(|(name, scaler)| Some((name.into(), scaler.state()?.get("stats_")?.matrix()?)))
        .collect();
    let count = columns.values().next().map(Vec::len);
    let series = count.and_then(|count| root.get("uids")?.find_texts(count)).unwrap_or_default();
    let series = series.into_iter().map(|name| name.chars().take(256).collect()).collect();
    Ok(Configuration { settings, statistics: SavedStatistics { columns, series } })
}

/// The class, in lower case, that `alias_to_model.pkl` gives for a model's name.
pub fn class_of(aliases: &[u8], model: &str) -> Result<Option<String>> {
    let pickle = Pickle::parse(aliases)?;
    Ok(Object::root(&pickle).get(model).and_then(Object::text).map(Into::into))
}

/// What `torch.save` writes: a ZIP archive with one top folder.
struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    folder: String,
    storages: HashMap<String, Vec<u8>>,
    /// Bytes that may still be produced. Strides of zero make large tensors of small storages.
    budget: usize,
}

impl<'a> Archive<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes))
            .map_err(|error| invalid!("the checkpoint is truncated or damaged ({error})"))?;
        let folder = (zip.file_names().flatten())
            .find_map(|name| Some(name.strip_suffix("/data.pkl")?.to_owned()))
            .ok_or_else(|| invalid!("the archive has no data.pkl, so it is no torch checkpoint"))?;
        let mut archive = Self { zip, folder, storages: HashMap::new(), budget: 2 * MAX_BYTES };
        let big_endian = archive.read("byteorder").is_ok_and(|order| order == b"big");
        ensure!(!big_endian, Unsupported, "a big-endian checkpoint");
        Ok(archive)
    }

    fn spend(&mut self, bytes: Option<usize>) -> Result<()> {
        self.budget = bytes
            .and_then(|bytes| self.budget.checked_sub(bytes))
            .ok_or_else(|| invalid!("the weights exceed the limit of {} MiB", MAX_BYTES >> 20))?;
        Ok(())
    }

    fn read(&mut self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (self.zip.by_name(&format!("{}/{name}", self.folder)).map_err(std::io::Error::from))
            .and_then(|mut entry| entry.read_to_end(&mut bytes))
            .map_err(|error| invalid!("the checkpoint's {name} is damaged ({error})"))?;
        self.spend(Some(bytes.len()))?;
        Ok(bytes)
    }

    fn tensor(&mut self, object: Object) -> Result<Tensor<'static>> {
        let layout = Layout::of(object).ok_or_else(|| invalid!("it is not a plain tensor"))?;
        ensure!(
            layout.storage_type == "FloatStorage",
            Invalid,
            "it is a {}, not float32",
            layout.storage_type
        );
        let count = layout.shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
        self.spend(count.and_then(|count| count.checked_mul(size_of::<f32>())))?;
        if !self.storages.contains_key(layout.key) {
            let storage = self.read(&format!("data/{}", layout.key))?;
            self.storages.insert(layout.key.into(), storage);
        }
        let bytes = layout.gather(self.storages[layout.key].as_chunks().0, count.unwrap_or(0));
        let bytes = bytes.ok_or_else(|| invalid!("it reaches beyond its storage"))?;
        Ok(Tensor { shape: layout.shape, bytes: bytes.into() })
    }
}

/// The arguments of `_rebuild_tensor_v2`. Offset and strides count elements.
struct Layout<'a> {
    storage_type: &'a str,
    key: &'a str,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl<'a> Layout<'a> {
    fn of(object: Object<'_, 'a>) -> Option<Self> {
        let tensor = match object.class()? {
            "_rebuild_parameter" => object.argument(0)?,
            "_rebuild_tensor_v2" => object,
            _ => return None,
        };
        let storage = tensor.argument(0)?.persistent_id()?;
        let layout = Self {
            storage_type: storage.item(1)?.class()?,
            key: storage.item(2)?.text()?,
            offset: tensor.argument(1)?.size()?,
            shape: tensor.argument(2)?.sizes()?,
            strides: tensor.argument(3)?.sizes()?,
        };
        (layout.shape.len() == layout.strides.len() && layout.shape.len() <= 8).then_some(layout)
    }

    /// The tensor's `count` elements in row-major order.
    fn gather(&self, storage: &[[u8; 4]], count: usize) -> Option<Vec<u8>> {
        let axes = || self.shape.iter().copied().zip(self.strides.iter().copied()).rev();
        // The innermost axes that lie in one piece are copied at once.
        let (mut run, mut inner) = (1usize, 0);
        for (size, stride) in axes() {
            if size != 1 && stride != run {
                break;
            }
            (run, inner) = (run.checked_mul(size)?, inner + 1);
        }
        let mut elements = Vec::new();
        for mut index in 0..count.checked_div(run).unwrap_or(0) {
            let mut start = self.offset;
            for (size, stride) in axes().skip(inner) {
                start = start.checked_add((index % size).checked_mul(stride)?)?;
                index /= size;
            }
            elements.extend_from_slice(storage.get(start..)?.get(..run)?);
        }
        Some(elements.into_flattened())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gather(offset: usize, shape: [usize; 2], strides: [usize; 2]) -> Option<Vec<u8>> {
        let storage: Vec<_> = (0..8).map(|n| [n; 4]).collect();
        let layout = Layout {
            storage_type: "",
            key: "",
            offset,
            shape: shape.into(),
            strides: strides.into(),
        };
        Some(layout.gather(&storage, shape[0] * shape[1])?.into_iter().step_by(4).collect())
    }

    #[test]
    fn offsets_and_strides_are_honoured_within_the_storage() {
        assert_eq!(gather(2, [2, 3], [3, 1]), Some(vec![2, 3, 4, 5, 6, 7]));
        assert_eq!(gather(1, [2, 3], [1, 2]), Some(vec![1, 3, 5, 2, 4, 6]));
        assert_eq!(gather(0, [2, 2], [4, 1]), Some(vec![0, 1, 4, 5]));
        assert_eq!(gather(3, [2, 3], [3, 1]), None);
        assert_eq!(gather(0, [2, 2], [usize::MAX, 1]), None);
    }
}
