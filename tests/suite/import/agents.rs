//! What is particular to today's logs of each agent.

use super::logs::{Log, texts};
use super::*;

fn view_of(log: &Log) -> Vec<String> {
    let mut server = Server::new();
    import(&mut server, "s", &log.text());
    texts(&view(&mut server, "s"))
}

fn chat() -> Log {
    Log::default().prompt("u1").reply("a1").prompt("u2").reply("a2")
}

#[test]
fn claude_code_keeps_what_a_compaction_preserved() {
    let parallel = || chat().prompt("u3").call("m", "t1").result("t1").call("m", "t2").result("t2");
    let segment =
        |anchor, head, tail| json!({"preservedSegment": {"anchorUuid": anchor, "headUuid": head, "tailUuid": tail}});
    let listed = json!({"preservedMessages": {"anchorUuid": "S", "uuids": ["a2"]}});
    for (log, expected) in [
        (chat().compaction("S", &[]), vec!["S"]),
        (chat().compaction("S", &["u2", "a2"]).prompt("u3"), vec!["S", "u2", "a2", "u3"]),
        (chat().boundary("b", segment("S", "u2", "a2")).summary("S"), vec!["S", "u2", "a2"]),
        (parallel().compaction("S", &["t1", "t1 done", "t2", "t2 done"]), vec!["S", "t1", "t2", "t1 done", "t2 done"]),
        (chat().boundary("b", listed).attachment("rules").summary("S"), vec!["S", "a2", "rules"]),
        (chat().compaction("S", &["a2"]).prompt("u3").with(json!({"parentUuid": "a2"})), vec!["S", "a2", "u3"]),
        (chat().compaction("S", &["a2"]).prompt("u3").compaction("T", &["a2", "u3"]), vec!["T", "a2", "u3"]),
        // These keep something other than the end of the history.
        (chat().compaction("S", &["u1", "a2"]), vec!["S", "u1", "a2"]),
        (chat().boundary("b", segment("b", "u1", "a1")).summary("S").reply("a3"), vec!["u1", "a1", "S", "a3"]),
        (chat().compaction("S", &["u1", "a2"]).prompt("u3").compaction("T", &["a2", "u3"]), vec!["T", "a2", "u3"]),
        // A fork's file starts at the boundary, and has the preserved lines after the summary.
        (Log::default().compaction("S", &["a2"]).reply("a2").prompt("u3"), vec!["S", "a2", "u3"]),
    ] {
        assert_eq!(view_of(&log), expected, "{}", log.text());
    }
}

#[test]
fn claude_codes_compactions_cannot_copy_the_history_without_end() {
    let added = |compactions: usize| {
        let compact = |log: Log, number| log.compaction(&format!("S{number}"), &["u1", "a2"]);
        import(&mut Server::new(), "s", &(0..compactions).fold(chat(), compact).text())["added"].clone()
    };
    assert_eq!(added(50), added(100));
}

#[test]
fn claude_code_has_its_attachments_and_reports_one_without_content() {
    let old = |attachment: Value| json!({"type": "attachment", "attachment": attachment});
    let file = json!({"type": "file", "filename": "c.txt", "content": {"type": "text", "file": {"content": "BODY"}}});
    let log = Log::default().prompt("See @c.txt").attachment("today").claude("f", old(file));
    let log = log
        .claude("p", old(json!({"type": "file", "filename": "a.pdf"})))
        .claude("x", old(json!({"type": "prompt_snapshot"})));
    let mut server = Server::new();
    assert_eq!(skipped_lines(&import(&mut server, "s", &log.reply("Seen").text())), [4]);
    assert_eq!(
        texts(&view(&mut server, "s")),
        ["See @c.txt", "today", "\nContents of c.txt:\nBODY\n</system-reminder>", "Seen"]
    );
}

