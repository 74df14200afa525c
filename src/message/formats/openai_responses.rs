//! OpenAI's Responses API, where a reply is a run of items.

use serde_json::{Value, json};

use crate::message::json::{
    as_text, content, foreign_content, is_object_text, mended_arguments, only_content, other_block, remove, required,
    text, unknown_role,
};
use crate::message::{
    CacheMarker, Dialect, Kind, Media, Parsed, Part, Place, RequestOptions, Role, Rules, Seal, ServerEdits,
    SystemPlace, Tool, Waits, embedded, shortened_arguments,
};

/// The calls that the host answers. Those of hosted tools carry their own outcome.
const CALLS: [&str; 6] =
    ["function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call", "apply_patch_call"];
/// These are the host's to answer only if they say `execution: "client"`.
const CALLS_OF_EITHER_SIDE: [&str; 3] = ["tool_search_call", "video_metadata_call", "video_read_call"];
/// The calls that the provider answers itself, with an item of its own later in the same reply.
const HOSTED_CALLS: [&str; 3] = ["clock_call", "multi_agent_call", "shell_call"];
/// Hosted tools whose item holds their result.
const HOSTED: [&str; 5] =
    ["web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"];
/// Where each type of call has its arguments.
const ARGUMENT_KEYS: [&str; 5] = ["arguments", "input", "action", "actions", "operation"];
/// The items whose `id` the API lets us leave out.
const WITH_OPTIONAL_ID: [&str; 8] = [
    "message",
    "function_call",
    "custom_tool_call",
    "shell_call",
    "shell_call_output",
    "apply_patch_call",
    "tool_search_call",
    "tool_search_output",
];
/// A computer call's output must be a screenshot, so one white pixel stands in for it.
pub(super) const BLANK_SCREENSHOT: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";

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
        let of_one_part = |role, part| Parsed::new(role, vec![part]);
        let opaque = || Part::opaque(Place::Whole, item);
        let is_bare_id = item["id"].is_string() && item.get("role").is_none();
        let kind = item["type"].as_str().unwrap_or(if is_bare_id { "item_reference" } else { "message" });
        let mut parsed = match kind {
            "message" => message(item)?,
            "reasoning" => {
                let seal = if item["id"].is_string() { Seal::Signed(0) } else { Seal::None };
                let seal = item["encrypted_content"].as_str().map_or(seal, |sealed| Seal::Signed(sealed.len()));
                let contents = [content(item, "summary", block)?, content(item, "content", block)?].concat();
                return Ok(of_one_part(Role::Assistant, Part::holding(Place::Whole, Kind::Reasoning(seal), contents)));
            }
            "compaction" => {
                return Ok(of_one_part(
                    Role::Assistant,
                    Part::encrypted_summary(Place::Whole, &item["encrypted_content"]),
                ));
            }
            "item_reference" => {
                let is_answer = text(item, "id").starts_with("msg");
                of_one_part(Role::Assistant, Part::new(Place::Whole, Kind::Reference { is_answer }, ""))
            }
            "configuration_update" | "additional_tools" => {
                Parsed { carries_state: true, ..of_one_part(Role::System, opaque()) }
            }
            _ if is_the_hosts_call(kind, item) => {
                Parsed { untidy: is_untidy(item), ..of_one_part(Role::Assistant, call(kind, item)?) }
            }
            _ if is_result(kind, item) => output(item)?,
            _ if HOSTED.contains(&kind) => {
                let result = Part::hosted_result(Place::Whole, kind.trim_end_matches("_call"), item);
                of_one_part(Role::Assistant, result.referring(&item["approval_request_id"], "approval_request_id"))
            }
            "mcp_approval_request" => of_one_part(Role::Assistant, opaque().providing(&item["id"], Waits::ThisTurn)),
            "mcp_approval_response" => of_one_part(Role::Note, opaque().answering(&item["approval_request_id"])),
            "compaction_trigger" => of_one_part(Role::Note, opaque().providing(&item["type"], Waits::UntilNextMessage)),
            "program" => of_one_part(Role::Assistant, opaque().providing(&item["call_id"], Waits::Indefinitely)),
            "program_output" | "multi_agent_call_output" => {
                let (tool, key) =
                    if kind == "program_output" { ("program", "result") } else { ("multi_agent", "output") };
                of_one_part(
                    Role::Assistant,
                    Part::hosted_result(Place::Whole, tool, &item[key]).answering(&item["call_id"]),
                )
            }
            _ if kind.ends_with("_output") => of_one_part(Role::Assistant, opaque().answering(&hosted_call_key(item))),
            _ if HOSTED_CALLS.contains(&kind) || CALLS_OF_EITHER_SIDE.contains(&kind) => {
                of_one_part(Role::Assistant, opaque().providing(&hosted_call_key(item), Waits::ThisTurn))
            }
            _ => of_one_part(Role::Assistant, opaque().providing(&item["call_id"], Waits::ForNothing)),
        };
        parsed.needs_its_reasoning =
            parsed.role == Role::Assistant && item["id"].is_string() && !WITH_OPTIONAL_ID.contains(&kind);
        Ok(parsed)
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        node["output"] = match node["type"].as_str() {
            // The tools that a search found stay loaded only while its output has them.
            Some("tool_search_output") => return,
            Some("computer_call_output") => json!({"type": "computer_screenshot", "image_url": BLANK_SCREENSHOT}),
            Some("shell_call_output") => {
                let outcome = node["output"][0].get("outcome").cloned().unwrap_or(json!({"type": "timeout"}));
                json!([{"stdout": text, "stderr": "", "outcome": outcome}])
            }
            _ => text.into(),
        };
    }

    fn set_hosted_result(&self, item: &mut Value, text: &str) {
        match item["type"].as_str() {
            Some("image_generation_call") => (item["result"], item["revised_prompt"]) = (Value::Null, text.into()),
            Some("function_call_output") => item["output"] = text.into(),
            Some("program_output") => item["result"] = text.into(),
            Some("multi_agent_call_output") => item["output"] = json!([{"type": "output_text", "text": text}]),
            Some("mcp_call") => {
                // The text starts with the arguments, so they need not stay a second time.
                if as_text(&item["arguments"]).len() > text.len() {
                    item["arguments"] = "{}".into();
                }
                match item.get_mut("error").filter(|error| !error.is_null()) {
                    Some(error) => embedded::shorten_in_place(error, text),
                    None => item["output"] = text.into(),
                }
            }
            Some("code_interpreter_call") => {
                (item["code"], item["outputs"]) = (Value::Null, json!([{"type": "logs", "logs": text}]))
            }
            _ => embedded::shorten_in_place(item, text),
        }
    }

    /// Annotations and log probabilities name places in the old text, so they go with it.
    fn set_words(&self, node: &mut Value, role: Role, text: &str) {
        match node["type"].as_str() {
            Some("input_text" | "text") => node["text"] = text.into(),
            _ => *node = self.text_block(role, text),
        }
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        match ARGUMENT_KEYS.into_iter().find(|key| !node[key].is_null()) {
            Some(key) if node[key].is_string() => node[key] = shortened_arguments(text).to_string().into(),
            Some(key) => embedded::shorten_in_place(&mut node[key], text),
            None => {}
        }
    }

    fn set_name(&self, node: &mut Value, name: &str) {
        if node.get("name").is_some() {
            node["name"] = name.into();
        }
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        let key = call_id_key(node);
        node[key] = id.into();
    }

    fn failed_result(&self, call: &Value, id: &str, _name: &str, text: &str) -> Value {
        let kind = call["type"].as_str().unwrap_or("function_call");
        let mut item = match kind {
            "tool_search_call" => json!({"type": "tool_search_output", "execution": "client", "tools": []}),
            "video_metadata_call" => json!({"type": "video_metadata_call_output", "execution": "client"}),
            "video_read_call" => {
                json!({"type": "video_read_call_output", "execution": "client", "status": "completed"})
            }
            "apply_patch_call" => json!({"type": "apply_patch_call_output", "status": "failed"}),
            // The SDK's type names the call in `id`, and the API's guide in `call_id`.
            "local_shell_call" => json!({"type": "local_shell_call_output", "id": id}),
            _ => json!({"type": format!("{kind}_output")}),
        };
        item["call_id"] = id.into();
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
        match role {
            Role::Assistant => json!({"type": "output_text", "text": text, "annotations": []}),
            _ => json!({"type": "input_text", "text": text}),
        }
    }

    fn tidy(&self, item: &mut Value) {
        if has_foreign_id(item) {
            remove(item, "id");
        }
        if has_broken_arguments(item) {
            item["arguments"] = mended_arguments(&item["arguments"]).to_string().into();
        }
    }

    fn detach(&self, item: &mut Value) {
        let kind =
            item["type"].as_str().unwrap_or(if item.get("role").is_some() { "message" } else { "item_reference" });
        if !WITH_OPTIONAL_ID.contains(&kind) || item.get("id").is_none() {
            return;
        }
        // Only a message with an id may have output blocks and a status.
        if kind == "message" {
            let blocks = content(item, "content", block).unwrap_or_default();
            item["content"] = Part::holding(Place::Whole, Kind::Text, blocks).text.into();
            remove(item, "status");
        }
        remove(item, "id");
    }
}

