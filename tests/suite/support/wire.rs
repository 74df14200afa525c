//! Writes messages in each format, as its hosts do.

use serde_json::{Value, json};

pub const FORMATS: [&str; 7] = ["openai-chat", "anthropic", "openai-responses", "gemini", "pi", "ai-sdk", "ollama"];
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";

/// A call with its argument, or a result with its output. An empty id is left out where the format allows that.
#[derive(Clone, Default)]
pub struct Tool {
    pub id: String,
    pub name: String,
    pub text: String,
    pub image: bool,
}

impl Tool {
    pub fn new(id: &str, name: &str, text: &str) -> Tool {
        Tool { id: id.into(), name: name.into(), text: text.into(), image: false }
    }
}

#[derive(Default)]
pub struct Reply {
    pub signature: Option<String>,
    pub text: Option<String>,
    pub calls: Vec<Tool>,
}

#[derive(Clone, Copy)]
pub struct Wire(pub &'static str);

impl Wire {
    pub fn user(self, text: &str) -> Value {
        match self.0 {
            "gemini" => json!({"role": "user", "parts": [{"text": text}]}),
            _ => json!({"role": "user", "content": text}),
        }
    }

    pub fn user_with_image(self, text: &str) -> Value {
        match self.0 {
            "ollama" => json!({"role": "user", "content": text, "images": [PIXEL]}),
            _ => json!({"role": "user", self.blocks(): self.content(text, true)}),
        }
    }

    /// Gemini has no such message, and pi's are about tools.
    pub fn system(self, text: &str) -> Option<Value> {
        (!matches!(self.0, "gemini" | "pi")).then(|| json!({"role": "system", "content": text}))
    }

    pub fn answer(self, text: &str) -> Vec<Value> {
        self.reply(&Reply { text: Some(text.into()), ..Reply::default() })
    }

    pub fn calls(self, calls: &[Tool]) -> Vec<Value> {
        self.reply(&Reply { calls: calls.to_vec(), ..Reply::default() })
    }

    pub fn reply(self, Reply { signature, text, calls }: &Reply) -> Vec<Value> {
        let calls: Vec<Value> = calls.iter().map(|call| self.call(call)).collect();
        if matches!(self.0, "openai-chat" | "ollama") {
            let mut message = json!({"role": "assistant", "content": text, "tool_calls": calls});
            match (self.0, signature) {
                (_, None) => {}
                ("ollama", Some(thought)) => message["thinking"] = json!(thought),
                (_, Some(signature)) => message["reasoning_details"] = json!([{"signature": signature}]),
            }
            return vec![message];
        }
        let said = text.iter().map(|text| match self.0 {
            "openai-responses" => json!({"role": "assistant", "content": [{"type": "output_text", "text": text}]}),
            _ => self.text(text),
        });
        let mut blocks: Vec<Value> = said.chain(calls).collect();
        signature.iter().for_each(|signature| self.sign(&mut blocks, signature));
        match self.0 {
            "openai-responses" if blocks.is_empty() => vec![json!({"role": "assistant", "content": []})],
            "openai-responses" => blocks,
            "gemini" => vec![json!({"role": "model", "parts": blocks})],
            _ => vec![json!({"role": "assistant", "content": blocks})],
        }
    }

    /// In one message where the format can do that, with the user's `words` after them.
    pub fn results(self, results: &[Tool], words: Option<&str>) -> Vec<Value> {
        let mut blocks: Vec<Value> = results.iter().map(|result| self.result(result)).collect();
        match self.0 {
            "anthropic" | "gemini" => {
                blocks.extend(words.map(|words| self.text(words)));
                return vec![json!({"role": "user", self.blocks(): blocks})];
            }
            "ai-sdk" => blocks = vec![json!({"role": "tool", "content": blocks})],
            _ => {}
        }
        blocks.extend(words.map(|words| self.user(words)));
        blocks
    }

    pub fn blocks(self) -> &'static str {
        if self.0 == "gemini" { "parts" } else { "content" }
    }

    fn sign(self, blocks: &mut Vec<Value>, signature: &str) {
        let reasoning = match self.0 {
            "gemini" => return blocks.iter_mut().take(1).for_each(|part| part["thoughtSignature"] = json!(signature)),
            "openai-responses" => {
                for (index, item) in blocks.iter_mut().enumerate() {
                    let kind = if item["type"] == "function_call" { "fc" } else { "msg" };
                    item["id"] = json!(format!("{kind}_{index}_{signature}"));
                }
                json!({"type": "reasoning", "id": format!("rs_{signature}"), "summary": [], "encrypted_content": signature})
            }
            "anthropic" => json!({"type": "thinking", "thinking": "Hmm.", "signature": signature}),
            "pi" => json!({"type": "thinking", "thinking": "Hmm.", "thinkingSignature": signature}),
            _ => {
                json!({"type": "reasoning", "text": "Hmm.", "providerOptions": {"anthropic": {"signature": signature}}})
            }
        };
        blocks.insert(0, reasoning);
    }

    fn text(self, text: &str) -> Value {
        match self.0 {
            "gemini" => json!({"text": text}),
            "openai-responses" => json!({"type": "input_text", "text": text}),
            _ => json!({"type": "text", "text": text}),
        }
    }

    fn content(self, text: &str, with_image: bool) -> Vec<Value> {
        let url = format!("data:image/png;base64,{PIXEL}");
        let image = match self.0 {
            "openai-chat" => json!({"type": "image_url", "image_url": {"url": url}}),
            "openai-responses" => json!({"type": "input_image", "image_url": url}),
            "anthropic" => {
                json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}})
            }
            "gemini" => json!({"inlineData": {"mimeType": "image/png", "data": PIXEL}}),
            "pi" => json!({"type": "image", "data": PIXEL, "mimeType": "image/png"}),
            _ => json!({"type": "file", "data": {"type": "data", "data": PIXEL}, "mediaType": "image/png"}),
        };
        [self.text(text)].into_iter().chain(with_image.then_some(image)).collect()
    }

    fn call(self, Tool { id, name, text, .. }: &Tool) -> Value {
        let input = json!({"path": text});
        match self.0 {
            "openai-chat" => {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}})
            }
            "openai-responses" => {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()})
            }
            "anthropic" => json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            "gemini" => json!({"functionCall": with_id(json!({"name": name, "args": input}), "id", id)}),
            "pi" => json!({"type": "toolCall", "id": id, "name": name, "arguments": input}),
            "ai-sdk" => json!({"type": "tool-call", "toolCallId": id, "toolName": name, "input": input}),
            _ => with_id(json!({"function": {"name": name, "arguments": input}}), "id", id),
        }
    }

    fn result(self, Tool { id, name, text, image }: &Tool) -> Value {
        let content = || self.content(text, *image);
        match self.0 {
            "openai-chat" => json!({"role": "tool", "tool_call_id": id, "content": text}),
            "openai-responses" => json!({"type": "function_call_output", "call_id": id, "output": content()}),
            "anthropic" => json!({"type": "tool_result", "tool_use_id": id, "content": content()}),
            "gemini" => {
                json!({"functionResponse": with_id(json!({"name": name, "response": {"output": text}}), "id", id)})
            }
            "pi" => {
                json!({"role": "toolResult", "toolCallId": id, "toolName": name, "content": content(), "isError": false})
            }
            "ai-sdk" => {
                let output = json!({"type": "content", "value": content()});
                json!({"type": "tool-result", "toolCallId": id, "toolName": name, "output": output})
            }
            _ => with_id(json!({"role": "tool", "tool_name": name, "content": text}), "tool_call_id", id),
        }
    }
}

fn with_id(mut node: Value, key: &str, id: &str) -> Value {
    if !id.is_empty() {
        node[key] = json!(id);
    }
    node
}
