//! The Open Inference Protocol's bodies, with its extension for binary tensors.

use paxcast_api::{Channel, Date, Digest, Problem, Scope, problem, require};
use paxcast_registry::http::parse_json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// Clients add fields of their own, so unknown ones are let through.
#[derive(Deserialize, ToSchema)]
pub struct InferRequest {
    pub id: Option<String>,
    pub parameters: Option<Parameters>,
    /// `history`, and any exogenous columns by name, each of shape `[days]` or `[series, days]`.
    inputs: Vec<InputTensor>,
    /// By default, all of the model's columns.
    pub outputs: Option<Vec<WantedOutput>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Parameters {
    /// Selects among routes that are limited to some departure dates.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = Date)]
    pub departure: Option<Date>,
    /// The steps that a Prophet model forecasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub horizon: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binary_data_size: Option<usize>,
    #[serde(alias = "binary_data_output", skip_serializing_if = "Option::is_none")]
    pub binary_data: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct InputTensor {
    name: String,
    shape: Vec<usize>,
    datatype: Datatype,
    parameters: Option<Parameters>,
    #[schema(value_type = Option<Vec<f32>>)]
    data: Option<Box<RawValue>>,
}

#[derive(Deserialize, ToSchema)]
pub struct WantedOutput {
    pub name: String,
    pub parameters: Option<Parameters>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Datatype {
    Fp32,
    Fp64,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
}

impl Datatype {
    /// `None` if the bytes end within a value.
    fn decode(self, bytes: &[u8]) -> Option<Vec<f32>> {
        macro_rules! read {
            ($number:ty) => {{
                let (values, rest) = bytes.as_chunks();
                rest.is_empty()
                    .then(|| values.iter().map(|&v| <$number>::from_le_bytes(v) as f32).collect())
            }};
        }
        match self {
            Self::Fp32 => read!(f32),
            Self::Fp64 => read!(f64),
            Self::Int8 => read!(i8),
            Self::Int16 => read!(i16),
            Self::Int32 => read!(i32),
            Self::Int64 => read!(i64),
            Self::Uint8 => read!(u8),
            Self::Uint16 => read!(u16),
            Self::Uint32 => read!(u32),
            Self::Uint64 => read!(u64),
        }
    }
}

/// An input whose values fill its shape.
pub struct Tensor {
    pub name: String,
    /// `None` for a tensor of one dimension.
    pub rows: Option<usize>,
    values: Vec<f32>,
}

impl Tensor {
    pub fn row(&self, row: usize) -> Vec<f32> {
        let length = self.values.len() / self.rows.unwrap_or(1);
        self.values[row * length..][..length].into()
    }
}

impl InputTensor {
    /// Takes its own bytes from the front of `binary`.
    fn read(self, binary: &mut &[u8]) -> Result<Tensor, Problem> {
        let Self { name, shape, datatype, parameters, data } = self;
        let (rows, length) = match shape[..] {
            [length] => (None, length),
            [rows, length] | [rows, length, 1] if rows > 0 => (Some(rows), length),
            _ => Err(problem!(
                Invalid,
                "{name} has the shape {shape:?}; send [days] or [series, days]"
            ))?,
        };
        let values = match (parameters.and_then(|parameters| parameters.binary_data_size), data) {
            (Some(size), None) => {
                let bytes = binary.split_off(..size).ok_or_else(|| {
                    problem!(Invalid, "the body ends within the {size} bytes of {name}")
                })?;
                datatype.decode(bytes)
            }
            (None, Some(data)) => Some(
                flatten(&data, &shape)
                    .map_err(|cause| problem!(Invalid, "the data of {name}: {cause}"))?,
            ),
            _ => Err(problem!(Invalid, "{name} needs either data or a binary_data_size"))?,
        };
        let values =
            values.filter(|values| Some(values.len()) == length.checked_mul(rows.unwrap_or(1)));
        let values = values.ok_or_else(|| {
            problem!(Invalid, "the data of {name} does not add up to its shape {shape:?}")
        })?;
        Ok(Tensor { name, rows, values })
    }
}

/// The protocol allows a flat list, or lists that are nested like the shape.
fn flatten(data: &RawValue, shape: &[usize]) -> Result<Vec<f32>, Problem> {
    let text = data.get();
    match shape {
        [_, inner @ ..]
            if !inner.is_empty()
                && text.get(1..).is_some_and(|rest| rest.trim_start().starts_with('[')) =>
        {
            let rows = parse_json::<Vec<&RawValue>>(text.as_bytes())?.into_iter();
            let rows = rows.map(|row| flatten(row, inner)).collect::<Result<Vec<_>, _>>()?;
            require!(
                rows.iter().all(|row| row.len() == inner[0]),
                Invalid,
                "a row does not have the shape's length"
            );
            Ok(rows.concat())
        }
        _ => parse_json(text.as_bytes()),
    }
}

impl InferRequest {
    /// The first `json_bytes` of the body are JSON, and the rest are its binary tensors.
    pub fn read(body: &[u8], json_bytes: usize) -> Result<(Self, Vec<Tensor>), Problem> {
        let (json, mut binary) = body.split_at_checked(json_bytes).ok_or_else(|| {
            problem!(Invalid, "Inference-Header-Content-Length is beyond the body's end")
        })?;
        let mut request: Self = parse_json(json)?;
        let tensors = request
            .inputs
            .drain(..)
            .map(|input| input.read(&mut binary))
            .collect::<Result<_, _>>()?;
        require!(
            binary.is_empty(),
            Invalid,
            "the body has {} bytes beyond its tensors",
            binary.len()
        );
        Ok((request, tensors))
    }
}

#[derive(Serialize, ToSchema)]
pub struct InferReply {
    pub model_name: String,
    pub model_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub parameters: Provenance,
    pub outputs: Vec<OutputTensor>,
}

/// Some clients drop `model_version`, so the version is here too.
#[derive(Serialize, ToSchema)]
pub struct Provenance {
    pub scope: Scope,
    pub version: i32,
    pub digest: Digest,
    /// Absent if the version was asked for by its number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<i32>,
}

#[derive(Serialize, ToSchema)]
pub struct OutputTensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub datatype: Datatype,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Parameters>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Vec<f32>>,
}

impl OutputTensor {
    /// Moves its values behind the JSON.
    pub fn move_into(&mut self, binary: &mut Vec<u8>) {
        let values = self.data.take().unwrap_or_default();
        binary.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        self.parameters = Some(Parameters {
            binary_data_size: Some(size_of_val(&values[..])),
            ..Default::default()
        });
    }
}
