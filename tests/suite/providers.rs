//! Summariser calls and window probes, against the strict mocks.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use compactd::testing::{
    CallError, Completion, Endpoint, ErrorClass, ModelClient, ModelName, Prompt, ProviderConfig, Purpose,
};
use serde_json::{Value, json};

use crate::mock_provider::{KEY, Kind, MockProvider, Reply};

const MOMENT: Duration = Duration::from_millis(1);

fn endpoint(model: &str, config: Value) -> Result<Endpoint, String> {
    Endpoint::new(&ModelName::parse(model).unwrap(), &serde_json::from_value(config).unwrap())
}

fn endpoint_of(mock: &MockProvider) -> Endpoint {
    endpoint(&mock.model(), mock.config()).unwrap()
}

fn prompt(text: &str) -> Prompt {
    let system = "Use these headings:\n## Goal\n## Next".into();
    Prompt { purpose: Purpose::Summary, system, text: text.into(), max_tokens: 100, window: 2000, conversation: None }
}

fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

fn call(endpoint: &Endpoint) -> Result<Completion, CallError> {
    run(endpoint.complete(&prompt("Hello"), &|| {}))
}

/// The outcome of one call to a mock with this script, and how many requests it took.
fn outcome(kind: Kind, script: impl IntoIterator<Item = Reply>) -> (Result<Completion, CallError>, usize) {
    let mock = MockProvider::start(kind);
    mock.script(script);
    (call(&endpoint_of(&mock)), mock.requests().len())
}

#[track_caller]
fn assert_fails(kind: Kind, reply: Reply, class: ErrorClass, requests: usize) -> CallError {
    let (result, sent) = outcome(kind, vec![reply; 5]);
    let error = result.unwrap_err();
    assert_eq!((error.diagnosis.class, sent), (class, requests), "{kind:?}: {error}");
    assert!(error.message.starts_with(kind.provider()), "{error}");
    error
}

#[test]
fn every_provider_accepts_the_request_and_its_answer_is_read_whole() {
    let text = "## Goal\nÜber 日本語 🧹\n\ndata: [DONE]\n";
    for kind in Kind::ALL {
        let mock = MockProvider::start(kind);
        mock.script([Reply::text(text)]);
        let completion = call(&endpoint_of(&mock)).unwrap();
        let request = &mock.requests()[0];
        assert_eq!(request.text, "Use these headings:\n## Goal\n## Next\nHello\n");
        assert_eq!((completion.text.as_str(), completion.cut_off, completion.refused), (text, false, false));
        assert_eq!(completion.input_tokens, Some(request.tokens), "{kind:?}");
        assert!(completion.output_tokens > Some(5), "{kind:?}");
    }
}

#[test]
fn requests_carry_the_settings_that_keep_a_conversation_whole_and_private() {
    for (kind, pointer, value) in [
        (Kind::OpenAiResponses, "/store", json!(false)),
        (Kind::OpenAiChat, "/max_completion_tokens", json!(100)),
        (Kind::LmStudio, "/max_tokens", json!(100)),
        (Kind::Gemini, "/generationConfig", json!({"maxOutputTokens": 100})),
        (Kind::Ollama, "/options", json!({"num_ctx": 2000, "num_predict": 100})),
        (Kind::Ollama, "/shift", json!(false)),
    ] {
        let mock = MockProvider::start(kind);
        assert!(call(&endpoint_of(&mock)).unwrap().text.starts_with("## Goal\n"));
        assert_eq!(mock.requests()[0].body.pointer(pointer), Some(&value), "{kind:?}");
    }
}

#[test]
fn an_answer_that_is_cut_off_or_declined_says_so() {
    for kind in Kind::ALL {
        assert!(outcome(kind, [Reply::CutOff("The user".into())]).0.unwrap().cut_off, "{kind:?}");
        assert!(kind == Kind::Ollama || outcome(kind, [Reply::Declined]).0.unwrap().refused, "{kind:?}");
    }
    // As llama.cpp does: "completed", although the allowance is spent.
    assert!(outcome(Kind::OpenAiResponses, [Reply::text(&"word ".repeat(99))]).0.unwrap().cut_off);
    let blocked =
        Reply::Raw(200, "text/event-stream", "data: {\"promptFeedback\":{\"blockReason\":\"OTHER\"}}\n\n".into());
    assert!(outcome(Kind::Gemini, [blocked]).0.unwrap().refused);
}

