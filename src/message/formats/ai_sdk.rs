//! The `ModelMessage` of Vercel's AI SDK.

use serde_json::{Map, Value, json};

use super::openai_chat::OpenaiChat;
use super::openai_responses::BLANK_SCREENSHOT;
use crate::message::json::{
    as_text, content, foreign_content, mended_arguments, only_content, other_block, remove, required, text,
    unknown_role,
};
use crate::message::{
    CacheMarker, Dialect, Kind, Media, Parsed, Part, Place, Role, Rules, Seal, SystemPlace, Tool, Waits, embedded,
    shortened_arguments,
};

const APPROVAL_REQUEST: &str = "tool-approval-request";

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
        let mut parts = content(message, "content", |place, node| block(role, place, node))?;
        let blocks = message["content"].as_array().map(Vec::as_slice).unwrap_or_default();
        // A call that waits for the user's approval has no result yet, and may never get one.
        if blocks.iter().any(|block| block["type"] == APPROVAL_REQUEST) {
            parts.iter_mut().filter_map(|part| part.link.as_mut()).for_each(|link| link.waits = Waits::ForNothing);
        }
        let foreign = foreign_content(message, &["input_text", "output_text", "image_url", "thinking"]);
        Ok(Parsed { foreign, untidy: blocks.iter().any(has_broken_input), ..Parsed::new(role, parts) })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        if has_built_in_output(node) {
            match &mut node["output"]["value"]["output"] {
                screenshot @ Value::Object(_) => {
                    *screenshot = json!({"type": "computer_screenshot", "imageUrl": BLANK_SCREENSHOT})
                }
                output => embedded::shorten_in_place(output, text),
            }
        } else {
            node["output"] = json!({"type": if failed(node) { "error-text" } else { "text" }, "value": text});
        }
    }

    fn set_hosted_result(&self, node: &mut Value, text: &str) {
        embedded::shorten_in_place(&mut node["output"], text);
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        match built_in_input_key(node) {
            Some(key) => embedded::shorten_in_place(&mut node["input"][key], text),
            None => node["input"] = shortened_arguments(text),
        }
    }

    fn follow_new_id(&self, message: &mut Value, old: &str, new: &str) {
        let blocks = message["content"].as_array_mut().into_iter().flatten();
        for request in blocks.filter(|block| block["type"] == APPROVAL_REQUEST && block["toolCallId"] == old) {
            request["toolCallId"] = new.into();
        }
    }

    fn user_message(&self, text: &str) -> Value {
        json!({"role": "user", "content": [{"type": "text", "text": text}]})
    }

    fn assistant_message(&self, text: &str) -> Value {
        json!({"role": "assistant", "content": [{"type": "text", "text": text}]})
    }

    /// The SDK takes a string, a system message, or a list of them.
    fn extend_system(&self, prompt: Value, text: &str) -> Result<Value, String> {
        let is_message = |message: &Value| message["role"] == "system" && message["content"].is_string();
        let mut messages = match prompt {
            Value::String(_) => return OpenaiChat.extend_system(prompt, text),
            _ if text.is_empty() && is_message(&prompt) => return Ok(prompt),
            Value::Array(messages) => messages,
            message => vec![message],
        };
        if !messages.iter().all(is_message) {
            return Err("must be a string, a system message or a list of system messages".into());
        }
        messages.extend((!text.is_empty()).then(|| json!({"role": "system", "content": text})));
        Ok(messages.into())
    }

    fn tidy(&self, message: &mut Value) {
        for call in message["content"].as_array_mut().into_iter().flatten().filter(|block| has_broken_input(block)) {
            call["input"] = mended_arguments(&call["input"]);
        }
    }

    fn set_name(&self, node: &mut Value, name: &str) {
        node["toolName"] = name.into();
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        node["toolCallId"] = id.into();
    }

    fn failed_result(&self, call: &Value, id: &str, name: &str, text: &str) -> Value {
        // OpenAI's built-in tools convert only with an output of their own shape.
        let built_in = built_in_input_key(call).map(|key| match (key, &call["input"]["action"]) {
            ("operation", _) => json!({"status": "failed", "output": text}),
            (_, action) if action["commands"].is_array() => {
                json!({"output": [{"stdout": "", "stderr": text, "outcome": {"type": "timeout"}}]})
            }
            (_, action) if action["command"].is_array() => json!({"output": text}),
            _ => json!({"output": {"type": "computer_screenshot", "imageUrl": BLANK_SCREENSHOT}}),
        });
        let output = built_in.map_or_else(
            || json!({"type": "error-text", "value": text}),
            |value| json!({"type": "json", "value": value}),
        );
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

/// The names under which OpenAI's built-in tools are usually given to the SDK, which checks their input and output.
const BUILT_IN_TOOLS: [&str; 4] = ["shell", "local_shell", "apply_patch", "computer"];

fn is_built_in(node: &Value) -> bool {
    node["toolName"].as_str().is_some_and(|name| BUILT_IN_TOOLS.contains(&name))
}

fn built_in_input_key(call: &Value) -> Option<&'static str> {
    let is_structured = |key: &&str| call["input"][key].is_object() || call["input"][key].is_array();
    ["action", "operation", "actions"].into_iter().find(is_structured).filter(|_| is_built_in(call))
}

fn has_built_in_output(result: &Value) -> bool {
    is_built_in(result) && result["output"]["type"] == "json" && !result["output"]["value"]["output"].is_null()
}

/// A custom tool's input is free text, so only a string that starts as an object can be one that was cut off.
fn has_broken_input(block: &Value) -> bool {
    block["type"] == "tool-call" && block["input"].as_str().is_some_and(|input| input.trim_start().starts_with("{\""))
}

fn failed(result: &Value) -> bool {
    matches!(result["output"]["type"].as_str(), Some("error-text" | "error-json" | "execution-denied"))
}

fn block(role: Role, place: Place, node: &Value) -> Result<Part, String> {
    Ok(match node["type"].as_str() {
        // A tool that the provider ran has its call and its result in the reply itself.
        Some("tool-call") if node["providerExecuted"] == true => {
            Part::opaque(place, node).providing(&node["toolCallId"], Waits::ThisTurn)
        }
        Some("tool-result") if role == Role::Assistant => {
            Part::hosted_result(place, &text(node, "toolName"), &node["output"]["value"]).answering(&node["toolCallId"])
        }
        Some(APPROVAL_REQUEST) => Part::opaque(place, node).providing(&node["approvalId"], Waits::ForNothing),
        Some("tool-approval-response") => Part::opaque(place, node).answering(&node["approvalId"]),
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
                output if has_built_in_output(node) => {
                    Part::holding(place, kind, vec![Part::opaque(place, &output["value"])])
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
                    node["mediaType"].as_str().unwrap_or(crate::text::head(kind, 5)),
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
