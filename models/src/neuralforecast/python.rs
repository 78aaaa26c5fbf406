//! Recognises Python's and NumPy's values in an inert [`Pickle`].

use std::collections::HashSet;

use serde_json::{Value, json};

use super::pickle::{Id, Node, Pickle};
use crate::Result;
use crate::error::ensure;

#[derive(Clone, Copy)]
pub struct Object<'p, 'a> {
    pickle: &'p Pickle<'a>,
    id: Id,
}

/// Shared references let a short pickle describe an endless tree.
const MAX_JSON_BYTES: usize = 1 << 20;
const MAX_JSON_DEPTH: usize = 32;

impl<'p, 'a> Object<'p, 'a> {
    pub fn root(pickle: &'p Pickle<'a>) -> Self {
        Self { pickle, id: pickle.root }
    }

    fn at(self, id: Id) -> Self {
        Self { id, ..self }
    }

    fn node(self) -> &'p Node<'a> {
        &self.pickle.nodes[self.id]
    }

    pub fn text(self) -> Option<&'a str> {
        if let Node::Text(text) = self.node() { Some(text) } else { None }
    }

    pub fn size(self) -> Option<usize> {
        if let Node::Int(number) = self.node() { (*number).try_into().ok() } else { None }
    }

    pub fn sequence(self) -> Option<Vec<Self>> {
        let Node::Sequence(items) = self.node() else { return None };
        Some(items.iter().map(|&id| self.at(id)).collect())
    }

    pub fn item(self, index: usize) -> Option<Self> {
        let Node::Sequence(items) = self.node() else { return None };
        items.get(index).map(|&id| self.at(id))
    }

    pub fn sizes(self) -> Option<Vec<usize>> {
        self.sequence()?.into_iter().map(Self::size).collect()
    }

    /// The entries with text keys of a dict or of one of its subclasses.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let items = match self.node() {
            Node::Dict(items) | Node::Call { items, .. } => items.as_slice(),
            _ => &[],
        };
        let pairs = items.as_chunks().0.iter();
        pairs.filter_map(move |&[key, value]| Some((self.at(key).text()?, self.at(value))))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// The name of this global, or of the global that was called to make this.
    pub fn class(self) -> Option<&'a str> {
        let global = match self.node() {
            Node::Call { callable, .. } => self.at(*callable).node(),
            other => other,
        };
        if let Node::Global(name) = global { Some(name) } else { None }
    }

    pub fn argument(self, index: usize) -> Option<Self> {
        let Node::Call { args, .. } = self.node() else { return None };
        self.at(*args).item(index)
    }

    pub fn state(self) -> Option<Self> {
        let Node::Call { state, .. } = self.node() else { return None };
        state.map(|id| self.at(id))
    }

    pub fn persistent_id(self) -> Option<Self> {
        if let Node::Persistent(id) = self.node() { Some(self.at(*id)) } else { None }
    }

    /// Protocol 2 has no bytes, and spells them `_codecs.encode(text, "latin1")`.
    fn bytes(self) -> Option<Vec<u8>> {
        match self.node() {
            Node::Bytes(bytes) => Some(bytes.to_vec()),
            _ if self.class() == Some("encode") => {
                self.argument(0)?.text()?.chars().map(|c| u8::try_from(c).ok()).collect()
            }
            _ => None,
        }
    }

    /// The rows of a two-dimensional `ndarray` of floats.
    pub fn matrix(self) -> Option<Vec<Vec<f64>>> {
        let state = self.state()?;
        let [rows, cols] = state.item(1)?.sizes()?[..] else { return None };
        let values = numbers(state.item(2)?.argument(0)?.text()?, &state.item(4)?.bytes()?)?;
        let by_column = matches!(state.item(3)?.node(), Node::Bool(true));
        let at = |row, col| values[if by_column { col * rows + row } else { row * cols + col }];
        (cols > 0 && rows.checked_mul(cols)? == values.len())
            .then(|| (0..rows).map(|row| (0..cols).map(|col| at(row, col)).collect()).collect())
    }

    /// The first list of exactly `count` strings within this object, such as a Series' values.
    pub fn find_texts(self, count: usize) -> Option<Vec<&'a str>> {
        let (mut pending, mut seen) = (vec![self.id], HashSet::new());
        while let Some(object) = pending.pop().map(|id| self.at(id)) {
            if !seen.insert(object.id) {
                continue;
            }
            let values = object.state().and_then(|state| state.item(4)?.sequence());
            let texts = values.and_then(|all| all.into_iter().map(Self::text).collect());
            if texts.as_ref().is_some_and(|texts: &Vec<_>| texts.len() == count) {
                return texts;
            }
            match object.node() {
                Node::Sequence(items) | Node::Dict(items) => pending.extend(items),
                Node::Call { args, state, .. } => pending.extend(state.iter().chain([args])),
                _ => {}
            }
        }
        None
    }

    /// Plain values as JSON, and any other object as the name of its class.
    pub fn to_json(self) -> Result<Value> {
        self.json_within(0, &mut 0)
    }

    fn json_within(self, depth: usize, size: &mut usize) -> Result<Value> {
        *size += 8 + self.text().or(self.class()).map_or(0, str::len);
        ensure!(
            depth < MAX_JSON_DEPTH && *size < MAX_JSON_BYTES,
            Invalid,
            "a setting is nested deeper than {MAX_JSON_DEPTH} or larger than {MAX_JSON_BYTES} bytes"
        );
        Ok(match self.node() {
            Node::None => Value::Null,
            Node::Bool(flag) => json!(flag),
            Node::Int(number) => json!(number),
            Node::Float(number) => json!(number),
            Node::Text(text) => json!(text),
            Node::Sequence(items) => (items.iter())
                .map(|&id| self.at(id).json_within(depth + 1, size))
                .collect::<Result<_>>()?,
            Node::Call { items, .. } if items.is_empty() => match self.numpy_scalar() {
                Some(scalar) => scalar,
                None => json!({ "python": self.class() }),
            },
            Node::Dict(items) | Node::Call { items, .. } => {
                *size += items.len();
                let entries = self.entries().map(|(key, value)| {
                    *size += key.len();
                    Ok((key.to_owned(), value.json_within(depth + 1, size)?))
                });
                Value::Object(entries.collect::<Result<_>>()?)
            }
            _ => json!({ "python": self.class() }),
        })
    }

    fn numpy_scalar(self) -> Option<Value> {
        const MAX_BYTES: usize = 256;
        self.class().filter(|class| *class == "scalar")?;
        let (dtype, data) = (self.argument(0)?.argument(0)?.text()?, self.argument(1)?);
        let length = match data.node() {
            Node::Bytes(bytes) => bytes.len(),
            _ => data.argument(0).and_then(Self::text).map_or(0, str::len),
        };
        let bytes = (length <= MAX_BYTES).then(|| data.bytes()).flatten()?;
        match dtype.as_bytes().first()? {
            b'U' => {
                let codes = bytes.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
                let text: Option<String> = codes.filter(|&c| c != 0).map(char::from_u32).collect();
                Some(text?.into())
            }
            b'b' => Some((*bytes.first()? != 0).into()),
            b'i' => Some((*numbers(dtype, &bytes)?.first()? as i64).into()),
            _ => Some((*numbers(dtype, &bytes)?.first()?).into()),
        }
    }
}

fn numbers(dtype: &str, bytes: &[u8]) -> Option<Vec<f64>> {
    Some(match dtype {
        "f4" => bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect(),
        "f8" => bytes.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect(),
        "i4" => bytes.as_chunks().0.iter().map(|&b| i32::from_le_bytes(b).into()).collect(),
        "i8" => bytes.as_chunks().0.iter().map(|&b| i64::from_le_bytes(b) as f64).collect(),
        _ => return None,
    })
}
