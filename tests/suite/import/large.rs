//! Imports that take many transactions.

use super::*;
use crate::support::{Folder, database, wait_until};

pub(super) fn count_hidden(folder: &Folder) -> i64 {
    database(folder).query_row("SELECT count(*) FROM sessions WHERE name IS NULL", [], |row| row.get(0)).unwrap()
}

fn count_messages(folder: &Folder) -> i64 {
    database(folder).query_row("SELECT count(*) FROM messages", [], |row| row.get(0)).unwrap()
}

/// Writes a chat of about 140 tokens a message, and returns the params that import it.
fn long_chat(folder: &Folder, messages: usize) -> Value {
    let message = |index: usize| {
        let role = ["user", "assistant"][index % 2];
        json!({"role": role, "content": format!("{index}: {}", "1, 2, 3, 4, 5, ".repeat(9))})
    };
    std::fs::write(folder.path("long.json"), Value::from_iter((0..messages).map(message)).to_string()).unwrap();
    json!({"sessionId": "long", "path": "long.json", "model": "openai/gpt-4o"})
}

fn start_import(server: &mut Server, messages: usize) -> u64 {
    server.call("status", json!({}));
    let params = long_chat(&server.folder, messages);
    let id = server.send("session.import", params);
    wait_until(|| count_messages(&server.folder) > 0);
    id
}

#[test]
fn a_history_of_many_windows_is_digested_and_kept_whole() {
    let mut server = Server::new();
    let params = long_chat(&server.folder, 4000);
    let result = server.call("session.import", params);
    assert!(result["text"].as_str().unwrap().contains("digested"), "{result}");
    let status = status(&mut server, "long");
    assert_eq!(status["messages"], 4000);
    assert!(status["tokens"]["total"].as_u64() <= status["budget"]["threshold"].as_u64(), "{status}");
    let log = export(&mut server, "long");
    assert_eq!(log.lines().filter(|line| line.starts_with(r#"{"seq""#)).count(), 4000);
}

#[test]
fn a_killed_import_shows_nothing_and_is_swept_once_its_claim_has_run_out() {
    let mut killed = Server::new();
    start_import(&mut killed, 30_000);
    let folder = killed.folder.clone();
    drop(killed);

    let mut server = Server::in_folder(&folder);
    assert_eq!(server.call("session.list", json!({}))["sessions"], json!([]));
    import(&mut server, "long", PI);
    assert_eq!(count_hidden(&folder), 1, "it might have been a live import");
    database(&folder).execute("UPDATE claims SET expires_ms = 0", []).unwrap();
    import(&mut server, "long", PI);
    assert_eq!((count_hidden(&folder), count_messages(&folder)), (0, 7));
}

#[test]
fn a_cancelled_import_leaves_nothing() {
    let mut server = Server::new();
    let id = start_import(&mut server, 30_000);
    server.send_line(&json!({"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": id}}).to_string());
    assert_eq!(server.receive()["error"]["code"], -32800);
    wait_until(|| count_hidden(&server.folder) == 0);
    assert_eq!(count_messages(&server.folder), 0);
}
