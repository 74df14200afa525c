//! What a format has to provide, so that every rule can be written once for all of them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{CacheMarker, Parsed, Role, embedded, json};

/// What a provider demands of a message list, beyond calls being followed by their results.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    /// The request field that holds the messages.
    pub field: &'static str,
    /// The message field that holds its blocks.
    pub blocks: &'static str,
    /// One reply may be several messages in a row.
    pub reply_spans_messages: bool,
    /// The calls of a reply must share one message, and their results another, which holds nothing else.
    pub one_message_per_side: bool,
    /// A reply's results must come before anything else that the user says.
    pub results_first: bool,
    /// A text block that is empty, or has only white space, is refused.
    pub refuses_blank_text: bool,
    /// The list opens with the user, and system messages may only stand between the user's turn and the model's.
    pub opens_with_user: bool,
    /// A reply with calls must come directly after the user's turn or after results.
    pub calls_follow_user: bool,
    /// Call ids are unique in the whole list, and made of letters, digits, `_` and `-`.
    pub strict_ids: bool,
    /// The most bytes that OpenAI takes in a call id. Other servers of its formats have no limit, and some keep a
    /// signature in the id.
    pub longest_id: usize,
    /// A call may have no id, and is then paired by its name.
    pub ids_optional: bool,
    /// The user and the model must take turns, as the chat templates of open models demand.
    pub alternation: Alternation,
    /// There may be one system message at most, and only as the first, as some of those templates demand.
    pub takes_one_system_message: bool,
    /// The format's own vendor refuses reasoning that has no signature. Other servers of the format accept it.
    pub vendor_demands_signatures: bool,
    /// A request can carry Claude's cache markers.
    pub takes_claude_markers: bool,
    /// A request can carry OpenAI's cache markers.
    pub takes_openai_markers: bool,
    /// This is Claude's own API, in which one field of the request can stand for a marker on its last block.
    pub is_claudes_api: bool,
    /// The request can ask the provider to clear old tool results.
    pub server_can_clear: bool,
    /// If the request can ask the provider to compact, the lowest threshold that it accepts for that.
    pub least_server_threshold: Option<u64>,
    /// The tokens that OpenAI adds once for a request's tools, for a model that reasons and for one that does not.
    pub openai_toolset_tokens: ByReasoning,
}

/// Whether the user and the model have to take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alternation {
    /// Either side may speak twice in a row.
    Free,
    /// Our own changes never put two turns of one side in a row. What the host sent that way stays.
    KeptByUs,
    /// Neither side ever speaks twice in a row, even if the host sent the messages that way.
    Strict,
}

/// One figure for the models that reason, and one for those that do not.
#[derive(Debug, Clone, Copy)]
pub struct ByReasoning {
    pub reasoning: u64,
    pub plain: u64,
}

/// What the provider is asked to do to the prompt on its side.
#[derive(Debug, Default)]
pub struct ServerEdits<'a> {
    /// The prompt size at which it compacts.
    pub compact_at: Option<u64>,
    pub clear: Option<Clearing<'a>>,
}

/// The provider clears old tool results once the prompt has `trigger` tokens, if that frees `at_least` tokens.
#[derive(Debug)]
pub struct Clearing<'a> {
    pub trigger: u64,
    pub at_least: u64,
    pub spared_tools: Vec<&'a str>,
}

/// Fields of a request's body, and HTTP headers.
#[derive(Debug, Default)]
pub struct RequestOptions {
    pub fields: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
}

impl Rules {
    pub(super) const LENIENT: Rules = Rules {
        field: "messages",
        blocks: "content",
        reply_spans_messages: false,
        one_message_per_side: false,
        results_first: false,
        refuses_blank_text: false,
        opens_with_user: false,
        calls_follow_user: false,
        strict_ids: false,
        longest_id: usize::MAX,
        ids_optional: false,
        alternation: Alternation::Free,
        takes_one_system_message: false,
        vendor_demands_signatures: false,
        takes_claude_markers: false,
        takes_openai_markers: false,
        is_claudes_api: false,
        server_can_clear: false,
        least_server_threshold: None,
        openai_toolset_tokens: ByReasoning { reasoning: 12, plain: 12 },
    };
}

/// Where a format puts the system prompt.
pub enum SystemPlace {
    Field(&'static str, Value),
    Message(Value),
}

/// A tool's definition, whatever shape the format gives it.
#[derive(Debug, Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    /// The model sees it only once it has searched for it, so it takes no room until then.
    pub is_deferred: bool,
}

impl Tool {
    /// Reads a definition that has its name, description and schema side by side.
    pub(super) fn from_definition(definition: &Value) -> Tool {
        const SCHEMA_KEYS: [&str; 6] =
            ["parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema", "format"];
        let parameters = SCHEMA_KEYS.iter().find_map(|key| definition.get(key));
        Tool {
            name: definition["name"].as_str().or(definition["type"].as_str()).unwrap_or("tool").to_owned(),
            description: json::text(definition, "description"),
            parameters: parameters.cloned().unwrap_or_default(),
            is_deferred: [
                &definition["defer_loading"],
                &definition["providerOptions"]["anthropic"]["deferLoading"],
                &definition["providerOptions"]["openai"]["deferLoading"],
            ]
            .contains(&&Value::Bool(true)),
        }
    }
}

/// Reads, changes and writes the messages of one format. A `node` is the JSON at a part's
/// [`Place`](super::Place).
pub trait Dialect: Sync {
    fn rules(&self) -> Rules;

