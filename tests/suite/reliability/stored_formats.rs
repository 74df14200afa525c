//! Each `format-N.db` was written by the version that introduced that format. Every later one must open it, and find the
//! same in it. A file never changes once its version is released.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::*;

const NOW_MS: u64 = 1_800_000_000_000;
const DECISION_KINDS: &str =
    "compaction doubtedUsage draft failure flush mark refusal rewind rewrite setup shortening usage void";

const NEWEST_FORMAT: u32 = 2;

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/suite/reliability/format-{format}.db"))
}

/// Calls a method at the fixture's time.
fn call(server: &mut Server, session: &str, method: &str, mut params: Value) -> Value {
    (params["sessionId"], params["nowMs"]) = (session.into(), NOW_MS.into());
    server.call(method, params)
}

#[test]
fn a_store_of_the_first_format_opens_whole() {
    assert_eq!(opens_whole(1), DECISION_KINDS);
}

#[test]
fn a_store_of_the_second_format_opens_whole() {
    assert_eq!(opens_whole(2), DECISION_KINDS.replace("mark", "limits mark recall"));
}

/// Returns the kinds of decision that the store has.
fn opens_whole(format: u32) -> String {
    // The fixture's time is fixed, and its sessions must not expire while they are read.
    let folder = Folder::new(&json!({"store": {"retention": {"fitDays": null}}}));
    std::fs::copy(fixture(format), folder.path("store.db")).unwrap();
    let (mut server, mut found) = (Server::in_folder(&folder), String::new());
    for listed in server.call("session.list", json!({}))["sessions"].as_array().unwrap() {
        let session = listed["sessionId"].as_str().unwrap();
        let mut ask = |method, params| call(&mut server, session, method, params);
        let mut list = |title: &str, entries: &Value| {
            entries.as_array().unwrap().iter().for_each(|entry| found += &format!("{title} {entry}\n"));
        };
        list("\nsession", &json!([[&listed["sessionId"], &listed["format"], &listed["model"], &listed["messages"]]]));
        list("history", &ask("history.get", json!({"from": 1, "includeRewound": true}))["messages"]);
        let prompt = ask("context.assemble", json!({}));
        list("request", &json!([prompt["request"]]));
        list("view", &prompt["messages"]);
        for query in ["graft_17.txt", "ripening pears"] {
            let hits = ask("history.search", json!({"query": query}))["hits"].take();
            let seqs: BTreeSet<_> = hits.as_array().unwrap().iter().map(|hit| hit["seq"].as_u64()).collect();
            list("search", &json!([{query: seqs}]));
        }
        // An export reads every decision, also those that no view rests on any more.
        list("decisions", &json!([ask("session.export", json!({}))["decisions"]]));
    }
    insta::assert_snapshot!(format!("format_{format}"), found.trim_start());

    let retry = json!({"messages": opening_words(), "key": "first"});
    assert_eq!(call(&mut server, "s", "session.append", retry)["duplicate"], true);
    call(&mut server, "s", "session.append", json!({"messages": [note(0)]}));
    assert_eq!(call(&mut server, "s", "compact", json!({"keepRecentTokens": 0}))["compacted"], true);
    assert_intact(&folder);
    decision_kinds(&folder)
}

#[test]
fn a_ledger_of_the_first_format_carries_into_the_next_summary() {
    let folder = folder();
    std::fs::copy(fixture(1), folder.path("store.db")).unwrap();
    let mut server = Server::in_folder(&folder);
    let receipt = call(&mut server, "s", "compact", json!({"keepRecentTokens": 0}));
    let summary = receipt["summary"].as_str().unwrap();
    // These messages were compacted by the first version, so only its ledger can have brought them here.
    for line in ["#1 user: Keep the orchard's book.", "#5 call: read graft_17.txt → done", "#21 user: note 16"] {
        assert!(summary.contains(line), "{line} is not in {summary}");
    }
}

fn decision_kinds(folder: &Folder) -> String {
    let sql = "SELECT group_concat(kind, ' ') FROM (SELECT DISTINCT kind FROM decisions ORDER BY kind)";
    database(folder).query_row(sql, [], |row| row.get(0)).unwrap()
}

fn opening_words() -> Value {
    json!([{"role": "user", "content": "Keep the orchard's book. Never use sprays. 梨 🍐", "hostField": 1.50}])
}

