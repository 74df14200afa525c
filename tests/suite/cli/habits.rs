use std::process::Stdio;

use serde_json::{Value, json};

use super::{billing, finish, json_of, ok, open, refused};
use crate::support::{Folder, Server};

#[test]
fn a_session_goes_by_any_start_of_its_id_that_is_unique() {
    let (folder, mut server) = billing(&json!({}));
    assert!(refused(&folder, &["status", ""]).contains("no session"));
    open(&mut server, "bill");
    for (given, meant) in [("bill", "bill"), ("billi", "billing")] {
        assert_eq!(json_of(&folder, &["status", given])["sessionId"], meant);
    }
    assert!(refused(&folder, &["status", "bi"]).contains("2 sessions start with \"bi\": bill, billing"));
    for unknown in ["%", "b_ll", "BILL", "illing"] {
        assert!(refused(&folder, &["status", unknown]).contains("no session"));
    }
}

#[test]
fn no_command_creates_a_store_only_to_look_into_it() {
    let folder = Folder::new(&json!({}));
    for command in ["status", "sessions", "config file", "config get", "config validate", "completions bash"] {
        ok(&folder, &command.split(' ').collect::<Vec<_>>());
    }
    for command in ["status", "context map", "show", "log", "search s", "compact", "prune", "reset", "delete", "export"]
    {
        let args: Vec<&str> = command.split(' ').chain(["s"]).collect();
        assert!(refused(&folder, &args).contains("There is no store at store.db"));
    }
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1, "only the config is there");
}

#[test]
fn an_output_file_cannot_be_the_store() {
    let (folder, _server) = billing(&json!({}));
    assert!(refused(&folder, &["context", "map", "billing", "-o", "./store.db"]).contains("the store itself"));
    ok(&folder, &["status", "billing"]);
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let (folder, _server) = billing(&json!({}));
    let detail = |variables: &[&str]| {
        let variables = variables.iter().map(|name| (name, "1"));
        finish(folder.command().args(["context", "detail", "billing"]).envs(variables)).out
    };
    assert!(!detail(&[]).contains('\x1b'));
    assert!(detail(&["CLICOLOR_FORCE"]).contains("\x1b[36m█"));
    assert_eq!(detail(&["CLICOLOR_FORCE", "NO_COLOR"]), detail(&[]));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (folder, _server) = billing(&json!({}));
    for args in [["show", "billing"], ["export", "billing"], ["completions", "zsh"], ["config", "schema"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = finish(folder.command().args(args).stdout(Stdio::from(writer)));
        assert_eq!((run.code, run.err.as_str()), (Some(0), ""), "{args:?}");
    }
}

#[test]
fn a_sessions_text_never_commands_the_terminal_or_becomes_markup() {
    let odd = "odd\x1b[31m\x1b]0;title\x07\u{9b}2J\r\x08\x7f\u{202e}\u{2066}\u{ffff}</title><script>&]]>";
    let folder = Folder::new(&json!({}));
    let mut server = Server::in_folder(&folder);
    let (model, tools) = (format!("local/{odd}"), json!([{"type": "function", "function": {"name": odd}}]));
    server.call(
        "session.open",
        json!({"sessionId": odd, "format": "openai-chat", "model": model, "contextWindow": 8000, "tools": tools,
            "files": [{"name": odd, "content": odd}]}),
    );
    let call =
        json!({"id": "1", "type": "function", "function": {"name": odd, "arguments": json!({"a": odd}).to_string()}});
    let messages = json!([
        {"role": "user", "content": odd},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": odd},
    ]);
    server.call("session.append", json!({"sessionId": odd, "messages": messages}));

    ok(&folder, &["export", "odd", "--output", "odd.jsonl"]);
    let commands = [
        "import odd.jsonl",
        "replay odd.jsonl",
        "sessions",
        "status odd",
        "context list odd",
        "context detail odd",
        "context map odd",
        "show odd",
        "search odd title",
        "log odd",
        "delete odd",
        "reset odd",
    ];
    for args in commands.iter().flat_map(|command| [command.to_string(), format!("{command} --json")]) {
        // With colour on, nothing strips escapes on the way out.
        let run = finish(folder.command().args(args.split(' ')).env("CLICOLOR_FORCE", "1"));
        let ours = ["\x1b[0m", "\x1b[1m", "\x1b[2m", "\x1b[36m"];
        let printed = ours.iter().fold(run.out + &run.err, |text, colour| text.replace(colour, ""));
        assert!(printed.contains("odd"), "{args}: {printed}");
        let is_harmful = |c: char| (c.is_control() && c != '\n') || "\u{202e}\u{2066}".contains(c);
        assert!(!printed.contains(is_harmful), "{args}: {printed:?}");
    }

    let shown: Value = serde_json::from_str(&ok(&folder, &["show", "odd", "1", "--json"])).unwrap();
    assert_eq!(shown["message"], messages[0], "JSON keeps its meaning");
    let svg = server.call("context.map", json!({"sessionId": odd}))["svg"].take();
    let map = roxmltree::Document::parse(svg.as_str().unwrap()).unwrap();
    assert!(!map.descendants().any(|node| node.has_tag_name("script")));
    assert!(map.descendants().any(|node| node.text().is_some_and(|text| text.contains("</title><script>&]]>"))));
}
