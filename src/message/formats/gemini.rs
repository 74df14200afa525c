//! Gemini's `generateContent`. Its API takes each key in camelCase or snake_case.

use serde_json::{Value, json};

use crate::message::json::{as_text, content, mended_arguments, remove, required, text, unknown_role};
use crate::message::{
    Dialect, Kind, Media, Parsed, Part, Place, Role, Rules, Seal, SystemPlace, Tool, Waits, embedded,
    shortened_arguments, tool_list,
};

const CALL: [&str; 2] = ["functionCall", "function_call"];
const RESPONSE: [&str; 2] = ["functionResponse", "function_response"];
const CODE: [&str; 2] = ["executableCode", "executable_code"];
const CODE_RESULT: [&str; 2] = ["codeExecutionResult", "code_execution_result"];
const SERVER_CALL: [&str; 2] = ["toolCall", "tool_call"];
const SERVER_RESPONSE: [&str; 2] = ["toolResponse", "tool_response"];
const SIGNATURE: [&str; 2] = ["thoughtSignature", "thought_signature"];
/// The API takes this in place of a signature, and checks nothing.
pub(super) const UNCHECKED_SIGNATURE: &str = "skip_thought_signature_validator";
/// A shortened response keeps the fields that are this short, since built-in tools demand some, such as `url`.
const LONGEST_KEPT_FIELD: usize = 100;
const MOST_KEPT_FIELDS: usize = 8;

pub struct Gemini;

impl Dialect for Gemini {
    fn rules(&self) -> Rules {
        Rules {
            field: "contents",
            blocks: "parts",
            reply_spans_messages: true,
            one_message_per_side: true,
            calls_follow_user: true,
            ids_optional: true,
            ..Rules::LENIENT
        }
    }

    fn read(&self, message: &Value) -> Result<Parsed, String> {
        let role = match message["role"].as_str() {
            Some("model") => Role::Assistant,
            Some("user" | "function" | "tool") | None => Role::User,
            _ => return Err(unknown_role(message, "user or model")),
        };
        let blocks = message["parts"].as_array().ok_or("`parts` must be an array")?;
        let mut parts = content(message, "parts", block)?;
        // A signature stands for hidden thoughts, which count although they have no part of their own.
        let signed = blocks.iter().position(|block| !either(block, SIGNATURE).is_null());
        parts.extend(signed.map(|index| Part::new(Place::Item("parts", index), Kind::Reasoning(Seal::Permanent), "")));
        let foreign = blocks
            .iter()
            .any(|block| block["type"].is_string())
            .then(|| "a part with a `type` belongs to another format".to_owned());
        Ok(Parsed { foreign, untidy: blocks.iter().any(has_broken_arguments), ..Parsed::new(role, parts) })
    }

    fn set_result(&self, node: &mut Value, text: &str) {
        let wrapper = spelling(node, RESPONSE);
        let response = &mut node[wrapper];
        let key = if response["response"].get("error").is_some() { "error" } else { "output" };
        let fields = response["response"].as_object().filter(|fields| fields.len() > 1 || fields.contains_key("url"));
        let stays = |(name, value): &(&String, &Value)| {
            let json = value.to_string();
            // A `$ref` names one of the response's `parts`, which are removed below.
            name.ends_with("url") || (json.len() <= LONGEST_KEPT_FIELD && *name != "$ref" && !json.contains("\"$ref\""))
        };
        let kept = fields.into_iter().flatten().filter(stays).take(MOST_KEPT_FIELDS);
        let mut shortened: Value = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        shortened[key] = text.into();
        response["response"] = shortened;
        remove(response, "parts");
    }

    fn set_hosted_result(&self, node: &mut Value, text: &str) {
        let key = spelling(node, CODE_RESULT);
        embedded::shorten_in_place(&mut node[key], text);
    }

    /// The API checks that a signature is still in its place, also on an image that the model made.
    fn set_words(&self, node: &mut Value, _role: Role, text: &str) {
        if let Some(fields) = node.as_object_mut().filter(|fields| !fields.contains_key("text")) {
            fields.retain(|key, _| SIGNATURE.contains(&key.as_str()));
        }
        node["text"] = text.into();
    }

    fn assistant_message(&self, text: &str) -> Value {
        json!({"role": "model", "parts": [{"text": text}]})
    }

    /// The first call of a step has to carry a signature, and no other part does.
    fn waive_signatures(&self, message: &mut Value) {
        let Some(parts) = message["parts"].as_array_mut() else { return };
        for part in parts.iter_mut() {
            SIGNATURE.iter().for_each(|key| remove(part, key));
        }
        if let Some(call) = parts.iter_mut().find(|part| !either(part, CALL).is_null()) {
            call["thoughtSignature"] = UNCHECKED_SIGNATURE.into();
        }
    }

