//! The `ModelMessage` of Vercel's AI SDK.

use serde_json::{Map, Value, json};

use crate::message::json::{as_text, content, only_content, other_block, remove, required, text, unknown_role};
use crate::message::{CacheMarker, Dialect, Kind, Media, Parsed, Part, Place, Role, Rules, Seal, SystemPlace, Tool};

pub struct AiSdk;

impl Dialect for AiSdk {
    fn rules(&self) -> Rules {
        Rules { takes_claude_markers: true, ..Rules::LENIENT }
    }

    fn read(&self, message: &Value) -> Result<Parsed, String> {
        let role = match message["role"].as_str() {
            Some("system") => Role::System,
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("tool") if message["content"].is_array() => Role::Tool,
            Some("tool") => return Err("a tool message's `content` must be an array".into()),
            _ => return Err(unknown_role(message, "system, user, assistant or tool")),
        };
        only_content(message)?;
        Ok(Parsed::new(role, content(message, "content", |place, node| block(role, place, node))?))
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        node["output"] = json!({"type": if failed(node) { "error-text" } else { "text" }, "value": text});
    }

    fn set_arguments(&self, node: &mut Value, arguments: Value) {
        node["input"] = arguments;
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        node["toolCallId"] = id.into();
    }

    fn failed_result(&self, _call: &Value, id: &str, name: &str, text: &str) -> Value {
        let output = json!({"type": "error-text", "value": text});
        json!({"role": "tool", "content": [{"type": "tool-result", "toolCallId": id, "toolName": name, "output": output}]})
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        SystemPlace::Field("system", prompt)
    }

    fn write_tool(&self, tool: &Tool) -> Value {
        json!({"description": tool.description, "inputSchema": tool.parameters})
    }

    /// The SDK moves a marker on a message to its last block. Its OpenRouter package reads Anthropic's options.
    fn mark_message(&self, message: &mut Value, marker: CacheMarker) -> bool {
        let (provider, key, mut value) = match marker {
            CacheMarker::Claude { through_bedrock: true, .. } => ("bedrock", "cachePoint", marker.field().1),
            _ => ("anthropic", "cacheControl", marker.field().1),
        };
        if key == "cachePoint" {
            value["type"] = "default".into();
        }
        let is_open = |options: &Value| options.is_null() || options.is_object();
        let may_carry = is_open(&message["providerOptions"]) && is_open(&message["providerOptions"][provider]);
        if may_carry {
            message["providerOptions"][provider][key] = value;
        }
        may_carry
    }

    fn mark_fields(&self, fields: &mut Map<String, Value>, marker: CacheMarker) {
        let Some(system) = fields.get_mut("system") else { return };
        if system.as_str().is_some_and(|text| !text.is_empty()) {
            *system = json!({"role": "system", "content": system.take()});
        }
        let last = match system {
            Value::Array(messages) => messages.last_mut(),
            message => Some(message),
        };
        if let Some(message) = last.filter(|message| message.is_object()) {
            self.mark_message(message, marker);
        }
    }

    fn detach(&self, message: &mut Value) {
        let blocks = message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
        let by_provider = blocks.filter_map(|block| block.get_mut("providerOptions")?.as_object_mut());
        by_provider.flat_map(Map::values_mut).for_each(|options| remove(options, "itemId"));
    }

    fn read_tools(&self, tools: &Value) -> Result<Vec<Tool>, String> {
        let by_name = tools.as_object().ok_or("must be an object of tools by name")?;
        Ok(by_name.iter().map(|(name, tool)| Tool { name: name.clone(), ..Tool::from_definition(tool) }).collect())
    }

    fn add_tools(&self, tools: Option<Value>, ours: &[Tool]) -> Value {
        let mut all = tools.unwrap_or_else(|| json!({}));
        for tool in ours {
            all[&tool.name] = self.write_tool(tool);
        }
        all
    }
}

fn failed(result: &Value) -> bool {
    matches!(result["output"]["type"].as_str(), Some("error-text" | "error-json" | "execution-denied"))
}

fn block(role: Role, place: Place, node: &Value) -> Result<Part, String> {
    Ok(match node["type"].as_str() {
        // A tool that the provider ran has its call and its result in the reply itself.
        Some("tool-call") if node["providerExecuted"] == true => Part::opaque(place, node),
        Some("tool-result") if role == Role::Assistant => Part::opaque(place, node),
        Some("tool-call") => {
            let kind = Kind::Call { id: required(node, "toolCallId")?, name: required(node, "toolName")? };
            Part::new(place, kind, as_text(&node["input"]))
        }
        Some("tool-result") => {
            let kind =
                Kind::Result { id: required(node, "toolCallId")?, name: text(node, "toolName"), failed: failed(node) };
            match &node["output"] {
                output if output["type"] == "content" => {
                    Part::holding(place, kind, content(output, "value", |place, node| block(role, place, node))?)
                }
                output => Part::new(place, kind, as_text(output.get("value").unwrap_or(output))),
            }
        }
        Some("reasoning") => Part::new(place, Kind::Reasoning(seal(node)), text(node, "text")),
        Some("file") if node["data"]["type"] == "text" => Part::new(place, Kind::Media, text(&node["data"], "text")),
        Some(kind)
            if kind.starts_with("image") || kind.starts_with("file") || matches!(kind, "media" | "reasoning-file") =>
        {
            let source = [&node["image"], &node["data"], &node["data"]["data"]].into_iter().find_map(Value::as_str);
            Part::media(
                place,
                Media::new(
                    node["mediaType"].as_str().unwrap_or(&kind[..kind.len().min(5)]),
                    source.unwrap_or_default(),
                ),
            )
        }
        _ => return other_block(place, node),
    })
}

/// Options go under the name of the provider's package, and one vendor's models are served by several.
fn seal(reasoning: &Value) -> Seal {
    const SEALS: [&str; 5] = ["signature", "redactedData", "redactedContent", "reasoningEncryptedContent", "itemId"];
    let providers = || reasoning["providerOptions"].as_object().into_iter().flat_map(Map::values);
    if providers().any(|options| options["thoughtSignature"].is_string()) {
        return Seal::Permanent;
    }
    let mut seals = providers().flat_map(|options| SEALS.map(|key| Seal::of(&options[key])));
    seals.find(|seal| *seal != Seal::None).unwrap_or(Seal::None)
}
