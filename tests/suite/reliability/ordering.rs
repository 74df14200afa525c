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
