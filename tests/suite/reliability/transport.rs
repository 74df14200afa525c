//! Framing, the envelope and the lifecycle.

use super::wire::{FRAMINGS, Framing, Wire};
use super::*;

fn status(id: impl Into<Value>) -> Value {
    request(id, "status", json!({}))
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

#[test]
fn both_framings_carry_any_text_however_the_bytes_arrive() {
    let message = json!({"role": "user", "content": "梨 🍐\r\n\r\nContent-Length: 2\r\n\r\n{}"});
    for framing in FRAMINGS {
        let mut wire = Wire::new(&folder(), framing);
        wire.write("\u{feff}");
        assert_eq!(wire.ask(request(1, "session.open", opening("s")))["result"]["created"], true);
        let append = request(2, "session.append", appending("s", std::slice::from_ref(&message)));
        framing.wrap(append.to_string().as_bytes()).into_iter().for_each(|byte| wire.write([byte]));
        assert_eq!(wire.receive()["result"]["lastSeq"], 1);
        let page = wire.ask(request(3, "history.get", json!({"sessionId": "s", "from": 1})));
        assert_eq!(page["result"]["messages"][0]["message"], message);
    }
}

#[test]
fn headers_may_vary_and_a_bad_one_costs_one_message() {
    let mut wire = Wire::new(&folder(), Framing::Headers);
    let body = format!("{:#}", status(1));
    wire.write(format!("Content-Type: application/json; charset=utf-8\r\ncontent-length:{}\n\n{body}", body.len()));
    assert_eq!(wire.receive()["id"], 1);
    wire.write(format!("Content-Length: many\r\n\r\n{}", status(2)));
    assert_eq!(wire.receive()["error"]["code"], -32700);
    assert_eq!(wire.ask(status(3))["id"], 3);
}

#[test]
fn an_answer_does_not_wait_for_the_rest_of_the_next_frame() {
    for framing in FRAMINGS {
        let mut wire = Wire::new(&folder(), framing);
        let frames = [status(1), status(2)].map(|message| framing.wrap(message.to_string().as_bytes())).concat();
        let (most, rest) = frames.split_at(frames.len() - 5);
        wire.write(most);
        assert_eq!(wire.receive()["id"], 1);
        wire.write(rest);
        assert_eq!(wire.receive()["id"], 2);
    }
}

#[test]
fn every_legal_id_comes_back_as_it_was_written() {
    let mut wire = Wire::new(&folder(), Framing::Lines);
    let ids = ["0", "-7", "1.50", "1e3", "123456789012345678901234567890", "null", r#""""#, r#""\u00e9\"id\":null""#];
    for id in ids {
        for (method, outcome) in [("status", "result"), ("compact", "error"), ("unknown", "error")] {
            wire.send(format!(r#"{{"method":"{method}","id":{id},"jsonrpc":"2.0"}}"#));
            let response = wire.read().unwrap();
            assert!(response.starts_with(&format!(r#"{{"jsonrpc":"2.0","id":{id},"{outcome}":"#)), "{response}");
        }
    }
}

#[test]
fn a_bad_envelope_gets_its_code_and_the_stream_goes_on() {
    let cases: [(&[u8], Value, i32); 12] = [
        (b"{oops", json!(null), -32700),
        (b"[1,", json!(null), -32700),
        (b"[]", json!(null), -32600),
        (b"17", json!(null), -32600),
        (br#"{"id":1,"method":"status"}"#, json!(1), -32600),
        (br#"{"jsonrpc":"2.0","id":2,"method":5}"#, json!(2), -32600),
        (br#"{"jsonrpc":"2.0","id":{},"method":"status"}"#, json!(null), -32600),
        (br#"{"jsonrpc":"2.0","id":3,"method":"$/unknown"}"#, json!(3), -32601),
        (br#"{"jsonrpc":"2.0","id":4,"method":"status","params":["s"]}"#, json!(4), -32602),
        (
            b"{\"jsonrpc\":\"2.0\",\"id\":5,\"method\":\"status\",\"params\":{\"id\":9,\"x\":\"\xff\"}}",
            json!(5),
            -32700,
        ),
        (b"{\"params\":{\"x\":\"\xff\",\"id\":9},\"id\":\"six\",\"method\":\"status\"}", json!("six"), -32700),
        (b"{\"method\":\"status\",\"params\":{\"x\":\"\xff\",\"id\":9}}", json!(null), -32700),
    ];
    for framing in FRAMINGS {
        let mut wire = Wire::new(&folder(), framing);
        for (message, id, code) in &cases {
            wire.write(framing.wrap(message));
            let response = wire.receive();
            assert_eq!((&response["id"], &response["error"]["code"]), (id, &json!(code)), "{response}");
        }
        assert_eq!(wire.ask(status(9))["result"]["server"]["sessions"], 0);
    }
}

#[test]
fn notifications_run_and_are_never_answered() {
    let mut wire = Wire::new(&folder(), Framing::Lines);
    wire.send(notification("session.open", opening("s")));
    wire.send(notification("unknown", json!({})));
    wire.send(json!([notification("session.append", appending("s", &[note(0)])), notification("$/other", json!({}))]));
    let responses = wire.finish(request(1, "status", json!({"sessionId": "s"})).to_string().as_bytes());
    assert_eq!((responses.len(), &responses[0]["result"]["messages"]), (1, &json!(1)));
}

#[test]
fn a_batch_runs_in_order_and_is_answered_in_order() {
    for framing in FRAMINGS {
        let batch = json!([
            request(0, "session.open", opening("s")),
            notification("session.append", appending("s", &[note(0)])),
            request(1, "compact", json!({"sessionId": "s", "dryRun": true})),
            "nonsense",
            request(3, "session.append", appending("s", &[note(1)])),
            request(4, "shutdown", json!(null)),
        ]);
        let responses = Wire::new(&folder(), framing).ask(batch);
        let ids: Value = responses.as_array().unwrap().iter().map(|response| response["id"].clone()).collect();
        assert_eq!(ids, json!([0, 1, null, 3, 4]));
        assert_eq!((&responses[2]["error"]["code"], &responses[3]["result"]["firstSeq"]), (&json!(-32600), &json!(2)));
    }
}

#[test]
fn shutdown_is_answered_last_and_refuses_what_follows() {
    let mut server = serving(&folder(), 30);
    let (compact, call) = stall(&mut server);
    let shutdown = server.send("shutdown", json!(null));
    assert_eq!(server.try_call("status", json!({})).unwrap_err()["code"], -32600);
    answer(&mut server, &call, SUMMARY);
    assert_eq!(response(&mut server, shutdown).get("result"), Some(&Value::Null));
    assert!(server.inbox.iter().any(|earlier| earlier["id"] == compact && earlier["result"]["compacted"] == true));
    server.send_line(&notification("exit", json!(null)).to_string());
    assert_eq!(exit_code(&mut server.process), Some(0));
}

#[test]
fn exit_without_shutdown_is_a_failure_and_waits_for_nothing() {
    let mut server = serving(&folder(), 30);
    stall(&mut server);
    server.send_line(&notification("exit", json!(null)).to_string());
    assert_eq!(exit_code(&mut server.process), Some(1));
}

#[test]
fn at_the_end_of_the_input_all_that_was_read_is_answered() {
    let mut server = serving(&folder(), 30);
    let (compact, _) = stall(&mut server);
    let append = server.send("session.append", appending("s", &[note(30)]));
    server.process.stdin = None;
    assert_eq!(response(&mut server, compact)["error"]["data"]["kind"], "summarizerFailed");
    assert_eq!(response(&mut server, append)["result"]["lastSeq"], 31);
    assert_eq!(exit_code(&mut server.process), Some(0));
}

#[test]
fn no_input_at_all_is_no_failure_and_makes_no_store() {
    let folder = folder();
    let mut wire = Wire::new(&folder, Framing::Lines);
    assert!(wire.finish(b"").is_empty());
    assert_eq!(exit_code(&mut wire.process), Some(0));
    assert!(!folder.path("store.db").exists());
}

#[cfg(unix)]
#[test]
fn streams_that_were_left_non_blocking_work() {
    use std::io::{BufReader, Write};
    use std::os::{fd::OwnedFd, unix::net::UnixStream};

    let (folder, (mut ours, theirs)) = (folder(), UnixStream::pair().unwrap());
    theirs.set_nonblocking(true).unwrap();
    let (input, output) = (OwnedFd::from(theirs.try_clone().unwrap()), OwnedFd::from(theirs));
    let mut process = folder.command().arg("serve").stdin(input).stdout(output).spawn().unwrap();
    for id in ["short".to_owned(), "long".repeat(500_000)] {
        writeln!(ours, "{}", status(&*id)).unwrap();
        assert!(Framing::Lines.read(&mut BufReader::new(&ours)).unwrap().contains(&id));
    }
    drop(ours);
    assert_eq!(exit_code(&mut process), Some(0));
}

#[test]
fn a_body_that_spoils_a_wrappers_line_is_answered_under_its_id() {
    let mut server = Server::new();
    for body in [r#"{"messages":["#, r#"{}},"id":1,"x":{"y":1"#, r#"{"messages":[]}},"x":{"y":1"#] {
        server
            .send_line(&format!(r#"{{"jsonrpc":"2.0","id":7,"method":"context.fit","params":{{"url":"https://api.openai.com/v1/responses","request":{body}}}}}"#));
        let answer = server.receive();
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(7), &json!(-32602)));
    }
}
