//! The `ModelMessage` of Vercel's AI SDK.

use serde_json::{Map, Value, json};

use super::ai_sdk_tools::{BuiltInTool, is_built_in_output, is_found_tools, is_video, shorten_built_in_output};
use super::openai_chat::OpenaiChat;
use crate::message::json::{
    as_text, content, foreign_content, mended_arguments, only_content, other_block, remove, required, text,
    unknown_role,
};
use crate::message::{
    CacheMarker, Dialect, Kind, Media, Need, Parsed, Part, Place, Placement, Role, Rules, Seal, SystemPlace, Tool,
    Waits, embedded, shortened_arguments,
};

const APPROVAL_REQUEST: &str = "tool-approval-request";
const LONGEST_NAME: usize = 64;

pub struct AiSdk;

impl Dialect for AiSdk {
    fn rules(&self) -> Rules {
        Rules { longest_id: 64, takes_claude_markers: true, ..Rules::LENIENT }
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
        link_approvals(blocks, &mut parts);
        let placement = placement_of_options(message).filter(|_| role == Role::System);
        if placement.is_some() {
            parts.push(Part::opaque(Place::Field("providerOptions"), &message["providerOptions"]));
        }
        Ok(Parsed {
            carries_state: placement.is_some(),
            placement: placement.unwrap_or_default(),
            untidy: blocks.iter().any(has_broken_input),
            needs_its_reasoning: role == Role::Assistant && blocks.iter().any(needs_item_id),
            foreign: foreign_content(message, &["input_text", "output_text", "image_url", "thinking"]),
            ..Parsed::new(role, parts)
        })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        let text_type = if failed(node) { "error-text" } else { "text" };
        let output = &mut node["output"];
        let items = output["value"].as_array().into_iter().flatten();
        // A reference keeps a deferred tool loaded, so it has to stay.
        let mut references: Vec<Value> = items.filter(|item| referenced_tool(item).is_some()).cloned().collect();
        match output["type"].as_str() {
            Some("json") if is_built_in_output(&output["value"]) => shorten_built_in_output(&mut output["value"], text),
            Some("execution-denied") => output["reason"] = text.into(),
            Some("content") if !references.is_empty() => {
                references.insert(0, self.text_block(Role::Tool, text));
                output["value"] = references.into();
            }
            _ => *output = json!({"type": text_type, "value": text}),
        }
    }

    fn set_hosted_result(&self, node: &mut Value, text: &str) {
        embedded::shorten_in_place(&mut node["output"], text);
    }

    /// Gemini checks that a signature is still in its place, also on an image that the model made.
    fn set_words(&self, node: &mut Value, role: Role, text: &str) {
        if node["type"] == "text" {
            node["text"] = text.into();
            return;
        }
        let signed_options = option(node, "thoughtSignature").is_string().then(|| node["providerOptions"].take());
        *node = self.text_block(role, text);
        if let Some(options) = signed_options {
            node["providerOptions"] = options;
        }
    }

