//! Several processes on one store.

use super::*;

#[test]
fn processes_that_start_and_append_at_once_lose_and_double_nothing() {
    let (folder, processes, appends) = (folder(), size(4, 8), size(60, 10_000));
    let message = |process: usize, number: usize| json!({"role": (["user", "assistant"][number % 2]), "content": format!("{process} {number}")});
    // Every other pair of messages goes to the session that all share.
    let session =
        |process: usize, number: usize| if number % 4 < 2 { "s".to_owned() } else { format!("own {process}") };
    let run = |process| {
        let mut server = serving(&folder, 0);
        server.call("session.open", opening(&session(process, 2)));
        let append = |number| {
            let session = session(process, number);
            let seq =
                server.call("session.append", appending(&session, &[message(process, number)]))["firstSeq"].take();
            if number % 20 == 0 {
                server.call("context.assemble", json!({"sessionId": session}));
            }
            seq.as_u64().unwrap() as usize
        };
        (0..appends).map(append).collect::<Vec<_>>()
    };
    let seqs: Vec<Vec<usize>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..processes).map(|process| scope.spawn(move || run(process))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let mut server = Server::in_folder(&folder);
    let shared = history(&mut server, "s");
    assert_eq!(shared.len(), processes * appends / 2);
    for (process, seqs) in seqs.iter().enumerate() {
        let own = history(&mut server, &session(process, 2));
        assert_eq!(own.len(), appends / 2);
        for (number, seq) in seqs.iter().enumerate() {
            assert_eq!(
                (if session(process, number) == "s" { &shared } else { &own })[seq - 1],
                message(process, number)
            );
        }
    }
    assert_intact(&folder);
    println!("{processes} processes made {appends} appends each");
}

#[test]
fn no_process_serves_a_stale_view() {
    let mut writer = serving(&folder(), 30);
    let mut reader = Server::in_folder(&writer.folder);
    let (mut held, mut cursor) = (Vec::new(), Value::Null);
    let changes = [
        vec![("session.append", appending("s", &notes(30..32)))],
        vec![("history.mark", json!({"sessionId": "s", "seq": 30, "as": "excluded"}))],
        vec![("compact", compacting())],
        vec![("session.rewind", json!({"sessionId": "s", "to": 10}))],
        vec![("session.open", json!({"sessionId": "s", "system": "Be brief."}))],
        vec![
            ("session.delete", json!({"sessionId": "s"})),
            ("session.open", opening("s")),
            ("session.append", appending("s", &notes(50..82))),
        ],
    ];
    for calls in changes {
        for (method, params) in calls {
            writer.call(method, params);
        }
        let mut delta = reader.call("context.assemble", json!({"sessionId": "s", "since": cursor}));
        let before = held.clone();
        held.truncate(delta["keep"].as_u64().unwrap() as usize);
        held.append(delta["messages"].as_array_mut().unwrap());
        cursor = delta["cursor"].take();
        assert_ne!(held, before);
        assert_eq!(json!(held), writer.call("context.assemble", json!({"sessionId": "s"}))["messages"]);
    }
}

#[test]
fn two_processes_that_race_to_compact_pay_for_one_summary() {
    let mut first = serving(&folder(), 41);
    let mut second = Server::in_folder(&first.folder);
    let assemble = json!({"sessionId": "s", "tokenBudget": 3000});
    offer_summarizer(&mut first);
    offer_summarizer(&mut second);
    let winner = first.send("context.assemble", assemble.clone());
    let call = summarizer_call(&mut first);
    let loser = second.send("context.assemble", assemble);
    // A read passes the second one's change only once that waits for a summary.
    assert_eq!(second.call("status", json!({"sessionId": "s"}))["compacting"], true);
    answer(&mut first, &call, SUMMARY);
    let prompt = response(&mut first, winner)["result"]["messages"].take();
    assert!(prompt.to_string().contains("Pears first"));
    let next = wait_for(&mut second, |message| message["id"] == loser || message["method"] == "summarizer.complete");
    assert_eq!(next["result"]["messages"], prompt);
    assert_eq!(second.call("status", json!({"sessionId": "s"}))["compactions"], 1);
}

#[test]
fn the_claim_of_a_dead_process_expires() {
    let mut dead = serving(&folder(), 30);
    stall(&mut dead);
    let folder = dead.folder.clone();
    drop(dead);
    assert_eq!(database(&folder).query_row("SELECT count(*) FROM claims", [], |row| row.get(0)), Ok(1));
    let mut heir = Server::in_folder(&folder);
    let (compact, call) = stall(&mut heir);
    answer(&mut heir, &call, SUMMARY);
    assert_eq!(response(&mut heir, compact)["result"]["summarySource"], "model");
}

#[test]
fn a_cancelled_compaction_gives_up_its_claim() {
    let mut server = serving(&folder(), 30);
    let (compact, _) = stall(&mut server);
    let store = database(&server.folder);
    let claims = || store.query_row("SELECT count(*) FROM claims", [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!(claims(), 1);
    server.send_line(&json!({"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": compact}}).to_string());
    // The claim is released in the background. One that merely expired would keep its row.
    wait_until(|| claims() == 0);
}

#[test]
fn a_claim_from_before_the_clock_was_set_back_does_not_hold() {
    let mut server = serving(&folder(), 30);
    let claim = "INSERT INTO claims SELECT id, 'gone', unixepoch('now', '+1 day') * 1000 FROM sessions";
    database(&server.folder).execute_batch(claim).unwrap();
    let (compact, call) = stall(&mut server);
    answer(&mut server, &call, SUMMARY);
    assert_eq!(response(&mut server, compact)["result"]["summarySource"], "model");
}