fn is_the_hosts_call(kind: &str, item: &Value) -> bool {
    let runs_in_container = item["environment"]["type"] == "container_reference";
    (CALLS.contains(&kind) && !runs_in_container)
        || (CALLS_OF_EITHER_SIDE.contains(&kind) && item["execution"] == "client")
}

/// Whether an item may be the host's answer to a call. Some outputs do not say which side ran their call.
fn is_result(kind: &str, item: &Value) -> bool {
    let call_kind = if kind == "tool_search_output" { Some("tool_search_call") } else { kind.strip_suffix("_output") };
    let may_be_the_hosts =
        item["execution"] == "client" || (item["execution"].is_null() && item["call_id"].is_string());
    call_kind.is_some_and(|call| CALLS.contains(&call) || (CALLS_OF_EITHER_SIDE.contains(&call) && may_be_the_hosts))
}

/// The key that a hosted call shares with its output. A hosted search for tools has no call id.
fn hosted_call_key(item: &Value) -> Value {
    let is_tool_search = text(item, "type").starts_with("tool_search");
    if is_tool_search && item["call_id"].is_null() { "tool_search".into() } else { item["call_id"].clone() }
}

fn call_id_key(item: &Value) -> &'static str {
    if item["type"] == "local_shell_call_output" && !item["call_id"].is_string() { "id" } else { "call_id" }
}

