//! Builds logs in the shapes that today's agents write.

use serde_json::{Value, json};

/// A log that lines are added to. In Claude Code's and pi's, a line follows the one before it unless it names a parent.
#[derive(Default, Clone)]
pub struct Log(pub Vec<Value>);

fn with(mut line: Value, fields: Value) -> Value {
    line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    line
}

impl Log {
    pub fn text(&self) -> String {
        self.0.iter().map(|line| format!("{line}\n")).collect()
    }

    /// Sets fields of the last line.
    pub fn with(mut self, fields: Value) -> Log {
        let line = with(self.0.pop().unwrap(), fields);
        self.line(line)
    }

    pub fn line(mut self, line: Value) -> Log {
        let time = format!("2026-03-01T10:{:02}:{:02}Z", self.0.len() / 60, self.0.len() % 60);
        self.0.push(with(json!({"timestamp": time}), line));
        self
    }

    fn last(&self, key: &str) -> Value {
        self.0.last().map_or(Value::Null, |line| line[key].clone())
    }

    pub fn claude(self, uuid: &str, fields: Value) -> Log {
        let line = json!({"uuid": uuid, "parentUuid": self.last("uuid"), "sessionId": "claude-1"});
        self.line(with(line, fields))
    }

    /// The text of a message is also its id.
    pub fn prompt(self, text: &str) -> Log {
        self.claude(text, json!({"type": "user", "message": {"role": "user", "content": text}}))
    }

    pub fn reply(self, text: &str) -> Log {
        self.billed_reply(text, "claude-sonnet-4-6", 100)
    }

    pub fn billed_reply(self, text: &str, model: &str, tokens: u64) -> Log {
        let usage = json!({"input_tokens": tokens, "output_tokens": 2});
        let message = json!({"id": text, "model": model, "content": [{"type": "text", "text": text}], "usage": usage});
        self.claude(text, json!({"type": "assistant", "message": message}))
    }

    pub fn call(self, reply_id: &str, id: &str) -> Log {
        let call = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}});
        let message = json!({"id": reply_id, "model": "claude-sonnet-4-6", "content": [call]});
        self.claude(id, json!({"type": "assistant", "message": message}))
    }

    pub fn result(self, id: &str) -> Log {
        let uuid = format!("{id} done");
        let message = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": uuid}]});
        self.claude(&uuid, json!({"type": "user", "message": message}))
    }

    pub fn attachment(self, text: &str) -> Log {
        let rendered = json!([{"content": format!("<system-reminder>{text}")}]);
        self.claude(text, json!({"type": "attachment", "attachment": {"type": "date"}, "rendered": rendered}))
    }

    pub fn boundary(self, uuid: &str, metadata: Value) -> Log {
        self.claude(
            uuid,
            json!({"type": "system", "subtype": "compact_boundary", "parentUuid": null, "compactMetadata": metadata}),
        )
    }

    pub fn summary(self, text: &str) -> Log {
        self.prompt(text).with(json!({"isCompactSummary": true}))
    }

    pub fn compaction(self, summary: &str, preserved: &[&str]) -> Log {
        let metadata = json!({"trigger": "manual", "preservedMessages": {"anchorUuid": summary, "uuids": preserved}});
        self.boundary(&format!("before {summary}"), metadata).summary(summary)
    }

    pub fn pi() -> Log {
        let model = json!({"type": "model_change", "parentId": null, "provider": "openai", "modelId": "gpt-4o"});
        Log::default().line(json!({"type": "session", "id": "pi-1"})).entry("model", model)
    }

    pub fn entry(self, id: &str, fields: Value) -> Log {
        let line = json!({"id": id, "parentId": self.last("id")});
        self.line(with(line, fields))
    }

    pub fn pi_says(self, role: &str, text: &str) -> Log {
        self.entry(
            text,
            json!({"type": "message", "message": {"role": role, "content": [{"type": "text", "text": text}]}}),
        )
    }

    pub fn edit(self, target: &str, content: Option<&str>) -> Log {
        let (id, replacement) = (format!("edit {}", self.0.len()), content.map(|content| json!({"content": content})));
        self.entry(&id, json!({"type": "context_edit", "targetId": target, "replacement": replacement}))
    }

    pub fn codex(id: &str, header: Value) -> Log {
        let header =
            with(json!({"id": id, "model_provider": "openai", "base_instructions": {"text": "Rules"}}), header);
        Log::default().record("session_meta", header).record("turn_context", json!({"model": "gpt-5"}))
    }

    pub fn record(self, kind: &str, payload: Value) -> Log {
        let ordinal = self.last("ordinal").as_u64().map_or(0, |last| last + 1);
        self.line(json!({"ordinal": ordinal, "type": kind, "payload": payload}))
    }

    pub fn item(self, role: &str, text: &str) -> Log {
        let kind = if role == "assistant" { "output_text" } else { "input_text" };
        self.record(
            "response_item",
            json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]}),
        )
    }

    pub fn exchange(self, prompt: &str, reply: &str) -> Log {
        let announcement = json!({"type": "item_completed", "item": {"type": "UserMessage"}});
        self.item("user", prompt).record("event_msg", announcement).item("assistant", reply)
    }

    pub fn roll_back(self) -> Log {
        self.record("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1}))
    }
}

/// The text, call id or result of each block of the messages.
pub fn texts(messages: &[Value]) -> Vec<String> {
    let of_block =
        |block: &Value| ["text", "content", "id"].iter().find_map(|key| block[key].as_str()).unwrap_or("?").to_owned();
    let of_message = |message: &Value| match &message["content"] {
        Value::Array(blocks) => blocks.iter().map(of_block).collect(),
        _ => vec![of_block(message)],
    };
    messages.iter().flat_map(of_message).map(|text| text.replace("<system-reminder>", "")).collect()
}
