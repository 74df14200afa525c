//! Each format refuses the others' messages, and keeps whatever it does not know in its own.

use serde_json::{Value, json};

use crate::support::Chat;
use crate::support::wire::{FORMATS, Tool, Wire};

/// A call and its result, which no two formats write alike.
fn exchange(wire: Wire) -> Vec<Value> {
    let call = [Tool::new(if wire.0 == "ollama" { "" } else { "c1" }, "read", "a.rs")];
    [wire.calls(&call), wire.results(&call, None)].concat()
}

#[test]
fn a_message_of_another_format_is_refused_with_its_index() {
    for format in FORMATS {
        let mut chat = Chat::new(format, "box/model");
        for other in FORMATS.into_iter().filter(|other| *other != format) {
            let messages = [vec![Wire(format).user("Read it")], exchange(Wire(other))].concat();
            let error = chat
                .try_call("session.append", json!({"messages": messages}))
                .expect_err(&format!("{other} in {format}"));
            assert_eq!(
                (&error["data"]["kind"], &error["data"]["index"]),
                (&json!("invalidMessage"), &json!(1)),
                "{other} in {format}"
            );
            assert!(error["message"].as_str().unwrap().starts_with("messages[1] "), "{error}");
        }
        assert!(chat.prompt().is_empty());
    }
}

#[test]
fn unknown_blocks_and_fields_key_order_and_big_numbers_are_kept() {
    let unknown: Value =
        serde_json::from_str(r#"{"z":123456789012345678901234567890,"type":"hologram","a":0.10}"#).unwrap();
    for format in FORMATS {
        let wire = Wire(format);
        let mut sent = [vec![wire.user_with_image("Look")], exchange(wire)].concat();
        sent[0][wire.blocks()].as_array_mut().into_iter().for_each(|blocks| blocks.push(unknown.clone()));
        sent.iter_mut().for_each(|message| message["extra"] = unknown.clone());
        let mut chat = Chat::new(format, "box/model");
        chat.append(&sent);
        chat.restart();
        assert_eq!(json!(chat.prompt()).to_string(), json!(sent).to_string(), "{format}");
        assert!(json!(sent).to_string().contains(r#""z":123456789012345678901234567890,"type":"hologram","a":0.10"#));

        // A message that the view has to change keeps them too.
        let mut huge = wire.results(&[Tool::new("c1", "read", &"line ".repeat(5000))], None).remove(0);
        huge["extra"] = unknown.clone();
        chat.append(&[sent[1].clone(), huge]);
        let capped = chat.prompt().pop().unwrap();
        assert!(capped.to_string().contains("The original is #5"), "{format}");
        assert_eq!(capped["extra"].to_string(), unknown.to_string(), "{format}");
    }
}

#[test]
fn the_ai_sdks_files_count_by_what_they_hold() {
    let tokens = |role: &str, file: Value| {
        let mut chat = Chat::new("ai-sdk", "openai/gpt-5");
        chat.append(&[json!({"role": role, "content": [file]})]);
        chat.call("status", json!({}))["tokens"]["total"].as_u64().unwrap()
    };
    let text = json!({"type": "text", "text": "word ".repeat(3000)});
    let inline_text = tokens("user", json!({"type": "file", "mediaType": "text/plain", "data": text}));
    assert!((3000..3050).contains(&inline_text), "{inline_text}");
    let sketch =
        tokens("assistant", json!({"type": "reasoning-file", "mediaType": "image/png", "data": "QUJD".repeat(50_000)}));
    assert!(sketch < 2000, "{sketch}");
}

#[test]
fn only_white_space_between_tokens_goes() {
    let message = r#"{ "role" : "user", "content" : "a \" b \\", "x" : [ "\\\" \u00e9 " , 1.0 ] }"#;
    let mut chat = Chat::new("openai-chat", "box/model");
    let params = format!(r#"{{"sessionId":"s","messages":[{message}]}}"#);
    chat.0.send_line(&format!(r#"{{"jsonrpc":"2.0","id":0,"method":"session.append","params":{params}}}"#));
    chat.0.receive();
    chat.0.send("context.assemble", json!({"sessionId": "s"}));
    assert!(chat.0.receive_line().contains(r#"{"role":"user","content":"a \" b \\","x":["\\\" \u00e9 ",1.0]}"#));
}
