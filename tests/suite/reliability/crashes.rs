//! Kills at random moments, and at chosen bytes of a write. The latter needs `ulimit`, which only Unix has.

#[cfg(unix)]
use super::wire::{Framing, Wire};
use super::*;

/// Three messages, which are stored together or not at all.
fn append(number: usize) -> Value {
    json!({"sessionId": "s", "messages": notes(3 * number..3 * number + 3), "key": number.to_string()})
}

/// Checks that the history is whole appends in order, and that the prompt ends with it. Returns their number.
fn stored_appends(server: &mut Server) -> usize {
    let stored = history(server, "s");
    assert!(stored.len().is_multiple_of(3) && stored == notes(0..stored.len()));
    let prompt = server.call("context.assemble", json!({"sessionId": "s"}));
    assert_eq!(prompt["messages"].as_array().unwrap().last(), stored.last());
    stored.len() / 3
}

#[test]
fn a_kill_loses_no_acknowledged_message_and_leaves_nothing_half_done() {
    let (mut random, mut unacknowledged) = (fastrand::Rng::with_seed(7), 0);
    let (stores, kills) = (size(1, 20), size(8, 50));
    for store in 0..stores {
        let folder = Folder::new(&json!({"store": {"durability": (["power", "process"][store % 2])}}));
        let (mut server, mut acknowledged) = (serving(&folder, 0), 0);
        for _ in 0..kills {
            // What was in flight is sent again, as a host would.
            let first = acknowledged;
            let mut ids = Vec::new();
            for number in first..first + 20 {
                ids.push(server.send("session.append", append(number)));
                if random.bool() {
                    server.send("compact", compacting());
                }
            }
            for &id in &ids[..random.usize(1..6)] {
                acknowledged += 1;
                assert_eq!(response(&mut server, id)["result"]["lastSeq"], 3 * acknowledged);
            }
            std::thread::sleep(Duration::from_micros(random.u64(..2000)));
            server.process.kill().unwrap();
            server.process.wait().unwrap();
            let is_receipt = |message: &Value| message["result"]["lastSeq"].as_u64();
            let receipts = server.rest().into_iter().filter_map(|message| is_receipt(&message));
            acknowledged = receipts.map(|last_seq| last_seq as usize / 3).fold(acknowledged, usize::max);
            server = Server::in_folder(&folder);
            let stored = stored_appends(&mut server);
            assert!(stored >= acknowledged);
            unacknowledged += usize::from(acknowledged < first + 20);
            assert_intact(&folder);
        }
    }
    println!("{} kills, {unacknowledged} of them with appends still in flight", stores * kills);
}

/// Runs one request in a process that the system kills once a file reaches `blocks` of 512 bytes. True if it lived.
#[cfg(unix)]
fn survives(folder: &Folder, blocks: usize, method: &str, params: Value) -> bool {
    let mut command = serve_after(folder, &format!("ulimit -c 0; ulimit -f {blocks}"));
    let mut wire = Wire::from_command(folder, Framing::Lines, command.stderr(std::process::Stdio::null()));
    wire.send(request(1, method, params));
    let lives = std::iter::from_fn(|| wire.read()).any(|line| line.contains(r#""id":1,"result""#));
    assert!(lives || exit_code(&mut wire.process).is_none(), "it ended, but not by a signal");
    lives
}

/// Lets a write get further each time, until it gets through.
#[cfg(unix)]
fn at_each_point(first_block: usize, quick_step: usize, attempt: impl FnMut(usize) -> bool) {
    let deaths = (first_block..2000).step_by(size(quick_step, 1)).position(attempt).expect("it never got through");
    assert!(deaths >= 2, "the write was cut short only {deaths} times");
    println!("cut short at {deaths} points");
}

#[cfg(unix)]
#[test]
fn a_death_in_mid_migration_leaves_a_store_that_opens() {
    at_each_point(0, 31, |blocks| {
        let folder = folder();
        let lived = survives(&folder, blocks, "session.list", json!({}));
        assert_eq!(history(&mut serving(&folder, 2), "s"), notes(0..2));
        assert_intact(&folder);
        lived
    });
}

/// SQLite's shared memory file takes this many blocks, so a lower limit strikes before the write begins.
#[cfg(unix)]
const SHARED_MEMORY_BLOCKS: usize = 64;

/// A store whose process was killed, and the length of its journal in blocks, which is where the next write begins.
#[cfg(unix)]
fn prepared(appends: usize) -> (Folder, usize) {
    let mut server = serving(&folder(), 3 * appends);
    server.call("history.search", json!({"sessionId": "s", "query": "orchard"}));
    let folder = server.folder.clone();
    drop(server);
    let blocks = folder.path("store.db-wal").metadata().unwrap().len() as usize / 512;
    assert!(blocks > SHARED_MEMORY_BLOCKS);
    (folder, blocks)
}

#[cfg(unix)]
#[test]
fn a_death_in_mid_append_stores_all_or_nothing() {
    at_each_point(1, 9, |blocks| {
        let (folder, written) = prepared(1);
        let lived = survives(&folder, written + blocks, "session.append", append(1));
        let mut server = Server::in_folder(&folder);
        assert_eq!(stored_appends(&mut server), 1 + usize::from(lived));
        assert_eq!(server.call("session.append", append(1))["duplicate"], lived);
        assert_intact(&folder);
        lived
    });
}

#[cfg(unix)]
#[test]
fn a_death_in_mid_compaction_leaves_the_view_before_or_after() {
    at_each_point(1, 9, |blocks| {
        let (folder, written) = prepared(10);
        let lived = survives(&folder, written + blocks, "compact", compacting());
        let mut server = Server::in_folder(&folder);
        assert_eq!(stored_appends(&mut server), 10);
        let status = server.call("status", json!({"sessionId": "s"}));
        assert_eq!((status["compactions"] == 1, status["liveMessages"] != 30), (lived, lived));
        assert_intact(&folder);
        lived
    });
}
