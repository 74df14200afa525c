//! Past each limit: a refusal that names it, in bounded memory, and a stream that goes on.

use super::wire::{FRAMINGS, Framing, Wire};
use super::*;

const MB: usize = 1 << 20;

#[track_caller]
fn assert_too_large(response: &Value, limit: &str) {
    let error = &response["error"];
    assert!(error["data"]["kind"] == "tooLarge" && error["message"].as_str().unwrap().contains(limit), "{response}");
}

#[test]
fn a_frame_that_is_too_large_is_refused_under_its_id_and_skipped() {
    let filler = vec![b'x'; MB];
    for framing in FRAMINGS {
        let mut wire = Wire::new(&folder(), framing);
        for (id, start, end) in
            [(1, r#"{"id":1,"params":{"x":""#, r#""}}"#), (2, r#"{"params":{"x":""#, r#""},"id":2}"#)]
        {
            let (before, after) = framing.around(start.len() + 260 * MB + end.len());
            wire.write(before + start);
            (0..129).for_each(|_| wire.write(&filler));
            // With the id known, the refusal does not wait for the frame's end.
            let early = (id == 1).then(|| wire.receive());
            (129..260).for_each(|_| wire.write(&filler));
            wire.write([end, after].concat());
            let response = early.unwrap_or_else(|| wire.receive());
            assert_too_large(&response, "128 MB");
            assert_eq!(response["id"], id);
        }
        assert_eq!(wire.ask(request(3, "status", json!({})))["id"], 3);
        assert_peak_under(&wire.process, 240);
    }
}

#[test]
fn what_is_nested_too_deep_is_refused_and_all_else_can_be_read_back() {
    let folder = folder();
    let (mut wire, mut outcomes) = (Wire::new(&folder, Framing::Lines), Vec::new());
    for depth in (120..130).chain([200_000]) {
        let session = depth.to_string();
        let tool = json!({"type": "function", "function": {"name": "f", "parameters": {"default": "NEST"}}});
        let setup = json!({"sessionId": session, "tools": [tool]});
        let append = appending(&session, &[json!({"role": "user", "content": "Hello", "extra": "NEST"})]);
        wire.ask(request(0, "session.open", opening(&session)));
        for (method, params) in [("session.open", setup), ("session.append", append)] {
            let nest = "[".repeat(depth) + &"]".repeat(depth);
            let response = wire.ask(request(0, method, params).to_string().replace("\"NEST\"", &nest));
            if response.get("error").is_some() {
                assert_too_large(&response, "levels deep");
            }
            outcomes.push(response.get("result").is_some());
        }
    }
    assert!(outcomes.starts_with(&[true, true]) && outcomes.ends_with(&[false, false]));
    let mut later = Wire::new(&folder, Framing::Lines);
    for session in later.ask(request(0, "session.list", json!({})))["result"]["sessions"].as_array().unwrap() {
        later.send(request(0, "context.assemble", json!({"sessionId": session["sessionId"]})));
        let response = later.read().unwrap();
        assert!(response.contains(r#""result":"#), "{response}");
    }
}

#[test]
fn a_batch_that_is_too_long_runs_nothing() {
    let mut wire = Wire::new(&folder(), Framing::Lines);
    let batch = |length| Value::Array(vec![request(0, "session.open", opening("s")); length]);
    assert_too_large(&wire.ask(batch(1001)), "1000 requests");
    assert_too_large(&wire.ask(format!("[{}0]", "0,".repeat(3_000_000))), "1000 requests");
    assert_peak_under(&wire.process, 100);
    let responses = wire.ask(batch(1000));
    assert_eq!((responses.as_array().unwrap().len(), &responses[0]["result"]["created"]), (1000, &json!(true)));
}

#[test]
fn a_batchs_responses_are_bounded() {
    let mut server = serving(&folder(), 30);
    server.call("session.append", appending("s", &[json!({"role": "user", "content": "Hi", "x": "x".repeat(3 * MB)})]));
    let get = request(0, "history.get", json!({"sessionId": "s", "from": 31}));
    let append = request(1, "session.append", appending("s", &[note(31)]));
    server.send_line(&json!([vec![get.clone(); 999], vec![append.clone()]].concat()).to_string());
    let responses = server.receive();
    assert_eq!(responses[0]["result"]["messages"][0]["seq"], 31);
    assert_too_large(&responses[999], "not run");

    // Here all have started before the first response is there. A receipt is small, and is kept.
    let (_, call) = stall(&mut server);
    let assemble = request(0, "context.assemble", json!({"sessionId": "s"}));
    server.send_line(&json!([vec![assemble; 60], vec![append]].concat()).to_string());
    answer(&mut server, &call, SUMMARY);
    let responses = wait_for(&mut server, Value::is_array);
    assert_too_large(&responses[59], "dropped");
    assert_eq!(responses[60]["result"]["lastSeq"], 32);
    assert_peak_under(&server.process, 400);
}

#[test]
fn a_flood_behind_a_slow_request_is_refused_and_the_hosts_answer_still_gets_through() {
    let mut server = serving(&folder(), 30);
    let (compact, call) = stall(&mut server);
    let flood: Vec<u64> = (0..4100).map(|_| server.send("session.append", appending("s", &[]))).collect();
    // The compaction has the first place.
    for &id in &flood[4095..] {
        assert_too_large(&response(&mut server, id), "4096 requests");
    }
    answer(&mut server, &call, SUMMARY);
    assert_eq!(response(&mut server, compact)["result"]["compacted"], true);
    assert_eq!(response(&mut server, flood[4094])["error"]["code"], -32602);
    assert_eq!(server.call("status", json!({"sessionId": "s"}))["compactions"], 1);
}

#[test]
fn the_bytes_in_flight_are_bounded() {
    let mut server = serving(&folder(), 30);
    stall(&mut server);
    let filler = "x".repeat(10 * MB);
    for id in 100..130 {
        let params = format!(r#"{{"sessionId":"s","instructions":"{filler}"}}"#);
        server.send_line(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"compact","params":{params}}}"#));
    }
    assert_too_large(&response(&mut server, 125), "256 MB");
    assert_eq!(server.call("status", json!({"sessionId": "s"}))["compacting"], true);
    assert_peak_under(&server.process, 700);
}
