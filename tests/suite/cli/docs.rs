//! The manual's examples run, and its table of settings is the truth.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::config::with_config;
use super::json_of;
use crate::support::Folder;

#[cfg(unix)]
const CLI: &str = include_str!("../../../docs/cli.md");
#[cfg(unix)]
const IMPORT: &str = include_str!("../../../docs/import.md");
const PROVIDERS: &str = include_str!("../../../docs/providers.md");
const README: &str = include_str!("../../../README.md");
const CONFIGURATION: &str = include_str!("../../../docs/configuration.md");

fn blocks(page: &str, language: &str) -> Vec<String> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once(char::is_whitespace));
    let blocks: Vec<_> = blocks.filter(|&(tag, _)| tag == language).map(|(_, code)| code.to_owned()).collect();
    assert!(!blocks.is_empty());
    blocks
}

#[cfg(unix)]
#[test]
fn the_shell_examples_run_in_order_in_a_new_home() {
    let home = Folder::new(&json!({}));
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/samples"), home.path("samples")).unwrap();
    let script = [CLI, CONFIGURATION, IMPORT].map(|page| blocks(page, "sh")).concat().concat();
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_compactd")).parent().unwrap();
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-exc", &script]).env_clear().env("HOME", home.path("")).env("PATH", programs);
    let run = super::finish(shell.current_dir(home.path("")));
    assert_eq!(run.code, Some(0), "{}", run.err);
    assert!(home.path("handoff.md").metadata().unwrap().len() > 0);
}

#[test]
fn the_readmes_first_command_prints_what_it_shows() {
    let commands = blocks(README, "sh").remove(0);
    let arguments = commands.lines().find_map(|line| line.strip_prefix("cargo run -- ")).unwrap();
    let folder = Folder::new(&json!({}));
    std::fs::create_dir(folder.path("samples")).unwrap();
    std::fs::write(folder.path("samples/double-charge.jsonl"), include_str!("../../../samples/double-charge.jsonl"))
        .unwrap();
    let arguments: Vec<&str> = arguments.split_whitespace().take_while(|&word| word != "#").collect();
    let printed = super::ok(&folder, &arguments);
    assert!(printed.contains(&blocks(README, "text")[0]), "{printed}");
}

#[test]
fn the_config_examples_are_valid_and_wholly_used() {
    for example in [CONFIGURATION, PROVIDERS].map(|page| blocks(page, "json5")).concat() {
        let keys = [("ANTHROPIC_API_KEY", "example"), ("GATEWAY_KEY", "example")];
        let run = super::finish(with_config(example).command().envs(keys).args(["config", "validate", "--json"]));
        let verdict: Value = serde_json::from_str(&run.out).unwrap();
        assert_eq!([&verdict["unusedKeys"], &verdict["warnings"]], [&json!([]); 2]);
    }
}

#[test]
fn every_setting_is_listed_with_its_default() {
    fn collect(path: &str, value: &Value, settings: &mut BTreeMap<String, String>) {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => fields.iter().for_each(|(key, value)| collect(&format!("{path}.{key}"), value, settings)),
            None => {
                let name = path.trim_start_matches(".agents.defaults").trim_start_matches('.');
                settings.insert(name.to_owned(), value.to_string().trim_end_matches(".0").to_owned());
            }
        }
    }
    let mut defaults = BTreeMap::new();
    collect("", &json_of(&Folder::new(&json!({})), &["config", "get"]), &mut defaults);

    let rows =
        CONFIGURATION.split_once("## Session settings").unwrap().1.lines().filter(|line| line.starts_with("| `"));
    let cell = |row: &str, index| row.split('`').nth(index).unwrap().to_owned();
    assert_eq!(rows.map(|row| (cell(row, 1), cell(row, 3))).collect::<BTreeMap<_, _>>(), defaults);
}
