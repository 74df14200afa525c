//! `compactd mcp`, through the real binary.

use serde_json::{Value, json};

use crate::support::{Folder, Server};

/// A store with the sessions `mine` and `theirs`. Each has a secret that a compaction took out of its prompt.
fn store(config: &Value) -> Folder {
    let mut server = Server::in_folder(&Folder::new(config));
    for session in ["mine", "theirs"] {
        let say = |text: String| json!({"type": "message", "message": {"role": "user", "content": text}});
        let lines = [
            // Recall has to work even for a model whose window is not known.
            json!({"type": "session", "id": session, "provider": "local", "modelId": "unlisted"}),
            say(format!("The locker is {session}-4711.")),
            json!({"type": "compaction", "summary": "Something was said."}),
        ];
        server.call("session.import", json!({"content": lines.map(|line| line.to_string()).join("\n")}));
    }
    server.folder.clone()
}

fn connect(folder: &Folder, args: &[&str], claude_session: Option<&str>) -> Server {
    let variables = claude_session.map(|id| ("CLAUDE_CODE_SESSION_ID", id));
    let mut server = Server::from_command(folder, folder.command().arg("mcp").args(args).envs(variables));
    let client =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(server.call("initialize", client)["serverInfo"]["name"], "compactd");
    server.send_line(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    server
}

fn call_with(server: &mut Server, params: Value) -> Result<String, String> {
    let result = server.call("tools/call", params);
    let text = result["content"][0]["text"].as_str().unwrap().to_owned();
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

fn call(server: &mut Server, tool: &str, arguments: Value) -> Result<String, String> {
    call_with(server, json!({"name": tool, "arguments": arguments}))
}

fn tool_names(server: &mut Server) -> Vec<Value> {
    server.call("tools/list", json!({}))["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
}

#[test]
fn the_tools_bring_back_what_was_compacted_and_report_on_the_rest() {
    let mut server = connect(&store(&json!({})), &[], Some("mine"));
    assert_eq!(tool_names(&mut server), ["history_get", "history_search", "context_report"]);
    let found = call(&mut server, "history_search", json!({"query": "locker"})).unwrap();
    assert!(found.contains("#1") && found.contains("mine-4711") && !found.contains("theirs"), "{found}");
    assert!(call(&mut server, "history_get", json!({"handle": "#1"})).unwrap().contains("The locker is mine-4711."));
    assert!(call_with(&mut server, json!({"name": "context_report"})).unwrap().to_lowercase().contains("summary"));

    assert!(call(&mut server, "history_get", json!({"handle": "#9"})).unwrap_err().contains("no message #9"));
    assert!(call(&mut server, "history_search", json!({})).unwrap_err().contains("query"));
    assert_eq!(server.try_call("tools/call", json!({"name": "session_list"})).unwrap_err()["code"], -32602);
    drop(server.process.stdin.take());
    assert_eq!(server.process.wait().unwrap().code(), Some(0));
}

#[test]
fn the_flag_names_the_session_before_codex_does_and_codex_before_claude_code() {
    let folder = store(&json!({}));
    let get = |codex_session: &str| {
        let meta = json!({"x-codex-turn-metadata": {"session_id": codex_session}});
        json!({"name": "history_get", "arguments": {"handle": "#1"}, "_meta": meta})
    };
    assert!(call_with(&mut connect(&folder, &[], Some("theirs")), get("mine")).unwrap().contains("mine-4711"));
    assert!(
        call_with(&mut connect(&folder, &["--session", "mine"], None), get("theirs")).unwrap().contains("mine-4711")
    );
    let mut from_subagent = get("theirs");
    from_subagent["_meta"]["x-codex-turn-metadata"]["thread_id"] = "mine".into();
    assert!(call_with(&mut connect(&folder, &[], None), from_subagent).unwrap().contains("mine-4711"));
    assert!(call(&mut connect(&folder, &[], None), "context_report", json!({})).unwrap_err().contains("--session"));
    // The command line takes the start of an id for the whole. Here that could be somebody else's session.
    assert!(
        call(&mut connect(&folder, &[], Some("min")), "context_report", json!({})).unwrap_err().contains("not stored")
    );
}

#[test]
fn another_session_is_reached_only_if_the_config_allows_it() {
    let theirs = json!({"handle": "#1", "session": "theirs"});
    let folder = store(&json!({}));
    for own in [Some("mine"), None] {
        assert!(
            call(&mut connect(&folder, &[], own), "history_get", theirs.clone())
                .unwrap_err()
                .contains("mcpReadsAllSessions")
        );
    }
    let mut server = connect(&store(&json!({"store": {"mcpReadsAllSessions": true}})), &[], Some("mine"));
    assert!(call(&mut server, "session_list", json!({})).unwrap().contains("\"theirs\": 1 messages"));
    assert!(call(&mut server, "history_get", theirs).unwrap().contains("theirs-4711"));
    assert!(call(&mut server, "history_get", json!({"handle": "#1"})).unwrap().contains("mine-4711"));
}

#[test]
fn it_creates_no_store_and_sees_what_is_imported_later() {
    let folder = Folder::new(&json!({}));
    let mut server = connect(&folder, &[], Some("s"));
    assert!(call(&mut server, "history_search", json!({"query": "tabs"})).unwrap_err().contains("not stored"));
    assert!(!folder.path("store.db").exists());
    let mut content = String::new();
    for word in ["tabs", "semicolons"] {
        content += &format!("{}\n", json!({"role": "user", "content": format!("Use {word}.")}));
        Server::in_folder(&folder)
            .call("session.import", json!({"sessionId": "s", "content": content, "model": "x/y"}));
        assert!(call(&mut server, "history_search", json!({"query": word})).unwrap().contains(&format!("Use {word}.")));
    }
}

#[cfg(unix)]
#[test]
fn claude_codes_current_session_counts_and_not_the_one_that_it_started_in() {
    let folder = store(&json!({}));
    let mut server = connect(&folder, &[], Some("mine"));
    std::fs::create_dir_all(folder.path(".claude/sessions")).unwrap();
    for (cwd, secret) in [(folder.path(""), "theirs-4711"), (folder.path(".claude"), "mine-4711")] {
        let note = json!({"sessionId": "theirs", "cwd": cwd}).to_string();
        std::fs::write(folder.path(&format!(".claude/sessions/{}.json", std::process::id())), note).unwrap();
        assert!(call(&mut server, "history_get", json!({"handle": "#1"})).unwrap().contains(secret));
    }
}
