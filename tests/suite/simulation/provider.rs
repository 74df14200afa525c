//! What each provider refuses in a list of messages. It follows their documentation, and shares no code with `src/`.

use std::collections::HashSet;

use serde_json::Value;

use super::record::tags;

#[derive(Clone, Copy, PartialEq)]
pub struct Model {
    pub name: &'static str,
    pub vendor: &'static str,
    /// Its signed reasoning holds only on the prefix that it was made on.
    pub binds: bool,
}

pub fn models(format: &str) -> Vec<Model> {
    let model = |name, vendor, binds| Model { name, vendor, binds };
    let claude = [
        model("anthropic/claude-sonnet-4-5", "anthropic", false),
        model("anthropic/claude-opus-5-5", "anthropic", true),
    ];
    let gpt = [model("openai/gpt-5", "openai", false), model("openai/gpt-5.6", "openai", true)];
    match format {
        "anthropic" => claude.into(),
        "openai-responses" => gpt.into(),
        "gemini" => {
            vec![model("google/gemini-2.5-pro", "google", false), model("google/gemini-3-pro", "google", false)]
        }
        "ollama" => vec![model("box/qwen3", "open", false), model("box/devstral", "mistral", false)],
        _ => [claude, gpt].concat(),
    }
}

#[derive(Debug)]
pub enum Block<'a> {
    Text(&'a str),
    Call(Tool<'a>),
    Result(Tool<'a>),
    Reasoning(&'a str),
    Other,
}

#[derive(Debug)]
pub struct Tool<'a> {
    id: &'a str,
    name: &'a str,
    node: &'a Value,
}

pub struct Turn<'a> {
    /// `user`, `assistant`, `system` or `tool`.
    pub role: &'a str,
    pub blocks: Vec<Block<'a>>,
}

impl<'a> Turn<'a> {
    fn calls(&self) -> Vec<&Tool<'a>> {
        self.blocks.iter().filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None }).collect()
    }

    fn results(&self) -> Vec<&Tool<'a>> {
        self.blocks.iter().filter_map(|block| if let Block::Result(it) = block { Some(it) } else { None }).collect()
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn tool<'a>(node: &'a Value, id: &str, name: &str) -> Tool<'a> {
    let at = |pointer| node.pointer(pointer).map_or("", string);
    Tool { id: at(id), name: at(name), node }
}

fn block(node: &Value) -> Block<'_> {
    match string(&node["type"]) {
        "tool_use" | "toolCall" => Block::Call(tool(node, "/id", "/name")),
        "tool-call" => Block::Call(tool(node, "/toolCallId", "/toolName")),
        "tool_result" => Block::Result(tool(node, "/tool_use_id", "/name")),
        "tool-result" => Block::Result(tool(node, "/toolCallId", "/toolName")),
        "thinking" => Block::Reasoning(string(node.get("signature").unwrap_or(&node["thinkingSignature"]))),
        "reasoning" => Block::Reasoning(string(&node["providerOptions"]["anthropic"]["signature"])),
        _ if node["functionCall"].is_object() => Block::Call(tool(&node["functionCall"], "/id", "/name")),
        _ if node["functionResponse"].is_object() => Block::Result(tool(&node["functionResponse"], "/id", "/name")),
        _ => node["text"].as_str().map_or(Block::Other, Block::Text),
    }
}

/// The formats' keys do not clash, so one reader serves them all.
pub fn read(message: &Value) -> Turn<'_> {
    let only = |role, block| Turn { role, blocks: vec![block] };
    match (string(&message["type"]), string(&message["role"])) {
        ("reasoning", _) => only("assistant", Block::Reasoning(string(&message["encrypted_content"]))),
        ("function_call", _) => only("assistant", Block::Call(tool(message, "/call_id", "/name"))),
        ("function_call_output", _) => only("tool", Block::Result(tool(message, "/call_id", "/name"))),
        (_, "toolResult") => only("tool", Block::Result(tool(message, "/toolCallId", "/toolName"))),
        (_, "tool") if message["content"].is_string() => {
            only("tool", Block::Result(tool(message, "/tool_call_id", "/tool_name")))
        }
        (_, role) => {
            let signed =
                list(&message["reasoning_details"]).iter().map(|it| Block::Reasoning(string(&it["signature"])));
            let blocks = signed
                .chain(message["content"].as_str().map(Block::Text))
                .chain(list(&message["content"]).iter().chain(list(&message["parts"])).map(block))
                .chain(
                    list(&message["tool_calls"]).iter().map(|call| Block::Call(tool(call, "/id", "/function/name"))),
                );
            Turn { role: if role == "model" { "assistant" } else { role }, blocks: blocks.collect() }
        }
    }
}

pub fn accepts(format: &str, model: Model, messages: &[Value]) -> Result<(), String> {
    let mut turns: Vec<Turn> = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let turn = read(message);
        ensure!(format == "ollama" || !turn.blocks.is_empty(), "message {index} is empty");
        ensure!(
            format != "openai-chat" || message["tool_calls"].as_array().is_none_or(|calls| !calls.is_empty()),
            "message {index} has `tool_calls: []`"
        );
        let joins = |last: &&mut Turn| match format {
            "anthropic" => last.role == turn.role,
            "openai-responses" => last.role == turn.role && matches!(turn.role, "assistant" | "tool"),
            _ => last.role == "tool" && turn.role == "tool",
        };
        match turns.last_mut().filter(joins) {
            Some(last) => last.blocks.extend(turn.blocks),
            None => turns.push(turn),
        }
    }
    calls_have_results(&turns)?;
    ids_are_legal(format, model, &turns)?;
    if model.vendor == "mistral" {
        roles_alternate(&turns)?;
    }
    match format {
        "anthropic" => anthropic(&turns),
        "openai-responses" => responses(messages),
        "gemini" => gemini(&turns),
        _ => Ok(()),
    }
}

