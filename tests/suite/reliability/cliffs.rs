//! The short cuts that keep unusual hosts fast must give the same prompts as a plain load does. The benchmark has the
//! times.

use super::*;

fn prompt(server: &mut Server, session: &str) -> Value {
    let mut prompt = server.call("context.assemble", json!({"sessionId": session}));
    json!([prompt["messages"].take(), prompt["request"].take(), prompt["tokens"].take()])
}

fn calls(ids: &[usize]) -> Value {
    let call =
        |id| json!({"id": format!("c{id}"), "type": "function", "function": {"name": "read", "arguments": "{}"}});
    json!({"role": "assistant", "content": null, "tool_calls": Vec::from_iter(ids.iter().map(call))})
}

fn result(id: usize, words: usize) -> Value {
    json!({"role": "tool", "tool_call_id": format!("c{id}"), "content": "pear ".repeat(words)})
}

#[test]
fn a_new_system_prompt_each_turn_stores_only_what_changed() {
    let tool = |number| {
        let function = json!({"name": format!("tool_{number}"), "description": "Tends a tree. ".repeat(40)});
        json!({"type": "function", "function": function})
    };
    let tools = Value::from_iter((0..40).map(tool));
    let system = |turn| format!("{0}It is {turn} o'clock. {0}", "Keep the orchard's book. 梨 ".repeat(100));
    let mut server = serving(&folder(), 0);
    for turn in 0..50 {
        let setup = json!({"sessionId": "s", "contextWindow": 100_000, "system": system(turn), "tools": tools});
        server.call("session.open", setup);
        server.call("session.append", appending("s", &[note(turn)]));
    }
    let sql = "SELECT sum(length(body)) FROM decisions";
    let stored: i64 = database(&server.folder).query_row(sql, [], |row| row.get(0)).unwrap();
    assert!(stored < 3 * tools.to_string().len() as i64, "{stored} bytes");

    let cached = prompt(&mut server, "s");
    assert_eq!((&cached[0][0]["content"], &cached[1]["tools"]), (&json!(system(49)), &tools));
    assert_eq!(prompt(&mut Server::in_folder(&server.folder), "s"), cached);
    // An export has each setup whole, so it does not depend on how the store keeps them.
    let export = server.call("session.export", json!({"sessionId": "s"}))["content"].take();
    assert!(export.as_str().unwrap().contains(&system(17)));
    server.call("session.import", json!({"sessionId": "copy", "content": export}));
    assert_eq!(prompt(&mut server, "copy"), cached);
}

#[test]
fn processes_that_take_turns_see_what_a_new_one_sees() {
    for seed in 0..size(3, 200) as u64 {
        let (first, mut random) = (serving(&folder(), 2), fastrand::Rng::with_seed(seed));
        let folder = first.folder.clone();
        let (mut servers, mut last_seq, mut open_calls) = ([first, Server::in_folder(&folder)], 2, Vec::new());
        for step in 0..120 {
            let (seq, ids) = (random.u64(1..=last_seq), [2 * step, 2 * step + 1]);
            let append = |message| ("session.append", json!({"messages": [message]}));
            let (method, mut params) = match random.u8(..20) {
                0..4 => append(note(random.usize(..50))),
                4..6 => {
                    open_calls.extend(ids);
                    append(calls(&ids))
                }
                6..11 => append(result(open_calls.pop().unwrap_or(0), random.choice([5, 5, 3000]).unwrap())),
                11..13 => ("history.mark", json!({"seq": last_seq.saturating_sub(seq % 6).max(1), "as": "pinned"})),
                13..16 => ("history.mark", json!({"seq": seq, "as": random.choice(["pinned", "excluded", "normal"])})),
                16 => ("session.rewind", json!({"to": last_seq.saturating_sub(seq % 9)})),
                17 => ("session.open", json!({"system": format!("It is {step} o'clock.")})),
                _ => ("compact", json!({"keepRecentTokens": 300})),
            };
            params["sessionId"] = "s".into();
            match servers[random.usize(..2)].try_call(method, params) {
                Ok(result) => last_seq = result["lastSeq"].as_u64().unwrap_or(last_seq),
                Err(error) => {
                    assert!(["invalidParams", "doesNotFit"].contains(&error["data"]["kind"].as_str().unwrap()))
                }
            }
            if step % 8 == 7 {
                // Unlike an assemble, this report changes nothing, so all three see the same log.
                let report = |server: &mut Server| server.call("context.detail", json!({"sessionId": "s"}));
                let mut new = Server::in_folder(&folder);
                let loaded = report(&mut new);
                assert_eq!(servers.each_mut().map(report), [loaded.clone(), loaded], "seed {seed}, step {step}");
                if new.try_call("context.assemble", json!({"sessionId": "s"})).is_ok() {
                    let [one, other] = servers.each_mut().map(|server| prompt(server, "s"));
                    let loaded = prompt(&mut Server::in_folder(&folder), "s");
                    assert_eq!([&one, &other], [&loaded; 2], "seed {seed}, step {step}");
                }
            }
        }
    }
}