#[test]
fn an_overflow_is_never_silent_and_never_retried() {
    for kind in Kind::ALL {
        let mock = MockProvider::start(kind).with_window(1000);
        let error = run(endpoint_of(&mock).complete(&prompt(&"word ".repeat(1500)), &|| {})).unwrap_err();
        let states_limit = !matches!(kind, Kind::OpenAiResponses | Kind::Ollama);
        assert_eq!(
            (error.diagnosis.class, error.diagnosis.limit),
            (ErrorClass::Overflow, states_limit.then_some(1000))
        );
        assert_eq!(mock.requests().len(), 1);
    }
}

#[test]
fn thinking_is_progress_but_not_text() {
    for kind in Kind::ALL {
        let mock = MockProvider::start(kind);
        mock.script([Reply::Thinks(3, MOMENT, "Done".into()), Reply::Trickle("a b c d".into(), MOMENT)]);
        for expected in ["Done", "a b c d"] {
            let signs = AtomicUsize::new(0);
            let completion = run(endpoint_of(&mock).complete(&prompt("Hello"), &|| _ = signs.fetch_add(1, Relaxed)));
            assert_eq!((completion.unwrap().text.as_str(), signs.into_inner()), (expected, 4), "{kind:?}");
        }
    }
}

#[test]
fn keep_alives_are_no_progress_and_dropping_the_call_hangs_up() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for kind in Kind::ALL {
        let mock = MockProvider::start(kind);
        mock.script([Reply::Stall]);
        let endpoint = endpoint_of(&mock);
        let task = runtime.spawn(async move { endpoint.complete(&prompt("Hello"), &|| panic!("progress")).await });
        mock.wait_until(|mock| !mock.requests().is_empty());
        std::thread::sleep(Duration::from_millis(70));
        task.abort();
        assert!(runtime.block_on(task).unwrap_err().is_cancelled(), "{kind:?}");
        mock.wait_until(|mock| mock.hang_ups() == 1);
    }
}

#[test]
fn an_answer_that_breaks_off_fails_and_is_not_paid_for_twice() {
    for kind in Kind::ALL {
        let begun = || "The user".to_owned();
        for reply in [Reply::EndsEarly(begun()), Reply::Drops(begun()), Reply::FailsAfter(begun(), 529)] {
            assert_fails(kind, reply, ErrorClass::Unavailable, 1);
        }
    }
}

#[test]
fn passing_failures_are_retried_twice_at_most() {
    let busy = |status| Reply::status_with(status, "retry-after-ms", "1");
    let (result, requests) = outcome(Kind::Anthropic, [Reply::FailsAfter(String::new(), 529), busy(429)]);
    assert_eq!((result.is_ok(), requests), (true, 3));
    assert_fails(Kind::OpenAiChat, busy(429), ErrorClass::RateLimit, 3);
    assert_fails(Kind::Gemini, busy(503), ErrorClass::Unavailable, 3);
}

#[test]
fn retry_after_is_honoured_up_to_a_minute() {
    let mock = MockProvider::start(Kind::OpenAiChat);
    mock.script([Reply::status_with(429, "retry-after", "1")]);
    call(&endpoint_of(&mock)).unwrap();
    let requests = mock.requests();
    assert!(requests[1].arrived >= requests[0].arrived + Duration::from_secs(1));

    let error = assert_fails(Kind::Anthropic, Reply::status_with(429, "retry-after", "61"), ErrorClass::RateLimit, 1);
    assert_eq!(error.diagnosis.retry_after_ms, Some(61_000));
    let far_date = Reply::status_with(503, "retry-after", "Fri, 01 Jan 2100 00:00:00 GMT");
    assert_fails(Kind::Anthropic, far_date, ErrorClass::Unavailable, 1);
}

