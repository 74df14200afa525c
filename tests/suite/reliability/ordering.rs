//! Pipelining: what keeps its order, and what passes a slow request.

use super::*;

#[test]
fn pipelined_changes_apply_in_the_order_sent() {
    let (mut server, mut random) = (serving(&folder(), 0), fastrand::Rng::with_seed(1));
    server.call("session.open", opening("t"));
    let mut reads = Vec::new();
    for number in 0..100 {
        for session in ["s", "t"] {
            server.send("session.append", appending(session, &[note(number)]));
            // This one leaves the reading thread, so later requests could overtake it.
            if random.u8(..10) == 0 {
                server.send("compact", json!({"sessionId": session, "keepRecentTokens": 200}));
            }
            reads.push((server.send("status", json!({"sessionId": session})), number + 1));
        }
    }
    for (id, stored) in reads {
        assert_eq!(response(&mut server, id)["result"]["messages"], stored);
    }
    assert_eq!([history(&mut server, "s"), history(&mut server, "t")], [notes(0..100), notes(0..100)]);
}

#[test]
fn a_slow_request_holds_up_only_its_own_sessions_changes() {
    let mut server = serving(&folder(), 30);
    let (compact, call) = stall(&mut server);
    let append = server.send("session.append", appending("s", &[note(30)]));
    server.call("session.open", opening("t"));
    server.call("session.append", appending("t", &[note(0)]));
    assert_eq!(server.call("context.assemble", json!({"sessionId": "t"}))["messages"], json!([note(0)]));
    assert_eq!(server.call("status", json!({"sessionId": "s"}))["compacting"], true);
    assert_eq!(history(&mut server, "s"), notes(0..30));
    assert_eq!(server.call("history.search", json!({"sessionId": "s", "query": "note 17"}))["hits"][0]["seq"], 18);
    answer(&mut server, &call, SUMMARY);
    assert_eq!(response(&mut server, compact)["result"]["summarySource"], "model");
    assert_eq!(response(&mut server, append)["result"]["firstSeq"], 31);
}

#[test]
fn a_cancel_ends_a_running_or_a_queued_request_and_changes_nothing() {
    let mut server = serving(&folder(), 30);
    let (compact, call) = stall(&mut server);
    server.send_line(&request("é", "session.append", appending("s", &[note(99)])).to_string());
    server.send("session.append", appending("s", &[note(30)]));
    for (spelling, id) in [(r#""\u00e9""#.to_owned(), json!("é")), (compact.to_string(), json!(compact))] {
        server.send_line(&format!(r#"{{"jsonrpc":"2.0","method":"$/cancelRequest","params":{{"id":{spelling}}}}}"#));
        assert_eq!(response(&mut server, id)["error"]["code"], -32800);
    }
    assert_eq!(wait_for(&mut server, |message| message["method"] == "$/cancelRequest")["params"]["id"], call["id"]);
    let status = server.call("status", json!({"sessionId": "s"}));
    assert_eq!((&status["compactions"], &status["compacting"]), (&json!(0), &json!(false)));
    assert_eq!(history(&mut server, "s"), notes(0..31));
}

#[test]
fn writes_that_wait_for_another_programs_lock_hold_up_no_read() {
    let mut server = serving(&folder(), 30);
    for session in ["t", "u"] {
        server.call("session.open", opening(session));
    }
    let other_program = database(&server.folder);
    other_program.execute_batch("BEGIN IMMEDIATE").unwrap();
    let append = server.send("session.append", appending("t", &[note(0)]));
    server.send_line(&json!([request(0, "compact", compacting())]).to_string());
    assert_eq!(server.call("status", json!({"sessionId": "u"}))["messages"], 0);
    other_program.execute_batch("ROLLBACK").unwrap();
    assert_eq!(response(&mut server, append)["result"]["lastSeq"], 1);
    assert_eq!(wait_for(&mut server, Value::is_array)[0]["result"]["compacted"], true);
}

#[test]
fn no_write_that_waits_for_the_store_holds_up_another_sessions_read() {
    let writes = [
        ("session.append", json!({"messages": [{"role": "user", "content": "More"}]})),
        ("session.sync", json!({"messages": [{"role": "user", "content": "Other"}]})),
        ("session.open", json!({"system": "New"})),
        ("session.rewind", json!({"to": 0})),
        ("session.reset", json!({})),
        ("session.delete", json!({})),
        ("history.mark", json!({"seq": 1, "as": "pinned"})),
        ("context.recover", json!({"error": {"status": 429}})),
        ("compact", json!({})),
        ("prune", json!({})),
    ];
    let mut server = Server::new();
    let names: Vec<String> = (0..=2 * writes.len()).map(|number| number.to_string()).collect();
    for name in &names {
        server.call("session.open", json!({"sessionId": name, "format": "openai-chat", "model": "openai/gpt-4o"}));
        server.call("session.append", json!({"sessionId": name, "messages": [{"role": "user", "content": "Hi"}]}));
    }
    let other_program = rusqlite::Connection::open(server.folder.path("store.db")).unwrap();
    other_program.execute_batch("BEGIN IMMEDIATE").unwrap();
    for (name, (method, params)) in names[1..].iter().zip(writes.iter().cycle()) {
        let mut params = params.clone();
        params["sessionId"] = json!(name);
        server.send(method, params);
    }
    server.call("status", json!({"sessionId": "0"}));
    server.call("history.get", json!({"sessionId": "0", "from": 1}));
    assert!(server.inbox.is_empty(), "a write ended while the store was locked");

    other_program.execute_batch("ROLLBACK").unwrap();
    for _ in &names[1..] {
        let answer = server.receive();
        assert!(answer.get("result").is_some(), "{answer}");
    }
}
