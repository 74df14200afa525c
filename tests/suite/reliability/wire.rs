//! A host that controls each byte that it writes, and reads only when it is told to.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::support::Folder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Lines,
    Headers,
}

pub const FRAMINGS: [Framing; 2] = [Framing::Lines, Framing::Headers];

impl Framing {
    /// What comes before a message of this length, and what after.
    pub fn around(self, length: usize) -> (String, &'static str) {
        match self {
            Framing::Lines => (String::new(), "\n"),
            Framing::Headers => (format!("Content-Length: {length}\r\n\r\n"), ""),
        }
    }

    pub fn wrap(self, message: &[u8]) -> Vec<u8> {
        let (before, after) = self.around(message.len());
        [before.as_bytes(), message, after.as_bytes()].concat()
    }

    /// The next message, which must be framed exactly right. None at the end.
    pub fn read(self, output: &mut impl BufRead) -> Option<String> {
        let mut line = String::new();
        output.read_line(&mut line).ok().filter(|_| line.ends_with('\n'))?;
        if self == Framing::Lines {
            return Some(line);
        }
        let length: usize = line.strip_prefix("Content-Length: ").unwrap().trim_end().parse().unwrap();
        let mut body = String::new();
        output.by_ref().take(length as u64 + 2).read_to_string(&mut body).unwrap();
        Some(body.strip_prefix("\r\n").unwrap().to_owned())
    }
}

pub struct Wire {
    pub process: Child,
    pub output: Option<BufReader<ChildStdout>>,
    framing: Framing,
    _folder: Folder,
}

impl Wire {
    pub fn new(folder: &Folder, framing: Framing) -> Wire {
        Wire::from_command(folder, framing, folder.command().arg("serve"))
    }

    pub fn from_command(folder: &Folder, framing: Framing, command: &mut Command) -> Wire {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Wire { output: process.stdout.take().map(BufReader::new), process, framing, _folder: folder.clone() }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.process.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn send(&mut self, message: impl ToString) {
        self.write(self.framing.wrap(message.to_string().as_bytes()));
    }

    pub fn read(&mut self) -> Option<String> {
        self.framing.read(self.output.as_mut().unwrap())
    }

    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.read().expect("the server ended")).unwrap()
    }

    pub fn ask(&mut self, message: impl ToString) -> Value {
        self.send(message);
        self.receive()
    }

    /// Writes the last of the input, and returns all that the server writes from here to its end.
    pub fn finish(&mut self, input: &[u8]) -> Vec<Value> {
        // A server that dies early is seen by its exit code.
        let _ = self.process.stdin.take().unwrap().write_all(input);
        std::iter::from_fn(|| self.read()).map(|message| serde_json::from_str(&message).unwrap()).collect()
    }

    /// Closes both pipes, as the host's death does.
    pub fn hang_up(&mut self) {
        (self.process.stdin, self.output) = (None, None);
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
