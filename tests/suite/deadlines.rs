//! A summariser's deadlines, on a paused clock, so that no figure depends on how busy the machine is.

use std::sync::Arc;
use std::time::Duration;

use compactd::testing::{CallError, Completion, Config, Engine, Host, ModelClient, Prompt, SessionEvent};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::Folder;

/// A host whose model writes so many pieces, with a pause before each.
#[derive(Clone, Copy)]
struct Trickle {
    pieces: u32,
    pause_seconds: u64,
}

impl Host for Trickle {
    fn summarizer(&self, _: &str, _: Option<&str>) -> Option<Box<dyn ModelClient>> {
        Some(Box::new(*self))
    }

    fn notify(&self, _: SessionEvent) {}
}

impl ModelClient for Trickle {
    fn complete<'a>(
        &'a self,
        _: &'a Prompt,
        progress: &'a (dyn Fn() + Send + Sync),
    ) -> BoxFuture<'a, Result<Completion, CallError>> {
        Box::pin(async move {
            for _ in 0..self.pieces {
                sleep(Duration::from_secs(self.pause_seconds)).await;
                progress();
            }
            Ok(Completion { text: "The user asked for a long answer.".into(), ..Completion::default() })
        })
    }
}

fn params<T: DeserializeOwned>(mut params: Value) -> T {
    params["sessionId"] = "s".into();
    serde_json::from_str(&params.to_string()).unwrap()
}

/// How many seconds an automatic compaction takes with a timeout of 10, and whether it timed out.
async fn compaction(host: Trickle, deadline_ms: Option<u64>) -> (u64, bool) {
    let folder = Folder::new(&json!({}));
    let config = Config::parse("{store: {durability: 'process'}}").unwrap();
    let engine = Engine::new(folder.path("store.db"), config, Arc::new(host));
    let settings = json!({"compaction": {"timeoutSeconds": 10, "mode": "default", "threshold": 2000}});
    engine
        .open(params(json!({"format": "openai-chat", "model": "openai/gpt-4o", "settings": settings})))
        .await
        .unwrap();
    let messages = json!([{"role": "user", "content": "Talk"}, {"role": "assistant", "content": "word ".repeat(3000)}]);
    engine.append(params(json!({"messages": messages}))).await.unwrap();

    let start = Instant::now();
    let prompt = engine.assemble(params(json!({"deadlineMs": deadline_ms}))).await.unwrap();
    let seconds = start.elapsed().as_secs();
    engine.stop().await;
    (seconds, prompt.events[0].reason.as_deref() == Some("timeout"))
}

#[tokio::test(start_paused = true)]
async fn silence_times_out() {
    assert_eq!(compaction(Trickle { pieces: 1, pause_seconds: 11 }, None).await, (10, true));
}

#[tokio::test(start_paused = true)]
async fn progress_renews_the_timeout() {
    assert_eq!(compaction(Trickle { pieces: 11, pause_seconds: 9 }, None).await, (99, false));
}

#[tokio::test(start_paused = true)]
async fn progress_ends_at_ten_times_the_timeout() {
    assert_eq!(compaction(Trickle { pieces: 12, pause_seconds: 9 }, None).await, (100, true));
}

#[tokio::test(start_paused = true)]
async fn progress_does_not_renew_the_hosts_deadline() {
    assert_eq!(compaction(Trickle { pieces: 11, pause_seconds: 9 }, Some(25_000)).await, (25, true));
}
