//! Reads response bodies, never past a limit.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use serde::de::IgnoredAny;
use sse_stream::SseByteStream;

const MIB: usize = 1024 * 1024;

/// A stream spends some 300 bytes on each token, so this is room for the longest output of any model.
const MOST_RESPONSE_BYTES: usize = 64 * MIB;

/// The limit on one event, one line, or a body that is not streamed.
pub const MOST_EVENT_BYTES: usize = 4 * MIB;

pub const MOST_ERROR_BYTES: usize = MIB / 4;

/// Reads the body up to `limit` bytes. If the connection breaks, it returns what has come.
pub async fn start_of(mut response: Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit {
        let Ok(Some(chunk)) = response.chunk().await else { break };
        body.extend_from_slice(&chunk);
    }
    body.truncate(limit);
    body
}

/// The JSON texts of an answer: its server-sent events, its lines, or the one body of a server that did not stream.
/// Passing a limit is an error of the kind `FileTooLarge`.
pub fn events(response: Response, line_delimited: bool) -> BoxStream<'static, io::Result<String>> {
    let content_type = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
    let is_one_body = content_type.is_some_and(|value| value.starts_with(b"application/json"));

    let since_last_event = Arc::new(AtomicUsize::new(0));
    let (pending, mut total) = (since_last_event.clone(), 0);
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        total += chunk.len();
        if total > MOST_RESPONSE_BYTES {
            Err(too_large("its answer", MOST_RESPONSE_BYTES))
        } else if pending.fetch_add(chunk.len(), Relaxed) > MOST_EVENT_BYTES {
            Err(too_large("one event of its answer", MOST_EVENT_BYTES))
        } else {
            Ok(Vec::from(chunk))
        }
    });

    let events = if line_delimited {
        lines(chunks.boxed())
    } else if is_one_body {
        stream::once(chunks.try_concat()).map(|body| text(body?)).boxed()
    } else {
        server_sent(chunks.boxed())
    };
    events.inspect(move |_| since_last_event.store(0, Relaxed)).boxed()
}

/// As [`events`], for a body that the host has read to its end. It comes without its content type.
pub fn events_of_text(body: String) -> BoxStream<'static, io::Result<String>> {
    if serde_json::from_str::<IgnoredAny>(&body).is_ok() {
        return stream::iter([Ok(body)]).boxed();
    }
    let has_server_sent_events = body.lines().any(|line| line.starts_with("data:"));
    // The blank line ends a last event whose own line breaks the host has trimmed.
    let chunks = stream::iter([Ok((body + "\n\n").into_bytes())]).boxed();
    if has_server_sent_events { server_sent(chunks) } else { lines(chunks) }
}

fn server_sent(chunks: BoxStream<'static, io::Result<Vec<u8>>>) -> BoxStream<'static, io::Result<String>> {
    let blocks = SseByteStream::new(chunks.map_ok(io::Cursor::new));
    blocks.map_err(from_sse).try_filter_map(async |block| Ok(block.data)).boxed()
}

fn lines(chunks: BoxStream<'static, io::Result<Vec<u8>>>) -> BoxStream<'static, io::Result<String>> {
    let mut unfinished = Vec::new();
    let with_last_newline = chunks.chain(stream::iter([Ok(vec![b'\n'])]));
    let lines_per_chunk = with_last_newline.map_ok(move |chunk| {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                lines.push(text(std::mem::take(&mut unfinished)));
            }
        }
        stream::iter(lines)
    });
    lines_per_chunk.try_flatten().boxed()
}

fn text(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes).map_err(io::Error::other)
}

fn too_large(what: &str, limit: usize) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("{what} is larger than {} MiB", limit / MIB))
}

fn from_sse(error: sse_stream::Error) -> io::Error {
    match error {
        sse_stream::Error::Body(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

/// The innermost cause, which is the one that a person can act on: "Connection refused".
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