/// Changes the stored text behind the server's back, so that a later prompt shows whether it was read again.
fn swap_stored_word(folder: &Folder) {
    database(folder).execute_batch("UPDATE messages SET body = replace(body, 'orchard', 'desert')").unwrap();
}

#[test]
fn another_process_decisions_do_not_make_a_server_read_its_messages_again() {
    let mut server = serving(&folder(), 10);
    let mut other = Server::in_folder(&server.folder);
    other.call("history.mark", json!({"sessionId": "s", "seq": 3, "as": "excluded"}));
    prompt(&mut server, "s");
    swap_stored_word(&server.folder);
    other.call("session.open", json!({"sessionId": "s", "system": "Be brief."}));
    other.call("history.mark", json!({"sessionId": "s", "seq": 3, "as": "normal"}));
    other.call("session.rewind", json!({"sessionId": "s", "to": 8}));
    let messages = prompt(&mut server, "s")[0].take();
    let was_read_again = |message: &Value| message.to_string().contains("desert");
    let read_again = Vec::from_iter(messages.as_array().unwrap().iter().map(was_read_again));
    assert_eq!(read_again, [false, false, false, true, false, false, false, false, false]);
}

#[test]
fn sessions_with_much_media_stay_in_the_cache_within_their_allowance() {
    // Together these are 72 MB, which is more than the cache holds of text.
    let image =
        json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{}", "A".repeat(4 << 20))}});
    for (allowance, stays) in [(512, true), (0, false)] {
        let folder = Folder::new(&json!({"store": {"durability": "process", "mediaCacheMegabytes": allowance}}));
        let mut server = serving(&folder, 1);
        for session in 0..18 {
            server.call("session.open", opening(&session.to_string()));
            server.call(
                "session.append",
                appending(&session.to_string(), &[json!({"role": "user", "content": [image]})]),
            );
        }
        swap_stored_word(&folder);
        assert_eq!(prompt(&mut server, "s")[0] == json!([note(0)]), stays);
    }
}

#[test]
fn results_that_come_one_by_one_give_the_prompt_of_all_at_once() {
    let ids = Vec::from_iter(0..40);
    let results = Vec::from_iter(ids[..30].iter().rev().map(|&id| result(id, if id == 7 { 3000 } else { 3 })));
    let mut server = serving(&folder(), 1);
    prompt(&mut server, "s");
    server.call("session.append", appending("s", &[calls(&ids)]));
    for result in results.chunks(1) {
        server.call("session.append", appending("s", result));
    }
    server.call("session.open", opening("at once"));
    server.call("session.append", appending("at once", &[vec![note(0), calls(&ids)], results].concat()));
    assert_eq!(prompt(&mut server, "s"), prompt(&mut server, "at once"));
}

#[test]
fn rewinds_count_each_message_once_wherever_the_last_one_went() {
    let mut server = serving(&folder(), 10);
    // Each step appends two messages, and then rewinds.
    for (to, rewound) in [(6, 6), (6, 2), (15, 1), (8, 3), (2, 6), (0, 4)] {
        server.call("session.append", appending("s", &notes(0..2)));
        assert_eq!(server.call("session.rewind", json!({"sessionId": "s", "to": to}))["rewound"], rewound, "to {to}");
    }
    assert_eq!(history(&mut server, "s"), [Value::Null; 0]);
}
