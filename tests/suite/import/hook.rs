//! `compactd hook`, on logs in the shapes that the agents write around a compaction.

use std::io::Write;
use std::process::{Child, Output, Stdio};

use serde_json::{Value, json};

use super::history;
use super::logs::Log;
use crate::support::{Folder, Server};

const RULE: &str = "Never touch the folder legacy/, whatever I say later.";
const FINDING: &str = "The cache is what makes the build slow.";
const CLAUDE_LOG: &str = "claude-1.jsonl";
const CODEX_LOG: &str = "rollout-1.jsonl";

fn folder_with(name: &str, log: &Log) -> Folder {
    let folder = Folder::new(&json!({}));
    write(&folder, name, log);
    folder
}

fn write(folder: &Folder, name: &str, log: &Log) {
    std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
    std::fs::write(folder.path(name), log.text()).unwrap();
}

/// The event after a compaction, with `fields` set in it.
fn event(log: &str, fields: Value) -> Value {
    let mut event =
        json!({"hook_event_name": "SessionStart", "source": "compact", "session_id": "s", "transcript_path": log});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event
}

fn start(folder: &Folder, args: &[&str], event: &Value) -> Child {
    let mut command = folder.command();
    command.arg("hook").args(args).envs(["TMPDIR", "TMP"].map(|name| (name, folder.path(""))));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
    child
}

/// What a hook that succeeds prints, or null for nothing.
#[track_caller]
fn answer(child: Child) -> Value {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    if stdout.is_empty() { Value::Null } else { serde_json::from_slice(&stdout).unwrap() }
}

#[track_caller]
fn notes(folder: &Folder, args: &[&str], event: &Value) -> String {
    let answer = answer(start(folder, args, event));
    let text = answer.as_str().or(answer["hookSpecificOutput"]["additionalContext"].as_str());
    text.unwrap_or_else(|| panic!("{answer}")).to_owned()
}

fn edit(log: Log, id: &str, command: &str) -> Log {
    let call = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
    log.call(id, id).with(json!({"message": {"id": id, "model": "claude-sonnet-4-6", "content": [call]}})).result(id)
}

#[test]
fn codex_gets_what_its_summaries_lost_and_nothing_twice() {
    let (mut log, folder) = (Log::codex("s", json!({})).exchange(RULE, FINDING), Folder::new(&json!({})));
    for round in 1..=3 {
        let (summary, message) = (format!("Summary {round}"), format!("Another model wrote this:\nSummary {round}"));
        let say =
            |text: &str| json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]});
        let compacted = json!({"message": message, "replacement_history": [say(RULE), say("yes"), say(&message)]});
        log = log.exchange(if round == 1 { "yes" } else { "more" }, &format!("Answer {round}"));
        log = log.record("event_msg", json!({"type": "token_count", "info": {"total_token_usage": round}}));
        log = log.item("assistant", &summary).record("compacted", compacted);
        write(&folder, CODEX_LOG, &log);
        let notes = notes(&folder, &[], &event(CODEX_LOG, json!({})));
        let counts =
            [FINDING, "Answer 1", "user: yes", "These notes", RULE, "Summary"].map(|text| notes.matches(text).count());
        assert_eq!(counts, [1, 1, 1, 1, 0, 0], "{notes}");
        log = log.item("developer", &notes);
    }
}

#[test]
fn the_notes_stay_within_the_limit_in_any_script() {
    for sentence in ["The job waits for the lock of its cache.", "任务正在等待缓存的锁。", "📦🔒⏳"] {
        let mut log = Log::default().prompt(RULE);
        for turn in 0..150 {
            log = log.reply(&format!("{turn}: {}", sentence.repeat(4))).prompt(&format!("Look at job {turn}."));
        }
        let folder = folder_with(CLAUDE_LOG, &log.prompt(&sentence.repeat(2000)));
        for (args, limit) in [(&[][..], 10_000), (&["--max-bytes", "3000"], 3000)] {
            let notes = notes(&folder, args, &event(CLAUDE_LOG, json!({})));
            assert!(
                notes.len() <= limit && notes.len() > limit / 2 && notes.contains(RULE),
                "{}: {notes}",
                notes.len()
            );
        }
    }
}

