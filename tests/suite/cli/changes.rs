use insta::assert_snapshot;
use serde_json::json;

use super::{billing, finish, json_of, ok, open, refused, without_sizes};

#[test]
fn a_dry_run_foretells_a_change_and_makes_none() {
    let (folder, _server) = billing(&json!({}));
    let mut said = String::new();
    for command in ["prune", "compact"] {
        let before = json_of(&folder, &["status", "billing"]);
        let foretold = json_of(&folder, &[command, "billing", "--dry-run"]);
        said.extend([ok(&folder, &[command, "billing", "--dry-run"]).lines().last().unwrap(), "\n"]);
        assert_eq!(json_of(&folder, &["status", "billing"]), before);
        said += &ok(&folder, &[command, "billing"]);
        assert_eq!(json_of(&folder, &["status", "billing"])["tokens"]["total"], foretold["tokensAfter"]);
        said += &ok(&folder, &[command, "billing"]);
    }
    assert_snapshot!("receipts", without_sizes(&said));
}

#[test]
fn instructions_that_no_model_read_are_owned_up_to() {
    let (folder, _server) = billing(&json!({}));
    let run = finish(folder.command().args(["compact", "billing", "keep", "the", "totals"]));
    assert!(run.out.contains("Compacted") && run.err.contains("the instructions were not used"));
}

#[test]
fn reset_prints_only_the_note_and_leaves_the_old_session_whole() {
    let (folder, _server) = billing(&json!({}));
    let before = json_of(&folder, &["status", "billing"]);
    let run = finish(folder.command().args(["new", "bill"]));
    let new_id = run.err.trim_end().strip_prefix("The new session is ").unwrap().trim_end_matches('.');
    assert!(run.out.contains("Find out why invoices are rounded twice.") && !run.out.contains(new_id));
    assert!(ok(&folder, &["log", new_id]).contains("handoff"));
    assert_eq!(json_of(&folder, &["status", "billing"]), before);
    assert_eq!(ok(&folder, &["reset", "billing", "--no-handoff"]), "");
}

#[test]
fn without_a_terminal_delete_needs_yes_and_a_whole_id() {
    let (folder, mut server) = billing(&json!({}));
    open(&mut server, "billing-2");
    assert!(refused(&folder, &["delete", "billing"]).contains("Pass --yes"));
    ok(&folder, &["delete", "billing", "--yes"]);
    assert!(refused(&folder, &["delete", "billing", "--yes"]).contains("needs a whole id"));
    assert_eq!(json_of(&folder, &["sessions"])["sessions"][0]["sessionId"], "billing-2");
    assert_eq!(json_of(&folder, &["status"])["server"]["sessions"], 1);
}

#[test]
fn deleting_by_age_has_a_dry_run_and_asks_too() {
    let (folder, mut server) = billing(&json!({}));
    let long_ago = "UPDATE sessions SET used_ms = 0, created_ms = 0; UPDATE messages SET time_ms = 0; UPDATE decisions SET time_ms = 0";
    crate::support::database(&folder).execute_batch(long_ago).unwrap();
    open(&mut server, "recent");
    assert_eq!(ok(&folder, &["delete", "--older-than", "30", "--dry-run", "--yes"]), "billing\n");
    assert_eq!(ok(&folder, &["delete", "rec", "--dry-run"]), "recent\n");
    assert!(refused(&folder, &["delete", "--older-than", "30"]).contains("Pass --yes to delete 1 session"));
    for wrong in [&["--yes"][..], &["--older-than", "0", "--yes"], &["recent", "--older-than", "30", "--yes"]] {
        assert_eq!(finish(folder.command().arg("delete").args(wrong)).code, Some(2), "{wrong:?}");
    }
    assert_eq!(ok(&folder, &["delete", "--expired", "--yes"]), "Deleted 0 sessions.\n");
    assert_eq!(ok(&folder, &["delete", "--older-than", "30", "--yes"]), "Deleted 1 session.\n");
    assert_eq!(json_of(&folder, &["sessions"])["sessions"][0]["sessionId"], "recent");
}

#[cfg(unix)]
#[test]
fn ctrl_c_during_a_summary_changes_nothing_and_holds_up_nobody() {
    let model = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let provider = json!({"baseUrl": format!("http://{}", model.local_addr().unwrap()), "apiKey": "unused"});
    let (folder, _server) = billing(&json!({"models": {"providers": {"anthropic": provider}}}));
    let before = json_of(&folder, &["status", "billing"]);

    let mut compacting =
        folder.command().args(["compact", "billing"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    let _unanswered = model.accept().unwrap();
    assert_eq!(json_of(&folder, &["status", "billing"])["compacting"], true);
    assert_eq!(super::interrupt(&mut compacting), Some(130));
    assert_eq!(json_of(&folder, &["status", "billing"]), before);
}
