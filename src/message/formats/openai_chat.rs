//! OpenAI's Chat Completions, and the servers that copy it.

use serde_json::{Value, json};

use crate::message::json::{
    as_text, content, foreign, foreign_content, is_object_text, mended_arguments, other_block, remove, required, text,
    unknown_role,
};
use crate::message::{
    ByReasoning, CacheMarker, Dialect, Kind, Media, Parsed, Part, Place, Role, Rules, Seal, SystemPlace, Tool,
    shortened_arguments,
};

pub struct OpenaiChat;

impl Dialect for OpenaiChat {
    fn rules(&self) -> Rules {
        Rules {
            longest_id: 40,
            takes_claude_markers: true,
            takes_openai_markers: true,
            openai_toolset_tokens: ByReasoning { reasoning: 99, plain: 17 },
            ..Rules::LENIENT
        }
    }

    fn read(&self, message: &Value) -> Result<Parsed, String> {
        if message.get("parts").is_some() && message.get("content").is_none() {
            return foreign("parts");
        }
        let parts = content(message, "content", block)?;
        let parsed = match message["role"].as_str() {
            Some("assistant") => reply(message, parts),
            Some("tool") => {
                let kind =
                    Kind::Result { id: required(message, "tool_call_id")?, name: text(message, "name"), failed: false };
                Ok(Parsed::new(Role::Tool, vec![Part::holding(Place::Whole, kind, parts)]))
            }
            Some("system" | "developer" | "user") if message["content"].is_null() => Err("`content` is missing".into()),
            Some("system" | "developer") => Ok(Parsed::new(Role::System, parts)),
            Some("user") => Ok(Parsed::new(Role::User, parts)),
            // The older way to answer a call, which has no id.
            Some("function") => {
                let kind = Kind::Result { id: String::new(), name: text(message, "name"), failed: false };
                Ok(Parsed::new(Role::Tool, vec![Part::holding(Place::Whole, kind, parts)]))
            }
            _ => Err(unknown_role(message, "system, developer, user, assistant or tool")),
        };
        Ok(Parsed { foreign: foreign_content(message, &["input_text", "output_text", "input_image"]), ..parsed? })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        node["content"] = text.into();
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        let arguments = match call_fields(node) {
            Some((wrapper, key)) => &mut node[wrapper][key],
            None => &mut node["arguments"],
        };
        *arguments = shortened_arguments(text).to_string().into();
    }

    fn set_name(&self, node: &mut Value, name: &str) {
        let holder = match call_fields(node) {
            Some((wrapper, _)) => &mut node[wrapper],
            None => node,
        };
        if holder.get("name").is_some() {
            holder["name"] = name.into();
        }
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        let key = if node.get("tool_call_id").is_some() { "tool_call_id" } else { "id" };
        node[key] = id.into();
    }

    fn failed_result(&self, call: &Value, id: &str, name: &str, text: &str) -> Value {
        match call_fields(call) {
            Some(_) => json!({"role": "tool", "tool_call_id": id, "content": text}),
            None => json!({"role": "function", "name": name, "content": text}),
        }
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        SystemPlace::Message(json!({"role": "system", "content": prompt}))
    }

    fn write_tool(&self, tool: &Tool) -> Value {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    }

    fn mark_message(&self, message: &mut Value, marker: CacheMarker) -> bool {
        // OpenAI takes no breakpoint in what its model wrote, and a `function` message has only a string.
        let is_input =
            message["role"] != "function" && !(message["role"] == "assistant" && marker == CacheMarker::OpenAi);
        is_input
            && message
                .get_mut("content")
                .is_some_and(|content| marker.put_on_last_block(content, "text", |block| block["type"] != "refusal"))
    }

    /// Gemini's compatible endpoint keeps a signature in each call.
    fn waive_signatures(&self, message: &mut Value) {
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for signature in calls.filter_map(|call| call.pointer_mut("/extra_content/google/thought_signature")) {
            *signature = super::gemini::UNCHECKED_SIGNATURE.into();
        }
    }

    fn tidy(&self, message: &mut Value) {
        if is_empty_list(&message["tool_calls"]) {
            remove(message, "tool_calls");
        }
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        calls.filter_map(|call| call.get_mut("function")).for_each(mend_function);
        message.get_mut("function_call").into_iter().for_each(mend_function);
        if message["role"] == "assistant"
            && ["content", "tool_calls", "function_call", "audio"].iter().all(|key| message[key].is_null())
        {
            message["content"] = "".into();
        }
    }
}

fn has_broken_arguments(function: &Value) -> bool {
    function.is_object() && !is_object_text(&function["arguments"])
}

fn mend_function(function: &mut Value) {
    if has_broken_arguments(function) {
        function["arguments"] = mended_arguments(&function["arguments"]).to_string().into();
    }
}

fn is_empty_list(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
}

fn reply(message: &Value, mut parts: Vec<Part>) -> Result<Parsed, String> {
    for key in ["reasoning", "reasoning_content", "reasoning_details", "refusal", "audio", "function_call"] {
        let (place, value) = (Place::Field(key), &message[key]);
        parts.extend(match key {
            _ if value.is_null() => None,
            "reasoning" | "reasoning_content" => Some(Part::new(place, Kind::Reasoning(Seal::None), as_text(value))),
            // OpenRouter passes a vendor's signed reasoning through in this field.
            "reasoning_details" => Some(Part::new(place, Kind::Reasoning(Seal::Signed(0)), "")),
            "refusal" => Some(Part::new(place, Kind::Text, as_text(value))),
            "function_call" if value["name"].is_string() => {
                let kind = Kind::Call { id: String::new(), name: text(value, "name") };
                Some(Part::new(place, kind, as_text(&value["arguments"])))
            }
            _ => Some(Part::opaque(place, value)),
        });
    }
    if message["tool_calls"].is_string() {
        return Err("`tool_calls` must be an array".into());
    }
    parts.extend(content(message, "tool_calls", call)?);
    let functions = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
    let untidy =
        is_empty_list(&message["tool_calls"]) || functions.chain([&message["function_call"]]).any(has_broken_arguments);
    Ok(Parsed { untidy, ..Parsed::new(Role::Assistant, parts) })
}

/// The object that holds a call's name, and the key of its arguments there. The older `function_call` holds them itself.
fn call_fields(call: &Value) -> Option<(&'static str, &'static str)> {
    [("custom", "input"), ("function", "arguments")].into_iter().find(|(wrapper, _)| call[wrapper].is_object())
}

fn call(place: Place, call: &Value) -> Result<Part, String> {
    let (wrapper, key) = call_fields(call).unwrap_or(("function", "arguments"));
    let kind = Kind::Call { id: required(call, "id")?, name: required(&call[wrapper], "name")? };
    Ok(Part::new(place, kind, as_text(&call[wrapper][key])))
}

fn block(place: Place, block: &Value) -> Result<Part, String> {
    let source = |wrapper: &str, key: &str| block[wrapper][key].as_str().unwrap_or_default();
    let media = match block["type"].as_str() {
        Some("image_url") => Media::new("image", source("image_url", "url")).with_detail(&block["image_url"]["detail"]),
        Some("file") => Media::new("application/pdf", source("file", "file_data")),
        Some("input_audio") => Media::new("audio", source("input_audio", "data")),
        Some("video_url") => Media::new("video", source("video_url", "url")),
        Some("audio_url") => Media::new("audio", source("audio_url", "url")),
        Some("refusal") => return Ok(Part::new(place, Kind::Text, text(block, "refusal"))),
        _ => return other_block(place, block),
    };
    Ok(Part::media(place, media))
}