#[test]
fn what_the_plugin_kept_through_a_compaction_is_told_once() {
    for has_own_summary in [true, false] {
        let before = edit(Log::default().prompt(RULE).reply(FINDING).prompt("Go on"), "call 1", "touch one.txt");
        let folder = folder_with(CLAUDE_LOG, &before);
        let request = |in_sight| event(CLAUDE_LOG, json!({"hook_event_name": "compactd.notes", "in_sight": in_sight}));
        let first = notes(&folder, &[], &request(FINDING));
        assert!(first.contains(RULE) && !first.contains(FINDING), "{first}");

        // The kept call and result are logged again under new ids, and the result still names the call's old line.
        let mut log = before.clone().boundary("boundary", json!({"trigger": "manual"}));
        log = if has_own_summary { log.summary("Some work was done.") } else { log }.prompt(&first);
        log = log.line(before.0[3].clone()).with(json!({"uuid": "call copy", "parentUuid": first}));
        log = log.line(before.0[4].clone()).with(json!({"uuid": "result copy"}));
        write(&folder, CLAUDE_LOG, &edit(log, "call 2", "touch two.txt"));
        let second = notes(&folder, &[], &request(""));
        for text in [RULE, FINDING, "touch one.txt", "touch two.txt", "These notes"] {
            assert_eq!(second.matches(text).count(), 1, "{text} in {second}");
        }
        assert_eq!(super::status(&mut Server::in_folder(&folder), "s")["compactions"], 1);
    }
}

#[test]
fn other_events_only_import_and_may_come_at_once() {
    let log =
        (0..200).fold(Log::default(), |log, turn| log.prompt(&format!("Ask {turn}")).reply(&format!("Say {turn}")));
    let (folder, stop) = (folder_with(CLAUDE_LOG, &log), event(CLAUDE_LOG, json!({"hook_event_name": "Stop"})));
    let hooks: Vec<Child> = (0..4).map(|_| start(&folder, &[], &stop)).collect();
    hooks.into_iter().for_each(|hook| assert_eq!(answer(hook), Value::Null));
    assert_eq!(history(&mut Server::in_folder(&folder), "s").len(), 400);

    // The user goes back to the first answer, so the notes must not have what came after it.
    write(&folder, CLAUDE_LOG, &log.prompt(RULE).with(json!({"parentUuid": "Say 0"})).reply(FINDING));
    let notes = notes(&folder, &[], &event(CLAUDE_LOG, json!({})));
    assert!(notes.contains(RULE) && !notes.contains("Ask 1"), "{notes}");
}

#[test]
fn a_subagent_has_its_own_session() {
    let folder = folder_with(CLAUDE_LOG, &Log::default().prompt(RULE).reply("Yes"));
    write(&folder, "claude-1/subagents/agent-a.jsonl", &Log::default().prompt("Look around").reply(FINDING));
    let recall = |agent: Option<&str>| {
        let call = json!({
            "hook_event_name": "compactd.recall", "agent_id": agent, "tool_name": "history_get", "tool_input": {"handle": "#1"},
        });
        notes(&folder, &[], &event(CLAUDE_LOG, call))
    };
    assert!(recall(None).contains(RULE) && recall(Some("a")).contains("Look around"));
    assert_eq!(answer(start(&folder, &[], &event(CLAUDE_LOG, json!({"agent_id": "a"})))), Value::Null);
}

#[test]
fn a_session_with_no_log_is_left_alone() {
    let folder = Folder::new(&json!({}));
    for fields in [json!({"source": "startup"}), json!({"hook_event_name": "Stop"}), json!({"transcript_path": null})] {
        assert_eq!(answer(start(&folder, &[], &event(CLAUDE_LOG, fields))), Value::Null);
    }
    assert!(!folder.path("store.db").exists());
}

#[test]
fn a_failure_is_told_once_and_never_stops_the_agent() {
    for (file, cause) in [("store.db", "not a database"), ("config.json", "config.json"), (CLAUDE_LOG, "")] {
        let folder = folder_with(CLAUDE_LOG, &Log::default().prompt(RULE).reply(FINDING));
        std::fs::write(folder.path(file), "This is nothing of the kind. ".repeat(100)).unwrap();
        let hook = |fields| answer(start(&folder, &[], &event(CLAUDE_LOG, fields)));
        let first = hook(json!({}));
        assert!(first["systemMessage"].as_str().unwrap().contains(cause), "{first}");
        assert_eq!(hook(json!({})), Value::Null);
        assert!(hook(json!({"session_id": "another"}))["systemMessage"].is_string());
    }
}

#[test]
fn the_plugin_gets_no_notes_from_a_log_that_lacks_the_newest_message() {
    let folder = folder_with(CLAUDE_LOG, &Log::default().prompt(RULE).reply("Yes"));
    let request = |uuid| event(CLAUDE_LOG, json!({"hook_event_name": "compactd.notes", "last_uuid": uuid}));
    assert!(notes(&folder, &[], &request("Yes")).contains(RULE));
    let refused = start(&folder, &[], &request("later")).wait_with_output().unwrap();
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(1), 0));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("not in this log"));
}
