//! Seeded damage to frames and envelopes. The server must answer in good form, hit no bug, and end when its input does.

use fastrand::Rng;

use super::wire::{FRAMINGS, Framing, Wire};
use super::*;

const SPLINTERS: [&[u8]; 16] = [
    b"{",
    b"}",
    b"[",
    b"]",
    b"\"",
    b"\\",
    b"\\ud83d",
    b"\xff\xc3",
    b"\0",
    b"null",
    b"-1e999",
    b"18446744073709551615",
    br#""id":7,"#,
    br#""result":0,"#,
    b"\r\n\r\n",
    b"Content-Length: 9",
];

fn sound_message(random: &mut Rng) -> Value {
    let id = random.u32(..);
    match random.u8(..7) {
        0 => request(id, "session.open", opening("s")),
        1 => request(id, "session.append", appending("s", &[json!({"role": "user", "content": "梨 🍐"})])),
        2 => request(id.to_string(), "history.get", json!({"sessionId": "s", "from": 1, "to": 2, "nowMs": 5})),
        3 => request(id, "context.assemble", json!({"sessionId": "s", "tokenBudget": 4000, "deadlineMs": 100})),
        4 => json!({"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": id}}),
        5 => json!({"jsonrpc": "2.0", "id": "summarizer-1", "error": {"code": 1, "message": "no"}}),
        _ => (0..random.u8(..4)).map(|_| sound_message(random)).collect(),
    }
}

fn damage(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.u8(..3) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.choice([0, 0, 1, 3, 20, 1000]).unwrap());
        let replacement = match random.u8(..4) {
            0 => Vec::new(),
            1 => bytes[start..end].repeat(2),
            2 => vec![random.u8(..)],
            _ => random.choice(SPLINTERS).unwrap().to_vec(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}

/// Feeds a server with what `frame` makes, and returns its responses.
fn run(seed: u64, framing: Framing, mut frame: impl FnMut(usize, &mut Rng) -> Vec<u8>) -> Vec<Value> {
    let (mut wire, mut random) = (Wire::new(&folder(), framing), Rng::with_seed(seed));
    wire.ask(request(0, "session.open", opening("s")));
    let written = wire.finish(&(0..500).flat_map(|number| frame(number, &mut random)).collect::<Vec<_>>());
    assert_eq!(exit_code(&mut wire.process), Some(0), "seed {seed}");
    let written = written.into_iter().flat_map(|message| message.as_array().cloned().unwrap_or(vec![message]));
    let responses: Vec<Value> = written.filter(|message| message.get("method").is_none()).collect();
    for response in &responses {
        let is_formed = response["jsonrpc"] == "2.0"
            && response.get("id").is_some()
            && response.get("result").is_some() != response["error"]["message"].is_string();
        assert!(is_formed && response["error"]["code"] != -32603, "seed {seed}: {response}");
    }
    responses
}

#[test]
fn a_damaged_message_costs_no_other() {
    for (seed, framing) in (0..size(2, 200) as u64).zip(FRAMINGS.into_iter().cycle()) {
        let responses = run(seed, framing, |number, random| {
            let damaged = damage(sound_message(random).to_string().into(), random);
            let sound = request(format!("sound {number}"), "initialize", json!({})).to_string();
            [framing.wrap(&damaged), framing.wrap(sound.as_bytes())].concat()
        });
        let ids = responses.iter().filter_map(|response| response["id"].as_str()?.strip_prefix("sound ")?.parse().ok());
        assert_eq!(ids.collect::<Vec<usize>>(), Vec::from_iter(0..500), "seed {seed}");
    }
}

#[test]
fn damaged_framing_never_hangs_or_ends_the_server() {
    for (seed, framing) in (0..size(4, 200) as u64).zip(FRAMINGS.into_iter().cycle()) {
        let responses =
            run(seed, framing, |_, random| damage(framing.wrap(sound_message(random).to_string().as_bytes()), random));
        assert!(!responses.is_empty(), "seed {seed}");
    }
}
