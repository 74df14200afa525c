//! The real binary in a scratch folder, and a minimal host for it.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a hang takes this long, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

/// A home with a store and a config, which is removed when its last user is dropped.
#[derive(Clone)]
pub struct Folder(Arc<TempDir>);

impl Folder {
    pub fn new(config: &Value) -> Folder {
        let folder = Folder(Arc::new(TempDir::new().unwrap()));
        std::fs::write(folder.path("config.json"), config.to_string()).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `compactd` on this folder's store and config, with nothing of the user's environment.
    /// `COMPACTD` may hold the full path of another build to test.
    pub fn command(&self) -> Command {
        let mut command = Command::new(std::env::var_os("COMPACTD").unwrap_or(env!("CARGO_BIN_EXE_compactd").into()));
        command.env_clear().env("HOME", self.0.path()).current_dir(self.0.path());
        // Windows cannot open a socket without this variable.
        command.envs(std::env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)));
        command.args(["--db", "store.db", "--config", "config.json"]);
        command
    }
}

/// A running `compactd serve`. Dropping it kills the process.
pub struct Server {
    pub folder: Folder,
    pub process: Child,
    /// The notifications and requests that arrived while [`Server::call`] waited.
    pub inbox: Vec<Value>,
    lines: Receiver<String>,
    last_id: u64,
}

impl Server {
    pub fn new() -> Server {
        Server::in_folder(&Folder::new(&json!({"store": {"durability": "process"}})))
    }

    pub fn in_folder(folder: &Folder) -> Server {
        Server::from_command(folder, folder.command().arg("serve"))
    }

    pub fn from_command(folder: &Folder, command: &mut Command) -> Server {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Server { folder: folder.clone(), process, inbox: Vec::new(), lines, last_id: 0 }
    }

    pub fn send_line(&mut self, line: &str) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The next line from the server, as it was written.
    pub fn receive_line(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("the server ended, or hangs")
    }

    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.receive_line()).unwrap()
    }

    /// The next message, unless the server ends or stays silent for this long.
    pub fn receive_within(&mut self, patience: Duration) -> Option<Value> {
        self.lines.recv_timeout(patience).ok().map(|line| serde_json::from_str(&line).unwrap())
    }

    /// All that a server that has ended wrote and is still unread, but for a last line that its death cut short.
    pub fn rest(&mut self) -> Vec<Value> {
        let unread = self.lines.iter().map_while(|line| serde_json::from_str(&line).ok());
        self.inbox.drain(..).chain(unread).collect()
    }

    /// Sends a request without waiting for its answer, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string());
        self.last_id
    }

    /// The result of a request, or its error object.
    pub fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.send(method, params);
        loop {
            let mut message = self.receive();
            if message["id"] == id && message.get("method").is_none() {
                return message.get_mut("result").map(Value::take).ok_or_else(|| message["error"].take());
            }
            self.inbox.push(message);
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        match self.try_call(method, params) {
            Ok(result) => result,
            Err(error) => panic!("{method} failed: {error}"),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
