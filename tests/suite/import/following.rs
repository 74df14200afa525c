//! Importing a log after each line that its agent writes, as a hook does.

use super::logs::{Log, texts};
use super::*;
use crate::support::database;

fn follow(server: &mut Server, session: &str, content: &str) -> Value {
    server.call("session.import", json!({"sessionId": session, "content": content, "rewind": true}))
}

fn count_bookmarks(server: &Server) -> i64 {
    database(&server.folder).query_row("SELECT count(*) FROM import_bookmarks", [], |row| row.get(0)).unwrap()
}

fn eventful_logs() -> [Log; 3] {
    let from = |parent: &str| json!({"parentUuid": parent});
    let claude_code = Log::default().prompt("u1").reply("a1").prompt("u2").attachment("file");
    let claude_code =
        claude_code.call("m", "t1").result("t1").attachment("hook").call("m", "t2").result("t2").reply("a2");
    let claude_code =
        claude_code.prompt("typo").reply("what?").prompt("u3").with(from("a2")).attachment("date").reply("a3");
    let claude_code = claude_code.compaction("S1", &["u3", "a3"]).compaction("S2", &["a3"]).prompt("u4").reply("a4");
    let claude_code = claude_code.prompt("u5").reply("a5").compaction("S3", &["u4", "a5"]).prompt("u6");
    let claude_code = claude_code.prompt("before S3").with(json!({"uuid": "x", "parentUuid": "a4"})).reply("a7");

    let compaction = |first_kept| json!({"type": "compaction", "summary": "S", "firstKeptEntryId": first_kept});
    let pi =
        Log::pi().pi_says("user", "u1").pi_says("assistant", "failed").edit("failed", None).pi_says("assistant", "a1");
    let pi = pi.pi_says("user", "u2").edit("a1", Some("short")).pi_says("assistant", "a2").edit("a1", Some("shorter"));
    let pi = pi.pi_says("user", "u3").entry("k1", compaction("u2")).pi_says("assistant", "a3");
    let pi = pi.pi_says("assistant", "other").with(json!({"parentId": "u3"})).pi_says("user", "u4");
    let pi = pi.entry("k2", compaction("u3")).with(json!({"parentId": "other"})).pi_says("user", "u5");

    let replacement = json!({"message": "S", "replacement_history": [{"role": "user", "content": "S"}]});
    let codex =
        Log::codex("c", json!({})).item("developer", "Rules").exchange("u1", "a1").item("assistant", "a1 goes on");
    let codex = codex.exchange("typo", "what?").roll_back().exchange("u2", "a2").record("compacted", replacement);
    [claude_code, pi, codex.exchange("u3", "a3").roll_back().roll_back().exchange("u4", "a4")]
}

#[test]
fn after_every_line_the_session_is_what_a_first_import_would_make() {
    let mut server = Server::new();
    let list = json!([{"role": "user", "content": "u", "model": "gpt-4o"}, {"role": "assistant", "content": "a"}]);
    let list = Log([list.as_array().unwrap().clone(), list.as_array().unwrap().clone()].concat());
    let logs = eventful_logs().into_iter().chain([list]).map(|log| log.text());
    for (number, content) in logs.chain([PI, CODEX].map(str::to_owned)).enumerate() {
        let (quick, slow) = (format!("quick-{number}"), format!("slow-{number}"));
        for lines in 2..=content.lines().count() {
            let (content, first) = (first_lines(&content, lines), format!("first-{number}-{lines}"));
            let expected = follow(&mut server, &first, &content);
            // A file that lacks its last line break gets no bookmark, so it is always compared from its start.
            for (session, content) in [(&quick, &*content), (&slow, content.trim_end())] {
                assert_eq!(
                    follow(&mut server, session, content)["skipped"],
                    expected["skipped"],
                    "{session}: {content}"
                );
                assert_eq!(history(&mut server, session), history(&mut server, &first), "{session}: {content}");
                assert_eq!(view(&mut server, session), view(&mut server, &first), "{session}: {content}");
                let log = export(&mut server, session);
                follow(&mut server, session, content);
                assert_eq!(export(&mut server, session), log, "{session}: {content}");
            }
        }
    }
}

#[test]
fn the_part_before_a_bookmark_is_not_compared_again() {
    let mut server = Server::new();
    let log = Log::default().prompt("u1").reply("a1").prompt("u2").reply("a2");
    server.call("session.import", json!({"content": log.text()}));
    // Only a comparison from the start can notice this.
    database(&server.folder).execute("UPDATE messages SET body = replace(body, 'u1', 'changed')", []).unwrap();
    let grown = log.compaction("S", &["a2"]).prompt("u3").text();
    let half_written = grown.clone() + r#"{"type":"assist"#;
    assert_eq!(server.call("session.import", json!({"content": half_written}))["added"], 1);
    assert_eq!(server.call("session.import", json!({"content": grown}))["compactions"], 0);

    database(&server.folder).execute("UPDATE import_bookmarks SET body = 'damaged'", []).unwrap();
    assert_eq!(refusal(&mut server, json!({"content": grown})).0, "conflict");
}

#[test]
fn a_bookmark_does_not_hide_a_rewritten_file_or_a_rewound_session() {
    let mut server = Server::new();
    let log = Log::default().prompt("u1").reply("a1").prompt("u2").reply("a2").prompt("u3").text();
    import(&mut server, "s", &log);
    server.call("session.rewind", json!({"sessionId": "s", "to": 1}));
    assert_eq!(import(&mut server, "s", &log)["added"], 4);

    let rewritten = log.replace("u2", "v2");
    assert!(refusal(&mut server, json!({"sessionId": "s", "content": rewritten})).1.contains("--rewind"));
    assert!(follow(&mut server, "s", &rewritten)["text"].as_str().unwrap().contains("Rewound 3 messages"));
    assert_eq!(texts(&history(&mut server, "s")), ["u1", "a1", "v2", "a2", "u3"]);
    // Another process may have read the file when it was shorter.
    follow(&mut server, "s", &first_lines(&rewritten, 2));
    assert_eq!(history(&mut server, "s").len(), 5);
}

#[test]
fn a_context_edit_is_followed_without_being_asked() {
    let mut server = Server::new();
    let log = Log::pi().pi_says("user", "u1").pi_says("assistant", "a1").pi_says("user", "u2");
    import(&mut server, "s", &log.text());
    import(&mut server, "s", &log.edit("a1", Some("short")).text());
    assert_eq!(texts(&view(&mut server, "s")), ["u1", "short", "u2"]);
}

#[test]
fn a_session_that_was_imported_without_attachments_goes_on() {
    let mut server = Server::new();
    import(&mut server, "s", &Log::default().prompt("u1").reply("a1").text());
    import(
        &mut server,
        "s",
        &Log::default().prompt("u1").attachment("old").reply("a1").prompt("u2").attachment("new").text(),
    );
    assert_eq!(texts(&history(&mut server, "s")), ["u1", "a1", "u2", "new"]);
}

#[test]
fn a_bookmark_goes_with_its_session() {
    let mut server = Server::new();
    import(&mut server, "s", CLAUDE_CODE);
    assert_eq!(count_bookmarks(&server), 1);
    server.call("session.delete", json!({"sessionId": "s"}));
    assert_eq!(count_bookmarks(&server), 0);
}