    /// Splits a message into parts, or says why it is not of this format.
    fn read(&self, message: &Value) -> Result<Parsed, String>;

    /// Puts `text` in place of all that a result holds, in a shape that its type allows.
    fn set_result(&self, node: &mut Value, text: &str);

    /// Shortens the result of a tool that the provider runs. The provider checks its shape.
    fn set_hosted_result(&self, node: &mut Value, text: &str) {
        embedded::shorten_in_place(node, text);
    }

    /// Puts a block of plain text in place of one that holds words or media.
    fn set_words(&self, node: &mut Value, role: Role, text: &str) {
        match node.get_mut("text") {
            Some(words) => *words = text.into(),
            None => *node = self.text_block(role, text),
        }
    }

    /// Removes a field with which a part refers to another.
    fn remove_field(&self, node: &mut Value, key: &str) {
        json::remove(node, key);
    }

    /// Puts `text` in place of a call's arguments, in a shape that the call's type allows.
    fn shorten_arguments(&self, node: &mut Value, text: &str);

    /// Changes the tool's name in a call, or in a result that has it.
    fn set_name(&self, node: &mut Value, name: &str);

    /// Updates what else in a message names a call that got a new id.
    fn follow_new_id(&self, _message: &mut Value, _old: &str, _new: &str) {}

    /// Changes the call id of a call or a result.
    fn set_id(&self, node: &mut Value, id: &str);

    /// A message that holds one failed result, for the call whose node is `call`.
    fn failed_result(&self, call: &Value, id: &str, name: &str, text: &str) -> Value;

    /// Says where the system prompt goes in a request, and gives it the shape that it has there.
    fn system(&self, prompt: Value) -> SystemPlace;

    /// The definition of one of our own tools, in this format's shape.
    fn write_tool(&self, tool: &Tool) -> Value;

    fn text_block(&self, _role: Role, text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    fn user_message(&self, text: &str) -> Value {
        json!({"role": "user", "content": text})
    }

    fn assistant_message(&self, text: &str) -> Value {
        json!({"role": "assistant", "content": text})
    }

    /// Makes a system message the user's, where no system message may stand.
    fn recast_as_user(&self, message: &mut Value) {
        message["role"] = "user".into();
    }

    /// A system prompt in this format's shape, with `text` added at its end.
    fn extend_system(&self, mut prompt: Value, text: &str) -> Result<Value, String> {
        let blocks = if prompt.is_object() { &mut prompt["parts"] } else { &mut prompt };
        match blocks {
            Value::String(own) if own.is_empty() => *own = text.to_owned(),
            Value::String(_) | Value::Array(_) if text.is_empty() => {}
            Value::String(own) => *own = format!("{own}\n\n{text}"),
            Value::Array(blocks) => blocks.push(self.text_block(Role::System, text)),
            _ => return Err("must be a string, or a list of the format's text blocks".into()),
        }
        Ok(prompt)
    }

    /// Makes a provider skip its check of the signatures in a message, where they cannot simply be dropped.
    fn waive_signatures(&self, _message: &mut Value) {}

    /// Mends what would make the provider refuse every later request, such as an empty list of calls or arguments that
    /// were cut off.
    fn tidy(&self, _message: &mut Value) {}

    /// Removes the references that a message has to reasoning that was dropped from its reply.
    fn detach(&self, _message: &mut Value) {}

    /// Returns a new id for a call whose id embeds the id of reasoning that was dropped.
    fn detached_id<'a>(&self, _id: &'a str) -> Option<&'a str> {
        None
    }

    /// Removes media that a message holds outside its blocks.
    fn drop_attachments(&self, _message: &mut Value) {}

    /// Puts a cache marker at the end of a message. Returns false if nothing in it can carry one.
    fn mark_message(&self, _message: &mut Value, _marker: CacheMarker) -> bool {
        false
    }

    /// Puts a cache marker at the end of the request fields that hold the system prompt and the tools, if it can.
    fn mark_fields(&self, _fields: &mut Map<String, Value>, _marker: CacheMarker) {}

    /// Asks for the edits, as far as the [`Rules`] say that the provider can make them.
    fn ask_for(&self, _edits: &ServerEdits) -> RequestOptions {
        RequestOptions::default()
    }

    fn read_tools(&self, tools: &Value) -> Result<Vec<Tool>, String> {
        let unwrap = |tool: &Value| Tool::from_definition(tool.get("function").or(tool.get("custom")).unwrap_or(tool));
        // A namespace holds tools of its own.
        let with_members = tool_list(tools)?
            .iter()
            .flat_map(|tool| std::iter::once(tool).chain(tool["tools"].as_array().into_iter().flatten()));
        Ok(with_members.map(unwrap).collect())
    }

    /// The host's tools, if any, with ours after them.
    fn add_tools(&self, tools: Option<Value>, ours: &[Tool]) -> Value {
        let mut all = match tools {
            Some(Value::Array(list)) => list,
            single => Vec::from_iter(single),
        };
        all.extend(ours.iter().map(|tool| self.write_tool(tool)));
        Value::Array(all)
    }
}

pub(super) fn tool_list(tools: &Value) -> Result<&Vec<Value>, String> {
    let list = tools.as_array().filter(|list| list.iter().all(Value::is_object));
    list.ok_or_else(|| "must be an array of objects".to_owned())
}

/// What stands for a call's arguments where any object will do. The text may itself be such an object.
pub(super) fn shortened_arguments(text: &str) -> Value {
    serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or_else(|| json!({"shortened": text}))
}
