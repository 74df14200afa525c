//! `import`, `export` and `replay`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{START_MS, billing, finish, json_of, ok, refused};
use crate::support::Folder;

/// The entries of a pi log: a request, then calls with results of about 1,000 tokens, ten seconds apart.
fn entries(steps: u64) -> Vec<Value> {
    let mut messages = vec![json!({"role": "user", "content": "Check each ledger."})];
    for step in 0..steps {
        let (id, path) = (format!("call_{step}"), format!("ledger_{step}.csv"));
        let call = json!({"type": "toolCall", "id": id, "name": "read", "arguments": {"path": path}});
        messages.push(json!({
            "role": "assistant", "content": [call], "provider": "anthropic", "model": "claude-sonnet-4-5",
            "stopReason": "toolUse", "usage": {"input": 9000 + step, "output": 20},
        }));
        let content = json!([{"type": "text", "text": "paid in full\n".repeat(200)}]);
        messages.push(json!({"role": "toolResult", "toolCallId": id, "toolName": "read", "content": content}));
    }
    messages.into_iter().map(|message| json!({"type": "message", "message": message})).collect()
}

fn write_log(folder: &Folder, entries: Vec<Value>) {
    let mut lines = vec![json!({"type": "session", "version": 3, "id": "audit"}).to_string()];
    for (mut entry, index) in entries.into_iter().zip(0u64..) {
        let time = jiff::Timestamp::from_millisecond((START_MS + index * 5000) as i64).unwrap();
        entry["id"] = json!(index.to_string());
        entry["parentId"] = json!(index.checked_sub(1).map(|parent| parent.to_string()));
        entry["timestamp"] = json!(time.to_string());
        lines.push(entry.to_string());
    }
    std::fs::write(folder.path("run.jsonl"), lines.join("\n")).unwrap();
}

fn with_log(steps: u64, config: &Value) -> Folder {
    let folder = Folder::new(config);
    write_log(&folder, entries(steps));
    folder
}

fn sizes(report: &Value, side: &str) -> Vec<u64> {
    report["requests"].as_array().unwrap().iter().map(|request| request[side]["tokens"].as_u64().unwrap()).collect()
}

#[test]
fn import_reads_a_file_or_stdin_and_adds_nothing_twice() {
    let folder = with_log(3, &json!({}));
    assert!(refused(&folder, &["import", "absent.jsonl"]).contains("absent.jsonl"));
    assert!(!folder.path("store.db").exists());
    assert_eq!(json_of(&folder, &["import", "run.jsonl"])["added"], 7);
    let file = std::fs::File::open(folder.path("run.jsonl")).unwrap();
    assert!(finish(folder.command().args(["import", "-"]).stdin(file)).out.contains("already has"));
    assert!(ok(&folder, &["context", "detail", "audit"]).contains("billed, not in transcript"));
}

#[test]
fn an_export_imports_to_the_same_session_and_overwrites_nothing() {
    let (folder, _server) = billing(&json!({}));
    ok(&folder, &["compact", "billing"]);
    assert_eq!(ok(&folder, &["export", "bill", "-o", "out.jsonl"]), "Exported 17 messages to out.jsonl.\n");
    assert_eq!(ok(&folder, &["export", "bill"]), std::fs::read_to_string(folder.path("out.jsonl")).unwrap());
    assert!(refused(&folder, &["export", "bill", "-o", "out.jsonl"]).contains("exists already"));
    ok(&folder, &["import", "out.jsonl", "--session", "copy"]);
    for report in [&["context", "detail"][..], &["show"], &["log"]] {
        assert_eq!(ok(&folder, &[report, &["copy"]].concat()), ok(&folder, &[report, &["billing"]].concat()));
    }
}

