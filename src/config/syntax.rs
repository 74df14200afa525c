//! Reads JSON5 into JSON. The crate's own way sets no limit on nesting, and turns `NaN` into `null`.

use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

const MOST_LEVELS: usize = 127;

pub(super) fn parse(text: &str) -> Result<Value, String> {
    // JSON5 wants a value, which a file of only comments lacks.
    let document = json5::from_str(text).or_else(|error| json5::from_str(&format!("{text}\n{{}}")).map_err(|_| error));
    document.map(|Document(value)| value).map_err(|error| error.to_string())
}

struct Document(Value);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Document, D::Error> {
        Level(0).deserialize(deserializer).map(Document)
    }
}

/// Reads a value that is inside this many others.
struct Level(usize);

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.0 > MOST_LEVELS {
            return Err(D::Error::custom(format!("nested more than {MOST_LEVELS} levels deep")));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    /// Without this, serde's refusal would quote the number, which may be a key.
    fn visit_u128<E>(self, number: u128) -> Result<Value, E> {
        Ok(serde_json::Number::from_u128(number).into())
    }

    /// `2e4` is a whole number, as it is to JavaScript. `NaN` becomes text, which a setting refuses by name.
    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(match number {
            _ if !number.is_finite() => number.to_string().into(),
            _ if number == number as i64 as f64 => (number as i64).into(),
            _ => number.into(),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(Level(self.0 + 1)).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key()? {
            fields.insert(key, entries.next_value_seed(Level(self.0 + 1))?);
        }
        Ok(fields.into())
    }
}
