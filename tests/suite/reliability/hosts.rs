//! Hosts that stop reading, die or babble.

use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::wire::{FRAMINGS, Framing, Wire};
use super::*;
use crate::mock_provider::{Kind, MockProvider, Reply};

const FLOOD: usize = 300;

/// Writes requests for answers of 1 MB each, and reads none until the server has stopped taking them.
fn flood_unread(then: impl FnOnce(&mut Wire)) -> Wire {
    let mut wire = Wire::new(&folder(), Framing::Lines);
    let (mut input, written) = (wire.process.stdin.take().unwrap(), &AtomicUsize::new(0));
    let line = format!("{}\n", request("x".repeat(1 << 20), "initialize", json!({})));
    std::thread::scope(|scope| {
        scope.spawn(move || {
            (0..FLOOD)
                .try_for_each(|number| input.write_all(line.as_bytes()).map(|()| written.store(number + 1, Relaxed)))
        });
        wait_until(|| written.load(Relaxed) > 64);
        // Only a server without a bound gets further in this pause.
        std::thread::sleep(Duration::from_millis(300));
        let taken = written.load(Relaxed);
        then(&mut wire);
        assert!(taken < 70, "the server took {taken} requests");
    });
    wire
}

#[test]
fn a_host_that_stops_reading_is_made_to_wait_and_loses_nothing() {
    flood_unread(|wire| {
        assert_peak_under(&wire.process, 200);
        assert_eq!(std::iter::from_fn(|| wire.read()).filter(|line| line.ends_with("}}}\n")).count(), FLOOD);
    });
}

#[test]
fn a_host_that_dies_while_the_reader_is_blocked_leaves_no_process() {
    assert_eq!(exit_code(&mut flood_unread(Wire::hang_up).process), Some(0));
}

#[test]
fn a_host_that_dies_while_a_provider_hangs_leaves_no_process_and_loses_no_message() {
    let mock = MockProvider::start(Kind::Anthropic);
    mock.script([Reply::Silence]);
    let defaults = json!({"compaction": {"model": mock.model()}});
    let folder = Folder::new(&json!({"models": {"providers": mock.providers()}, "agents": {"defaults": defaults}}));
    drop(serving(&folder, 30));
    let mut wire = Wire::new(&folder, Framing::Lines);
    wire.send(request(1, "compact", compacting()));
    wire.send(request(2, "session.append", appending("s", &[note(30)])));
    wait_until(|| mock.requests().len() == 1);
    wire.hang_up();
    assert_eq!(exit_code(&mut wire.process), Some(0));
    let mut server = Server::in_folder(&folder);
    assert_eq!(history(&mut server, "s"), notes(0..31));
    assert_eq!(server.call("status", json!({"sessionId": "s"}))["compacting"], false);
}

#[test]
fn a_second_or_an_unasked_answer_is_ignored() {
    let mut server = serving(&folder(), 30);
    let (compact, call) = stall(&mut server);
    answer(&mut server, &json!({"id": "never asked"}), "Nonsense");
    answer(&mut server, &call, SUMMARY);
    answer(&mut server, &call, &SUMMARY.replace("Pears", "Plums"));
    assert!(response(&mut server, compact)["result"]["summary"].as_str().unwrap().contains("Pears first"));
    assert_eq!(server.call("status", json!({"sessionId": "s"}))["compactions"], 1);
    assert!(server.inbox.iter().all(|message| message["method"] == "session.event"), "{:?}", server.inbox);
}

#[test]
fn half_a_frame_stores_nothing_and_leaves_no_process() {
    let mut server = serving(&folder(), 0);
    for framing in FRAMINGS {
        let mut wire = Wire::new(&server.folder, framing);
        let frame = framing.wrap(request(1, "session.append", appending("s", &notes(0..2))).to_string().as_bytes());
        assert!(wire.finish(&frame[..frame.len() - 2]).iter().all(|response| response["error"]["code"] == -32700));
        assert_eq!(exit_code(&mut wire.process), Some(0));
    }
    assert_eq!(history(&mut server, "s"), notes(0..0));
}

#[test]
fn a_log_that_nobody_reads_holds_up_nothing() {
    let folder = folder();
    let mut server = Server::from_command(&folder, folder.command().arg("serve").stderr(Stdio::piped()));
    // Each of these is logged, and together they are more than a pipe holds.
    let failing = Value::Array(vec![json!({"jsonrpc": "2.0", "method": "compact"}); 1000]).to_string();
    server.send_line(&failing);
    server.send_line(&failing);
    server.call("status", json!({}));
    server.process.stderr = None;
    server.send_line(&failing);
    server.call("status", json!({}));
}
