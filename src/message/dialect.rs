//! What a format has to provide, so that every rule can be written once for all of them.

use serde_json::{Value, json};

use super::{Parsed, Role, json};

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
    pub refuses_blank_text: bool,
    /// The list opens with the user, and system messages may only stand between the user's turn and the model's.
    pub opens_with_user: bool,
    pub calls_follow_user: bool,
    /// Call ids are unique in the whole list, and made of letters, digits, `_` and `-`.
    pub strict_ids: bool,
    pub longest_id: usize,
    /// A call may have no id, and is then paired by its name.
    pub ids_optional: bool,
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
        }
    }
}

/// Reads, changes and writes the messages of one format. A `node` is the JSON at a part's [`Place`].
pub trait Dialect: Sync {
    fn rules(&self) -> Rules;

    /// Splits a message into parts, or says why it is not of this format.
    fn read(&self, message: &Value) -> Result<Parsed, String>;

    fn set_result(&self, node: &mut Value, text: &str);

    fn set_arguments(&self, node: &mut Value, arguments: Value);

    /// Changes the call id of a call or a result.
    fn set_id(&self, node: &mut Value, id: &str);

    /// A message that holds one failed result, for a call in the message `call`.
    fn failed_result(&self, call: &Value, id: &str, name: &str, text: &str) -> Value;

    fn system(&self, prompt: Value) -> SystemPlace;

    fn write_tool(&self, tool: &Tool) -> Value;

    fn text_block(&self, _role: Role, text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    fn user_message(&self, text: &str) -> Value {
        json!({"role": "user", "content": text})
    }

    /// Removes what the provider refuses although it says nothing, such as an empty list of calls.
    fn tidy(&self, _message: &mut Value) {}

    /// Frees a message from reasoning that was dropped from its reply.
    fn detach(&self, _message: &mut Value) {}

    /// The id that a call needs then, if its own refers to that reasoning.
    fn detached_id<'a>(&self, _id: &'a str) -> Option<&'a str> {
        None
    }

    /// Removes media that a message holds outside its blocks.
    fn drop_attachments(&self, _message: &mut Value) {}

    fn read_tools(&self, tools: &Value) -> Result<Vec<Tool>, String> {
        let unwrap = |tool: &Value| Tool::from_definition(tool.get("function").or(tool.get("custom")).unwrap_or(tool));
        Ok(tool_list(tools)?.iter().map(unwrap).collect())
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
