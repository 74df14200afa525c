//! A whole request body, split into its messages and its other fields. Both stay the host's own bytes.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

pub struct Body<'a> {
    /// In the host's order. The field of the messages is among them, with no value, to keep its place.
    fields: IndexMap<String, Option<&'a RawValue>>,
    pub messages: Vec<&'a RawValue>,
}

impl<'a> Body<'a> {
    /// Passes over the text once. `list` names the field that holds the messages.
    pub fn parse(text: &'a str, list: &str) -> Result<Body<'a>, String> {
        let mut json = serde_json::Deserializer::from_str(text);
        let body = json.deserialize_map(BodyReader { list }).and_then(|body| json.end().map(|()| body));
        // The parser's own message may quote the conversation.
        let body = body.map_err(|_| format!("it is not a JSON object with a list in `{list}`"))?;
        if body.fields.contains_key(list) { Ok(body) } else { Err(format!("it has no `{list}`")) }
    }

    /// Whether a body has one plain text where its messages could be, as OpenAI's Responses API allows.
    pub fn is_single_text(text: &str, list: &str) -> bool {
        let fields = serde_json::from_str::<IndexMap<String, &RawValue>>(text).unwrap_or_default();
        fields.get(list).is_some_and(|value| value.get().starts_with('"'))
    }

    /// The fields other than the messages.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.fields.iter().filter_map(|(name, value)| Some((name.as_str(), (*value)?)))
    }

    /// A field's value, unless it is absent or null.
    pub fn field(&self, name: &str) -> Result<Option<Value>, String> {
        let Some(Some(json)) = self.fields.get(name) else { return Ok(None) };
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
        let pair = |name: &str, value: &str| format!("{}:{value}", Value::from(name));
        let list = format!("[{}]", messages.join(","));
        let own = self.fields.iter().map(|(name, value)| pair(name, value.map_or(&list, RawValue::get)));
        let added = added.iter().filter(|(name, _)| !self.fields.contains_key(*name));
        let pairs: Vec<String> = own.chain(added.map(|(name, value)| pair(name, &value.to_string()))).collect();
        format!("{{{}}}", pairs.join(","))
    }
}

struct BodyReader<'n> {
    list: &'n str,
}

impl<'a> Visitor<'a> for BodyReader<'_> {
    type Value = Body<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Body<'a>, M::Error> {
        let mut body = Body { fields: IndexMap::new(), messages: Vec::new() };
        while let Some(name) = map.next_key::<String>()? {
            if name == self.list {
                body.messages = map.next_value()?;
                body.fields.insert(name, None);
            } else {
                body.fields.insert(name, Some(map.next_value()?));
            }
        }
        Ok(body)
    }
}