    fn tidy(&self, message: &mut Value) {
        for part in message["parts"].as_array_mut().into_iter().flatten().filter(|part| has_broken_arguments(part)) {
            let key = spelling(part, CALL);
            part[key]["args"] = mended_arguments(&part[key]["args"]);
        }
    }

    fn shorten_arguments(&self, node: &mut Value, text: &str) {
        let arguments = shortened_arguments(text);
        let key = spelling(node, CALL);
        node[key]["args"] = arguments;
    }

    fn set_name(&self, node: &mut Value, name: &str) {
        let key = if either(node, CALL).is_null() { spelling(node, RESPONSE) } else { spelling(node, CALL) };
        node[key]["name"] = name.into();
    }

    fn set_id(&self, node: &mut Value, id: &str) {
        let key = if either(node, CALL).is_null() { spelling(node, RESPONSE) } else { spelling(node, CALL) };
        node[key]["id"] = id.into();
    }

    fn failed_result(&self, _call: &Value, id: &str, name: &str, text: &str) -> Value {
        let mut response = json!({"name": name, "response": {"error": text}});
        if !id.is_empty() {
            response["id"] = id.into();
        }
        json!({"role": "user", "parts": [{"functionResponse": response}]})
    }

    fn system(&self, prompt: Value) -> SystemPlace {
        let instruction = match prompt {
            Value::String(text) => json!({"parts": [{"text": text}]}),
            Value::Array(parts) => json!({"parts": parts}),
            content => content,
        };
        SystemPlace::Field("systemInstruction", instruction)
    }

    fn write_tool(&self, tool: &Tool) -> Value {
        json!({"functionDeclarations": [{"name": tool.name, "description": tool.description, "parameters": tool.parameters}]})
    }

    fn text_block(&self, _role: Role, text: &str) -> Value {
        json!({"text": text})
    }

    fn user_message(&self, text: &str) -> Value {
        json!({"role": "user", "parts": [{"text": text}]})
    }

    fn read_tools(&self, tools: &Value) -> Result<Vec<Tool>, String> {
        let groups = if tools.is_object() { std::slice::from_ref(tools) } else { tool_list(tools)? };
        let declarations = groups
            .iter()
            .filter_map(|group| either(group, ["functionDeclarations", "function_declarations"]).as_array());
        Ok(declarations.flatten().map(Tool::from_definition).collect())
    }
}

/// Which of a key's two spellings `node` uses.
fn spelling(node: &Value, [camel, snake]: [&'static str; 2]) -> &'static str {
    if node[camel].is_null() { snake } else { camel }
}

/// The value of a key in whichever spelling `node` uses.
fn either<'a>(node: &'a Value, keys: [&'static str; 2]) -> &'a Value {
    &node[spelling(node, keys)]
}

fn has_broken_arguments(part: &Value) -> bool {
    !matches!(either(part, CALL)["args"], Value::Object(_) | Value::Null)
}

fn block(place: Place, node: &Value) -> Result<Part, String> {
    let (call, response) = (either(node, CALL), either(node, RESPONSE));
    let blobs = [either(node, ["inlineData", "inline_data"]), either(node, ["fileData", "file_data"])];
    if !call.is_null() {
        let kind = Kind::Call { id: text(call, "id"), name: required(call, "name")? };
        Ok(Part::new(place, kind, as_text(&call["args"])))
    } else if !response.is_null() {
        let body = &response["response"];
        let failed = body.get("error").is_some();
        let kind = Kind::Result { id: text(response, "id"), name: required(response, "name")?, failed };
        // Most hosts wrap a plain text in an object of one field.
        let only_text =
            body.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next()?.as_str());
        let mut contents = content(response, "parts", block)?;
        contents.insert(0, Part::new(place, Kind::Text, only_text.map_or_else(|| as_text(body), str::to_owned)));
        Ok(Part::holding(place, kind, contents))
    } else if let Some(blob) = blobs.into_iter().find(|blob| blob.is_object()) {
        let mime = either(blob, ["mimeType", "mime_type"]).as_str().unwrap_or_default();
        Ok(Part::media(place, Media::new(mime, blob["data"].as_str().unwrap_or_default())))
    } else if let Some(words) = node["text"].as_str() {
        Ok(Part::new(place, if node["thought"] == true { Kind::Reasoning(Seal::Permanent) } else { Kind::Text }, words))
    } else if let result @ Value::Object(_) = either(node, CODE_RESULT) {
        Ok(Part::hosted_result(place, "code_execution", result).answering(&result["id"]))
    } else {
        // The call and the response of a tool that the provider runs share an id. The API wants both back unchanged.
        let part = Part::opaque(place, node)
            .providing(&either(node, SERVER_CALL)["id"], Waits::ThisTurn)
            .providing(&either(node, CODE)["id"], Waits::ThisTurn);
        Ok(part.answering(&either(node, SERVER_RESPONSE)["id"]))
    }
}
