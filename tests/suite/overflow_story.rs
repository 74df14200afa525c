//! An agent at work against a strict provider whose real window is half the advertised one.

use serde_json::{Value, json};

use crate::mock_provider::{Kind, MockProvider};
use crate::support::Server;

const ADVERTISED_WINDOW: u64 = 16_000;
const ORDERS: usize = 14;
const REQUEST: &str = "Refund every order, once each, and then tell me the first refund's id.";
const FIRST_REFUND_ID: &str = "rf_7c1e94d2";

struct Agent {
    server: Server,
    provider: MockProvider,
    kind: Kind,
    refunded: Vec<usize>,
    recoveries: usize,
}

impl Agent {
    fn call(&mut self, method: &str, mut params: Value) -> Value {
        params["sessionId"] = "s".into();
        self.server.call(method, params)
    }

    /// Sends the next prompt until the provider takes it, and returns the text that its model saw.
    fn send_prompt(&mut self) -> String {
        loop {
            let mut prompt = self.call("context.assemble", json!({}));
            let mut body = prompt["request"].take();
            body[prompt["field"].as_str().unwrap()] = prompt["messages"].take();
            body["model"] = self.kind.model_id().into();
            if self.kind == Kind::Anthropic {
                body["max_tokens"] = 500.into();
            }
            let (status, answer) = self.provider.send(&body);
            if status == 200 {
                return self.provider.requests().pop().unwrap().text;
            }
            let recovery = self.call("context.recover", json!({"error": {"status": status, "body": answer}}));
            assert_eq!((&recovery["class"], &recovery["action"]), (&json!("overflow"), &json!("retry")), "{answer}");
            self.recoveries += 1;
        }
    }

    fn append_call(&mut self, id: &str, name: &str, arguments: &Value, result: &str) {
        let text = arguments.to_string();
        let messages = match self.kind {
            Kind::Anthropic => json!([
                {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
            ]),
            Kind::OpenAiResponses => json!([
                {"type": "function_call", "call_id": id, "name": name, "arguments": text},
                {"type": "function_call_output", "call_id": id, "output": result},
            ]),
            _ => json!([
                {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": name, "arguments": text}}]},
                {"role": "tool", "tool_call_id": id, "content": result},
            ]),
        };
        self.call("session.append", json!({"messages": messages}));
    }

    /// Plays a model with no memory beside its prompt: it refunds the first order that the prompt does not show as done.
    fn refund_all(&mut self) -> String {
        loop {
            let seen = self.send_prompt();
            assert!(seen.contains(REQUEST), "the request is gone from {seen}");
            let Some(order) = (1..=ORDERS).find(|order| !seen.contains(&format!("order-{order:02}"))) else {
                return seen;
            };
            assert!(!self.refunded.contains(&order), "order {order} would be refunded twice, after {seen}");
            self.refunded.push(order);
            let (filler, id) = ("entry ".repeat(400), if order == 1 { FIRST_REFUND_ID } else { "another" });
            let result = format!("{filler}The id of this refund is {id} for good. {filler}");
            self.append_call(
                &format!("call_{order}"),
                "refund",
                &json!({"order": format!("order-{order:02}")}),
                &result,
            );
        }
    }
}

fn play(kind: Kind, format: &str) {
    let provider = MockProvider::start(kind).with_window(ADVERTISED_WINDOW / 2);
    let mut agent = Agent { server: Server::new(), provider, kind, refunded: Vec::new(), recoveries: 0 };
    // With no index in the summary, recall is the only way back to the id.
    let settings = json!({"compaction": {"identifierPolicy": "off"}});
    let model = agent.provider.model();
    let setup = json!({"format": format, "model": model, "contextWindow": ADVERTISED_WINDOW, "recallTools": true, "settings": settings});
    agent.call("session.open", setup);
    agent.call("session.append", json!({"messages": [{"role": "user", "content": REQUEST}]}));

    let seen = agent.refund_all();
    assert_eq!(agent.refunded.len(), ORDERS);
    assert!(agent.recoveries > 0);
    assert!(!seen.contains(FIRST_REFUND_ID));

    // The summary lists the first refund with the handle of its result.
    let line = seen.lines().find(|line| line.contains("order-01")).unwrap();
    let mut arguments = json!({"handle": line.split_whitespace().find(|word| word.starts_with('#')).unwrap()});
    for offset in [0, 2000] {
        arguments["offset"] = offset.into();
        let recalled = agent.call("history.call", json!({"name": "history_get", "arguments": arguments}));
        agent.append_call(&format!("recall_{offset}"), "history_get", &arguments, recalled["text"].as_str().unwrap());
    }
    assert!(agent.send_prompt().contains(FIRST_REFUND_ID), "{line}");
    agent.call("session.append", json!({"messages": [{"role": "assistant", "content": FIRST_REFUND_ID}]}));
    assert_eq!(agent.call("status", json!({}))["pending"]["awaiting"], "user");
}

#[test]
fn openai_chat() {
    play(Kind::OpenAiChat, "openai-chat");
}

#[test]
fn anthropic() {
    play(Kind::Anthropic, "anthropic");
}

#[test]
fn openai_responses_which_states_no_limit() {
    play(Kind::OpenAiResponses, "openai-responses");
}