#[test]
fn claude_codes_window_is_the_one_that_it_ran_with() {
    let start = || Log::default().prompt("u");
    let asked_for = |model: &str| {
        start().billed_reply("a", model.trim_end_matches("[1m]"), 100).with(json!({"requestedModel": model}))
    };
    let compacted =
        |log: Log, trigger, tokens| log.boundary("b", json!({"trigger": trigger, "preTokens": tokens})).summary("S");
    let mut server = Server::new();
    for (number, (log, window)) in [
        (chat(), 1_000_000),
        (asked_for("claude-sonnet-4-6"), 200_000),
        (asked_for("claude-sonnet-4-5[1m]"), 1_000_000),
        (asked_for("claude-opus-9"), 1_000_000),
        (start().billed_reply("a", "claude-sonnet-4-5", 300_000), 1_000_000),
        (compacted(chat(), "auto", 167_400), 200_000),
        (compacted(chat(), "auto", 967_000), 1_000_000),
        (compacted(chat(), "auto", 367_400), 400_000),
        (compacted(chat(), "manual", 167_400), 1_000_000),
        (compacted(chat(), "auto", 167_400).billed_reply("big", "claude-sonnet-4-6", 250_000), 1_000_000),
        (compacted(chat(), "auto", 167_400).billed_reply("other", "claude-opus-4-7", 100), 1_000_000),
    ]
    .into_iter()
    .enumerate()
    {
        import(&mut server, &number.to_string(), &log.text());
        assert_eq!(status(&mut server, &number.to_string())["budget"]["window"], window, "{}", log.text());
    }

    let log = asked_for("claude-sonnet-4-6");
    server.call("session.import", json!({"sessionId": "s", "content": log.text(), "contextWindow": 50_000}));
    let grown = log.prompt("u2").reply("a2").with(json!({"requestedModel": "claude-sonnet-4-6"}));
    import(&mut server, "s", &grown.text());
    assert_eq!(status(&mut server, "s")["budget"]["window"], 50_000);
}

#[test]
fn pi_applies_the_last_context_edit_of_the_active_branch() {
    let chat = || Log::pi().pi_says("user", "u1").pi_says("assistant", "a1").pi_says("user", "u2");
    let compaction = json!({"type": "compaction", "summary": "S", "firstKeptEntryId": "a1"});
    for (log, expected) in [
        (chat().edit("a1", None), vec!["u1", "u2"]),
        (chat().edit("a1", Some("short")).edit("u2", Some("new")), vec!["u1", "short", "new"]),
        (chat().edit("a1", None).edit("a1", Some("back")), vec!["u1", "back", "u2"]),
        (
            chat().edit("a1", None).pi_says("assistant", "a2").with(json!({"parentId": "u2"})),
            vec!["u1", "a1", "u2", "a2"],
        ),
        (chat().edit("a1", None).entry("k", compaction), vec!["S", "u2"]),
        (chat().edit("unknown", None), vec!["u1", "a1", "u2"]),
    ] {
        assert_eq!(view_of(&log), expected, "{}", log.text());
    }
}

#[test]
fn codex_has_its_instructions_once() {
    let mut server = Server::new();
    let start = Log::codex("c", json!({}));
    import(&mut server, "s", &start.text());
    assert_eq!(prompt(&mut server, "s")["request"]["instructions"], "Rules");
    import(&mut server, "s", &start.item("developer", "Rules").exchange("u", "a").text());
    assert_eq!(prompt(&mut server, "s")["request"].get("instructions"), None);
    assert_eq!(texts(&view(&mut server, "s")), ["Rules", "u", "a"]);
}

#[test]
fn codex_gives_a_replys_usage_before_its_tools_have_run() {
    let mut server = Server::new();
    let usage = json!({"usage": {"input_tokens": 5000, "output_tokens": 2}});
    import(&mut server, "s", &Log::codex("c", json!({})).exchange("u", "a").record("token_usage_record", usage).text());
    assert!((5000..5020).contains(&status(&mut server, "s")["tokens"]["total"].as_u64().unwrap()));
}

fn save(server: &Server, name: &str, bytes: impl AsRef<[u8]>) {
    std::fs::create_dir_all(server.folder.path(name).parent().unwrap()).unwrap();
    std::fs::write(server.folder.path(name), bytes).unwrap();
}

fn packed(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 3).unwrap()
}

fn fork_of(id: &str, parent_id: &str, parent: &Log) -> Log {
    let base = json!({"thread_id": parent_id, "end_byte_offset": parent.text().len(), "end_ordinal_exclusive": parent.0.len()});
    Log::codex(id, json!({"history_base": base}))
}

