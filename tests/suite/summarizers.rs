//! Summaries over HTTP and loaded windows, from the real binary to the strict mocks.

use serde_json::{Value, json};

use crate::mock_provider::{KEY, Kind, MockProvider, Reply};
use crate::support::{Folder, Server};
use crate::transcript::Player;

/// A session of 5,600 tokens, due for compaction, whose summariser is the mock. The config may state its window.
fn summarized_by(mock: &MockProvider, stated_window: Option<u64>) -> Player {
    let (model, mut providers) = (mock.model(), mock.providers());
    let (provider, id) = model.split_once('/').unwrap();
    providers[provider]["models"] = json!([{"id": id, "contextWindow": stated_window}]);
    let mut player = Player::new().set("providers", providers).set("model", model);
    player.play(
        "config {models: {providers: '{{providers}}'}, agents: {defaults: {compaction: {model: '{{model}}', threshold: 5000}}}}
        with {sessionId: 's'}
        > session.open {format: 'openai-chat', model: 'acme/chat', contextWindow: 8000}
        include overfull",
    );
    player
}

fn assert_all_was_read(mock: &MockProvider) {
    let accepted = mock.requests().into_iter().filter(|request| request.refused.is_none());
    let read: String = accepted.map(|request| request.text).collect();
    assert!((1..=11).all(|turn| read.contains(&format!("ends answer {turn}."))), "{} missed a turn", mock.model());
}

#[test]
fn each_provider_reads_everything_in_chunks_that_fit_its_window() {
    for kind in Kind::ALL {
        let mock = MockProvider::start(kind).with_window(4096);
        // A local server is asked for its window, which beats the config's.
        summarized_by(&mock, Some(if kind.is_hosted() { 4096 } else { 131_072 })).play(
            "> context.assemble
            < {events: [{summarySource: 'model', summarizerUsage: {inputTokens: {$above: 4500}}}], warnings: []}",
        );
        assert!(mock.requests().iter().all(|request| request.refused.is_none() && request.tokens <= 4096), "{kind:?}");
        assert_all_was_read(&mock);
    }
}

const FORMATS: [(Kind, &str); 5] = [
    (Kind::OpenAiChat, "openai-chat"),
    (Kind::OpenAiResponses, "openai-responses"),
    (Kind::Anthropic, "anthropic"),
    (Kind::Gemini, "gemini"),
    (Kind::Ollama, "ollama"),
];

/// Has a conversation of ten turns with the mock's model, in which each prompt is assembled before its reply comes.
fn converse(server: &mut Server, mock: &MockProvider, format: &str) {
    let message = |role: &str, text: String| match format {
        "gemini" => json!({"role": role.replace("assistant", "model"), "parts": [{"text": text}]}),
        _ => json!({"role": role, "content": text}),
    };
    let setup = json!({"sessionId": "s", "format": format, "model": mock.model(), "contextWindow": 32000, "system": "Be brief."});
    server.call("session.open", setup);
    for turn in 1..=10 {
        server.call(
            "session.append",
            json!({"sessionId": "s", "messages": [message("user", format!("Request {turn}"))]}),
        );
        server.call("context.assemble", json!({"sessionId": "s"}));
        let answer = message("assistant", format!("{}and so ends answer {turn}.", "word ".repeat(400)));
        server.call("session.append", json!({"sessionId": "s", "messages": [answer]}));
    }
}

fn compact_params() -> Value {
    json!({"sessionId": "s", "keepRecentTokens": 500})
}

#[test]
fn the_sessions_own_endpoint_is_asked_on_its_cached_prompt_only_in_the_sessions_format() {
    let mismatch = [(Kind::Anthropic, "openai-chat", false)];
    for (kind, format, is_cached) in FORMATS.map(|(kind, format)| (kind, format, true)).into_iter().chain(mismatch) {
        let mock = MockProvider::start(kind);
        let folder = Folder::new(&json!({"models": {"providers": mock.providers()}}));
        let mut server = Server::in_folder(&folder);
        converse(&mut server, &mock, format);
        assert_eq!(server.call("compact", compact_params())["summarySource"], "model", "{kind:?}");
        let [request] = &mock.requests()[..] else { panic!("{kind:?} was not asked exactly once") };
        assert_eq!(request.text.starts_with("Be brief.\nRequest 1\n"), is_cached, "{kind:?}");
        assert_eq!(request.text.contains("<transcript>"), !is_cached, "{kind:?}");
    }
}

