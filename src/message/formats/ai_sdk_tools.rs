//! OpenAI's own tools in the AI SDK, which refuses to convert their calls and results unless they keep their shape.
//!
//! A host may give such a tool any name, so it is known by the shape of its input or its output.

use serde_json::{Value, json};

use super::openai_responses::BLANK_SCREENSHOT;
use crate::message::embedded;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BuiltInTool {
    Shell,
    LocalShell,
    ApplyPatch,
    Computer,
    ToolSearch,
    VideoMetadata,
    VideoRead,
}

impl BuiltInTool {
    pub fn of_call(call: &Value) -> Option<BuiltInTool> {
        let input = &call["input"];
        let reads_video = matches!(input["execution"].as_str(), Some("client" | "server"));
        Some(match () {
            _ if input["action"]["commands"].is_array() => BuiltInTool::Shell,
            _ if input["action"]["type"] == "exec" && input["action"]["command"].is_array() => BuiltInTool::LocalShell,
            _ if input["operation"].is_object() && input["callId"].is_string() => BuiltInTool::ApplyPatch,
            _ if input["actions"].is_array() && input["pendingSafetyChecks"].is_array() => BuiltInTool::Computer,
            _ if input["call_id"].is_string() && has_only(input, &["arguments", "call_id"]) => BuiltInTool::ToolSearch,
            _ if reads_video && input["type"] == "metadata" => BuiltInTool::VideoMetadata,
            _ if reads_video && input["type"] == "read" => BuiltInTool::VideoRead,
            _ => return None,
        })
    }

    /// The field of the input that holds what the model wrote, if there is one that can be long.
    pub fn arguments_key(self) -> Option<&'static str> {
        match self {
            BuiltInTool::Shell | BuiltInTool::LocalShell => Some("action"),
            BuiltInTool::ApplyPatch => Some("operation"),
            BuiltInTool::Computer => Some("actions"),
            BuiltInTool::ToolSearch => Some("arguments"),
            BuiltInTool::VideoMetadata | BuiltInTool::VideoRead => None,
        }
    }

    /// The field of the input that repeats the call's id, if there is one.
    pub fn call_id_key(self) -> Option<&'static str> {
        match self {
            BuiltInTool::ApplyPatch => Some("callId"),
            BuiltInTool::ToolSearch => Some("call_id"),
            _ => None,
        }
    }

    /// Whether OpenAI refuses the call without the id of its item.
    pub fn needs_item_id(self) -> bool {
        !matches!(self, BuiltInTool::Shell | BuiltInTool::ApplyPatch)
    }

    /// The output of a call that failed. It holds `text` if the tool's shape has a place for one.
    pub fn failure(self, text: &str) -> Value {
        match self {
            BuiltInTool::Shell => json!({"output": [{"stdout": "", "stderr": text, "outcome": {"type": "timeout"}}]}),
            BuiltInTool::LocalShell => json!({"output": text}),
            BuiltInTool::ApplyPatch => json!({"status": "failed", "output": text}),
            BuiltInTool::Computer => json!({"output": blank_screenshot()}),
            BuiltInTool::ToolSearch => json!({"tools": []}),
            BuiltInTool::VideoMetadata => {
                let nothing = json!({"durationSeconds": 0, "width": 0, "height": 0, "sourceFps": 0, "hasAudio": false});
                json!({"type": "metadata", "output": nothing})
            }
            BuiltInTool::VideoRead => json!({"type": "read", "output": text}),
        }
    }
}

/// Whether the JSON value of a result is the output of one of these tools.
pub(super) fn is_built_in_output(value: &Value) -> bool {
    let output = &value["output"];
    (output[0]["outcome"].is_object() && has_only(value, &["output", "maxOutputLength"]))
        || (output.is_string() && has_only(value, &["output", "status"]))
        || output["type"] == "computer_screenshot"
        || is_video(value)
        || is_found_tools(value)
}

/// Whether it holds the definitions that a search for tools has found. They stay loaded only while it has them.
pub(super) fn is_found_tools(value: &Value) -> bool {
    let is_definition =
        |tool: &Value| matches!(tool["type"].as_str(), Some("function" | "custom" | "namespace" | "mcp"));
    has_only(value, &["tools"]) && value["tools"].as_array().is_some_and(|tools| tools.iter().all(is_definition))
}

pub(super) fn is_video(value: &Value) -> bool {
    matches!(value["type"].as_str(), Some("read" | "metadata"))
        && !value["output"].is_null()
        && has_only(value, &["type", "execution", "status", "output"])
}

pub(super) fn shorten_built_in_output(value: &mut Value, text: &str) {
    if value["output"]["type"] == "computer_screenshot" {
        value["output"] = blank_screenshot();
    } else if value["type"] == "read" {
        value["output"] = text.into();
    } else if let Some(output) = value.get_mut("output") {
        embedded::shorten_in_place(output, text);
    }
}

fn blank_screenshot() -> Value {
    json!({"type": "computer_screenshot", "imageUrl": BLANK_SCREENSHOT})
}

fn has_only(object: &Value, keys: &[&str]) -> bool {
    object.as_object().is_some_and(|fields| fields.keys().all(|key| keys.contains(&key.as_str())))
}