fn calls_have_results(turns: &[Turn]) -> Result<(), String> {
    let mut waiting: Vec<&Tool> = Vec::new();
    for (index, turn) in turns.iter().enumerate() {
        for result in turn.results() {
            let answers = |call: &&Tool| call.id == result.id && (!call.id.is_empty() || call.name == result.name);
            let at = waiting
                .iter()
                .position(answers)
                .ok_or_else(|| format!("turn {index}: result {:?} has no call", result.id))?;
            // Where the host knows which call a result is for, both carry the same tag.
            let tag = |tool: &Tool| tags(&tool.node.to_string(), "to").next().map(|(number, _)| number);
            if let (Some(call), Some(result)) = (tag(waiting.remove(at)), tag(result)) {
                ensure!(call == result, "turn {index}: the result for call to{result}q answers to{call}q");
            }
        }
        ensure!(waiting.is_empty(), "turn {index}: call {:?} has no result", waiting[0].id);
        waiting = turn.calls();
    }
    ensure!(waiting.is_empty(), "the last call has no result");
    Ok(())
}

fn ids_are_legal(format: &str, model: Model, turns: &[Turn]) -> Result<(), String> {
    let mut seen = HashSet::new();
    for id in turns.iter().flat_map(Turn::calls).map(|call| call.id) {
        let is_plain = !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        ensure!(model.vendor != "anthropic" || (is_plain && seen.insert(id)), "id {id:?} is malformed or repeated");
        let longest = match format {
            _ if model.vendor != "openai" => usize::MAX,
            "openai-chat" => 40,
            "openai-responses" => 64,
            _ => usize::MAX,
        };
        ensure!(id.len() <= longest, "id {id:?} is too long");
    }
    Ok(())
}

/// Mistral's chat template passes over calls and results, and demands that the other turns alternate.
fn roles_alternate(turns: &[Turn]) -> Result<(), String> {
    let spoken = turns.iter().filter(|turn| matches!(turn.role, "user" | "assistant") && turn.calls().is_empty());
    for (index, turn) in spoken.enumerate() {
        ensure!((turn.role == "user") == (index % 2 == 0), "spoken turn {index} is the {}'s", turn.role);
    }
    Ok(())
}

fn anthropic(turns: &[Turn]) -> Result<(), String> {
    ensure!(turns.first().is_none_or(|first| first.role == "user"), "the first message is not the user's");
    for (index, turn) in turns.iter().enumerate() {
        let is_blank = |block: &Block| matches!(block, Block::Text(text) if text.trim().is_empty());
        ensure!(!turn.blocks.iter().any(is_blank), "turn {index} has blank text");
        let leading = &turn.blocks[..turn.results().len()];
        ensure!(leading.iter().all(|block| matches!(block, Block::Result(_))), "turn {index} has text before a result");
        ensure!(!matches!(turn.blocks.last(), Some(Block::Reasoning(_))), "turn {index} ends with thinking");
        let is_in_place =
            || turns[index - 1].role == "user" && turns.get(index + 1).is_none_or(|next| next.role == "assistant");
        ensure!(turn.role != "system" || is_in_place(), "system turn {index} is not between the user and the model");
    }
    Ok(())
}

/// The items of one response have ids that end alike.
fn responses(items: &[Value]) -> Result<(), String> {
    let response = |item: &Value| Some(item["id"].as_str()?.rsplit('_').next()?.to_owned());
    let mut reasoned = None;
    for (index, item) in items.iter().enumerate() {
        if item["type"] == "reasoning" {
            reasoned = response(item);
            ensure!(items.get(index + 1).and_then(response) == reasoned, "item {index} lacks its following item");
        }
        ensure!(response(item).is_none() || response(item) == reasoned, "item {index} lacks its reasoning item");
    }
    Ok(())
}

fn gemini(turns: &[Turn]) -> Result<(), String> {
    for (index, turn) in turns.iter().enumerate() {
        let follows_user = index > 0 && turns[index - 1].role == "user";
        ensure!(turn.calls().is_empty() || follows_user, "the call in turn {index} does not follow the user");
        ensure!([0, turn.blocks.len()].contains(&turn.results().len()), "turn {index} has more than responses");
    }
    Ok(())
}

pub const MARKERS: [&str; 3] = ["cache_control", "prompt_cache_breakpoint", "cacheControl"];

pub fn has_marker(message: &Value) -> bool {
    let json = message.to_string();
    MARKERS.iter().any(|key| json.contains(key))
}

/// A message or a request as the model reads it: without cache markers, and with a lone text block as a plain string.
pub fn without_markers(value: &Value) -> Value {
    let field = |(key, value): (&String, &Value)| {
        let value = without_markers(value);
        let is_lone_text =
            matches!(list(&value), [block] if block["text"].is_string() && block.as_object().unwrap().len() == 2);
        let held_only_a_marker =
            ["providerOptions", "anthropic"].contains(&key.as_str()) && value == serde_json::json!({});
        match key.as_str() {
            _ if MARKERS.contains(&key.as_str()) || held_only_a_marker => None,
            "content" | "output" if is_lone_text => Some((key.clone(), value[0]["text"].clone())),
            _ => Some((key.clone(), value)),
        }
    };
    match value {
        Value::Object(fields) => Value::Object(fields.iter().filter_map(field).collect()),
        Value::Array(items) => items.iter().map(without_markers).collect(),
        other => other.clone(),
    }
}
