//! Importing into a session that exists.

use super::*;

#[test]
fn importing_twice_adds_nothing() {
    let mut server = Server::new();
    for content in FIXTURES {
        let first = server.call("session.import", json!({"content": content}));
        let session = first["sessionId"].as_str().unwrap();
        let log = export(&mut server, session);
        for content in [content, &log] {
            let second = server.call("session.import", json!({"content": content}));
            assert_eq!(
                (&second["sessionId"], &second["created"], &second["added"]),
                (&json!(session), &json!(false), &json!(0))
            );
            assert_eq!(export(&mut server, session), log);
        }
    }
}

#[test]
fn a_file_imported_as_it_grows_ends_like_one_imported_whole() {
    let mut server = Server::new();
    // The lines of a branch that is abandoned later are left out: a file that takes messages back is a conflict.
    let without =
        |text: &str, words: &str| text.split_inclusive('\n').filter(|line| !line.contains(words)).collect::<String>();
    import(&mut server, "original", PI);
    let log = export(&mut server, "original");
    let files =
        [(without(PI, "Delete"), 3), (without(CLAUDE_CODE, "Delete"), 6), (first_lines(CODEX, 12), 3), (log, 2)];
    for (number, (content, start)) in files.iter().enumerate() {
        let (whole, grown) = (format!("whole-{number}"), format!("grown-{number}"));
        import(&mut server, &whole, content);
        let model = status(&mut server, &whole)["model"].clone();
        for lines in (*start..=content.lines().count()).flat_map(|lines| [lines, lines]) {
            server.call(
                "session.import",
                json!({"sessionId": grown, "content": first_lines(content, lines), "model": model}),
            );
        }
        assert_eq!(history(&mut server, &grown), history(&mut server, &whole));
        assert_eq!(view(&mut server, &grown), view(&mut server, &whole));
        assert_eq!(status(&mut server, &grown)["compactions"], 1);
    }
}

#[test]
fn a_longer_request_goes_to_the_same_session() {
    let mut server = Server::new();
    let first = server.call("session.import", json!({"content": REQUEST}));
    let mut body: Value = serde_json::from_str(REQUEST).unwrap();
    let result = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "sun"}]});
    body["messages"].as_array_mut().unwrap().push(result);
    body["system"] = "Answer in German.".into();
    let second = server.call("session.import", json!({"content": body.to_string()}));
    assert_eq!((&second["sessionId"], &second["added"]), (&first["sessionId"], &json!(1)));
    assert_eq!(prompt(&mut server, first["sessionId"].as_str().unwrap())["request"]["system"], "Answer in German.");
}

#[test]
fn other_content_is_a_conflict_and_changes_nothing() {
    let mut server = Server::new();
    import(&mut server, "s", PI);
    let log = export(&mut server, "s");
    for other in [PI.replace("Three.", "Four."), CODEX.to_owned(), log.replace("three crêpes", "four crêpes")] {
        assert_eq!(refusal(&mut server, json!({"sessionId": "s", "content": other})).0, "conflict");
        assert_eq!(export(&mut server, "s"), log);
    }
}

#[test]
fn a_request_sent_right_after_an_import_finds_its_session() {
    let mut server = Server::new();
    server.send("session.import", json!({"sessionId": "s", "content": SAMPLE}));
    assert_eq!(status(&mut server, "s")["messages"], SAMPLE.lines().count() - 1);
}
