//! What each kind of transcript becomes.

use super::*;

fn unseen(server: &mut Server, session: &str) -> u64 {
    let list = server.call("context.list", json!({"sessionId": session}));
    let section = list["sections"].as_array().unwrap().iter().find(|section| section["name"] == "unseen").cloned();
    section.unwrap()["tokens"].as_u64().unwrap()
}

#[test]
fn pi_follows_the_active_branch_and_its_compaction() {
    let mut server = Server::new();
    let result = server.call("session.import", json!({"content": PI}));
    assert_eq!(
        result["text"],
        "Imported 7 messages and 1 compaction from a pi or OpenClaw session into session pi-1 \
         (anthropic/claude-sonnet-4-5).\nSkipped line 7: on a branch that was abandoned"
    );
    assert_eq!(history(&mut server, "pi-1")[4]["role"], "branchSummary");
    assert!(
        export(&mut server, "pi-1")
            .contains(r#"{"role":"user","content":"Count the crêpes","big":12345678901234567890123}"#)
    );
    let view = view(&mut server, "pi-1");
    assert_eq!(view[0]["content"][0]["text"], "The menu has three crêpes.");
    assert_eq!((view.len(), &view[1]["content"]), (3, &json!("Which is savoury?")));
    let tokens = &status(&mut server, "pi-1")["tokens"];
    assert_eq!(tokens["basis"], "measured");
    assert!((3040..3060).contains(&tokens["total"].as_u64().unwrap()), "{tokens}");
    assert!((2950..3040).contains(&unseen(&mut server, "pi-1")));
    assert_eq!(server.call("session.list", json!({}))["sessions"][0]["updatedMs"], 1772359209000u64);
}

#[test]
fn pi_without_ids_keeps_from_an_index() {
    let mut server = Server::new();
    let say = |text: &str| json!({"type": "message", "message": {"role": "user", "content": text}});
    let lines = [
        json!({"type": "session", "id": "old", "provider": "openai", "modelId": "gpt-4o"}),
        say("one"),
        json!({"type": "thinking_level_change"}),
        say("two"),
        json!({"type": "compaction", "summary": "One was said.", "firstKeptEntryIndex": 3}),
    ];
    import(&mut server, "s", &lines.map(|line| line.to_string()).join("\n"));
    assert_eq!(view(&mut server, "s")[1..], [json!({"role": "user", "content": "two"})]);
}

#[test]
fn openclaw_resets_moves_its_leaf_and_changes_its_model() {
    let mut server = Server::new();
    let say = |id: &str, parent: &str| json!({"type": "message", "id": id, "parentId": parent, "message": {"role": "user", "content": id}});
    let reply = json!({"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "provider": "openai", "model": "gpt-4o"});
    let lines = [
        json!({"type": "reset", "id": "z", "parentId": "a3", "reason": "daily"}),
        say("morning", "z"),
        say("typo", "morning"),
        json!({"type": "leaf", "id": "l", "parentId": "typo", "targetId": "morning"}),
        json!({"type": "message", "id": "a", "parentId": "morning", "message": reply}),
        json!({"type": "custom", "id": "aside", "parentId": "typo", "appendMode": "side"}),
    ];
    let result = import(&mut server, "s", &(PI.to_owned() + &lines.map(|line| line.to_string()).join("\n")));
    assert_eq!((skipped_lines(&result), &result["model"]), (vec![7, 14], &json!("openai/gpt-4o")));
    assert_eq!(view(&mut server, "s"), [json!({"role": "user", "content": "morning"}), reply]);
    assert_eq!(history(&mut server, "s").len(), 9);
    let handoff = server.call("session.reset", json!({"sessionId": "s"}))["handoff"].to_string();
    assert!(handoff.contains("morning") && !handoff.contains("crêpes"), "{handoff}");
}

#[test]
fn claude_code_joins_a_reply_and_leaves_out_what_was_not_sent() {
    let mut server = Server::new();
    let result = server.call("session.import", json!({"content": CLAUDE_CODE}));
    assert_eq!((&result["sessionId"], skipped_lines(&result)), (&json!("cc-1"), vec![5, 10, 12, 14]));
    let call = |id, name, path| json!({"type": "tool_use", "id": id, "name": name, "input": {"path": path}});
    let answer =
        |id, text| json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]});
    let expected = [
        json!({"role": "user", "content": "Hello"}),
        json!({"role": "user", "content": "Read both"}),
        json!({"role": "assistant", "content": [call("t1", "Read", "a"), call("t2", "Task", "b")]}),
        answer("t1", "alpha"),
        answer("t2", "beta"),
        json!({"role": "user", "content": "Be brief"}),
        json!({"role": "assistant", "content": [{"type": "text", "text": "Greek."}]}),
    ];
    assert_eq!(history(&mut server, "cc-1"), expected);
    assert_eq!(
        view(&mut server, "cc-1")[..2],
        [json!({"role": "user", "content": "The user said hello."}), expected[1].clone()]
    );
    let status = status(&mut server, "cc-1");
    assert_eq!(status["lastCompaction"]["trigger"], "manual");
    assert!((15130..15150).contains(&status["tokens"]["total"].as_u64().unwrap()), "{status}");
}

