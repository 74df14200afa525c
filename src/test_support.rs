//! Builds contexts in memory, for the table tests of the pure rules.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::config::Config;
use crate::context::{Budget, Context, Fixed, Meter, Window};
use crate::log::{Head, LiveLog, Message, Setup};
use crate::message::Format;
use crate::message::json::to_raw;

pub const GPT: &str = "openai/gpt-4o";
pub const CLAUDE: &str = "anthropic/claude-sonnet-4-5";

/// A session in OpenAI's chat format.
pub fn setup(model: &str, window: u64) -> Setup {
    Setup { context_window: Some(window), ..Setup::new(Format::OpenaiChat, model.to_owned()) }
}

pub fn context(setup: Setup, messages: impl IntoIterator<Item = Value>) -> Context {
    let read =
        |(message, seq): (Value, u64)| Message { seq, ..Message::read(setup.format, to_raw(&message), None).unwrap() };
    let messages: Vec<Arc<Message>> = messages.into_iter().zip(1..).map(read).map(Arc::new).collect();
    let head = Head { last_seq: messages.len() as u64, last_decision: 1 };
    let fixed = Arc::new(Fixed::new(setup.clone(), &Config::default()).unwrap());
    Context::new(fixed, LiveLog { head, setup, summary: None, messages, pinned: Vec::new(), decisions: Vec::new() })
}

pub fn measures(context: &Context) -> (Meter, Budget) {
    let fixed = &context.fixed;
    let window =
        Window::resolve(&fixed.model, fixed.listed, &Config::default(), fixed.setup.context_window, None, None);
    (Meter::new(context), Budget::new(window.unwrap(), fixed))
}

/// A text of about so many tokens.
pub fn words(tokens: usize) -> String {
    "word ".repeat(tokens)
}

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

pub fn call(id: &str, tool: &str, arguments: Value) -> Value {
    let function = json!({"name": tool, "arguments": arguments.to_string()});
    json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]})
}

pub fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

/// A request, and then `steps` calls whose results have `tokens` each.
pub fn tool_loop(steps: usize, tokens: usize) -> Vec<Value> {
    let step = |n: usize| [call(&format!("c{n}"), "read", json!({"n": n})), result(&format!("c{n}"), &words(tokens))];
    [user("Go")].into_iter().chain((0..steps).flat_map(step)).collect()
}
