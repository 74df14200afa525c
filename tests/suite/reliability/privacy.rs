//! Where a user's text may be, and who may read it.

use std::fs;
use std::io::read_to_string;
use std::process::Stdio;

use super::*;
use crate::mock_provider::{KEY, Kind, MockProvider, Reply};

const SECRET: &str = "quincemarmalade";

fn secret_note(number: usize, words: usize) -> Value {
    json!({"role": (["user", "assistant"][number % 2]), "content": format!("{SECRET} {number} ").repeat(words)})
}

/// The store's files that hold the secret.
fn files_with_secret(folder: &Folder) -> Vec<&'static str> {
    let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, SECRET.as_bytes()).is_some();
    ["store.db", "store.db-wal", "store.db-shm"]
        .into_iter()
        .filter(|name| fs::read(folder.path(name)).is_ok_and(holds))
        .collect()
}

#[test]
fn delete_leaves_no_text_in_any_file_while_another_process_is_open() {
    for seed in 0..size(2, 60) as u64 {
        let (mut server, mut random) = (Server::in_folder(&folder()), fastrand::Rng::with_seed(seed));
        let mut other = Server::in_folder(&server.folder);
        // Its rows lie between those of two sessions that stay, and all three grow, so rows move from page to page.
        let doomed = format!("{SECRET} id");
        for session in ["before", &doomed, "after"] {
            server.call("session.open", opening(session));
        }
        server.call("session.open", json!({"sessionId": doomed, "system": SECRET}));
        for number in 0..150 {
            let words = random.choice([1, 3, 10, 40, 300]).unwrap();
            let (session, message, key) = match random.choice(["before", &doomed, "after"]).unwrap() {
                session if session == doomed => (session, secret_note(number, words), SECRET),
                session => (session, json!({"role": "user", "content": "plain words here ".repeat(words)}), "plain"),
            };
            server.call(
                "session.append",
                json!({"sessionId": session, "messages": [message], "key": format!("{key}{number}")}),
            );
        }
        server.call("compact", json!({"sessionId": doomed, "keepRecentTokens": 0}));
        assert_ne!(other.call("history.search", json!({"sessionId": doomed, "query": SECRET}))["hits"], json!([]));
        let kept = [history(&mut other, "before"), history(&mut other, "after")];
        assert!(!files_with_secret(&server.folder).is_empty());
        server.call("session.delete", json!({"sessionId": doomed}));
        assert_eq!(files_with_secret(&server.folder), [""; 0], "seed {seed}");
        assert_eq!(
            other.try_call("status", json!({"sessionId": doomed})).unwrap_err()["data"]["kind"],
            "sessionNotFound"
        );
        assert_eq!([history(&mut other, "before"), history(&mut other, "after")], kept);
        assert_ne!(other.call("history.search", json!({"sessionId": "after", "query": "plain"}))["hits"], json!([]));
        assert_intact(&server.folder);
    }
}

#[test]
fn delete_waits_for_a_reader_and_lets_others_write_meanwhile() {
    let mut server = serving(&folder(), 0);
    server.call("session.open", opening("doomed"));
    server.call("session.append", appending("doomed", &[secret_note(0, 5)]));
    let reader = database(&server.folder);
    reader.execute_batch("BEGIN; SELECT count(*) FROM messages").unwrap();
    let delete = server.send("session.delete", json!({"sessionId": "doomed"}));
    wait_until(|| server.call("status", json!({}))["server"]["sessions"] == 1);
    server.call("session.append", appending("s", &[note(0)]));
    assert!(server.inbox.is_empty());
    drop(reader);
    assert_eq!(response(&mut server, delete)["result"]["deleted"], true);
    assert_eq!(files_with_secret(&server.folder), [""; 0]);
}

#[cfg(unix)]
fn mode(path: std::path::PathBuf) -> u32 {
    std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777
}

#[cfg(unix)]
#[test]
fn the_stores_files_are_the_owners_alone_whatever_the_umask() {
    let cases = [("umask 0; set -- --db new/store.db", "new/store.db"), ("umask 0; : > store.db", "store.db")];
    for (setup, store) in cases {
        let folder = folder();
        let mut server = Server::from_command(&folder, &mut serve_after(&folder, setup));
        server.call("session.open", opening("s"));
        assert_eq!(["", "-wal", "-shm"].map(|end| mode(folder.path(&format!("{store}{end}")))), [0o600; 3]);
        assert!(store == "store.db" || mode(folder.path("new")) == 0o700);
    }
}

