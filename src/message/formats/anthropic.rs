//! Anthropic's Messages API.

use serde_json::{Map, Value, json};

use crate::message::json::{as_text, content, only_content, other_block, required, text, unknown_role};
use crate::message::{
    CacheMarker, Dialect, Kind, Media, Parsed, Part, Place, RequestOptions, Role, Rules, Seal, ServerEdits,
    SystemPlace, Tool,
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
        only_content(message)?;
        let parts = content(message, "content", block)?;
        // A system message with more than text adds or removes tools.
        let carries_state = role == Role::System && parts.iter().any(|part| part.kind == Kind::Opaque);
        Ok(Parsed { carries_state, ..Parsed::new(role, parts) })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        node["content"] = text.into();
    }

    fn set_arguments(&self, node: &mut Value, arguments: Value) {
        node["input"] = arguments;
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        let key = if node["type"] == "tool_result" { "tool_use_id" } else { "id" };
        node[key] = id.into();
    }

    fn failed_result(&self, _call: &Value, id: &str, _name: &str, text: &str) -> Value {
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": true}]})
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        SystemPlace::Field("system", prompt)
    }

    fn mark_message(&self, message: &mut Value, marker: CacheMarker) -> bool {
        let may_carry = |block: &Value| {
            !matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking" | "fallback" | "mcp_tool_listing"))
        };
        // The provider takes such a message out of later prompts, so no later one could read what is cached after it.
        let is_passing = message["clear_at"] == "next_user_message";
        !is_passing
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

fn block(place: Place, node: &Value) -> Result<Part, String> {
    let source = &node["source"];
    let data = source["data"].as_str().unwrap_or_default();
    Ok(match node["type"].as_str() {
        Some("tool_use") => {
            let kind = Kind::Call { id: required(node, "id")?, name: required(node, "name")? };
            Part::new(place, kind, as_text(&node["input"]))
        }
        Some("tool_result") => {
            let id = required(node, "tool_use_id")?;
            let kind = Kind::Result { id, name: String::new(), failed: node["is_error"] == true };
            Part::holding(place, kind, content(node, "content", block)?)
        }
        Some("thinking") => Part::new(place, Kind::Reasoning(Seal::of(&node["signature"])), text(node, "thinking")),
        Some("redacted_thinking") => Part::new(place, Kind::Reasoning(Seal::of(&node["data"])), ""),
        Some("image") => Part::media(place, Media::new("image", data)),
        Some("document") if source["type"] == "text" => Part::new(place, Kind::Media, data),
        Some("document") if source["type"] == "content" => {
            Part::holding(place, Kind::Media, content(source, "content", block)?)
        }
        Some("document") => Part::media(place, Media::new("application/pdf", data)),
        // A compaction with no content failed, and has no effect.
        Some("compaction") if !node["content"].is_null() => {
            Part::new(place, Kind::ProviderSummary { replaces: node["signature"].is_string() }, text(node, "content"))
        }
        _ => return other_block(place, node),
    })
}
