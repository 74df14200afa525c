//! Backups, read-only copies and damaged stores.

use std::fs;

use serde_json::{Value, json};

use super::{billing, finish, json_of, ok, refused, work};
use crate::support::{Folder, Server, database};

const FIRST_FORMAT: &[u8] = include_bytes!("../reliability/format-1.db");

/// A new folder whose store is these bytes.
fn with_store(bytes: &[u8]) -> Folder {
    let folder = Folder::new(&json!({}));
    fs::write(folder.path("store.db"), bytes).unwrap();
    folder
}

fn backup_of(folder: &Folder) -> Vec<u8> {
    ok(folder, &["backup", "backup.db"]);
    fs::read(folder.path("backup.db")).unwrap()
}

#[test]
fn a_backup_beside_a_running_server_has_all_that_was_acknowledged() {
    let (folder, mut server) = billing(&json!({}));
    let export = ok(&folder, &["export", "billing"]);
    assert_eq!(json_of(&folder, &["backup", "backup.db"])["sessions"], 1);
    work(&mut server, "billing", 1);
    let restored = with_store(&fs::read(folder.path("backup.db")).unwrap());
    assert_eq!(ok(&restored, &["export", "billing"]), export);
    assert_eq!(ok(&restored, &["check"]), "No damage found in 1 session.\n");
    work(&mut Server::in_folder(&restored), "billing", 1);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.path("backup.db").metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn a_backup_overwrites_nothing_and_one_that_fails_leaves_no_file() {
    let (folder, _server) = billing(&json!({}));
    assert!(refused(&folder, &["backup", "store.db"]).contains("exists already"));
    assert!(refused(&folder, &["backup", "no/such/folder.db"]).contains("not found"));
    assert!(refused(&Folder::new(&json!({})), &["backup", "backup.db"]).contains("There is no store"));
    let foreign = with_store(b"Dear diary, today I planted a pear tree.");
    assert!(refused(&foreign, &["backup", "backup.db"]).contains("not a database"));
    assert_eq!(foreign.path("").read_dir().unwrap().count(), 2);
}

#[test]
fn a_backup_before_an_upgrade_keeps_the_old_format() {
    let folder = with_store(FIRST_FORMAT);
    let restored = with_store(&backup_of(&folder));
    assert!(fs::read(folder.path("store.db")).unwrap() == FIRST_FORMAT);
    assert_eq!(database(&restored).query_row("PRAGMA user_version", [], |row| row.get::<_, u8>(0)).unwrap(), 1);
    assert_eq!(ok(&restored, &["export", "s"]), ok(&folder, &["export", "s"]));
}

#[cfg(unix)]
#[test]
fn reading_commands_work_on_a_read_only_copy_and_leave_it_alone() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    let (live, _server) = billing(&json!({}));
    let read = |name| fs::read(live.path(name)).unwrap();
    let copies = [
        ("billing", vec![("store.db", backup_of(&live))]),
        ("billing", vec![("store.db", read("store.db")), ("store.db-wal", read("store.db-wal"))]),
        ("s", vec![("store.db", FIRST_FORMAT.to_vec())]),
    ];
    // The build folder may be closed to other users. A copy made by this process could be busy when it is run.
    let (home, set_mode) =
        (Folder::new(&json!({})), |path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode)));
    assert!(
        Command::new("cp").arg(live.command().get_program()).arg(home.path("compactd")).status().unwrap().success()
    );
    fs::create_dir(home.path("tmp")).unwrap();
    for (name, mode) in [("", 0o755), ("tmp", 0o777), ("config.json", 0o644), ("compactd", 0o755)] {
        set_mode(home.path(name), mode).unwrap();
    }
    for (number, (session, files)) in copies.iter().enumerate() {
        let (writable, copy) = (Folder::new(&json!({})), home.path(&format!("copy #{number}?")));
        fs::create_dir(&copy).unwrap();
        for (name, bytes) in files {
            fs::write(writable.path(name), bytes).unwrap();
            fs::write(copy.join(name), bytes).unwrap();
            set_mode(copy.join(name), 0o444).unwrap();
        }
        set_mode(copy.clone(), 0o555).unwrap();
        let run = |args: &[&str]| {
            let mut command = Command::new(home.path("compactd"));
            command.env_clear().env("TMPDIR", home.path("tmp")).current_dir(home.path(""));
            // Root may write whatever the modes say.
            if copy.metadata().unwrap().uid() == 0 {
                command.uid(65534).gid(65534);
            }
            finish(command.args(["--config", "config.json", "--db"]).arg(copy.join("store.db")).args(args))
        };
        let commands: [&[&str]; 8] = [
            &["sessions"],
            &["status", session],
            &["context", "detail", session],
            &["show", session],
            &["log", session],
            &["search", session, "invoices", "pears"],
            &["export", session],
            &["check"],
        ];
        for args in commands {
            let read_only = run(args);
            assert_eq!(read_only.out, ok(&writable, args), "copy {number}, {args:?}: {}", read_only.err);
        }
        assert_eq!(run(&["backup", "tmp/backup.db"]).code, Some(0));
        fs::remove_file(home.path("tmp/backup.db")).unwrap();
        assert!(run(&["delete", session, "--yes"]).err.contains("must be writable"));
        assert_eq!([copy.clone(), home.path("tmp")].map(|path| path.read_dir().unwrap().count()), [files.len(), 0]);
        set_mode(copy, 0o755).unwrap();
    }
}