#[test]
fn a_codex_fork_inherits_its_ancestors_up_to_where_it_left_them() {
    let mut server = Server::new();
    let root = Log::codex("root", json!({})).exchange("u1", "a1");
    let middle = fork_of("middle", "root", &root).exchange("u2", "a2");
    let fork = fork_of("fork", "middle", &middle).exchange("u3", "a3");
    save(&server, "archived_sessions/rollout-1-root.jsonl.zst", packed(&root.exchange("later", "no").text()));
    // Other line endings move the byte offsets.
    save(
        &server,
        "sessions/2026/03/01/rollout-2-middle.jsonl",
        middle.exchange("later", "no").text().replace('\n', "\r\n"),
    );
    save(&server, "sessions/2026/03/02/rollout-3-fork.jsonl", fork.text());
    let result = server.call("session.import", json!({"path": "sessions/2026/03/02/rollout-3-fork.jsonl"}));
    assert_eq!((&result["sessionId"], &result["warnings"]), (&json!("fork"), &json!([])));
    assert_eq!(texts(&view(&mut server, "fork")), ["u1", "a1", "u2", "a2", "u3", "a3"]);

    save(&server, "sessions/2026/03/02/rollout-3-fork.jsonl", fork.exchange("u4", "a4").text());
    assert_eq!(server.call("session.import", json!({"path": "sessions/2026/03/02/rollout-3-fork.jsonl"}))["added"], 2);
}

#[test]
fn a_codex_fork_whose_history_is_missing_or_circular_says_so() {
    let mut server = Server::new();
    let header_length = json!({"end_ordinal_exclusive": 2});
    let naming = |id: &str, parent: &str| {
        let mut base = header_length.clone();
        base["thread_id"] = parent.into();
        Log::codex(id, json!({"history_base": base})).exchange("u", "a").text()
    };
    save(&server, "one.jsonl", naming("one", "two"));
    save(&server, "two.jsonl", naming("two", "one"));
    save(&server, "orphan.jsonl", naming("orphan", "gone"));
    for (params, missing) in [
        (json!({"path": "one.jsonl"}), "rollout one,"),
        (json!({"path": "orphan.jsonl"}), "rollout gone,"),
        (json!({"content": naming("text", "two")}), "rollout two,"),
    ] {
        let result = server.call("session.import", params);
        assert!(result["warnings"][0].as_str().unwrap().contains(missing) && result["added"] == 2, "{result}");
    }
}

#[test]
fn a_zstd_file_is_unpacked_unless_it_is_damaged_or_a_bomb() {
    let mut server = Server::new();
    save(&server, "whole", packed(CODEX));
    assert_eq!(server.call("session.import", json!({"path": "whole"}))["added"], 6);
    for (bytes, cause) in [
        (packed(CODEX)[..200].to_vec(), "could not be unpacked"),
        (packed(&" ".repeat(1 << 20)).repeat(2000), "unpacks to more than"),
        (vec![0x1F, 0x8B, 8, 0], "gzip"),
    ] {
        save(&server, "bad", bytes);
        let (_, message) = refusal(&mut server, json!({"path": "bad"}));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_files_of_opencode_and_cline_are_refused_by_name() {
    let mut server = Server::new();
    let opencode = json!([{"info": {"role": "user"}, "parts": [{"type": "text", "text": "Hi"}]}]);
    let says = |role, text| json!({"role": role, "content": [{"type": "text", "text": text}]});
    let call =
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "read_file", "input": {}}]});
    let result = says("user", "[read_file for 'a'] Result:\nbody");
    let params = |content: &Value| json!({"content": format!("{content:#}"), "model": "anthropic/claude-sonnet-4-5"});
    for (content, name) in [
        (json!({"info": {"id": "ses_1"}, "messages": opencode}), "opencode"),
        (opencode, "opencode"),
        (json!([call, result]), "Cline"),
        (json!([says("assistant", "<read_file><path>a</path></read_file>"), result]), "Cline"),
        (json!([{"ts": 1, "type": "say", "say": "task"}]), "Cline"),
    ] {
        let (_, message) = refusal(&mut server, params(&content));
        assert!(message.contains(name), "{message}");
    }
    // A user may well paste such a text into another chat.
    assert_eq!(server.call("session.import", params(&json!([says("assistant", "Show me."), result])))["added"], 2);
    let forced = json!({"content": json!([call, result]).to_string(), "model": "x/y", "format": "anthropic"});
    assert!(server.call("session.import", forced)["warnings"][0].as_str().unwrap().contains("Cline"));
}
