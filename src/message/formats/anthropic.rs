//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use crate::message::json::{
    as_text, content, foreign_content, mended_arguments, only_content, other_block, remove, required, text,
    unknown_role,
};
use crate::message::{
    CacheMarker, Dialect, Kind, Media, Need, Parsed, Part, Place, Placement, RequestOptions, Role, Rules, Seal,
    ServerEdits, SystemPlace, Tool, Waits, embedded, shortened_arguments,
};

pub struct Anthropic;

impl Dialect for Anthropic {
    fn rules(&self) -> Rules {
        Rules {
            reply_spans_messages: true,
            results_first: true,
            refuses_blank_text: true,
            opens_with_user: true,
            strict_ids: true,
            vendor_demands_signatures: true,
            takes_claude_markers: true,
            is_claudes_api: true,
            server_can_clear: true,
            least_server_threshold: Some(50_000),
            ..Rules::LENIENT
        }
    }

    fn read(&self, message: &Value) -> Result<Parsed, String> {
        let role = match message["role"].as_str() {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("system") => Role::System,
            _ => return Err(unknown_role(message, "user, assistant or system")),
        };
        let sets_options =
            role == Role::System && message["output_config"].as_object().is_some_and(|options| !options.is_empty());
        if !sets_options {
            only_content(message)?;
        }
        let mut parts = content(message, "content", block)?;
        // A message that only sets options may stand anywhere, so it is not placed as a system message is.
        let (role, placement) = match role {
            Role::System if sets_options && parts.is_empty() => (Role::Note, Placement::Anywhere),
            Role::System => (role, Placement::BeforeReply),
            _ => (role, Placement::ByRole),
        };
        parts.extend(sets_options.then(|| Part::opaque(Place::Field("output_config"), &message["output_config"])));
        Ok(Parsed {
            // A system message with more than text sets options, or adds or removes tools.
            carries_state: message["role"] == "system" && parts.iter().any(|part| part.kind == Kind::Opaque),
            placement,
            untidy: message["content"].as_array().is_some_and(|blocks| blocks.iter().any(has_broken_input)),
            foreign: foreign_content(message, &["input_text", "output_text", "input_image", "image_url", "reasoning"]),
            ..Parsed::new(role, parts)
        })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        // A browser's state is checked by the provider, and a reference keeps a deferred tool loaded.
        let has_to_stay = |block: &Value| matches!(block["type"].as_str(), Some("browser_state" | "tool_reference"));
        match node["content"].as_array_mut() {
            Some(blocks) if blocks.iter().all(has_to_stay) => {}
            Some(blocks) if blocks.iter().any(has_to_stay) => {
                blocks.retain(has_to_stay);
                blocks.insert(0, self.text_block(Role::User, text));
            }
            _ => node["content"] = text.into(),
        }
    }

    fn set_hosted_result(&self, node: &mut Value, text: &str) {
        if node["type"] == "mcp_tool_result" {
            node["content"] = text.into();
        } else if node["content"]["content"]["type"] == "document" {
            node["content"]["content"]["source"] = json!({"type": "text", "media_type": "text/plain", "data": text});
        } else {
            embedded::shorten_in_place(&mut node["content"], text);
        }
    }

    fn recast_as_user(&self, message: &mut Value) {
        message["role"] = "user".into();
        remove(message, "clear_at");
        remove(message, "output_config");
    }

    fn tidy(&self, message: &mut Value) {
        let blocks = message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
        for call in blocks.filter(|block| has_broken_input(block)) {
            call["input"] = mended_arguments(&call["input"]);
        }
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        node["input"] = shortened_arguments(text);
    }

    fn set_name(&self, node: &mut Value, name: &str) {
        if node["type"] == "tool_use" {
            node["name"] = name.into();
        }
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        let key = if node["type"] == "tool_result" { "tool_use_id" } else { "id" };
        node[key] = id.into();
    }

    fn failed_result(&self, call: &Value, id: &str, _name: &str, text: &str) -> Value {
        let mut result = json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": true});
        if let Some(toolset) = call.get("toolset_name").filter(|name| name.is_string()) {
            result["toolset_name"] = toolset.clone();
        }
        json!({"role": "user", "content": [result]})
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        SystemPlace::Field("system", prompt)
    }

    fn mark_message(&self, message: &mut Value, marker: CacheMarker) -> bool {
        let may_carry = |block: &Value| {
            !matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking" | "fallback" | "mcp_tool_listing"))
        };
        // The provider takes such a message out of later prompts, so no later one could read what is cached after it.
        let is_temporary = message["clear_at"] == "next_user_message";
        !is_temporary
            && message.get_mut("content").is_some_and(|content| marker.put_on_last_block(content, "text", may_carry))
    }