/// A request, a call, its result and a reply.
fn tool_turn(format: &str, result: &str) -> Value {
    let (ask, reply, path) = ("When do the pears ripen?", "They ripen in October.", json!({"path": "graft_17.txt"}));
    match format {
        "anthropic" => json!([
            {"role": "user", "content": ask},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "The book will say.", "signature": "c2lnbmVk"},
                {"type": "tool_use", "id": "toolu_1", "name": "read", "input": path},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": result}]},
            {"role": "assistant", "content": [{"type": "text", "text": reply}]},
        ]),
        "gemini" => json!([
            {"role": "user", "parts": [{"text": ask}]},
            {"role": "model", "parts": [{"functionCall": {"name": "read", "args": path}, "thoughtSignature": "c2lnbmVk"}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": result}}}]},
            {"role": "model", "parts": [{"text": reply}]},
        ]),
        "openai-responses" => json!([
            {"role": "user", "content": ask},
            {"type": "function_call", "call_id": "call_1", "name": "read", "arguments": path.to_string()},
            {"type": "function_call_output", "call_id": "call_1", "output": result},
            {"role": "assistant", "content": reply},
        ]),
        _ => json!([
            {"role": "user", "content": ask},
            {"role": "assistant", "content": null, "tool_calls": [
                {"id": "call_1", "type": "function", "function": {"name": "read", "arguments": path.to_string()}},
            ]},
            {"role": "tool", "tool_call_id": "call_1", "content": result},
            {"role": "assistant", "content": reply},
        ]),
    }
}

/// Makes a request while playing the host's summariser, and returns once `event` has been told.
fn with_summarizer(server: &mut Server, method: &str, mut params: Value, summary: &str, event: &str) {
    (params["sessionId"], params["nowMs"]) = ("s".into(), NOW_MS.into());
    server.inbox.clear();
    let id = server.send(method, params);
    loop {
        let message = wait_for(server, |message| message.get("method").is_some());
        if message["params"]["type"] == event {
            return drop(response(server, id));
        } else if message["method"] == "summarizer.complete" {
            answer(server, &message, if message["params"]["purpose"] == "summary" { summary } else { "NO_REPLY" });
        }
    }
}

/// Takes session "s" through every kind of decision.
fn write_long_session(server: &mut Server) {
    let s = |server: &mut Server, method, params| call(server, "s", method, params);
    let (files, settings) =
        (json!([{"name": "RULES.md", "content": "No sprays."}]), json!({"compaction": {"ahead": false}}));
    s(server, "session.open", opening("s"));
    s(server, "session.open", json!({"system": "You keep an orchard.", "files": files, "settings": settings}));
    s(server, "session.append", json!({"messages": opening_words(), "key": "first"}));
    let tokens = s(server, "context.assemble", json!({}))["tokens"]["total"].take();
    s(
        server,
        "session.append",
        json!({"messages": [note(1)], "usage": {"prompt_tokens": tokens, "completion_tokens": 90}}),
    );
    s(server, "session.append", json!({"messages": tool_turn("openai-chat", "Row 4: Comice, grafted in March.")}));
    s(server, "session.append", json!({"messages": notes(2..23)}));
    s(server, "context.assemble", json!({}));
    s(
        server,
        "session.append",
        json!({"messages": [note(23)], "usage": {"prompt_tokens": 5, "completion_tokens": 90}}),
    );
    s(server, "history.mark", json!({"seq": 1, "as": "pinned"}));
    s(server, "history.mark", json!({"seq": 8, "as": "excluded"}));
    s(server, "compact", json!({"keepRecentTokens": 1500}));
    offer_summarizer(server);
    s(server, "session.open", json!({"memoryDir": "/orchard/memory"}));
    with_summarizer(server, "context.assemble", json!({"tokenBudget": 3000}), SUMMARY, "memoryFlush");
    s(server, "session.open", json!({"memoryDir": null}));
    with_summarizer(server, "compact", compacting(), "", "compactionFailed");
    with_summarizer(server, "compact", compacting(), SUMMARY, "compactionFinished");
    s(server, "session.append", json!({"messages": notes(24..34)}));
    s(server, "compact", json!({"keepRecentTokens": 0, "summarizer": "digest"}));
    s(server, "session.rewind", json!({"to": 34}));
    s(server, "context.recover", json!({"error": {"status": 429, "body": "Rate limit reached"}}));
    s(server, "session.append", json!({"messages": tool_turn("openai-chat", &"a ripe pear, ".repeat(700))}));
    s(server, "history.search", json!({"query": "pears"}));
}

/// Adds what the second format brought: a branch, a changed setup, recalled passages, a learned limit and a fitted request.
fn write_branches(server: &mut Server) {
    server.call("initialize", json!({}));
    call(server, "s", "session.fork", json!({"newSessionId": "branch"}));
    call(server, "branch", "session.open", json!({"system": "You keep an orchard. It is autumn."}));
    let trees = (1..=60)
        .map(|row| format!("Row {row} has {} trees of variety V{row}x.", 20 + row))
        .collect::<Vec<_>>()
        .join(" ");
    let survey = json!({"role": "assistant", "content": format!("{trees} The quince by the gate has canker. {trees}")});
    call(server, "branch", "session.append", json!({"messages": [note(40), survey]}));
    call(server, "branch", "session.append", json!({"messages": notes(42..60)}));
    call(server, "branch", "compact", json!({"keepRecentTokens": 0}));
    let question = json!([{"role": "user", "content": "Has the quince by the gate got canker?"}]);
    call(server, "branch", "context.assemble", json!({"append": {"messages": question}}));
    let error = json!({"status": 400, "body": "This model's maximum context length is 3000 tokens."});
    let request = json!({"messages": tool_turn("openai-chat", &"a ripe pear, ".repeat(1000))});
    let fit =
        json!({"format": "openai-chat", "model": "openai/gpt-4o", "request": request, "error": error, "nowMs": NOW_MS});
    server.call("context.fit", fit);
}

#[test]
#[ignore = "writes the newest format's fixture, if there is none"]
fn write_the_fixture() {
    if fixture(NEWEST_FORMAT).exists() {
        return;
    }
    let mut server = Server::new();
    write_long_session(&mut server);
    let models = [
        ("anthropic", "anthropic/claude-sonnet-4-5"),
        ("gemini", "google/gemini-2.5-pro"),
        ("openai-responses", "openai/gpt-5"),
    ];
    for (format, model) in models {
        call(&mut server, format, "session.open", json!({"format": format, "model": model, "contextWindow": 32768}));
        call(&mut server, format, "session.append", json!({"messages": tool_turn(format, "Row 4: Comice.")}));
    }
    call(&mut server, "anthropic", "session.reset", json!({}));
    write_branches(&mut server);
    server.process.stdin = None;
    assert_eq!(exit_code(&mut server.process), Some(0));
    database(&server.folder).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    std::fs::copy(server.folder.path("store.db"), fixture(NEWEST_FORMAT)).unwrap();
}