#[test]
fn a_subagents_own_file_is_a_session_of_its_own() {
    let mut server = Server::new();
    let line = CLAUDE_CODE.lines().nth(9).unwrap().replace(r#""uuid""#, r#""agentId":"7","uuid""#);
    let result = server.call("session.import", json!({"content": line, "model": "anthropic/claude-haiku-4-5"}));
    assert_eq!((&result["sessionId"], &result["added"]), (&json!("cc-1-agent-7"), &json!(1)));
}

#[test]
fn codex_gives_its_instructions_window_and_replacement_history() {
    let mut server = Server::new();
    let result = server.call("session.import", json!({"content": CODEX}));
    assert_eq!(
        (&result["sessionId"], &result["added"], skipped_lines(&result)),
        (&json!("codex-1"), &json!(6), vec![13])
    );
    let prompt = prompt(&mut server, "codex-1");
    let texts: Vec<_> = prompt["messages"].as_array().unwrap().iter().map(|item| &item["content"][0]["text"]).collect();
    assert_eq!(texts, ["So far: one Go file.", "Only main.go."]);
    assert_eq!(
        (&prompt["request"]["instructions"], &prompt["budget"]["window"]),
        (&json!("You write code."), &json!(258400))
    );
    assert!((6000..6020).contains(&prompt["tokens"]["total"].as_u64().unwrap()), "{prompt}");
}

#[test]
fn a_request_brings_its_system_prompt_and_tools() {
    let mut server = Server::new();
    let result = import(&mut server, "s", REQUEST);
    assert_eq!(
        (&result["kind"], &result["format"], skipped_lines(&result)),
        (&json!("request"), &json!("anthropic"), vec![8])
    );
    assert_eq!(status(&mut server, "s")["pending"], json!({"awaiting": "tools", "callIds": ["t1"]}));
    let request = &prompt(&mut server, "s")["request"];
    assert_eq!((&request["system"], &request["tools"][0]["name"]), (&json!("Answer in French."), &json!("weather")));
}

#[test]
fn a_lists_format_is_told_from_its_messages() {
    let mut server = Server::new();
    let function =
        |arguments| json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}});
    let reply = |block| json!({"role": "assistant", "content": [block]});
    for (format, call) in [
        ("openai-chat", json!({"role": "assistant", "tool_calls": [function(json!("{}"))]})),
        ("ollama", json!({"role": "assistant", "tool_calls": [function(json!({}))]})),
        ("openai-responses", json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"})),
        ("gemini", json!({"role": "model", "parts": [{"functionCall": {"id": "c", "name": "f", "args": {}}}]})),
        ("anthropic", reply(json!({"type": "tool_use", "id": "c", "name": "f", "input": {}}))),
        ("pi", reply(json!({"type": "toolCall", "id": "c", "name": "f", "arguments": {}}))),
        ("ai-sdk", reply(json!({"type": "tool-call", "toolCallId": "c", "toolName": "f", "input": {}}))),
    ] {
        for (layout, content) in [format!("{call}\n"), format!("[{call}]"), format!("{call:#}")].iter().enumerate() {
            let session = format!("{format}-{layout}");
            let result =
                server.call("session.import", json!({"sessionId": session, "content": content, "model": "x/y"}));
            assert_eq!(result["format"], format);
            assert!(result["text"].as_str().unwrap().contains("window is not known"));
            assert_eq!(status(&mut server, &session)["pending"]["callIds"], json!(["c"]));
        }
    }
}

#[test]
fn what_cannot_be_told_is_asked_for() {
    let mut server = Server::new();
    let mixed = r#"{"role":"tool","tool_call_id":"c","content":"x"}
{"role":"user","content":[{"type":"tool_result","tool_use_id":"c"}]}"#;
    for (params, cause) in [
        (json!({"content": r#"[{"role":"user","content":"Hi"}]"#}), "--model"),
        (json!({"content": mixed, "model": "x/y"}), "--format"),
        (json!({"content": PI, "format": "gemini"}), "cannot become gemini"),
        (json!({"content": PI, "model": "sonnet"}), "provider/id"),
        (json!({"content": PI, "contextWindow": 0}), "contextWindow"),
        (json!({"content": MESSAGES, "format": "gemini"}), "No message could be read"),
        (json!({"content": REQUEST.repeat(2)}), "several requests"),
        (json!({"content": " \n"}), "It is empty"),
        (json!({"content": "name,age\n"}), "Line 1 is not valid JSON"),
        (json!({"path": "missing.jsonl"}), "missing.jsonl"),
        (json!({"path": "."}), "not a file"),
        (json!({}), "either"),
    ] {
        let (_, message) = refusal(&mut server, params);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(server.call("session.list", json!({}))["sessions"], json!([]));
    assert_eq!(large::count_hidden(&server.folder), 0);
}

#[test]
fn nothing_is_capped_or_digested_to_fit_a_small_window() {
    let mut server = Server::new();
    let result = server.call("session.import", json!({"sessionId": "s", "content": SAMPLE, "contextWindow": 4000}));
    let page = server.call("history.get", json!({"sessionId": "s", "from": 1}));
    assert!(page["messages"].as_array().unwrap().iter().all(|entry| entry["state"] == "live"));
    assert_eq!(result["skipped"], json!([]));
    assert!(status(&mut server, "s")["tokens"]["total"].as_u64().unwrap() > 32_000);
}

#[test]
fn a_files_usage_does_not_change_how_other_sessions_are_counted() {
    let mut server = Server::new();
    server.call(
        "session.open",
        json!({"sessionId": "mine", "format": "pi", "model": "anthropic/claude-sonnet-4-5", "system": PI}),
    );
    let before = status(&mut server, "mine")["tokens"].clone();
    import(&mut server, "s", SAMPLE);
    assert_eq!(status(&mut server, "mine")["tokens"], before);
}
