//! Exports, and importing them again.

use super::*;

/// A session whose log has most kinds of entry.
pub(super) fn eventful_session(server: &mut Server, content: &str) {
    import(server, "s", content);
    let last = status(server, "s")["messages"].as_u64().unwrap();
    let say = |text: &str| json!({"role": "user", "content": text.repeat(300)});
    let call =
        json!({"role": "assistant", "content": [{"type": "toolCall", "id": "c9", "name": "read", "arguments": {}}]});
    let result =
        json!({"role": "toolResult", "toolCallId": "c9", "content": [{"type": "text", "text": "row ".repeat(2000)}]});
    for (method, mut params) in [
        ("session.open", json!({"contextWindow": 8000, "system": "Be brief."})),
        ("history.mark", json!({"seq": 1, "as": "pinned"})),
        ("session.append", json!({"messages": [say("a "), call, result]})),
        ("compact", json!({"keepRecentTokens": 0})),
        ("session.rewind", json!({"to": last})),
        ("session.append", json!({"messages": [say("b "), say("c ")]})),
        ("history.mark", json!({"seq": last + 4, "as": "excluded"})),
        ("session.append", json!({"messages": [call], "aborted": true})),
        ("session.append", json!({"messages": [call, result, call]})),
    ] {
        params["sessionId"] = "s".into();
        server.call(method, params);
    }
}

#[test]
fn an_export_imports_to_the_same_session() {
    let (mut first, mut second) = (Server::new(), Server::new());
    eventful_session(&mut first, PI);
    let log = export(&mut first, "s");
    for kind in ["setup", "usage", "mark", "shortening", "compaction", "rewind", "rewrite"] {
        assert!(log.contains(&format!(r#""decision":{{"{kind}""#)), "no {kind}");
    }
    let result = second.call("session.import", json!({"content": log}));
    assert_eq!((&result["skipped"], &result["warnings"]), (&json!([]), &json!([])));
    assert_eq!(export(&mut second, "s"), log);
    let everything = json!({"sessionId": "s", "from": 1, "includeRewound": true});
    assert_eq!(second.call("history.get", everything.clone()), first.call("history.get", everything));
    assert_eq!(status(&mut second, "s")["pending"], json!({"awaiting": "tools", "callIds": ["c9"]}));
    assert_eq!(view(&mut second, "s"), view(&mut first, "s"));
}

#[test]
fn a_file_is_private_and_never_replaces_another() {
    let mut server = Server::new();
    import(&mut server, "s", PI);
    let params = json!({"sessionId": "s", "path": "out.jsonl"});
    assert_eq!(server.call("session.export", params.clone())["messages"], 7);
    let path = server.folder.path("out.jsonl");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), export(&mut server, "s"));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o777, 0o600);
    std::fs::write(&path, "mine").unwrap();
    assert_eq!(server.try_call("session.export", params).unwrap_err()["data"]["kind"], "conflict");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");
    let unknown = server.try_call("session.export", json!({"sessionId": "none", "path": "none.jsonl"}));
    assert_eq!(unknown.unwrap_err()["data"]["kind"], "sessionNotFound");
    assert!(!server.folder.path("none.jsonl").exists());
}

#[test]
fn an_import_brings_no_folder_no_summariser_and_no_way_into_another_session() {
    let mut server = Server::new();
    import(&mut server, "private", PI);
    let compaction =
        json!({"model": "openai/gpt-5-pro", "memoryFlush": {"model": "openai/o1-pro"}, "keepRecentTokens": 777});
    server.call(
        "session.open",
        json!({"sessionId": "private", "memoryDir": "diary", "settings": {"compaction": compaction}}),
    );
    let next = server.call("session.reset", json!({"sessionId": "private"}));
    let log = export(&mut server, next["sessionId"].as_str().unwrap());
    assert_eq!(import(&mut server, "copy", &log)["warnings"].as_array().unwrap().len(), 4);
    let copy = export(&mut server, "copy");
    for word in ["gpt-5-pro", "o1-pro", "diary", "private"] {
        assert!(log.contains(word) && !copy.contains(word), "{word}");
    }
    assert!(copy.contains(r#""keepRecentTokens":777"#));
    assert_eq!(status(&mut server, "copy")["summarizer"], "digest");
}

#[test]
fn a_damaged_line_of_an_export_loses_only_its_entry() {
    let mut server = Server::new();
    eventful_session(&mut server, PI);
    let log = export(&mut server, "s");
    let messages = status(&mut server, "s")["messages"].as_u64().unwrap();
    let lines: Vec<_> = log.lines().collect();
    for index in 2..lines.len() - 1 {
        let (mut damaged, session) = (lines.clone(), format!("copy-{index}"));
        damaged[index] = &lines[index][..20];
        let result = import(&mut server, &session, &damaged.join("\n"));
        assert_eq!((skipped_lines(&result), &result["lastSeq"]), (vec![index as u64 + 1], &json!(messages)));
        let copy = export(&mut server, &session);
        let changed = copy.lines().filter(|line| line.starts_with(r#"{"seq""#) && !lines.contains(line));
        assert_eq!(changed.count(), usize::from(lines[index].starts_with(r#"{"seq""#)));
    }
}

#[test]
fn an_export_that_is_short_or_from_the_future_says_so() {
    let mut server = Server::new();
    import(&mut server, "s", PI);
    let log = export(&mut server, "s");
    assert!(import(&mut server, "short", &first_lines(&log, 4))["text"].as_str().unwrap().contains("incomplete"));
    let gap: String = log.split_inclusive('\n').filter(|line| !line.starts_with(r#"{"seq":3,"#)).collect();
    let future = log.replace(r#""compactdExport":1"#, r#""compactdExport":2"#);
    for (content, cause) in [(gap, "Lines are missing"), (future, "Upgrade")] {
        let (_, message) = refusal(&mut server, json!({"sessionId": "other", "content": content}));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_example_in_the_docs_imports() {
    let docs = include_str!("../../../docs/import.md");
    let example = docs.split_once("```json").unwrap().1.split_once("```").unwrap().0;
    let mut server = Server::new();
    assert_eq!(import(&mut server, "s", example)["skipped"], json!([]));
    assert_eq!(server.call("history.get", json!({"sessionId": "s", "from": 1}))["messages"][0]["state"], "pinned");
}