#[test]
fn a_host_posts_our_body_and_we_read_the_response_whole_or_streamed() {
    for ((kind, format), streams) in FORMATS.into_iter().flat_map(|pair| [(pair, true), (pair, false)]) {
        let mock = MockProvider::start(kind);
        let mut server = Server::new();
        server.call("initialize", json!({"capabilities": {"summarizerSend": true}}));
        converse(&mut server, &mock, format);
        // The model answers the cached turn with something else, so that the transcript is sent too.
        mock.script([Reply::text("Let me look at the files first.")]);
        let compaction = server.send("compact", compact_params());
        let receipt = loop {
            let mut message = server.receive();
            if message["method"] == "summarizer.send" {
                let request = &mut message["params"]["request"];
                if kind != Kind::Gemini {
                    request["stream"] = streams.into();
                }
                let (status, body) = mock.post(request, streams);
                let result = json!({"status": status, "body": body});
                server.send_line(&json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string());
            } else if message["id"] == compaction {
                break message;
            }
        };
        let case = format!("{kind:?}, streaming {streams}: {receipt}");
        assert!(receipt["result"]["summary"].as_str().is_some_and(|text| text.contains("The work went on")), "{case}");
        let billed: Vec<u64> = mock.requests().iter().map(|request| request.tokens).collect();
        assert_eq!(billed.len(), 2, "{case}");
        assert_eq!(receipt["result"]["summarizerUsage"]["inputTokens"], billed.iter().sum::<u64>(), "{case}");
    }
}

#[test]
fn signed_reasoning_that_a_setting_of_the_host_brought_about_is_not_sent_back() {
    let mock = MockProvider::start(Kind::Anthropic);
    Player::new().set("providers", mock.providers()).set("model", mock.model()).play(
        "config {models: {providers: '{{providers}}'}}
        with {sessionId: 's', nowMs: 0}
        > session.open {format: 'anthropic', model: '{{model}}'}
        > session.append {messages: [{role: 'user', content: 'Read every file'}]}
        repeat 6
        > context.assemble
        include claude-call
        end
        > compact {keepRecentTokens: 0}
        < {summarySource: 'model'}",
    );
    assert!(mock.requests().iter().all(|request| !request.body.to_string().contains("sealed-")));
}

#[test]
fn an_overflow_is_retried_smaller_and_never_unchanged() {
    for kind in [Kind::OpenAiChat, Kind::OpenAiResponses, Kind::Anthropic, Kind::Gemini] {
        let mock = MockProvider::start(kind).with_window(4096);
        summarized_by(&mock, None).play("> compact\n< {summarySource: 'model'}");
        let requests = mock.requests();
        assert_eq!(requests[0].refused, Some(400), "{kind:?}");
        assert!(requests[1..].iter().all(|request| request.tokens < requests[0].tokens), "{kind:?}");
        assert_all_was_read(&mock);
    }
}

#[test]
fn a_summary_of_a_silently_cut_prompt_is_not_kept_and_teaches_no_limit() {
    let mock = MockProvider::start(Kind::Ollama);
    let answer = json!({"message": {"content": "Only the end."}, "done": true, "done_reason": "stop", "prompt_eval_count": 2048});
    mock.script([Reply::Raw(200, "application/x-ndjson", format!("{answer}\n"))]);
    summarized_by(&mock, None).play(
        "> session.open {settings: {compaction: {mode: 'default'}}}
        > compact
        < {summarySource: 'model', summary: {$lacks: 'Only the end'}}
        > session.open {model: '{{model}}'}
        > status
        < {windowSource: 'server'}",
    );
    assert!(mock.requests()[1..].iter().all(|request| request.tokens < 2048));
}

#[test]
fn a_failure_names_its_cause_and_its_summariser_and_never_the_key() {
    let at_once = |status| Reply::status_with(status, "retry-after", "0");
    for (reply, cause) in [
        (Reply::status(401), "authentication"),
        (at_once(429), "rateLimit"),
        (at_once(408), "noProgress"),
        (at_once(504), "noProgress"),
        (at_once(500), "provider"),
        (Reply::Declined, "audit"),
        (Reply::CutOff("## Goal\nShip the".into()), "audit"),
    ] {
        let mock = MockProvider::start(Kind::Anthropic);
        mock.respond_with(move |_| reply.clone());
        summarized_by(&mock, None).set("cause", cause).set("key", KEY).play(
            "> compact
            < error {data: {cause: '{{cause}}', summarizer: '{{model}}'}, $lacks: '{{key}}'}
            > status
            < {compactions: 0, lastFailure: {cause: '{{cause}}'}}",
        );
    }
}

#[test]
fn a_stream_that_is_cut_commits_nothing() {
    let mock = MockProvider::start(Kind::OpenAiChat);
    mock.respond_with(|_| Reply::EndsEarly("The user asked for thirteen reviews, and".into()));
    summarized_by(&mock, None).play(
        "> session.open {settings: {compaction: {mode: 'default'}}}
        > context.assemble
        < {events: [], messages: {$length: 27}, warnings: ['...failed...', '...']}",
    );
}

#[test]
fn keep_alives_are_no_progress() {
    let mock = MockProvider::start(Kind::Anthropic);
    mock.respond_with(|_| Reply::Stall);
    summarized_by(&mock, None).play(
        "> session.open {settings: {compaction: {timeoutSeconds: 0.5}}}
        > context.assemble
        < {events: [{reason: 'timeout', summarySource: 'deterministic'}]}
        < session.event {type: 'compactionFailed', text: '...without output...'}",
    );
}