    /// The provider reads the tools first, and then the system prompt.
    fn mark_fields(&self, fields: &mut Map<String, Value>, marker: CacheMarker) {
        let is_loaded = |block: &Value| block["defer_loading"] != true;
        let mut mark =
            |key: &str| fields.get_mut(key).is_some_and(|field| marker.put_on_last_block(field, "text", is_loaded));
        if !mark("system") {
            mark("tools");
        }
    }

    fn ask_for(&self, wanted: &ServerEdits) -> RequestOptions {
        let input_tokens = |tokens: u64| json!({"type": "input_tokens", "value": tokens});
        let mut edits = Vec::new();
        let mut betas = Vec::new();
        if let Some(clearing) = &wanted.clear {
            betas.push("context-management-2025-06-27");
            edits.push(json!({
                "type": "clear_tool_uses_20250919",
                "trigger": input_tokens(clearing.trigger),
                "keep": {"type": "tool_uses", "value": 3},
                "clear_at_least": input_tokens(clearing.at_least),
                "exclude_tools": clearing.spared_tools,
            }));
        }
        if let Some(tokens) = wanted.compact_at {
            betas.push("compact-2026-01-12");
            edits.push(json!({"type": "compact_20260112", "trigger": input_tokens(tokens)}));
        }
        let mut options = RequestOptions::default();
        if !edits.is_empty() {
            options.fields.insert("context_management".to_owned(), json!({"edits": edits}));
            options.headers.insert("anthropic-beta".to_owned(), betas.join(","));
        }
        options
    }

    fn write_tool(&self, tool: &Tool) -> Value {
        json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
    }
}

fn has_broken_input(block: &Value) -> bool {
    block["type"] == "tool_use" && !block["input"].is_object()
}

fn block(place: Place, node: &Value) -> Result<Part, String> {
    // A call that a running program made names that program.
    let program = &node["caller"]["tool_id"];
    let source = &node["source"];
    let data = source["data"].as_str().unwrap_or_default();
    Ok(match node["type"].as_str() {
        Some("tool_use") => {
            let kind = Kind::Call { id: required(node, "id")?, name: required(node, "name")? };
            Part::new(place, kind, as_text(&node["input"])).referring(program, "caller")
        }
        Some("server_tool_use" | "mcp_tool_use") => {
            Part::opaque(place, node).providing(&node["id"], Waits::ThisTurn).needing(program, Need::Dependent)
        }
        // This result keeps the tools that it found loaded, so it is never shortened.
        Some("tool_search_tool_result") => {
            let references = node["content"]["tool_references"].as_array().into_iter().flatten();
            let loaded_tools = references.map(|reference| text(reference, "tool_name")).collect();
            Part { loaded_tools, ..Part::opaque(place, node) }.answering(&node["tool_use_id"])
        }
        Some("tool_reference") => Part { loaded_tools: vec![text(node, "tool_name")], ..Part::opaque(place, node) },
        Some("tool_addition") => Part { loaded_tools: vec![text(&node["tool"], "name")], ..Part::opaque(place, node) },
        Some("text") => Part { has_citations: node["citations"][0].is_object(), ..other_block(place, node)? },
        Some(kind) if kind.ends_with("_tool_result") => {
            let tool = kind.trim_end_matches("_tool_result");
            Part::hosted_result(place, tool, &node["content"]).answering(&node["tool_use_id"])
        }
        Some("search_result") => Part::holding(place, Kind::Media, content(node, "content", block).unwrap_or_default()),
        Some("tool_result") => {
            let id = required(node, "tool_use_id")?;
            let kind = Kind::Result {
                id,
                name: String::new(),
                failed: node["is_error"] == true || node["status"] == "failed",
            };
            let result = Part::holding(place, kind, content(node, "content", block)?);
            if node["status"] == "running" {
                result.providing(&node["tool_use_id"], Waits::Indefinitely)
            } else {
                result
            }
        }
        Some("thinking") => Part::new(place, Kind::Reasoning(Seal::of(&node["signature"])), text(node, "thinking")),
        Some("redacted_thinking") => Part::new(place, Kind::Reasoning(Seal::of(&node["data"])), ""),
        Some("image") => Part::media(place, Media::new("image", data)),
        Some("document") => {
            let mut contents = match source["type"].as_str() {
                Some("text") => vec![Part::new(place, Kind::Text, data)],
                Some("content") => content(source, "content", block)?,
                _ => vec![Part::media(place, Media::new("application/pdf", data))],
            };
            contents.push(Part::new(place, Kind::Text, text(node, "context")));
            Part::holding(place, Kind::Media, contents)
        }
        // A compaction with no content failed, and has no effect.
        Some("compaction") if !node["content"].is_null() => {
            Part::new(place, Kind::ProviderSummary { replaces: node["signature"].is_string() }, text(node, "content"))
        }
        _ => return other_block(place, node),
    })
}