#[test]
fn what_waiting_cannot_mend_is_returned_at_once() {
    for kind in Kind::ALL {
        for (status, class) in [(401, ErrorClass::Auth), (408, ErrorClass::Timeout), (504, ErrorClass::Timeout)] {
            assert_eq!(assert_fails(kind, Reply::status(status), class, 1).status, Some(status));
        }
    }
    let no_credit = json!({"error": {"code": "insufficient_quota"}}).to_string();
    assert_fails(Kind::OpenAiChat, Reply::Raw(429, "application/json", no_credit), ErrorClass::Quota, 1);
    assert_fails(Kind::Anthropic, Reply::status_with(500, "x-should-retry", "false"), ErrorClass::Unavailable, 1);
}

#[test]
fn a_server_that_hangs_up_unasked_is_unavailable() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let error =
        call(&endpoint("vllm/m", json!({"baseUrl": format!("{url}/v1?token=hush-hush")})).unwrap()).unwrap_err();
    assert_eq!(error.diagnosis.class, ErrorClass::Unavailable);
    assert!(error.message.starts_with(&format!("vllm could not be reached at {url}: ")), "{error}");
    assert!(!error.message.contains("hush"), "{error}");
}

#[test]
fn a_body_that_is_not_streamed_is_read_too() {
    let whole = |body: Value| Reply::Raw(200, "application/json", format!("{body:#}"));
    let answer = json!({"choices": [{"message": {"content": "Done"}, "finish_reason": "stop"}]});
    assert_eq!(outcome(Kind::Vllm, [whole(answer)]).0.unwrap().text, "Done");
    assert_fails(Kind::OpenRouter, whole(json!({"error": {"code": 402, "message": "Pay"}})), ErrorClass::Quota, 1);
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    for kind in Kind::ALL {
        let (mock, elsewhere) = (MockProvider::start(kind), MockProvider::start(kind));
        let path = kind.completion_path(true);
        mock.script([Reply::redirect(&path), Reply::Summary, Reply::redirect(&(elsewhere.origin() + &path))]);
        call(&endpoint_of(&mock)).unwrap();
        assert!(call(&endpoint_of(&mock)).unwrap_err().message.contains("redirect"));
        assert_eq!((mock.requests().len(), elsewhere.connections()), (3, 0));
    }
}

#[test]
fn an_endless_response_is_given_up() {
    let (blob, sse) = ("x".repeat(1 << 16), "text/event-stream");
    for (kind, reply, words) in [
        (Kind::OpenAiChat, Reply::Endless(200, sse, blob.clone()), "larger than 4 MiB"),
        (Kind::OpenAiChat, Reply::Endless(200, "application/json", blob.clone()), "larger than 4 MiB"),
        (Kind::Ollama, Reply::Endless(200, "application/x-ndjson", blob.clone()), "larger than 4 MiB"),
        (Kind::Anthropic, Reply::Endless(200, sse, format!(":{blob}\ndata: {{}}\n\n")), "larger than 64 MiB"),
        (Kind::Gemini, Reply::Endless(418, "text/html", blob.clone()), "answered 418"),
    ] {
        let error = assert_fails(kind, reply, ErrorClass::Unknown, 1);
        assert!(error.message.contains(words) && error.message.len() < 500, "{error}");
    }
}

#[test]
fn a_key_is_never_shown() {
    for kind in Kind::ALL.into_iter().filter(|kind| kind.is_hosted()) {
        let mock = MockProvider::start(kind);
        let mut config = mock.config();
        config["apiKey"] = "wrong-key-0123456789".into();
        let error = call(&endpoint(&mock.model(), config).unwrap()).unwrap_err();
        assert_eq!(error.diagnosis.class, ErrorClass::Auth);
        assert!(error.message.ends_with("[redacted]") && !format!("{error:?}").contains("0123"), "{error:?}");
    }
    for echo in [KEY.replace('/', r"\/"), format!("{}***", &KEY[..12]), format!("{} {KEY}", "x".repeat(385))] {
        let reply = Reply::Raw(403, "text/plain", format!("\x1b[2J{echo}"));
        let message = assert_fails(Kind::Anthropic, reply, ErrorClass::Auth, 1).message;
        assert!(!message.contains("sk-") && !message.contains('\x1b'), "{message}");
    }
    assert_eq!(outcome(Kind::Gemini, [Reply::Text(format!("Use {KEY}."))]).0.unwrap().text, "Use [redacted].");

    let config: ProviderConfig = serde_json::from_value(json!({"apiKey": KEY, "headers": {"X-Token": KEY}})).unwrap();
    assert!(!format!("{config:?} {}", json!(config)).contains(KEY));
}

