//! The one form in which weights are stored.
//!
//! A safetensors file of float32 tensors in name order, whose only metadata entry is the
//! [`Spec`]. Equal models therefore have equal bytes, and a file runs without the database.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::error::{ensure, invalid};
use crate::{Blueprint, Result, Spec};

/// The size of the largest weights file.
pub const MAX_BYTES: usize = 256 << 20;

const SPEC_KEY: &str = "paxcast";

/// Little-endian float32 values in row-major order.
#[derive(Debug, Clone, PartialEq)]
pub struct Tensor<'a> {
    pub shape: Vec<usize>,
    pub bytes: Cow<'a, [u8]>,
}

pub type Tensors<'a> = BTreeMap<String, Tensor<'a>>;

impl Tensor<'_> {
    pub fn new(shape: Vec<usize>, values: &[f32]) -> Self {
        Self { shape, bytes: values.iter().flat_map(|value| value.to_le_bytes()).collect() }
    }

    pub fn values(&self) -> Vec<f32> {
        self.iter().collect()
    }

    fn iter(&self) -> impl Iterator<Item = f32> {
        self.bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
    }
}

/// A model as it is stored.
#[derive(Debug, Clone, PartialEq)]
pub struct Weights<'a> {
    pub spec: Spec,
    pub tensors: Tensors<'a>,
}

impl<'a> Weights<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let file = SafetensorsFile::read(bytes)?;
        let spec = file.metadata.get(SPEC_KEY).ok_or_else(|| {
            invalid!("the weights file is not in paxcast's form; publish it with the paxcast CLI")
        })?;
        let spec = serde_json::from_str(spec).map_err(|e| invalid!("the weights' header: {e}"))?;
        Ok(Self { spec, tensors: file.floats(|_| true)? })
    }

    pub fn write(&self) -> Result<Vec<u8>> {
        let spec = serde_json::to_string(&self.spec).map_err(|e| invalid!("{e}"))?;
        serialize(&self.tensors, [(SPEC_KEY, spec)])
    }

    /// Checks that the tensors are the ones that the spec calls for, and that all are finite.
    pub fn validate(&self) -> Result<()> {
        match &self.spec {
            Spec::Autoformer(config) => ensure_shapes(&self.tensors, &config.shapes()?)?,
            Spec::Pooled(config) => ensure_shapes(&self.tensors, &config.shapes()?)?,
            Spec::Prophet(config) => ensure_shapes(&self.tensors, &config.shapes(&self.tensors)?)?,
            Spec::Pickup(config) => ensure_shapes(&self.tensors, &config.shapes(&self.tensors))?,
        }
        for (name, tensor) in &self.tensors {
            // No early exit, so that the loop is vectorised.
            let finite = tensor.iter().fold(true, |all, value| all & value.is_finite());
            ensure!(finite, Invalid, "tensor {name} holds non-finite values (NaN or infinity)");
        }
        Ok(())
    }
}

pub(crate) fn serialize<const N: usize>(
    tensors: &Tensors,
    metadata: [(&str, String); N],
) -> Result<Vec<u8>> {
    let metadata = metadata.map(|(name, value)| (name.to_owned(), value)).into();
    let views = tensors.iter().map(|(name, tensor)| {
        Ok((name, TensorView::new(Dtype::F32, tensor.shape.clone(), &tensor.bytes)?))
    });
    views
        .collect::<Result<Vec<_>, SafeTensorError>>()
        .and_then(|views| safetensors::serialize(views, Some(metadata)))
        .map_err(|error| invalid!("cannot write the weights: {error}"))
}

/// Each tensor's name and shape.
pub type Shapes = Vec<(String, Vec<usize>)>;

pub(crate) fn ensure_shapes(tensors: &Tensors, expected: &Shapes) -> Result<()> {
    for (name, shape) in expected {
        let tensor = tensors
            .get(name)
            .ok_or_else(|| invalid!("tensor {name} is missing; the hyperparameters call for it"))?;
        ensure!(
            tensor.shape == *shape,
            Invalid,
            "tensor {name} has shape {:?}, but the hyperparameters call for {shape:?}",
            tensor.shape
        );
    }
    if tensors.len() > expected.len()
        && let Some(name) = tensors.keys().find(|name| expected.iter().all(|e| e.0 != **name))
    {
        return Err(invalid!(
            "tensor {name} is unexpected; the hyperparameters have no use for it"
        ));
    }
    Ok(())
}

/// Any safetensors file, parsed once.
pub(crate) struct SafetensorsFile<'a> {
    pub metadata: HashMap<String, String>,
    pub tensors: BTreeMap<String, (Dtype, Tensor<'a>)>,
}

impl<'a> SafetensorsFile<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let (header_size, header) = SafeTensors::read_metadata(bytes)
            .map_err(|error| invalid!("the safetensors file is truncated or damaged ({error})"))?;
        // `read_metadata` has checked every offset against the length.
        let data = &bytes[size_of::<u64>() + header_size..];
        let tensors = header.tensors().into_iter().map(|(name, info)| {
            let bytes = data[info.data_offsets.0..info.data_offsets.1].into();
            (name, (info.dtype, Tensor { shape: info.shape.clone(), bytes }))
        });
        let tensors = tensors.collect();
        Ok(Self { metadata: header.metadata().clone().unwrap_or_default(), tensors })
    }

    /// The wanted tensors, which must all be float32.
    pub fn floats(self, wanted: impl Fn(&str) -> bool) -> Result<Tensors<'a>> {
        let tensors = self.tensors.into_iter().filter(|(name, _)| wanted(name));
        tensors
            .map(|(name, (dtype, tensor))| {
                ensure!(dtype == Dtype::F32, Invalid, "tensor {name} is {dtype}, not F32");
                Ok((name, tensor))
            })
            .collect()
    }
}