fn is_untidy(item: &Value) -> bool {
    has_foreign_id(item) || has_broken_arguments(item)
}

/// The API refuses a function call whose item id it did not make itself. Its own start with `fc`.
fn has_foreign_id(item: &Value) -> bool {
    item["type"] == "function_call" && item["id"].as_str().is_some_and(|id| !id.starts_with("fc"))
}

fn has_broken_arguments(item: &Value) -> bool {
    item["type"] == "function_call" && !is_object_text(&item["arguments"])
}

fn call(kind: &str, item: &Value) -> Result<Part, String> {
    // Only function and custom calls have a name; the others go by their type.
    let name = item["name"].as_str().unwrap_or(kind).to_owned();
    let arguments = ARGUMENT_KEYS.iter().map(|key| &item[key]).find(|arguments| !arguments.is_null());
    let id = if CALLS.contains(&kind) { required(item, "call_id")? } else { text(item, "call_id") };
    let call = Part::new(Place::Whole, Kind::Call { id, name }, arguments.map(as_text).unwrap_or_default());
    let call = call.referring(&item["caller"]["caller_id"], "caller");
    Ok(if item["async"] == true { call.providing(&item["call_id"], Waits::Indefinitely) } else { call })
}

fn message(item: &Value) -> Result<Parsed, String> {
    let role = match item["role"].as_str() {
        Some("system" | "developer") => Role::System,
        Some("user") => Role::User,
        Some("assistant") => Role::Assistant,
        _ => return Err(unknown_role(item, "system, developer, user or assistant")),
    };
    only_content(item)?;
    let foreign = foreign_content(item, &["image_url"]);
    Ok(Parsed {
        interim: item["phase"] == "commentary",
        foreign,
        ..Parsed::new(role, content(item, "content", block)?)
    })
}

fn output(item: &Value) -> Result<Parsed, String> {
    let contents = match item.get("output").unwrap_or(&item["tools"]) {
        object @ Value::Object(_) => vec![block(Place::Whole, object)?],
        tools if item.get("output").is_none() && tools.is_array() => vec![Part::opaque(Place::Whole, tools)],
        _ => content(item, "output", block)?,
    };
    let id = text(item, call_id_key(item));
    // The API takes a function's output that answers no call, as news for the model.
    if id.is_empty() && item["type"] == "function_call_output" {
        let news = Part::holding(Place::Whole, Kind::HostedResult { tool: text(item, "name") }, contents);
        return Ok(Parsed::new(Role::Note, vec![news]));
    }
    let name = String::new();
    let id = if item["type"] == "tool_search_output" { id } else { required(item, call_id_key(item))? };
    let result = Part::holding(Place::Whole, Kind::Result { id, name, failed: item["status"] == "failed" }, contents);
    Ok(Parsed::new(Role::Tool, vec![result.referring(&item["caller"]["caller_id"], "caller")]))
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
        Some("input_audio") => Part::media(place, Media::new("audio", source("audio_url"))),
        None if block["stdout"].is_string() => Part::new(place, Kind::Text, text(block, "stdout") + source("stderr")),
        _ => return other_block(place, block),
    })
}
