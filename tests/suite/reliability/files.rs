//! A store that cannot be used: `storeFailed` names the cause, nothing is overwritten, and the cure needs no restart.

use std::fs;

use super::*;

#[track_caller]
fn assert_store_failed(outcome: Result<Value, Value>, cause: &str) {
    let error = outcome.unwrap_err();
    let message = error["message"].as_str().unwrap();
    assert!(
        error["data"]["kind"] == "storeFailed" && message.contains("store.db") && message.contains(cause),
        "{error}"
    );
}

/// The file of a store with 30 notes, after `sql`.
fn store_after(sql: &str) -> Vec<u8> {
    let folder = serving(&folder(), 30).folder.clone();
    database(&folder).execute_batch(&format!("{sql}; PRAGMA wal_checkpoint(TRUNCATE)")).unwrap();
    fs::read(folder.path("store.db")).unwrap()
}

#[test]
fn a_file_that_is_not_a_sound_store_is_refused_untouched() {
    let sound = store_after("");
    let cases = [
        (b"Dear diary, today I planted a pear tree.\n".to_vec(), "not a database"),
        (store_after("PRAGMA application_id = 0"), "another program's"),
        (store_after("PRAGMA user_version = 999"), "newer compactd"),
        (sound[..sound.len() / 2].to_vec(), "malformed"),
        ([&sound[..4096], &vec![0xAB; sound.len() - 4096]].concat(), "malformed"),
    ];
    for (bytes, cause) in cases {
        let folder = folder();
        fs::write(folder.path("store.db"), &bytes).unwrap();
        let mut server = Server::in_folder(&folder);
        assert_store_failed(server.try_call("session.open", opening("s")), cause);
        assert_store_failed(server.try_call("session.append", appending("s", &[note(0)])), cause);
        assert!(fs::read(folder.path("store.db")).unwrap() == bytes, "{cause}: the file was changed");
        fs::write(folder.path("store.db"), &sound).unwrap();
        assert_eq!(history(&mut server, "s"), notes(0..30));
    }
}

#[test]
fn a_folder_in_the_stores_place_is_named() {
    let folder = folder();
    fs::create_dir(folder.path("store.db")).unwrap();
    assert_store_failed(Server::in_folder(&folder).try_call("session.list", json!({})), "not a regular file");
}

#[test]
fn a_store_that_a_newer_version_upgrades_meanwhile_is_not_written_to() {
    let mut server = serving(&folder(), 2);
    database(&server.folder).execute_batch("PRAGMA user_version = 999").unwrap();
    assert_store_failed(server.try_call("session.append", appending("s", &[note(2)])), "newer compactd");
}

// Windows lets nobody delete an open store.
#[cfg(unix)]
#[test]
fn a_store_that_is_deleted_while_in_use_acknowledges_nothing_more() {
    let mut server = serving(&folder(), 2);
    for file in ["store.db", "store.db-wal", "store.db-shm"] {
        fs::remove_file(server.folder.path(file)).unwrap();
    }
    assert_store_failed(server.try_call("session.append", appending("s", &[note(2)])), "deleted while in use");
    // The new store's session has the old one's name, number and length.
    let mut other = serving(&server.folder, 0);
    other.call("session.append", appending("s", &notes(10..12)));
    assert_eq!(server.call("context.assemble", json!({"sessionId": "s"}))["messages"], json!(notes(10..12)));
}

#[cfg(unix)]
#[test]
fn a_full_disk_loses_nothing_and_the_server_goes_on_once_there_is_room() {
    let folder = folder();
    // No file may pass 400 kB, and with the signal ignored a write past that fails.
    let mut server = Server::from_command(&folder, &mut serve_after(&folder, "trap '' XFSZ; ulimit -f 800"));
    server.call("session.open", opening("s"));
    // A reader keeps the journal from being reused, so it fills up.
    let reader = database(&folder);
    reader.execute_batch("BEGIN; SELECT count(*) FROM messages").unwrap();
    let append = |server: &mut Server, number| server.try_call("session.append", appending("s", &[note(number)]));
    let stored = (0..1000).position(|number| append(&mut server, number).is_err()).unwrap();
    assert_store_failed(append(&mut server, stored), "disk may be full");
    assert!(stored > 0);
    assert_eq!(history(&mut server, "s"), notes(0..stored));
    let status = server.call("status", json!({"sessionId": "s"}));
    assert_eq!((&status["messages"], &status["liveMessages"]), (&json!(stored), &json!(stored)));

    reader.execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    assert_eq!(append(&mut server, stored).unwrap()["lastSeq"], stored + 1);
    assert_eq!(history(&mut server, "s"), notes(0..stored + 1));
    assert_intact(&folder);
}

/// A server that owns the folder and is bound by file modes, which root is not.
#[cfg(unix)]
fn unprivileged(folder: &Folder) -> Server {
    use std::os::unix::fs::{MetadataExt, chown};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    const NOBODY: u32 = 65534;
    let plain = folder.command();
    if folder.path("").metadata().unwrap().uid() == 0 {
        // The build folder may be closed to other users. A copy made by this process could be busy when it is run.
        assert!(Command::new("cp").arg(plain.get_program()).arg(folder.path("compactd")).status().unwrap().success());
        for name in ["", "config.json", "compactd", "store.db"] {
            chown(folder.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut command = Command::new(folder.path("compactd"));
        command.env_clear().current_dir(folder.path("")).uid(NOBODY).gid(NOBODY).args(plain.get_args());
        return Server::from_command(folder, command.arg("serve"));
    }
    Server::in_folder(folder)
}

#[cfg(unix)]
#[test]
fn a_read_only_folder_or_file_is_named_and_works_once_it_is_writable() {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    let sound = store_after("");
    for (name, read_only, writable) in [("", 0o500, 0o700), ("store.db", 0o400, 0o600)] {
        let folder = folder();
        fs::write(folder.path("store.db"), &sound).unwrap();
        let mut server = unprivileged(&folder);
        fs::set_permissions(folder.path(name), Permissions::from_mode(read_only)).unwrap();
        let refused = server.try_call("session.append", appending("s", &[note(30)]));
        fs::set_permissions(folder.path(name), Permissions::from_mode(writable)).unwrap();
        assert_store_failed(refused, "must be writable");
        assert!(fs::read(folder.path("store.db")).unwrap() == sound);
        assert_eq!(server.call("session.append", appending("s", &[note(30)]))["lastSeq"], 31);
    }
}

#[test]
fn a_store_in_memory_leaves_no_file() {
    let folder = Folder::new(&json!({}));
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_compactd"));
    command.current_dir(folder.path("")).args(["serve", "--db", ":memory:", "--config", "config.json"]);
    let mut server = Server::from_command(&folder, &mut command);
    for name in ["a", "b"] {
        server.call("session.open", json!({"sessionId": name, "format": "openai-chat", "model": "openai/gpt-4o"}));
        server.call(
            "session.append",
            json!({"sessionId": name, "messages": vec![json!({"role": "user", "content": "apple"}); 600]}),
        );
        server.send("history.search", json!({"sessionId": name, "query": "apple"}));
    }
    server.call("session.delete", json!({"sessionId": "a"}));
    assert_eq!(
        server.call("history.search", json!({"sessionId": "b", "query": "apple", "limit": 1}))["hits"][0]["snippet"],
        "apple"
    );
    assert_eq!(server.call("status", json!({}))["server"]["sessions"], 1);
    assert_eq!(folder.path("").read_dir().unwrap().count(), 1, "only the config is there");
}
