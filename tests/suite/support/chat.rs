//! One session on its own server, for tests that are about its prompt.

use serde_json::{Value, json};

use super::Server;

pub struct Chat(pub Server);

impl Chat {
    pub fn new(format: &str, model: &str) -> Chat {
        let mut chat = Chat(Server::new());
        chat.call("session.open", json!({"format": format, "model": model, "contextWindow": 8000}));
        chat
    }

    pub fn try_call(&mut self, method: &str, mut params: Value) -> Result<Value, Value> {
        params["sessionId"] = json!("s");
        self.0.try_call(method, params)
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap()
    }

    #[track_caller]
    pub fn append(&mut self, messages: &[Value]) {
        self.call("session.append", json!({"messages": messages}));
    }

    #[track_caller]
    pub fn assemble(&mut self) -> Value {
        self.call("context.assemble", json!({}))
    }

    #[track_caller]
    pub fn prompt(&mut self) -> Vec<Value> {
        self.assemble()["messages"].as_array().unwrap().clone()
    }

    pub fn restart(&mut self) {
        self.0 = Server::in_folder(&self.0.folder);
    }
}
