use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{json_of, ok, refused};
use crate::support::Folder;

const OPENCLAW: &str = include_str!("openclaw.json5");

pub fn with_config(content: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new(&json!({}));
    std::fs::write(folder.path("config.json"), content).unwrap();
    folder
}

#[test]
fn a_whole_openclaw_config_loads_and_shows_no_key() {
    let folder = with_config(OPENCLAW);
    assert_snapshot!("validate", ok(&folder, &["config", "validate"]));
    assert!(!ok(&folder, &["config", "get"]).contains("hunter2"));
    for (path, value) in [
        ("agents.defaults.compaction.timeoutSeconds", "300.0"),
        ("compaction.enabled", "true"),
        ("contextPruning.ttl", "24h"),
        ("models.providers.z.ai.apiKey", "[redacted]"),
        ("models.providers.z.ai.baseUrl", "https://[redacted]@llm.example/v1?[redacted]"),
        ("models.providers.vault.baseUrl", "https://vault.example"),
        ("models.providers.z.ai.models.1.id", "glm-air"),
    ] {
        assert_eq!(ok(&folder, &["config", "get", path]).trim_end(), value);
    }
    assert!(refused(&folder, &["config", "get", "gateway.auth.token"]).contains("has no setting"));
}

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let settings = |content: &[u8]| json_of(&with_config(content), &["config", "get"]);
    let clean = settings(OPENCLAW.as_bytes());
    let utf16: Vec<u8> = format!("\u{feff}{OPENCLAW}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(settings(&utf16), clean);
    assert_eq!(settings(format!("\u{feff}\n\n{}", OPENCLAW.trim_end()).replace('\n', "\r\n").as_bytes()), clean);
    assert_eq!(settings(OPENCLAW.replace("15000", "1.5e4").as_bytes()), clean);
    for empty in ["", "\u{feff}", "// nothing yet", "/* nothing\r\n yet */\r\n"] {
        assert_eq!(settings(empty.as_bytes()), settings(b"{}"), "{empty:?}");
    }
}

#[test]
fn an_error_points_at_the_line_or_key_and_quotes_no_value() {
    let settings = |inner: &str| format!("{{agents: {{defaults: {inner}}}}}");
    let provider = |inner: &str| format!("{{models: {{providers: {{openai: {inner}}}}}}}");
    let configs = [
        "{\n  store: {}\n  apiKey: 'hunter2'\n}".to_owned(),
        "{apiKey: hunter2}".to_owned(),
        "'hunter2'".to_owned(),
        settings("{compaction: {keepRecentToken: 1}}"),
        settings("{compaction: {keepRecentTokens: 'hunter2, expected hunter2'}}"),
        settings("{compaction: {keepRecentTokens: -1}}"),
        settings("{compaction: {mode: 'hunter2'}}"),
        settings("{compaction: {enabled: 'hunter2'}}"),
        settings("{compaction: {threshold: 0}}"),
        settings("{compaction: {threshold: NaN}}"),
        format!("{{a: {}", "[".repeat(100_000)),
        settings("{compaction: []}"),
        settings("{contextPruning: {ttl: 'hunter2'}}"),
        provider("'hunter2'"),
        provider("{headers: 'Bearer hunter2'}"),
        provider("{baseURL: 'http://hunter2'}"),
        provider("{models: [{id: 'a', context_window: 1}]}"),
        provider("{models: [{name: 'a'}]}"),
    ];
    let errors: String = configs.iter().map(|config| refused(&with_config(config), &["config", "validate"])).collect();
    assert!(!errors.contains("hunter2"), "{errors}");
    assert_snapshot!("errors", errors);
}

#[test]
fn a_broken_config_can_still_be_found_and_described() {
    let folder = with_config("{");
    assert_eq!(ok(&folder, &["config", "file"]), "config.json\n");
    let committed: Value = serde_json::from_str(include_str!("../../../schemas/config.schema.json")).unwrap();
    assert_eq!(json_of(&folder, &["config", "schema"]), committed);
}