#[test]
fn a_cancel_hangs_up_on_the_provider() {
    let mock = MockProvider::start(Kind::Anthropic);
    mock.script([Reply::Stall]);
    let mut player = summarized_by(&mock, None);
    player.play("start job compact");
    mock.wait_until(|mock| mock.requests().len() == 1);
    player.play("notify $/cancelRequest {id: '{{job}}'}\nawait job\n< error {code: -32800}");
    mock.wait_until(|mock| mock.hang_ups() == 1);
}

#[test]
fn the_configs_model_comes_first_then_the_host_then_the_sessions_model() {
    let mock = MockProvider::start(Kind::Anthropic);
    summarized_by(&mock, None).play(
        "include host
        > status
        < {summarizer: '{{model}}'}
        config {models: {providers: '{{providers}}'}}
        > status
        < {summarizer: 'digest'}
        > session.open {model: '{{model}}'}
        > status
        < {summarizer: '{{model}}'}
        include host
        > status
        < {summarizer: 'client'}",
    );
}

#[test]
fn a_local_summariser_does_not_work_ahead_unless_asked() {
    let mock = MockProvider::start(Kind::Ollama);
    let mut player = summarized_by(&mock, None);
    player.play(
        "> session.rewind {to: 20}
        > context.assemble
        sleep 200
        > status
        < {compacting: false, percent: {$above: 53}}",
    );
    assert!(mock.requests().is_empty());
    player.play(
        "> session.open {settings: {compaction: {ahead: true}}}
        > context.assemble
        < session.event {type: 'draftReady'}",
    );
}

#[test]
fn the_loaded_window_beats_the_advertised_one_and_is_not_asked_for_at_each_turn() {
    for kind in Kind::LOCAL {
        let mock = MockProvider::start(kind).with_window(4096);
        Player::new().set("providers", mock.providers()).set("model", mock.model()).play(
            "config {models: {providers: '{{providers}}'}}
            with {sessionId: 's'}
            > session.open {format: 'openai-chat', model: '{{model}}', contextWindow: 131072}
            repeat 5
            include turn
            > context.assemble
            < {budget: {window: 4096}}
            end
            > status
            < {windowSource: 'server'}",
        );
        assert!((1..5).contains(&mock.probes().len()), "{kind:?}");
    }
}

#[test]
fn a_server_with_no_model_loaded_leaves_the_stated_window() {
    let mock = MockProvider::start(Kind::Ollama).unloaded();
    Player::new().set("providers", mock.providers()).set("model", mock.model()).play(
        "config {models: {providers: '{{providers}}'}}
        > session.open {sessionId: 's', format: 'ollama', model: '{{model}}', contextWindow: 8192}
        > status {sessionId: 's'}
        < {budget: {window: 8192}, windowSource: 'host'}",
    );
}

/// The connections that compacting makes under a config, with vendors' keys at hand. A proxy of ours takes them all.
fn connections(config: &Value, models: &[&str], summarizer: &str) -> usize {
    let (proxy, folder) = (MockProvider::start(Kind::OpenAiChat), Folder::new(config));
    let mut command = folder.command();
    command.args(["--log-level", "error", "serve"]).env("ALL_PROXY", proxy.origin());
    command.envs(["OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"].map(|vendor| (format!("{vendor}_API_KEY"), KEY)));
    Player::of(Server::from_command(&folder, &mut command)).set("models", models).set("summarizer", summarizer).play(
        "repeat '{{models}}'
        let model '{{i}}'
        with {sessionId: '{{model}}'}
        > session.open {format: 'openai-chat', model: '{{model}}', contextWindow: 8000, memoryDir: 'memory'}
        include overfull
        > status
        < {summarizer: '{{summarizer}}'}
        > context.assemble
        > compact {summarizer: '{{model}}'}
        < error {data: {kind: 'summarizerFailed'}}
        > session.open {settings: {compaction: {model: '{{model}}', fallback: 'always'}}}
        include ten-turns
        > context.assemble {tokenBudget: 3000}
        < {events: [{summarySource: 'deterministic'}]}
        end",
    );
    proxy.connections()
}

#[test]
fn with_no_config_and_vendors_keys_in_the_environment_no_connection_is_opened() {
    let vendors =
        ["openai/gpt-4o", "anthropic/claude-haiku-4-5", "google/gemini-2.5-flash", "openrouter/openai/gpt-4o"];
    assert_eq!(connections(&json!({}), &vendors, "digest"), 0);

    let named = json!({"models": {"providers": {"acme": {"baseUrl": "http://provider.invalid/v1"}}}});
    assert!(connections(&named, &["acme/chat"], "acme/chat") > 0, "the proxy would not have seen a connection");
}