#[test]
fn no_text_or_key_reaches_the_log_and_no_key_the_store() {
    for level in [None, Some("debug")] {
        let mock = MockProvider::start(Kind::Anthropic);
        let echo = json!({"error": {"message": format!("{KEY} may not say {SECRET}")}});
        mock.respond_with(move |_| Reply::Raw(401, "application/json", echo.to_string()));
        let folder = Folder::new(&json!({"models": {"providers": mock.providers()}}));
        let mut command = folder.command();
        command.envs(level.map(|level| ("COMPACTD_LOG", level))).arg("serve").stderr(Stdio::piped());
        let mut server = Server::from_command(&folder, &mut command);
        server.call("session.open", opening("s"));
        server.call("session.append", appending("s", &Vec::from_iter((0..30).map(|number| secret_note(number, 20)))));
        let failure =
            server.try_call("compact", json!({"sessionId": "s", "keepRecentTokens": 0, "summarizer": mock.model()}));
        assert_eq!(failure.unwrap_err()["data"]["cause"], "authentication");
        server.call("context.recover", json!({"sessionId": "s", "error": {"status": 400, "body": SECRET}}));
        server.call("history.search", json!({"sessionId": "s", "query": SECRET}));
        server.send_line(&format!("{{{SECRET}"));
        for params in [appending("s", &[json!({"role": SECRET})]), json!({SECRET: SECRET})] {
            server.send_line(&json!({"jsonrpc": "2.0", "method": "session.append", "params": params}).to_string());
        }
        server.process.stdin = None;
        let log = read_to_string(server.process.stderr.take().unwrap()).unwrap();
        assert!(log.contains("the summariser failed") && !log.contains(SECRET) && !log.contains(KEY), "{log}");
        let stored = ["store.db", "store.db-wal"].map(|name| fs::read(folder.path(name)).unwrap_or_default()).concat();
        assert!(memchr::memmem::find(&stored, KEY.as_bytes()).is_none());
    }
}

/// Runs a memory flush into "memory" on 2 January 1970, and returns what the host is told.
#[cfg(unix)]
fn flush(folder: &Folder) -> String {
    let mut server = Server::in_folder(folder);
    offer_summarizer(&mut server);
    let (session, settings) = ("../../escape", json!({"compaction": {"ahead": false}}));
    server.call("session.open", opening(session));
    server.call("session.open", json!({"sessionId": session, "memoryDir": "memory", "settings": settings}));
    server.call("session.append", appending(session, &notes(0..41)));
    server.call("context.assemble", json!({"sessionId": session, "nowMs": 100_000_000}));
    loop {
        let message = wait_for(&mut server, |message| message.get("method").is_some());
        if message["params"]["type"] == "memoryFlush" {
            return message["params"]["text"].to_string();
        } else if message["method"] == "summarizer.complete" {
            answer(&mut server, &message, "Write to ../outside.md: the pears ripen in October.");
        }
    }
}

#[cfg(unix)]
#[test]
fn memory_notes_stay_inside_their_folder() {
    let plain = folder();
    assert!(flush(&plain).contains("saved"));
    assert!(fs::read_to_string(plain.path("memory/1970-01-02.md")).unwrap().contains("October"));
    assert_eq!(mode(plain.path("memory/1970-01-02.md")), 0o600);
    let names = fs::read_dir(plain.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(
        names.filter(|name| !name.starts_with("store.db") && name != "config.json").collect::<Vec<_>>(),
        ["memory"]
    );

    let linked = folder();
    fs::create_dir(linked.path("memory")).unwrap();
    std::os::unix::fs::symlink("../outside.md", linked.path("memory/1970-01-02.md")).unwrap();
    assert!(flush(&linked).contains("could not write"));
    assert!(!linked.path("outside.md").exists());
}

#[test]
fn a_request_logs_its_method_session_and_duration() {
    let folder = Folder::new(&json!({}));
    let log = std::fs::File::create(folder.path("log")).unwrap();
    let mut server =
        Server::from_command(&folder, folder.command().args(["serve", "--log-level", "debug"]).stderr(log));
    server.call("session.open", json!({"sessionId": "mine", "format": "openai-chat", "model": "openai/gpt-4o"}));
    let fields = ["method=\"session.open\"", "session=\"mine\"", "duration_us="];
    let has_all_fields = |line: &str| fields.iter().all(|field| line.contains(field));
    // On Windows another thread writes the log, so the line may come after the response.
    wait_until(|| std::fs::read_to_string(folder.path("log")).unwrap().lines().any(has_all_fields));
}
