//! A JSON object as a row. A nested field is named by its path: `leg.flight`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::Cell;

const MAX_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 64 << 10;

/// Reused from one object to the next.
#[derive(Default)]
pub struct JsonRow<'a> {
    /// Each followed by a line feed. Objects with the same fields in the same order have the same text.
    pub names: String,
    values: Vec<Value<'a>>,
    path: String,
}

enum Value<'a> {
    Text(Cow<'a, str>),
    Other(Cell<'static>),
}

impl<'a> JsonRow<'a> {
    /// Fails with the reason.
    pub fn read(&mut self, bytes: &'a [u8]) -> Result<(), String> {
        self.names.clear();
        self.values.clear();
        self.path.clear();
        let text = str::from_utf8(bytes)
            .map_err(|_| "it is not UTF-8 text")?
            .trim_start_matches('\u{feff}')
            .trim_start();
        match text.bytes().next() {
            None => return Err("it is empty".into()),
            Some(b'{') if text.len() <= MAX_BYTES => {}
            Some(b'{') => return Err(format!("it is larger than {MAX_BYTES} bytes")),
            Some(_) => return Err("it is not a JSON object".into()),
        }
        let mut parser = serde_json::Deserializer::from_str(text);
        Field(self)
            .deserialize(&mut parser)
            .and_then(|()| parser.end())
            .map_err(|error| format!("it is not JSON: {error}"))
    }

    pub fn cell(&self, column: usize) -> Cell<'_> {
        match &self.values[column] {
            Value::Text(text) => Cell::from_text(text.as_bytes()),
            Value::Other(cell) => *cell,
        }
    }
}

/// Adds the value at the row's current path.
struct Field<'r, 'a>(&'r mut JsonRow<'a>);

impl<'a> Field<'_, 'a> {
    fn add<E: Error>(self, value: Value<'a>) -> Result<(), E> {
        let JsonRow { names, values, path } = self.0;
        names.push_str(path);
        names.push('\n');
        values.push(value);
        if names.len() > MAX_NAME_BYTES { Err(E::custom("too many fields")) } else { Ok(()) }
    }
}

impl<'a> DeserializeSeed<'a> for Field<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Field<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut fields: M) -> Result<(), M::Error> {
        let parent = self.0.path.len();
        while fields.next_key_seed(Name(&mut self.0.path))?.is_some() {
            fields.next_value_seed(Field(self.0))?;
            self.0.path.truncate(parent);
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(self, items: S) -> Result<(), S::Error> {
        IgnoredAny.visit_seq(items)?;
        self.add(Value::Text("[a list]".into()))
    }

    fn visit_borrowed_str<E: Error>(self, text: &'a str) -> Result<(), E> {
        self.add(Value::Text(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.add(Value::Text(text.to_owned().into()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.add(Value::Other(Cell::Integer(number)))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.add(number.try_into().map_or_else(
            |_| Value::Text(number.to_string().into()),
            |number| Value::Other(Cell::Integer(number)),
        ))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.add(Value::Other(Cell::Float(number)))
    }

    fn visit_bool<E: Error>(self, holds: bool) -> Result<(), E> {
        self.add(Value::Text(if holds { "[true]" } else { "[false]" }.into()))
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.add(Value::Other(Cell::Empty))
    }
}

/// Extends a path.
struct Name<'r>(&'r mut String);

impl<'a> DeserializeSeed<'a> for Name<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    /// Only a name with escapes can hold a line feed.
    fn visit_str<E: Error>(self, name: &str) -> Result<(), E> {
        self.visit_borrowed_str(&name.replace(char::is_control, " "))
    }

    fn visit_borrowed_str<E: Error>(self, name: &str) -> Result<(), E> {
        self.0.push_str(if self.0.is_empty() { "" } else { "." });
        self.0.push_str(name);
        Ok(())
    }
}
