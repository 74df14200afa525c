//! The messages of the pi agent, which OpenClaw shares.

use serde_json::{Value, json};

use crate::message::json::{as_text, content, foreign, foreign_content, only_content, other_block, required, text};
use crate::message::{
    Dialect, Kind, Media, Parsed, Part, Place, Role, Rules, Seal, SystemPlace, Tool, shortened_arguments,
};

pub struct Pi;

impl Dialect for Pi {
    fn rules(&self) -> Rules {
        Rules::LENIENT
    }

    fn read(&self, message: &Value) -> Result<Parsed, String> {
        let field = |key| Part::new(Place::Field(key), Kind::Text, text(message, key));
        let blocks = || only_content(message).and_then(|()| content(message, "content", block));
        Ok(match required(message, "role")?.as_str() {
            "user" => Parsed {
                foreign: foreign_content(message, &["input_text", "image_url"]),
                ..Parsed::new(Role::User, blocks()?)
            },
            "system" => {
                Parsed { carries_state: true, ..Parsed::new(Role::System, vec![Part::opaque(Place::Whole, message)]) }
            }
            "assistant" => {
                let aborted = matches!(message["stopReason"].as_str(), Some("aborted" | "error"));
                Parsed { aborted, interim: message["endTurn"] == false, ..Parsed::new(Role::Assistant, blocks()?) }
            }
            "toolResult" => {
                let (id, name) = (required(message, "toolCallId")?, text(message, "toolName"));
                let kind = Kind::Result { id, name, failed: message["isError"] == true };
                Parsed::new(Role::Tool, vec![Part::holding(Place::Whole, kind, blocks()?)])
            }
            // The user ran this command with `!!`, to keep it from the model.
            "bashExecution" if message["excludeFromContext"] == true => Parsed::new(Role::Note, Vec::new()),
            "bashExecution" => Parsed::new(Role::Note, vec![field("command"), field("output")]),
            "compactionSummary" | "branchSummary" => Parsed::new(Role::Note, vec![field("summary")]),
            role @ ("tool" | "model" | "developer") => return foreign(&format!("role: {role}")),
            // Extensions add roles of their own.
            _ if message["content"].is_string() || message["content"].is_array() => Parsed::new(Role::Note, blocks()?),
            _ => Parsed::new(Role::Note, vec![Part::opaque(Place::Whole, message)]),
        })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        node["content"] = json!([{"type": "text", "text": text}]);
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        node["arguments"] = shortened_arguments(text);
    }

    fn set_name(&self, node: &mut Value, name: &str) {
        let key = if node["role"] == "toolResult" { "toolName" } else { "name" };
        node[key] = name.into();
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        let key = if node["role"] == "toolResult" { "toolCallId" } else { "id" };
        node[key] = id.into();
    }

    fn failed_result(&self, _call: &Value, id: &str, name: &str, text: &str) -> Value {
        let content = json!([{"type": "text", "text": text}]);
        json!({"role": "toolResult", "toolCallId": id, "toolName": name, "content": content, "isError": true, "timestamp": 0})
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        SystemPlace::Field("systemPrompt", prompt)
    }

    fn write_tool(&self, tool: &Tool) -> Value {
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
    }

    /// For OpenAI's Responses API, pi keeps a text's item id in its signature, alone or in JSON beside its phase.
    fn detach(&self, message: &mut Value) {
        if !message["api"].as_str().is_some_and(|api| api.ends_with("responses")) {
            return;
        }
        let blocks = message["content"].as_array_mut().into_iter().flatten();
        for signature in blocks.filter_map(|block| block.get_mut("textSignature")) {
            let mut fields: Value =
                signature.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            *signature = match fields.get_mut("id") {
                Some(id) => {
                    *id = "".into();
                    fields.to_string().into()
                }
                None => "".into(),
            };
        }
    }

    /// For OpenAI's Responses API, pi joins a call's own id and its item's id with `|`. Only the first may stay.
    fn detached_id<'a>(&self, id: &'a str) -> Option<&'a str> {
        id.split_once('|').map(|(call_id, _)| call_id)
    }

    fn assistant_message(&self, text: &str) -> Value {
        let nothing = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0});
        let (mut usage, mut cost) = (nothing.clone(), nothing);
        cost["total"] = 0.into();
        (usage["totalTokens"], usage["cost"]) = (0.into(), cost);
        let content = json!([{"type": "text", "text": text}]);
        json!({"role": "assistant", "content": content, "api": "", "provider": "", "model": "", "usage": usage, "stopReason": "stop", "timestamp": 0})
    }

    fn user_message(&self, text: &str) -> Value {
        json!({"role": "user", "content": [{"type": "text", "text": text}], "timestamp": 0})
    }
}

fn block(place: Place, block: &Value) -> Result<Part, String> {
    Ok(match block["type"].as_str() {
        Some("toolCall") => {
            let kind = Kind::Call { id: required(block, "id")?, name: required(block, "name")? };
            Part::new(place, kind, as_text(&block["arguments"]))
        }
        Some("thinking") => {
            Part::new(place, Kind::Reasoning(Seal::of(&block["thinkingSignature"])), text(block, "thinking"))
        }
        Some("image") => Part::media(place, Media::new("image", block["data"].as_str().unwrap_or_default())),
        _ => return other_block(place, block),
    })
}
