//! Ollama's native chat, whose results name their tool and need no id.

use serde_json::{Value, json};

use super::openai_chat::OpenaiChat;
use crate::message::json::{as_text, content, foreign, remove, required, text, unknown_role};
use crate::message::{
    Dialect, Kind, Media, Parsed, Part, Place, Role, Rules, Seal, SystemPlace, Tool, shortened_arguments,
};

pub struct Ollama;

impl Dialect for Ollama {
    fn rules(&self) -> Rules {
        Rules { ids_optional: true, ..Rules::LENIENT }
    }

    fn read(&self, message: &Value) -> Result<Parsed, String> {
        let role = match message["role"].as_str() {
            Some("system") => Role::System,
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("tool") => Role::Tool,
            _ => return Err(unknown_role(message, "system, user, assistant or tool")),
        };
        if !message["content"].is_string() && !message["content"].is_null() {
            return Err("`content` must be a string".into());
        }
        if message.get("parts").is_some() && message.get("content").is_none() {
            return foreign("parts");
        }
        let images = message["images"].as_array().into_iter().flatten();
        let media = images.map(|image| Media::new("image", image.as_str().unwrap_or_default())).collect();
        let mut words = Part { media, ..Part::new(Place::Field("content"), Kind::Text, text(message, "content")) };
        if role == Role::Tool {
            words.place = Place::Whole;
            words.kind =
                Kind::Result { id: text(message, "tool_call_id"), name: text(message, "tool_name"), failed: false };
        }
        let mut parts = vec![words];
        if let Some(thinking) = message["thinking"].as_str() {
            parts.push(Part::new(Place::Field("thinking"), Kind::Reasoning(Seal::None), thinking));
        }
        parts.extend(content(message, "tool_calls", |place, call| {
            if call["function"]["arguments"].is_string() {
                return Err("`arguments` must be an object".into());
            }
            let kind = Kind::Call { id: text(call, "id"), name: required(&call["function"], "name")? };
            Ok(Part::new(place, kind, as_text(&call["function"]["arguments"])))
        })?);
        Ok(Parsed::new(role, parts))
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        node["content"] = text.into();
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        node["function"]["arguments"] = shortened_arguments(text);
    }

    fn set_name(&self, node: &mut Value, name: &str) {
        if node["function"].is_object() {
            node["function"]["name"] = name.into();
        } else if node.get("tool_name").is_some() {
            node["tool_name"] = name.into();
        }
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        let key = if node["role"] == "tool" { "tool_call_id" } else { "id" };
        node[key] = id.into();
    }

    fn failed_result(&self, _call: &Value, id: &str, name: &str, text: &str) -> Value {
        let mut message = json!({"role": "tool", "tool_name": name, "content": text});
        if !id.is_empty() {
            self.set_id(&mut message, id);
        }
        message
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        OpenaiChat.system(prompt)
    }

    fn write_tool(&self, tool: &Tool) -> Value {
        OpenaiChat.write_tool(tool)
    }

    fn drop_attachments(&self, message: &mut Value) {
        remove(message, "images");
    }
}