#[test]
fn a_setting_that_cannot_be_used_loads_and_is_named_on_use() {
    let url = "https://llm.example/v1";
    for (config, expected) in [
        (json!({"auth": "oauth", "models": [{"id": "m", "cost": {"input": 0.5}}]}), "baseUrl: it is missing"),
        (json!({"baseUrl": "llm.example:8080"}), "baseUrl: it must be a URL"),
        (json!({"baseUrl": url, "api": "bedrock-converse-stream"}), "api: compactd cannot call"),
        (json!({"baseUrl": url, "apiKey": {"source": "exec", "id": "vault"}}), "apiKey: it is in a form"),
        (json!({"baseUrl": url, "apiKey": "${COMPACTD_UNSET}"}), "apiKey: the environment variable COMPACTD_UNSET"),
        (json!({"baseUrl": url, "headers": {"X-Team": "a\r\nHost: b"}}), "headers.X-Team: it holds a line break"),
    ] {
        let error = endpoint("mine/m", config).err().unwrap();
        assert!(error.starts_with(&format!("models.providers.mine.{expected}")), "{error}");
    }
}

/// Runs the calling test again in a process of its own with these variables. True in that process.
fn has_environment(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "COMPACTD_TEST_ENVIRONMENT";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(MARK, "1").envs(variables.iter().copied());
    let report = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

#[test]
fn a_vendors_variable_is_for_its_own_endpoint_only() {
    if !has_environment(&[("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", "")]) {
        return;
    }
    assert!(endpoint("anthropic/claude-sonnet-4-5", json!({})).is_ok());
    assert!(endpoint("openai/gpt-5", json!({})).err().unwrap().contains("OPENAI_API_KEY is not set"));

    let mock = MockProvider::start(Kind::Anthropic);
    let call_with =
        |key: Value| call(&endpoint(&mock.model(), json!({"baseUrl": mock.origin(), "apiKey": key})).unwrap());
    assert_eq!(call_with(Value::Null).unwrap_err().status, Some(401));
    assert!(!format!("{:?}", mock.requests()).contains(KEY));
    call_with(json!("${ANTHROPIC_API_KEY}")).unwrap();
    call_with(json!({"source": "env", "provider": "default", "id": "ANTHROPIC_API_KEY"})).unwrap();
}

#[test]
fn loopback_goes_past_the_systems_proxy() {
    let proxy = MockProvider::start(Kind::Vllm);
    if has_environment(&[("HTTP_PROXY", &proxy.origin()), ("NO_PROXY", ""), ("no_proxy", "")]) {
        outcome(Kind::LlamaCpp, []).0.unwrap();
    }
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn base_urls_are_taken_as_people_write_them() {
    for (kind, paths) in [(Kind::Ollama, ["/v1", "/api/"]), (Kind::Anthropic, ["/v1", "/"]), (Kind::Vllm, ["", "/v1/"])]
    {
        let mock = MockProvider::start(kind);
        for path in paths {
            call(&endpoint(&mock.model(), json!({"baseUrl": mock.origin() + path, "apiKey": KEY})).unwrap()).unwrap();
        }
    }
    // Ollama's OpenAI-compatible API would cut the prompt short.
    let mock = MockProvider::start(Kind::Ollama);
    let config = json!({"baseUrl": mock.origin() + "/v1", "api": "openai-completions", "headers": {"X-Team": "a"}});
    call(&endpoint(&mock.model(), config).unwrap()).unwrap();
    assert_eq!(mock.requests()[0].headers["x-team"], "a");
}

#[test]
fn local_servers_are_told_from_hosted_ones() {
    for (model, url, local, probed) in [
        ("lmstudio/m", "", true, true),
        ("ollama/m", "http://gpu.example:11434", true, true),
        ("ollama/gpt-oss:120b-cloud", "", false, false),
        ("mine/m", "http://[::1]:9000/v1", true, true),
        ("mine/m", "http://192.168.1.7:9000/v1", false, true),
        ("mine/m", "https://localhost.example/v1", false, false),
        ("openrouter/a/b", "", false, false),
    ] {
        let endpoint = endpoint(model, json!({"baseUrl": url, "apiKey": KEY})).unwrap();
        assert_eq!((endpoint.is_local(), endpoint.can_probe()), (local, probed), "{model} {url}");
    }
}

#[test]
fn a_probe_finds_the_loaded_window_and_not_the_trained_one() {
    for kind in Kind::LOCAL {
        let mock = MockProvider::start(kind).with_window(3072);
        let unnamed =
            endpoint(&format!("mine/{}", kind.model_id()), json!({"baseUrl": mock.origin() + "/v1"})).unwrap();
        assert_eq!(mock.connections(), 0);
        assert_eq!(run(endpoint_of(&mock).loaded_window()), Some(3072), "{kind:?}");
        assert_eq!(run(unnamed.loaded_window()), Some(3072), "{kind:?}");
        assert_eq!(run(endpoint_of(&MockProvider::start(kind).unloaded()).loaded_window()), None, "{kind:?}");
    }
}

#[test]
fn a_probe_reads_the_rarer_shapes_too() {
    for (kind, page) in [
        (Kind::LmStudio, json!({"data": [{"id": "m", "max_context_length": 9000, "loaded_context_length": 700}]})),
        (Kind::LlamaCpp, json!({"data": [{"id": "m", "meta": {"n_ctx": 700}}]})),
        (Kind::Vllm, json!({"data": [{"id": "m", "parent": "base"}, {"id": "base", "max_model_len": 700}]})),
        (Kind::Ollama, json!({"models": [{"name": "m:latest", "context_length": 700}]})),
    ] {
        let mock = MockProvider::start(kind).with_probe_reply(Reply::Raw(200, "application/json", page.to_string()));
        let endpoint = endpoint(&format!("{}/m", kind.provider()), mock.config()).unwrap();
        assert_eq!(run(endpoint.loaded_window()), Some(700), "{kind:?}");
    }
}

#[test]
fn a_probe_gives_up() {
    for reply in [Reply::Silence, Reply::Raw(200, "text/html", "<html>".into())] {
        let mock = MockProvider::start(Kind::Ollama).with_probe_reply(reply);
        assert_eq!((run(endpoint_of(&mock).loaded_window()), mock.probes().len()), (None, 1));
    }
}

#[test]
fn the_mocks_refuse_broken_tool_pairs_and_unknown_settings() {
    let user = json!({"role": "user", "content": "Go"});
    let said = |role, part| json!({"role": role, "content": [part]});
    let turn = |role, part| json!({"role": role, "parts": [part]});
    for (kind, mut body, field, [first, call, result]) in [
        (
            Kind::OpenAiChat,
            json!({"model": "m"}),
            "messages",
            [
                user.clone(),
                json!({"role": "assistant", "tool_calls": [{"id": "a"}]}),
                json!({"role": "tool", "tool_call_id": "a"}),
            ],
        ),
        (
            Kind::OpenAiResponses,
            json!({"model": "m"}),
            "input",
            [
                user.clone(),
                json!({"type": "function_call", "call_id": "a"}),
                json!({"type": "function_call_output", "call_id": "a"}),
            ],
        ),
        (
            Kind::Anthropic,
            json!({"model": "m", "max_tokens": 9}),
            "messages",
            [
                user.clone(),
                said("assistant", json!({"type": "tool_use", "id": "a"})),
                said("user", json!({"type": "tool_result", "tool_use_id": "a"})),
            ],
        ),
        (
            Kind::Gemini,
            json!({}),
            "contents",
            [
                turn("user", json!({"text": "Go"})),
                turn("model", json!({"functionCall": {"name": "a"}})),
                turn("user", json!({"functionResponse": {"name": "a"}})),
            ],
        ),
    ] {
        let mock = MockProvider::start(kind);
        for (messages, status) in
            [(json!([first, call]), 400), (json!([first, result]), 400), (json!([first, call, result]), 200)]
        {
            body[field] = messages;
            assert_eq!(mock.send(&body).0, status, "{body}");
        }
        body["temperature"] = 0.into();
        assert_eq!(mock.send(&body).0, 400);
    }
}
