//! What a summary still holds after a long time, and how it reads. `transcripts/summaries/` has the short cases.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Chat, Server};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/double-charge.jsonl");

fn turn(request: &str, answer: &str) -> [Value; 2] {
    [json!({"role": "user", "content": request}), json!({"role": "assistant", "content": answer})]
}

fn routine_turn(rng: &mut fastrand::Rng) -> [Value; 2] {
    let verb = rng.choice(["Rename", "Document", "Simplify", "Add a test for", "Review", "Speed up"]).unwrap();
    let area = rng.choice(["cart", "login", "search", "invoice", "export", "upload", "report", "profile"]).unwrap();
    let thing = rng.choice(["handler", "form", "query", "page", "helper", "job"]).unwrap();
    let request = format!("{verb} the {area} {thing} in ticket {}, please.", rng.u32(100..9000));
    turn(&request, &format!("The {area} {thing} is done. {}", "I checked it and it works as before. ".repeat(6)))
}

#[test]
fn a_rule_outlasts_a_hundred_compactions_and_a_thousand_routine_requests() {
    let rules = [
        "Never touch the prod DB.",
        // These two have none of the words that announce a rule, so only their rarity can save them.
        "Payments belong to the Lisbon office: ask Marta before changing anything there.",
        "Älä koskaan poista varmuuskopioita.",
        "数据库迁移只能在周末进行。",
    ];
    let (mut chat, mut rng) = (Chat::new("openai-chat", "openai/gpt-4o"), fastrand::Rng::with_seed(1));
    let mut summary = String::new();
    for round in 0..100 {
        let mut turns: Vec<[Value; 2]> = (0..10).map(|_| routine_turn(&mut rng)).collect();
        turns.insert(5, turn(rules.get(round).unwrap_or(&"Thanks."), "Noted."));
        chat.append(&turns.concat());
        let receipt = chat.call("compact", json!({"keepRecentTokens": 0}));
        summary = receipt["summary"].as_str().unwrap().to_owned();
    }
    assert_eq!(chat.call("status", json!({}))["compactions"], 100);
    for rule in rules {
        assert!(summary.contains(&format!(" user: {rule}")), "{rule} is not in {summary}");
    }
    assert!(summary.contains("Left out for room: "), "{summary}");
}

#[test]
fn the_samples_summary_and_handoff_note_read_as_before() {
    let mut server = Server::new();
    let session = server.call("session.import", json!({"path": SAMPLE}))["sessionId"].take();
    let note = server.call("session.reset", json!({"sessionId": session}));
    assert_snapshot!("handoff", note["handoff"].as_str().unwrap());

    server.call("session.open", json!({"sessionId": session, "contextWindow": 16_000}));
    let receipt = server.call("compact", json!({"sessionId": session}));
    assert_snapshot!("summary", receipt["summary"].as_str().unwrap());
}
