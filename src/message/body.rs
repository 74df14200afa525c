//! A whole request body, split into its messages and its other fields. Both stay the host's own bytes.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The fields in which any format has its messages.
const LISTS: [&str; 3] = ["messages", "input", "contents"];

/// Any JSON, split as far as a body has to be. That happens while the params are read, since one more pass over a long
/// history would take a third of the request's time.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Split {
    Object(IndexMap<String, Split>),
    List(Vec<Box<RawValue>>),
    Scalar(Value),
    /// The value of a field that cannot hold messages.
    Whole(Box<RawValue>),
}

impl Split {
    /// About the size of its text.
    pub fn bytes(&self) -> usize {
        match self {
            Split::Object(fields) => fields.values().map(Split::bytes).sum(),
            Split::List(items) => items.iter().map(|item| item.get().len()).sum(),
            Split::Scalar(value) => value.as_str().map_or(0, str::len),
            Split::Whole(json) => json.get().len(),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Split::Scalar(value) = self { value.as_str() } else { None }
    }

    /// Whether it has one plain text where its messages could be, as OpenAI's Responses API allows.
    pub fn has_single_text(&self, list: &str) -> bool {
        matches!(self, Split::Object(fields) if fields.get(list).and_then(Split::as_text).is_some())
    }
}

pub struct Body<'a> {
    fields: &'a IndexMap<String, Split>,
    /// The name of the field that holds the messages.
    list: &'a str,
    pub messages: Vec<&'a RawValue>,
}

impl<'a> Body<'a> {
    pub fn of(json: &'a Split, list: &'a str) -> Result<Body<'a>, String> {
        let Split::Object(fields) = json else { return Err("it is not a JSON object".to_owned()) };
        let Some(Split::List(messages)) = fields.get(list) else { return Err(format!("it has no list in `{list}`")) };
        Ok(Body { fields, list, messages: messages.iter().map(|message| &**message).collect() })
    }

    /// The fields that hold no messages.
    pub fn fields(&self) -> impl Iterator<Item = (&'a str, &'a RawValue)> {
        self.fields.iter().filter_map(|(name, value)| match value {
            Split::Whole(json) => Some((name.as_str(), &**json)),
            _ => None,
        })
    }

    /// A field's value, unless it is absent or null.
    pub fn field(&self, name: &str) -> Result<Option<Value>, String> {
        let Some(Split::Whole(json)) = self.fields.get(name) else { return Ok(None) };
        serde_json::from_str(json.get()).map_err(|_| format!("its `{name}` is nested too deeply"))
    }

    /// The value at a place, which is a field and a JSON pointer into it, unless it is absent or null.
    pub fn at(&self, (name, pointer): (&str, &str)) -> Option<Value> {
        self.field(name).ok()??.pointer_mut(pointer).map(Value::take).filter(|value| !value.is_null())
    }

    /// The first positive number at one of `places`.
    pub fn number(&self, places: &[(&str, &str)]) -> Option<u64> {
        places.iter().filter_map(|&place| self.at(place)?.as_u64()).find(|&number| number > 0)
    }

    /// The body with other messages, and with those of the `added` fields that it does not have.
    pub fn write(&self, messages: &[&str], added: &serde_json::Map<String, Value>) -> String {
        let own = self.fields.iter().map(|(name, value)| match name == self.list {
            true => format!("{}:[{}]", to_json(name), messages.join(",")),
            false => format!("{}:{}", to_json(name), to_json(value)),
        });
        let added = added.iter().filter(|(name, _)| !self.fields.contains_key(*name));
        let pairs: Vec<String> = own.chain(added.map(|(name, value)| format!("{}:{value}", to_json(name)))).collect();
        format!("{{{}}}", pairs.join(","))
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("JSON serialises")
}

impl<'de> Deserialize<'de> for Split {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Split, D::Error> {
        deserializer.deserialize_any(Splitter)
    }
}

struct Splitter;

impl<'de> Visitor<'de> for Splitter {
    type Value = Split;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a request's body")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Split, M::Error> {
        let mut fields = IndexMap::new();
        while let Some(name) = map.next_key::<String>()? {
            let value =
                if LISTS.contains(&name.as_str()) { map.next_value()? } else { Split::Whole(map.next_value()?) };
            fields.insert(name, value);
        }
        Ok(Split::Object(fields))
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Split, S::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Split::List)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Split, E> {
        Ok(Split::Scalar(text.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Split, E> {
        Ok(Split::Scalar(number.into()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Split, E> {
        Ok(Split::Scalar(number.into()))
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Split, E> {
        Ok(Split::Scalar(flag.into()))
    }

    fn visit_unit<E: Error>(self) -> Result<Split, E> {
        Ok(Split::Scalar(Value::Null))
    }
}
