//! Strict stand-ins for model providers, on loopback.
//!
//! ```ignore
//! let mock = MockProvider::start(Kind::Anthropic).with_window(4096);
//! mock.script([Reply::status(429), Reply::text("Done").after(Duration::from_millis(50))]);
//! let config = json!({"models": {"providers": mock.providers()}, "agents": {"defaults": {"compaction": {"model": mock.model()}}}});
//! ```
//!
//! A request is first checked as its provider would check it. One that passes gets the next scripted reply, or, when
//! the script is used up, a bland summary under the Markdown headings that it lists.

// Each test file uses its own part of this.
#![allow(dead_code)]

mod answers;
mod checks;
mod http;
mod kind;
mod server;

use std::collections::{HashMap, VecDeque};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use kind::Kind;

/// The only key that the hosted kinds accept.
pub const KEY: &str = "sk-mock-7Qw3/Zr8Lp2Vx9Tn4Kb6";

/// What a request that passes the checks is answered with.
#[derive(Clone, Debug)]
pub enum Reply {
    /// A bland summary under the headings that the request lists.
    Summary,
    Text(String),
    /// Text that ends because the output allowance is spent.
    CutOff(String),
    /// The provider's way of declining.
    Declined,
    /// The text a word at a time, with this pause before each.
    Trickle(String, Duration),
    /// So many pieces of thinking, with this pause before each, and then the text.
    Thinks(usize, Duration, String),
    /// Keep-alives and nothing else, until the client hangs up.
    Stall,
    /// Not even a status line, until the client hangs up.
    Silence,
    /// The text, and then the body's regular end with no stop reason.
    EndsEarly(String),
    /// The text, and then the connection drops.
    Drops(String),
    /// 200 and the text, and then an error event with this status's meaning.
    FailsAfter(String, u16),
    /// This status, with the provider's error body and these headers.
    Status(u16, Vec<(String, String)>),
    /// Exactly this status, content type and body.
    Raw(u16, &'static str, String),
    /// This status and content type, and these bytes over and over.
    Endless(u16, &'static str, String),
    After(Duration, Box<Reply>),
}

impl Reply {
    pub fn text(text: &str) -> Reply {
        Reply::Text(text.into())
    }

    pub fn status(status: u16) -> Reply {
        Reply::Status(status, vec![])
    }

    pub fn status_with(status: u16, header: &str, value: &str) -> Reply {
        Reply::Status(status, vec![(header.into(), value.into())])
    }

    pub fn redirect(location: &str) -> Reply {
        Reply::status_with(307, "location", location)
    }

    pub fn after(self, delay: Duration) -> Reply {
        Reply::After(delay, Box::new(self))
    }
}

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// All of the prompt's text, the system prompt first.
    pub text: String,
    /// The prompt's size as the mock bills it: o200k tokens, and a few for each message.
    pub tokens: u64,
    /// The status with which the checks refused it, if they did.
    pub refused: Option<u16>,
    pub arrived: Instant,
}

type Responder = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

struct State {
    kind: Kind,
    window: u64,
    loaded: bool,
    probe_reply: Option<Reply>,
    script: VecDeque<Reply>,
    responder: Responder,
    requests: Vec<Request>,
    connections: usize,
    hang_ups: usize,
    stopped: bool,
}

/// A running mock. Dropping it stops it.
pub struct MockProvider {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl MockProvider {
    /// Starts with a window of 128,000 tokens.
    pub fn start(kind: Kind) -> MockProvider {
        // Loading the tokenizer in the first request could outlast a probe's patience.
        checks::count("a");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            kind,
            window: 128_000,
            loaded: true,
            probe_reply: None,
            script: VecDeque::new(),
            responder: Arc::new(|_| Reply::Summary),
            requests: vec![],
            connections: 0,
            hang_ups: 0,
            stopped: false,
        }));
        let mock = MockProvider { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || server::listen(listener, state));
        mock
    }

    /// Sets the real window, which a local server also reports to a probe.
    pub fn with_window(self, tokens: u64) -> MockProvider {
        self.state().window = tokens;
        self
    }

    /// Makes a local server report that no model is loaded.
    pub fn unloaded(self) -> MockProvider {
        self.state().loaded = false;
        self
    }

    /// Answers every probe like this.
    pub fn with_probe_reply(self, reply: Reply) -> MockProvider {
        self.state().probe_reply = Some(reply);
        self
    }

    /// Queues replies, one for each request that passes the checks.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state().script.extend(replies);
    }

    /// Decides the replies once the script is used up.
    pub fn respond_with(&self, responder: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state().responder = Arc::new(responder);
    }

    /// `http://127.0.0.1:port`.
    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `provider/id`.
    pub fn model(&self) -> String {
        let kind = self.state().kind;
        format!("{}/{}", kind.provider(), kind.model_id())
    }

    /// This provider's entry in the config.
    pub fn config(&self) -> Value {
        let kind = self.state().kind;
        let mut config = json!({"baseUrl": self.origin() + kind.base_path(), "api": kind.api().name()});
        if kind.is_hosted() {
            config["apiKey"] = KEY.into();
        }
        config
    }

    /// A value for `models.providers` that names only this provider.
    pub fn providers(&self) -> Value {
        let provider = self.state().kind.provider();
        json!({provider: self.config()})
    }

    /// Sends a body as a host would, with the right path and key, and returns the status and the body.
    pub fn send(&self, body: &Value) -> (u16, String) {
        self.post(body, false)
    }

    /// As [`Self::send`], to the path for a stream if `streaming`. Only Gemini has one of its own.
    pub fn post(&self, body: &Value, streaming: bool) -> (u16, String) {
        let kind = self.state().kind;
        http::post(self.address, &kind.completion_path(streaming), &kind.required_headers(), body)
    }

    /// The requests for a completion so far, refused ones too.
    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.iter().filter(|request| request.method == "POST").cloned().collect()
    }

    pub fn probes(&self) -> Vec<Request> {
        self.state().requests.iter().filter(|request| request.method == "GET").cloned().collect()
    }

    pub fn connections(&self) -> usize {
        self.state().connections
    }

    /// How many clients left before their reply had ended.
    pub fn hang_ups(&self) -> usize {
        self.state().hang_ups
    }

    /// Blocks until the condition holds, and panics if it never does.
    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn(&MockProvider) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !condition(self) {
            assert!(Instant::now() < deadline, "the mock waited in vain, after {} requests", self.requests().len());
            thread::sleep(Duration::from_millis(5));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for MockProvider {
    fn drop(&mut self) {
        self.state().stopped = true;
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}