    fn remove_field(&self, node: &mut Value, key: &str) {
        let by_provider = node.get_mut("providerOptions").and_then(Value::as_object_mut);
        by_provider.into_iter().flat_map(Map::values_mut).for_each(|options| remove(options, key));
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        if let Some(tool) = BuiltInTool::of_call(node) {
            if let Some(arguments) = tool.arguments_key().and_then(|key| node["input"].get_mut(key)) {
                embedded::shorten_in_place(arguments, text);
            }
            return;
        }
        // Anthropic's package takes the name of a toolset's member from `action`.
        let action = node["input"]["action"].as_str().map(|action| crate::text::head(action, LONGEST_NAME).to_owned());
        node["input"] = shortened_arguments(text);
        if let Some(action) = action {
            node["input"]["action"] = action.into();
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

    /// Gemini demands a signature on a call, so that one is replaced. Those on other parts can simply go.
    fn waive_signatures(&self, message: &mut Value) {
        for block in message["content"].as_array_mut().into_iter().flatten() {
            if block["type"] != "tool-call" {
                self.remove_field(block, "thoughtSignature");
            }
            let by_provider = block.get_mut("providerOptions").and_then(Value::as_object_mut);
            let signatures = by_provider
                .into_iter()
                .flat_map(Map::values_mut)
                .filter_map(|options| options.get_mut("thoughtSignature"));
            signatures.for_each(|signature| *signature = super::gemini::UNCHECKED_SIGNATURE.into());
        }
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
        if let Some(key) = BuiltInTool::of_call(node).and_then(BuiltInTool::call_id_key) {
            node["input"][key] = id.into();
        }
    }

    fn failed_result(&self, call: &Value, id: &str, name: &str, text: &str) -> Value {
        let output = match BuiltInTool::of_call(call) {
            Some(tool) => json!({"type": "json", "value": tool.failure(text)}),
            None => json!({"type": "error-text", "value": text}),
        };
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
        // A custom part, such as OpenAI's own summary, is not sent at all without its id.
        blocks.filter(|block| block["type"] != "custom").for_each(|block| self.remove_field(block, "itemId"));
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

/// One of a block's options. They go under the name of a provider's package, and several packages serve one vendor.
fn option<'a>(block: &'a Value, key: &str) -> &'a Value {
    let mut by_provider = block["providerOptions"].as_object().into_iter().flat_map(Map::values);
    by_provider.find_map(|options| options.get(key)).unwrap_or(&Value::Null)
}

/// Where a system message may stand if its options change the provider's state. None if they do not.
fn placement_of_options(message: &Value) -> Option<Placement> {
    let has = |key: &str| !option(message, key).is_null();
    if has("toolChanges") {
        return Some(Placement::BeforeReply);
    }
    let sets_options = ["effort", "reasoningEffortUpdate", "textFormatUpdate", "additionalTools"].into_iter().any(has);
    sets_options.then_some(if message["content"] == "" { Placement::Anywhere } else { Placement::BeforeReply })
}

/// Ties each request for approval to its call. Such a call has no result yet, and may never get one.
fn link_approvals(blocks: &[Value], parts: &mut [Part]) {
    for (request_index, request) in blocks.iter().enumerate().filter(|(_, block)| block["type"] == APPROVAL_REQUEST) {
        let id = &request["toolCallId"];
        let is_its_call = |block: &Value| block["type"] == "tool-call" && block["toolCallId"] == *id;
        if let Some(call_index) = blocks[..request_index].iter().position(is_its_call) {
            parts[call_index] = parts[call_index].clone().providing(id, Waits::ForNothing);
            parts[request_index] = parts[request_index].clone().needing(id, Need::Dependent);
        }
    }
}

/// Whether a block of a reply is one that OpenAI refuses without the id of its item.
fn needs_item_id(block: &Value) -> bool {
    let is_hosted = block["providerExecuted"] == true || block["type"] == "tool-result";
    is_hosted || BuiltInTool::of_call(block).is_some_and(BuiltInTool::needs_item_id)
}

/// The deferred tool that an item of a result loads, whether the host or Anthropic searched for it.
fn referenced_tool(item: &Value) -> Option<&str> {
    match item["type"].as_str()? {
        "tool_reference" => item["toolName"].as_str(),
        "custom" if option(item, "type") == "tool-reference" => option(item, "toolName").as_str(),
        _ => None,
    }
}

/// A custom tool's input is free text, so only a string that starts as an object can be one that was cut off.
fn has_broken_input(block: &Value) -> bool {
    block["type"] == "tool-call" && block["input"].as_str().is_some_and(|input| input.trim_start().starts_with("{\""))
}

fn failed(result: &Value) -> bool {
    matches!(result["output"]["type"].as_str(), Some("error-text" | "error-json" | "execution-denied"))
}

fn block(role: Role, place: Place, node: &Value) -> Result<Part, String> {
    // A call that a running program made names that program, in Anthropic's way or in OpenAI's.
    let caller = option(node, "caller");
    let program = caller.get("toolId").unwrap_or(&caller["callerId"]);
    // The model reads no more of an approval than its reason.
    let approval = || Part::new(place, Kind::Opaque, text(node, "reason"));
    Ok(match node["type"].as_str() {
        // A tool that the provider ran has its call and its result in the reply itself.
        Some("tool-call") if node["providerExecuted"] == true => {
            Part::opaque(place, node).providing(&node["toolCallId"], Waits::ThisTurn).needing(program, Need::Dependent)
        }
        Some("tool-result") if role == Role::Assistant => hosted_result(place, node).answering(&node["toolCallId"]),
        Some(APPROVAL_REQUEST) => approval().providing(&node["approvalId"], Waits::ForNothing),
        Some("tool-approval-response") => approval().answering(&node["approvalId"]),
        Some("tool-call") => {
            let kind = Kind::Call { id: required(node, "toolCallId")?, name: required(node, "toolName")? };
            Part::new(place, kind, as_text(&node["input"])).referring(program, "caller")
        }
        Some("tool-result") if option(node, "status") == "running" => {
            result(place, node)?.providing(&node["toolCallId"], Waits::Indefinitely)
        }
        Some("tool-result") => result(place, node)?.referring(program, "caller"),
        Some("reasoning") => Part::new(place, Kind::Reasoning(seal(node)), text(node, "text")),
        Some("text") if option(node, "type") == "compaction" => {
            let replaces = option(node, "signature").is_string();
            Part::new(place, Kind::ProviderSummary { replaces }, text(node, "text"))
        }
        Some("text") => Part { has_citations: option(node, "citations")[0].is_object(), ..other_block(place, node)? },
        Some("custom") if node["kind"] == "openai.compaction" => {
            Part::encrypted_summary(place, option(node, "encryptedContent"))
        }
        Some("custom") => {
            Part { loaded_tools: Vec::from_iter(referenced_tool(node).map(str::to_owned)), ..Part::opaque(place, node) }
        }
        Some("file") if node["data"]["type"] == "text" => Part::new(place, Kind::Media, text(&node["data"], "text")),
        Some(kind)
            if kind.starts_with("image") || kind.starts_with("file") || matches!(kind, "media" | "reasoning-file") =>
        {
            let data = &node["data"];
            let source =
                [&node["image"], data, &data["data"], &data["url"], &node["url"]].into_iter().find_map(Value::as_str);
            let mime = node["mediaType"].as_str().unwrap_or(if kind.starts_with("image") { "image" } else { "" });
            Part::media(place, Media::new(mime, source.unwrap_or_default()))
        }
        _ => return other_block(place, node),
    })
}

fn result(place: Place, node: &Value) -> Result<Part, String> {
    let kind = Kind::Result { id: required(node, "toolCallId")?, name: text(node, "toolName"), failed: failed(node) };
    let output = &node["output"];
    Ok(match output["type"].as_str() {
        Some("content") => {
            Part::holding(place, kind, content(output, "value", |place, item| block(Role::Tool, place, item))?)
        }
        // Only a screenshot and a video's frames reach the model as media. Base64 in any other JSON is read as text.
        Some("json") if is_built_in_output(&output["value"]) && output["value"]["output"].is_object() => {
            Part { kind, ..Part::opaque(place, &output["value"]) }
        }
        _ => Part::new(place, kind, as_text(output.get("value").unwrap_or(output))),
    })
}

fn hosted_result(place: Place, node: &Value) -> Part {
    let value = &node["output"]["value"];
    let references = value.as_array().into_iter().flatten().filter_map(referenced_tool);
    let loaded_tools: Vec<String> = references.map(str::to_owned).collect();
    // Found tools stay loaded only while the result has them. Google wants the response of its own tool back unchanged,
    // and OpenAI the frames that it read from a video.
    let has_to_stay_whole = !loaded_tools.is_empty()
        || is_found_tools(value)
        || is_video(value)
        || option(node, "serverToolCallId").is_string();
    if has_to_stay_whole {
        Part { loaded_tools, ..Part::opaque(place, value) }
    } else {
        Part::hosted_result(place, &text(node, "toolName"), value)
    }
}

fn seal(reasoning: &Value) -> Seal {
    const SEALS: [&str; 5] = ["signature", "redactedData", "redactedContent", "reasoningEncryptedContent", "itemId"];
    if option(reasoning, "thoughtSignature").is_string() {
        return Seal::Permanent;
    }
    let mut seals = SEALS.into_iter().map(|key| Seal::of(option(reasoning, key)));
    seals.find(|seal| *seal != Seal::None).unwrap_or(Seal::None)
}
