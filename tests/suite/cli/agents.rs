//! `--agent`: finding the newest log of the current folder.

#[cfg(unix)]
use std::time::{Duration, SystemTime};

use super::*;

#[cfg(unix)]
fn log_of(agent: &str, id: &str, cwd: &str, is_subagent: bool) -> String {
    let (user, reply) =
        (json!({"role": "user", "content": "Hi"}), json!({"role": "assistant", "content": "Hello", "model": "gpt-4o"}));
    let source = if is_subagent { json!({"subagent": "review"}) } else { json!("cli") };
    let lines = match agent {
        "claude-code" => vec![
            json!({"type": "mode"}),
            json!({"type": "user", "sessionId": id, "cwd": cwd, "isSidechain": is_subagent, "message": user}),
            json!({"type": "assistant", "isSidechain": is_subagent, "message": reply}),
        ],
        "codex" => vec![
            json!({"type": "session_meta", "payload": {"id": id, "cwd": cwd, "source": source}}),
            json!({"type": "turn_context", "payload": {"model": "gpt-4o"}}),
            json!({"type": "response_item", "payload": user}),
            json!({"type": "response_item", "payload": reply}),
        ],
        _ => vec![
            json!({"type": "session", "id": id, "cwd": cwd}),
            json!({"type": "message", "message": user}),
            json!({"type": "message", "message": reply}),
        ],
    };
    lines.iter().map(|line| format!("{line}\n")).collect()
}

#[cfg(unix)]
#[test]
fn the_newest_log_of_this_folder_is_found_in_each_agents_home() {
    for (agent, variable, place) in [
        ("claude-code", None, ".claude/projects/{dashed}"),
        ("claude-code", Some("CLAUDE_CONFIG_DIR"), "moved/projects/{dashed}"),
        ("codex", None, ".codex/sessions/2026/03/01"),
        ("codex", Some("CODEX_HOME"), "moved/sessions/2026/03/01"),
        ("pi", None, ".pi/agent/sessions/-{slashless}--"),
        ("pi", Some("PI_CODING_AGENT_DIR"), "moved/sessions/-{slashless}--"),
        ("pi", Some("PI_CODING_AGENT_SESSION_DIR"), "moved"),
        ("pi", None, "from-settings"),
    ] {
        let home = Folder::new(&json!({}));
        let run = |command: &str| {
            let variables = variable.map(|variable| (variable, home.path("moved")));
            finish(home.command().envs(variables).args([command, "--agent", agent, "--json"]))
        };
        let missing = run("import");
        assert!(missing.code == Some(1) && missing.err.contains("has no log for"), "{}", missing.err);

        let cwd = home.path("").canonicalize().unwrap().display().to_string();
        let dashed = cwd.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let logs = home.path(&place.replace("{dashed}", &dashed).replace("{slashless}", &cwd.replace('/', "-")));
        std::fs::create_dir_all(&logs).unwrap();
        if place == "from-settings" {
            std::fs::create_dir(home.path(".pi")).unwrap();
            std::fs::write(home.path(".pi/settings.json"), r#"{"sessionDir": "~/from-settings"}"#).unwrap();
        }
        let oldest_first = [("old", &*cwd), ("newest", &cwd), ("elsewhere", "/other"), ("subagent", &cwd)];
        for (minute, (id, cwd)) in (0..).zip(oldest_first).take(if agent == "pi" { 3 } else { 4 }) {
            let text = log_of(agent, id, cwd, id == "subagent").into_bytes();
            let (ending, bytes) =
                if agent == "codex" { (".zst", zstd::encode_all(&*text, 3).unwrap()) } else { ("", text) };
            let path = logs.join(format!("{id}.jsonl{ending}"));
            std::fs::write(&path, bytes).unwrap();
            std::fs::File::open(path)
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(60 * minute))
                .unwrap();
        }
        let imported = run("import");
        assert!(imported.out.contains(r#""sessionId": "newest""#), "{place}: {}{}", imported.out, imported.err);
        let replayed = run("replay");
        assert!(replayed.code == Some(0) && replayed.err.contains("newest.jsonl"), "{place}: {}", replayed.err);
    }
}

#[test]
fn a_transcript_is_named_by_a_file_or_by_an_agent() {
    let home = Folder::new(&json!({}));
    for args in [&["import"][..], &["import", "a.jsonl", "--agent", "pi"], &["replay", "--agent", "other"]] {
        assert_eq!(finish(home.command().args(args)).code, Some(2), "{args:?}");
    }
}
