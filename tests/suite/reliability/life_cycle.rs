//! Deleting gives the disk space back, also in a store of the first format and after a kill.

use std::fs;

use super::*;

const MEGABYTE: u64 = 1 << 20;

fn bytes_on_disk(folder: &Folder) -> u64 {
    ["store.db", "store.db-wal"].map(|name| folder.path(name).metadata().map_or(0, |file| file.len())).iter().sum()
}

fn count(folder: &Folder, table: &str) -> i64 {
    database(folder).query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

/// Stores about 4 MB as session "big", with many different words for the index, and indexes them.
fn add_big_session(server: &mut Server) {
    server.call("session.open", opening("big"));
    let message = |number: usize| {
        let words: String = (0..40).map(|word| format!("w{} ", number * 40 + word)).collect();
        json!({"role": "user", "content": words + &"=".repeat(3500)})
    };
    server.call("session.append", appending("big", &Vec::from_iter((0..1000).map(message))));
    server.call("history.search", json!({"sessionId": "big", "query": "w7"}));
}

#[test]
fn deleting_gives_the_space_back_and_leaves_the_others_whole() {
    let first_format = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/reliability/format-1.db");
    for start in [None, Some(first_format)] {
        let folder = folder();
        start.into_iter().for_each(|store| fs::write(folder.path("store.db"), fs::read(store).unwrap()).unwrap());
        let mut server = Server::in_folder(&folder);
        add_big_session(&mut server);
        // This session's pages lie at the end of the file, so they have to move before the file can shrink.
        server.call("session.open", opening("later"));
        server.call("session.append", appending("later", &notes(0..40)));
        assert!(bytes_on_disk(&folder) > 4 * MEGABYTE);
        server.call("session.delete", json!({"sessionId": "big"}));
        assert!(bytes_on_disk(&folder) < MEGABYTE / 3, "{start:?}: {} bytes", bytes_on_disk(&folder));
        assert_eq!(history(&mut server, "later"), notes(0..40));
        assert_ne!(server.call("history.search", json!({"sessionId": "later", "query": "orchard"}))["hits"], json!([]));
        assert_intact(&folder);
    }
}

#[test]
fn a_session_that_was_half_deleted_is_gone_and_a_later_server_erases_the_rest() {
    let mut server = serving(&folder(), 2);
    add_big_session(&mut server);
    let folder = server.folder.clone();
    drop(server);
    // This is what a kill after the first transactions of a deletion leaves.
    let half_done = "UPDATE sessions SET name = NULL WHERE name = 'big';
                     DELETE FROM messages WHERE id > (SELECT max(id) - 100 FROM messages)";
    database(&folder).execute_batch(half_done).unwrap();
    let mut server = Server::in_folder(&folder);
    assert_eq!(server.call("session.open", opening("big"))["created"], true);
    wait_until(|| bytes_on_disk(&folder) < MEGABYTE);
    assert_eq!((count(&folder, "sessions"), count(&folder, "messages")), (2, 2));
    assert_eq!(history(&mut server, "s"), notes(0..2));
}

#[test]
fn a_light_session_is_served_while_a_large_one_is_erased() {
    let mut server = serving(&folder(), 0);
    add_big_session(&mut server);
    let folder = server.folder.clone();
    // The trigger sees how many of the large session's messages are left when a message of the other one is stored.
    let watch = "CREATE TABLE seen (left INTEGER);
                 CREATE TRIGGER watch AFTER INSERT ON messages BEGIN
                     INSERT INTO seen SELECT count(*) FROM messages WHERE id >> 32 != new.id >> 32;
                 END";
    database(&folder).execute_batch(watch).unwrap();
    let delete = server.send("session.delete", json!({"sessionId": "big"}));
    while !server.inbox.iter().any(|message| message["id"] == delete) {
        server.call("session.append", appending("s", &[note(0)]));
    }
    assert!(count(&folder, "seen WHERE left BETWEEN 1 AND 999") > 0);
}
