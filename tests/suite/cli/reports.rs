use std::io::{BufRead, BufReader};
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{START_MS, billing, json_of, ok, open, refused, without_sizes, work};

#[test]
fn each_report_of_a_fresh_session() {
    let (folder, mut server) = billing(&json!({}));
    open(&mut server, "empty");
    assert_snapshot!("sessions", ok(&folder, &["sessions"]));
    assert_snapshot!("status", ok(&folder, &["status", "billing"]));
    assert_snapshot!("list", ok(&folder, &["context", "list", "billing"]));
    assert_snapshot!("detail", ok(&folder, &["context", "detail", "billing"]));
    assert_snapshot!("map", ok(&folder, &["context", "map", "billing"]));
    assert!(ok(&folder, &["status"]).ends_with("Store: store.db\nSessions: 2\n"));
    assert_eq!(ok(&folder, &["show", "empty"]), "");

    let session = json!({"sessionId": "billing"});
    assert_eq!(json_of(&folder, &["status", "billing"]), server.call("status", session.clone()));
    assert_eq!(json_of(&folder, &["context", "map", "billing"]), server.call("context.map", session.clone()));
    let printed: Value = serde_json::from_str(&ok(&folder, &["context", "json", "billing"])).unwrap();
    assert_eq!(printed, server.call("context.detail", session));
}

#[test]
fn what_was_billed_but_never_shown_has_its_own_line() {
    let (folder, mut server) = billing(&json!({}));
    let counted = server.call("context.assemble", json!({"sessionId": "billing", "nowMs": START_MS}));
    let usage = json!({"input_tokens": counted["tokens"]["total"].as_u64().unwrap() + 3000, "output_tokens": 2});
    let reply = json!({"role": "assistant", "content": "Found it."});
    server.call("session.append", json!({"sessionId": "billing", "messages": [reply], "usage": usage}));

    assert!(ok(&folder, &["status", "billing"]).contains("billed but not in the transcript: 3,000\n"));
    let detail = ok(&folder, &["context", "detail", "billing"]);
    assert!(detail.lines().any(|line| line.contains(" 3,000 ") && line.ends_with("billed, not in transcript")));
}

#[test]
fn status_and_log_tell_what_happened() {
    let (folder, mut server) = billing(&json!({}));
    let at = |minute: u64, mut params: Value| {
        (params["sessionId"], params["nowMs"]) = (json!("billing"), json!(START_MS + minute * 60_000));
        params
    };
    server.call("prune", at(2, json!({})));
    server.call("compact", at(3, json!({"keepRecentTokens": 1000})));
    work(&mut server, "billing", 4);
    let error = json!({"status": 429, "body": "Rate limit reached. Try again later."});
    server.call("context.recover", at(4, json!({"error": error})));
    server.try_call("compact", at(5, json!({"summarizer": "absent/model"}))).unwrap_err();

    assert_snapshot!("status_after_work", without_sizes(&ok(&folder, &["status", "billing"])));
    assert_snapshot!("log", without_sizes(&ok(&folder, &["log", "billing"])));
    let last: Value = serde_json::from_str(ok(&folder, &["log", "billing", "--json"]).lines().last().unwrap()).unwrap();
    assert_eq!([&last["type"], &last["model"], &last["cause"]], ["failure", "absent/model", "notConfigured"]);
}

#[test]
fn log_follows_a_running_server_until_the_session_is_gone() {
    let (folder, mut server) = billing(&json!({}));
    let mut follower = folder
        .command()
        .args(["log", "billing", "--follow"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("setup"));
    server.call("compact", json!({"sessionId": "billing"}));
    assert!(lines.next().unwrap().contains("(manual, digest)"));
    server.call("session.delete", json!({"sessionId": "billing"}));
    assert_eq!(follower.wait().unwrap().code(), Some(1));
}

#[test]
fn search_and_show_reach_what_was_compacted() {
    let (folder, _server) = billing(&json!({}));
    ok(&folder, &["compact", "billing", "--keep", "0"]);
    assert_snapshot!("search", ok(&folder, &["search", "billing", "src/invoice_1.py", "--limit", "1"]));
    assert_snapshot!("show", ok(&folder, &["show", "billing", "#1-2"]));
    assert_eq!(ok(&folder, &["show", "billing", "5"]).lines().count(), 1 + 250);
    assert_eq!(ok(&folder, &["show", "billing", "10-", "--json"]).lines().count(), 8);
    assert!(refused(&folder, &["show", "billing", "18"]).contains("no message #18: the session has 17"));
}

#[test]
fn a_long_session_is_shown_whole_and_mapped_in_few_tiles() {
    let (folder, mut server) = billing(&json!({}));
    open(&mut server, "long");
    work(&mut server, "long", 1000);
    assert_eq!(ok(&folder, &["show", "long", "--json"]).lines().count(), 2001);

    ok(&folder, &["context", "map", "long", "--output", "map.svg"]);
    let svg = std::fs::read_to_string(folder.path("map.svg")).unwrap();
    let map = roxmltree::Document::parse(&svg).unwrap();
    let tiles = map.root_element().children().filter(|node| node.has_tag_name("svg"));
    let tokens: Vec<u64> = tiles
        .map(|tile| tile.first_child().unwrap().text().unwrap().split_once(" tokens").unwrap().0)
        .map(|title| title.rsplit(' ').next().unwrap().replace(',', "").parse().unwrap())
        .collect();
    assert!(tokens.len() < 20, "{tokens:?}");
    assert_eq!(json_of(&folder, &["status", "long"])["tokens"]["total"], tokens.iter().sum::<u64>());
}
