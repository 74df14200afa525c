//! Memory and the journal stay flat, however many sessions and turns there are.

use super::*;

#[test]
fn many_sessions_in_turn_fit_in_256_mb() {
    let (mut server, sessions, length) = (Server::in_folder(&folder()), size(10, 1000), size(20, 500));
    // In the long run each has about 50,000 live tokens, so that together they far outgrow the cache.
    for round in 0..3 {
        for session in (0..sessions).map(|number| number.to_string()) {
            let messages = notes(if round == 0 { 0..length } else { length + 2 * round..length + 2 * round + 2 });
            server
                .call("session.open", json!({"sessionId": session, "format": "openai-chat", "model": "openai/gpt-4o"}));
            server.call("session.append", appending(&session, &messages));
            let prompt = server.call("context.assemble", json!({"sessionId": session}));
            assert_eq!(prompt["messages"].as_array().unwrap().len(), length + 2 * round);
        }
    }
    println!("{sessions} sessions of {length} messages: at most {} MB", memory_of(&server.process).peak_mb);
    assert_peak_under(&server.process, 256);
}

#[test]
fn unknown_sessions_with_long_names_are_not_kept() {
    let (folder, name) = (folder(), "x".repeat(1 << 20));
    let mut server = Server::from_command(&folder, folder.command().args(["--log-level", "off", "serve"]));
    for number in 0..120 {
        server.send_line(&format!(
            r#"{{"jsonrpc":"2.0","method":"session.append","params":{{"sessionId":"{number}{name}","messages":[]}}}}"#
        ));
    }
    server.call("status", json!({}));
    assert_peak_under(&server.process, 200);
}

#[test]
fn many_turns_leave_memory_and_the_journal_flat() {
    let (mut server, turns) = (serving(&folder(), 0), size(300, 1_000_000));
    let (mut cursor, mut journal, mut samples) = (Value::Null, 0, Vec::new());
    for turn in 0..turns {
        let role = ["user", "assistant"][turn % 2];
        let message = json!({"role": role, "content": format!("Tree {turn} in row_{} needs water, light and a stake.", turn / 7)});
        server.send("session.append", appending("s", &[message]));
        cursor = server.call("context.assemble", json!({"sessionId": "s", "since": cursor}))["cursor"].take();
        server.inbox.clear();
        if (turn + 1) % (turns / 10) == 0 {
            samples.push(memory_of(&server.process).current_mb);
        }
        journal = journal.max(server.folder.path("store.db-wal").metadata().unwrap().len() >> 20);
    }
    let status = server.call("status", json!({"sessionId": "s"}));
    println!(
        "{turns} turns, {} compactions: MB after each tenth {samples:?}, journal at most {journal} MB",
        status["compactions"]
    );
    assert_eq!(status["messages"], turns);
    assert!(samples[9] <= samples[1] + 16 && journal <= 32);
}
