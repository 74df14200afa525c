//! Takes connections, checks their requests, and plays the replies.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use super::answers::{self, Answer, Ending};
use super::{Kind, Reply, Request, State, checks, http};

const JSON: &str = "application/json";

pub fn listen(listener: TcpListener, state: Arc<Mutex<State>>) {
    for stream in listener.incoming().flatten() {
        if state.lock().unwrap().stopped {
            return;
        }
        state.lock().unwrap().connections += 1;
        let state = state.clone();
        thread::spawn(move || {
            if serve(stream, &state).is_err() {
                state.lock().unwrap().hang_ups += 1;
            }
        });
    }
}

fn serve(stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let http::Message { first_line, headers, body } = http::read(&stream)?;
    let arrived = Instant::now();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let (text, tokens) = checks::measure(&body);
    let (method, path) = (first_line[0].clone(), first_line[1].clone());
    let mut request = Request { method, path, headers, body, text, tokens, refused: None, arrived };

    let mut state = state.lock().unwrap();
    let (kind, window, responder) = (state.kind, state.window, state.responder.clone());
    let reply = if request.method == "GET" {
        let page = answers::probe_page(kind, &request.path, state.loaded.then_some(window));
        let usual = page.map_or(Reply::status(404), |page| Reply::Raw(200, JSON, page.to_string()));
        Some(state.probe_reply.clone().unwrap_or(usual))
    } else if let Some((status, body)) = checks::refusal(kind, window, &request) {
        request.refused = Some(status);
        Some(Reply::Raw(status, JSON, body.to_string()))
    } else {
        state.script.pop_front()
    };
    state.requests.push(request.clone());
    drop(state);

    let answer = Answer {
        api: kind.api(),
        input_tokens: tokens.min(checks::window_of(&request.body, window)),
        streams_usage: request.body["stream_options"]["include_usage"] == true,
    };
    let reply = reply.unwrap_or_else(|| responder(&request));
    Exchange { stream, kind, request, answer }.play(reply)
}

struct Exchange {
    stream: TcpStream,
    kind: Kind,
    request: Request,
    answer: Answer,
}

impl Exchange {
    fn play(&self, reply: Reply) -> io::Result<()> {
        let (stream, answer) = (&self.stream, &self.answer);
        match reply {
            Reply::Summary => self.whole(&answers::bland_summary(&self.request), Ending::Finished),
            Reply::Text(text) => self.whole(&text, Ending::Finished),
            Reply::CutOff(text) => self.whole(&text, Ending::CutOff),
            Reply::Declined => self.whole("", Ending::Declined),
            Reply::Trickle(text, pause) => {
                self.begin("")?;
                self.paced(text.split_inclusive(' ').map(|word| answer.text(word)), pause)?;
                self.end(&answer.closing(Ending::Finished, checks::count(&text)))
            }
            Reply::Thinks(pieces, pause, text) => {
                self.begin("")?;
                self.paced((0..pieces).map(|_| answer.thinking()), pause)?;
                self.end(&(answer.text(&text) + &answer.closing(Ending::Finished, checks::count(&text))))
            }
            Reply::Stall => {
                self.begin("")?;
                self.paced(std::iter::repeat(answer.keep_alive()), Duration::from_millis(20))
            }
            Reply::Silence => (&mut &self.stream).read_exact(&mut [0]),
            Reply::EndsEarly(text) => self.begin(&text).and_then(|()| self.end("")),
            Reply::Drops(text) => self.begin(&text),
            Reply::FailsAfter(text, status) => {
                self.begin(&text)?;
                self.end(&answer.failure(self.error(status)))
            }
            Reply::Status(status, headers) => {
                http::respond(stream, status, JSON, &headers, &self.error(status).to_string())
            }
            Reply::Raw(status, content_type, body) => http::respond(stream, status, content_type, &[], &body),
            Reply::Endless(status, content_type, piece) => {
                http::begin_chunks(stream, status, content_type)?;
                self.paced(std::iter::repeat(piece), Duration::ZERO)
            }
            Reply::After(delay, reply) => {
                sleep(delay);
                self.play(*reply)
            }
        }
    }

    fn error(&self, status: u16) -> serde_json::Value {
        let message = match status {
            401 => "Incorrect API key",
            408 | 504 => "The request timed out",
            429 => "Rate limit reached",
            500.. => "Overloaded",
            _ => "The request was not accepted",
        };
        checks::error(self.kind, status, message)
    }

    /// An answer without pauses, streamed if the request asks for that.
    fn whole(&self, text: &str, ending: Ending) -> io::Result<()> {
        let asked = self.request.body["stream"].as_bool();
        if asked.unwrap_or(self.kind == Kind::Ollama || self.request.path.ends_with("alt=sse")) {
            self.begin(text)?;
            self.end(&self.answer.closing(ending, checks::count(text)))
        } else {
            let body = self.answer.whole(text, ending, checks::count(text));
            http::respond(&self.stream, 200, JSON, &[], &body.to_string())
        }
    }

    fn begin(&self, text: &str) -> io::Result<()> {
        http::begin_chunks(&self.stream, 200, self.answer.content_type())?;
        http::send_chunks(&self.stream, &self.answer.opening())?;
        self.paced(text.split_inclusive('\n').map(|line| self.answer.text(line)), Duration::ZERO)
    }

    fn paced(&self, mut events: impl Iterator<Item = String>, pause: Duration) -> io::Result<()> {
        events.try_for_each(|event| {
            sleep(pause);
            http::send_chunks(&self.stream, &event)
        })
    }

    /// A client may rightly leave as soon as it has the last event.
    fn end(&self, last_events: &str) -> io::Result<()> {
        http::send_chunks(&self.stream, last_events)?;
        let _ = http::end_chunks(&self.stream);
        Ok(())
    }
}
