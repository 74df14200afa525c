//! OpenAI's Responses API, where a reply is a run of items.

use serde_json::{Value, json};

use crate::message::json::{as_text, content, only_content, other_block, remove, required, text, unknown_role};
use crate::message::{
    CacheMarker, Dialect, Kind, Media, Parsed, Part, Place, RequestOptions, Role, Rules, Seal, ServerEdits,
    SystemPlace, Tool,
};

/// The calls that the host answers. Those of hosted tools carry their own outcome.
const CALLS: [&str; 6] =
    ["function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call", "apply_patch_call"];
/// A computer call's output must be a screenshot, so one white pixel stands in for it.
const BLANK_SCREENSHOT: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";

pub struct OpenaiResponses;

impl Dialect for OpenaiResponses {
    fn rules(&self) -> Rules {
        Rules {
            field: "input",
            reply_spans_messages: true,
            longest_id: 64,
            takes_openai_markers: true,
            least_server_threshold: Some(1000),
            ..Rules::LENIENT
        }
    }

    fn read(&self, item: &Value) -> Result<Parsed, String> {
        let whole = |role, kind, text: String| Parsed::new(role, vec![Part::new(Place::Whole, kind, text)]);
        let opaque = |role| Parsed::new(role, vec![Part::opaque(Place::Whole, item)]);
        Ok(match item["type"].as_str().unwrap_or("message") {
            "message" => message(item)?,
            "reasoning" => {
                let seal = if item["id"].is_string() { Seal::Signed(0) } else { Seal::None };
                let seal = item["encrypted_content"].as_str().map_or(seal, |sealed| Seal::Signed(sealed.len()));
                let contents = [content(item, "summary", block)?, content(item, "content", block)?].concat();
                Parsed::new(Role::Assistant, vec![Part::holding(Place::Whole, Kind::Reasoning(seal), contents)])
            }
            "compaction" => whole(Role::Assistant, Kind::ProviderSummary { replaces: false }, String::new()),
            "configuration_update" | "additional_tools" => Parsed { carries_state: true, ..opaque(Role::System) },
            kind if CALLS.contains(&kind) => {
                // Only function and custom calls have a name; the others go by their type.
                let name = item["name"].as_str().unwrap_or(kind).to_owned();
                let call = Kind::Call { id: required(item, "call_id")?, name };
                let arguments =
                    ["arguments", "input", "action", "actions", "operation"].iter().find_map(|key| item.get(key));
                Parsed {
                    untidy: has_foreign_id(item),
                    ..whole(Role::Assistant, call, arguments.map(as_text).unwrap_or_default())
                }
            }
            kind if kind.strip_suffix("_output").is_some_and(|call| CALLS.contains(&call)) => output(item)?,
            "mcp_approval_response" | "compaction_trigger" => opaque(Role::Note),
            _ => opaque(Role::Assistant),
        })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        node["output"] = match node["type"].as_str() {
            Some("computer_call_output") => json!({"type": "computer_screenshot", "image_url": BLANK_SCREENSHOT}),
            Some("shell_call_output") => {
                let outcome = node["output"][0].get("outcome").cloned().unwrap_or(json!({"type": "timeout"}));
                json!([{"stdout": text, "stderr": "", "outcome": outcome}])
            }
            _ => text.into(),
        };
    }

    fn set_arguments(&self, node: &mut Value, arguments: Value) {
        if let Some(key) = ["arguments", "input"].into_iter().find(|key| node.get(key).is_some()) {
            node[key] = arguments.to_string().into();
        }
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        node["call_id"] = id.into();
    }

    fn failed_result(&self, call: &Value, id: &str, _name: &str, text: &str) -> Value {
        let kind = call["type"].as_str().unwrap_or("function_call");
        let mut item = json!({"type": format!("{kind}_output"), "call_id": id});
        if kind == "apply_patch_call" {
            item["status"] = "failed".into();
        }
        self.set_result(&mut item, text);
        item
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        SystemPlace::Field("instructions", prompt)
    }

    fn mark_message(&self, item: &mut Value, marker: CacheMarker) -> bool {
        let key = match item["type"].as_str().unwrap_or("message") {
            "message" if item["role"] != "assistant" => "content",
            "function_call_output" | "custom_tool_call_output" => "output",
            _ => return false,
        };
        item.get_mut(key).is_some_and(|content| marker.put_on_last_block(content, "input_text", |_| true))
    }

    fn ask_for(&self, wanted: &ServerEdits) -> RequestOptions {
        let mut options = RequestOptions::default();
        if let Some(tokens) = wanted.compact_at {
            let management = json!([{"type": "compaction", "compact_threshold": tokens}]);
            options.fields.extend([("store".to_owned(), true.into()), ("context_management".to_owned(), management)]);
        }
        options
    }

    fn write_tool(&self, tool: &Tool) -> Value {
        // This API reads a schema strictly unless told otherwise, which would make every parameter required.
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false})
    }

    fn text_block(&self, role: Role, text: &str) -> Value {
        json!({"type": if role == Role::Assistant { "output_text" } else { "input_text" }, "text": text})
    }

    fn tidy(&self, item: &mut Value) {
        if has_foreign_id(item) {
            self.detach(item);
        }
    }

    fn detach(&self, item: &mut Value) {
        if !matches!(item["type"].as_str(), Some("compaction" | "item_reference")) {
            remove(item, "id");
        }
    }
}

fn has_foreign_id(item: &Value) -> bool {
    item["type"] == "function_call" && item["id"].as_str().is_some_and(|id| !id.starts_with("fc"))
}

fn message(item: &Value) -> Result<Parsed, String> {
    let role = match item["role"].as_str() {
        Some("system" | "developer") => Role::System,
        Some("user") => Role::User,
        Some("assistant") => Role::Assistant,
        _ => return Err(unknown_role(item, "system, developer, user or assistant")),
    };
    only_content(item)?;
    Ok(Parsed { interim: item["phase"] == "commentary", ..Parsed::new(role, content(item, "content", block)?) })
}

fn output(item: &Value) -> Result<Parsed, String> {
    let kind = Kind::Result { id: required(item, "call_id")?, name: String::new(), failed: item["status"] == "failed" };
    let contents = match &item["output"] {
        object @ Value::Object(_) => vec![block(Place::Whole, object)?],
        _ => content(item, "output", block)?,
    };
    Ok(Parsed::new(Role::Tool, vec![Part::holding(Place::Whole, kind, contents)]))
}

fn block(place: Place, block: &Value) -> Result<Part, String> {
    let source = |key: &str| block[key].as_str().unwrap_or_default();
    Ok(match block["type"].as_str() {
        Some("input_text" | "output_text" | "summary_text" | "reasoning_text") => {
            Part::new(place, Kind::Text, required(block, "text")?)
        }
        Some("refusal") => Part::new(place, Kind::Text, text(block, "refusal")),
        Some("input_image" | "computer_screenshot") => {
            Part::media(place, Media::new("image", source("image_url")).with_detail(&block["detail"]))
        }
        Some("input_file") => Part::media(place, Media::new("application/pdf", source("file_data"))),
        None if block["stdout"].is_string() => Part::new(place, Kind::Text, text(block, "stdout") + source("stderr")),
        _ => return other_block(place, block),
    })
}