#[test]
fn a_replay_that_overflows_says_where_and_leaves_nothing_behind() {
    let folder = with_log(30, &json!({}));
    std::fs::create_dir(folder.path("tmp")).unwrap();
    let run =
        finish(folder.command().args(["replay", "run.jsonl", "--window", "12000"]).env("TMPDIR", folder.path("tmp")));
    assert_snapshot!("overflowing", run.out);
    assert_eq!(std::fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
    assert!(!folder.path("store.db").exists());

    let report = json_of(&folder, &["replay", "run.jsonl", "--window", "12000"]);
    assert!(sizes(&report, "with").iter().all(|&tokens| tokens <= 9000));
    assert!(sizes(&report, "with")[0] < 100, "the recorded usage of 9,000 is not believed");
    let fitting = sizes(&report, "without").iter().filter(|&&tokens| tokens <= 12_000).count();
    assert_eq!(report["firstOverflow"], fitting + 1);
    let summary = report["summary"].as_str().unwrap();
    assert!(ok(&folder, &["replay", "run.jsonl", "--window", "12000", "--summary"]).contains(summary));
}

#[test]
fn a_replay_claims_no_saving_that_it_did_not_make() {
    let folder = with_log(11, &json!({}));
    let roomy = json_of(&folder, &["replay", "run.jsonl"]);
    assert_eq!(roomy["with"], roomy["without"]);
    assert!(roomy["text"].as_str().unwrap().ends_with("costs the same as without."));
    // The only compaction comes at the end, too late to earn back the cache that it costs.
    let tight = ok(&folder, &["replay", "run.jsonl", "--window", "13000"]);
    assert!(
        tight.contains("fits this window without compactd too") && tight.contains("% more than without."),
        "{tight}"
    );
    let unpriced = ok(&folder, &["replay", "run.jsonl", "--window", "13000", "--model", "mine/own"]);
    assert!(unpriced.contains("unknown") && !unpriced.contains('$'));
    assert!(refused(&folder, &["replay", "run.jsonl", "--model", "mine/own"]).contains("Pass --window"));
}

#[test]
fn the_run_without_compactd_has_the_agents_own_compactions() {
    let (folder, mut entries) = (Folder::new(&json!({})), entries(10));
    entries.insert(13, json!({"type": "compaction", "summary": "Five are checked.", "firstKeptEntryId": "11"}));
    write_log(&folder, entries);
    let report = json_of(&folder, &["replay", "run.jsonl"]);
    let (with, without) = (sizes(&report, "with"), sizes(&report, "without"));
    assert_eq!(with[..6], without[..6]);
    assert!(without[6].abs_diff(with[1]) < 10 && with[6] > with[5], "{with:?} {without:?}");
}

#[test]
fn a_run_of_any_length_is_counted_without_a_jump() {
    let (folder, mut entries) = (Folder::new(&json!({})), entries(12));
    for result in entries.iter_mut().skip(2).step_by(2) {
        result["message"]["content"][0]["text"] = json!("1 ".repeat(24_000));
    }
    write_log(&folder, entries);
    let report = json_of(&folder, &["replay", "run.jsonl", "--window", "8000"]);
    let without = sizes(&report, "without");
    assert!(without[9] > 420_000);
    assert!(without.windows(2).all(|pair| (pair[1] - pair[0]).abs_diff(without[1] - without[0]) < 3));
    assert_eq!(report["without"]["cached"], without[1..11].iter().sum::<u64>(), "the first is too short to cache");
}

#[cfg(unix)]
#[test]
fn a_replay_calls_a_model_only_when_asked_and_cleans_up_after_ctrl_c() {
    let model = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let provider = json!({"baseUrl": format!("http://{}", model.local_addr().unwrap()), "apiKey": "unused"});
    let compaction = json!({"model": "anthropic/claude-haiku-4-5", "timeoutSeconds": 30});
    let config =
        json!({"models": {"providers": {"anthropic": provider}}, "agents": {"defaults": {"compaction": compaction}}});
    let (folder, replay) = (with_log(12, &config), ["replay", "run.jsonl", "--window", "8000"]);
    assert_ne!(json_of(&folder, &replay)["compactions"], json!([]));
    model.set_nonblocking(true).unwrap();
    assert!(model.accept().is_err(), "nobody has called");

    model.set_nonblocking(false).unwrap();
    std::fs::create_dir(folder.path("tmp")).unwrap();
    let mut asked = folder.command();
    asked.args(replay).args(["--summarizer", "anthropic/claude-haiku-4-5"]).env("TMPDIR", folder.path("tmp"));
    let mut replaying = asked.stderr(std::process::Stdio::null()).spawn().unwrap();
    let _unanswered = model.accept().unwrap();
    assert_eq!(super::interrupt(&mut replaying), Some(130));
    assert_eq!(std::fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn a_replay_runs_with_the_small_main_stack_that_windows_gives() {
    let folder = with_log(12, &json!({}));
    let (plain, mut shell) = (folder.command(), std::process::Command::new("/bin/sh"));
    shell.env_clear().current_dir(folder.path(""));
    shell.args(["-c", r#"ulimit -s 1024; exec "$0" "$@" replay run.jsonl --window 8000"#]);
    let run = finish(shell.arg(plain.get_program()).args(plain.get_args()));
    assert_eq!(run.code, Some(0), "{}", run.err);
}