/// The store of the session `billing` with one compaction, after `sql`.
fn damaged_by(sql: &str) -> Folder {
    let (folder, mut server) = billing(&json!({}));
    server.call("compact", json!({"sessionId": "billing", "keepRecentTokens": 1500}));
    database(&folder).execute_batch(sql).unwrap();
    folder
}

fn findings(folder: &Folder) -> Vec<Value> {
    let run = finish(folder.command().args(["check", "--json"]));
    assert_eq!(run.code, Some(1), "{}", run.out);
    let result: Value = serde_json::from_str(&run.out).unwrap();
    result["damage"].as_array().unwrap().iter().map(|damage| damage["text"].clone()).collect()
}

#[test]
fn a_damaged_message_costs_only_itself() {
    for damage in ["'x' || body", "CAST(x'ff' AS TEXT) || body", "replace(body, '\"role\"', '\"rule\"')"] {
        // Message 15 is a tool's result that is still in the prompt.
        let folder = damaged_by(&format!("UPDATE messages SET body = {damage} WHERE id & 255 = 15"));
        assert_eq!(findings(&folder), ["message #15 cannot be read"]);
        assert!(ok(&folder, &["show", "billing"]).contains("Message #15 is missing here"));
        assert!(ok(&folder, &["search", "billing", "total_7"]).contains("#17"));
        let prompt = Server::in_folder(&folder).call("context.assemble", json!({"sessionId": "billing"}));
        assert!(prompt["warnings"].to_string().contains("#15 is damaged"), "{damage}: {}", prompt["warnings"]);
        assert!(prompt["messages"].to_string().contains("total_7"));

        let export = finish(folder.command().args(["export", "billing", "--output", "export.jsonl"]));
        assert_eq!(export.code, Some(0));
        // What is still JSON is exported as it is, and it is the import that warns.
        let import = json_of(&folder, &["import", "export.jsonl", "--session", "copy"]);
        assert!(export.err.contains("#15 is damaged") || import["skipped"][0]["count"] == 1);
        assert_eq!(ok(&folder, &["show", "copy", "16-"]), ok(&folder, &["show", "billing", "16-"]));
    }
}

#[test]
fn a_damaged_summary_is_passed_over_and_its_history_returns() {
    let folder = damaged_by("UPDATE decisions SET body = 'x', packed = x'00' WHERE kind = 'compaction'");
    assert!(matches!(&findings(&folder)[..], [finding] if finding.to_string().contains("decision")));
    assert_eq!(json_of(&folder, &["status", "billing"])["liveMessages"], 17);
    let export = json_of(&folder, &["export", "billing", "--output", "export.jsonl"]);
    assert!(export["warnings"][0].to_string().contains("left out"));
    assert_eq!(json_of(&folder, &["import", "export.jsonl", "--session", "copy"])["added"], 17);
}

#[test]
fn a_session_without_a_setup_hides_no_other_and_can_be_exported_and_deleted() {
    let folder = damaged_by("UPDATE decisions SET body = 'x' WHERE kind = 'setup'");
    super::open(&mut Server::in_folder(&folder), "other");
    assert!(findings(&folder)[0].to_string().contains("its setup cannot be read"));
    assert_eq!(json_of(&folder, &["sessions"])["sessions"][0]["sessionId"], "other");
    assert!(ok(&folder, &["export", "billing"]).contains("total_7"));
    ok(&folder, &["delete", "billing", "--yes"]);
    ok(&folder, &["check"]);
}

#[test]
fn check_finds_missing_rows_and_damaged_pages() {
    let folder = damaged_by("DELETE FROM messages WHERE id & 255 IN (1, 5, 6)");
    assert_eq!(findings(&folder), ["message #1 is missing", "messages #5 to #6 are missing"]);
    let mut bytes = backup_of(&damaged_by(""));
    let last_page = bytes.len() - 4096;
    bytes[last_page..].fill(0xAB);
    assert!(!findings(&with_store(&bytes)).is_empty());
}
