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
        // Gemini's parts have no `type`, so one that has it is refused as another format's.
        let unknown: Value = serde_json::from_str(
            &unknown.to_string().replace("type", if format == "gemini" { "kind" } else { "type" }),
        )
        .unwrap();
        let mut sent = [vec![wire.user_with_image("Look")], exchange(wire)].concat();
        sent[0][wire.blocks()].as_array_mut().into_iter().for_each(|blocks| blocks.push(unknown.clone()));
        sent.iter_mut().for_each(|message| message["extra"] = unknown.clone());
        let mut chat = Chat::new(format, "box/model");
        chat.append(&sent);
        chat.restart();
        assert_eq!(json!(chat.prompt()).to_string(), json!(sent).to_string(), "{format}");
        assert!(json!(sent).to_string().contains(r#""z":123456789012345678901234567890,"#));
        assert!(json!(sent).to_string().contains(r#""hologram","a":0.10"#));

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

#[test]
fn an_edit_shows_in_the_prompt_and_the_count_is_that_of_what_is_sent() {
    for (format, seed) in FORMATS.into_iter().zip(1..) {
        let (wire, mut random) = (Wire(format), fastrand::Rng::with_seed(seed));
        let mut text = |most_words| {
            let words = ["line", "日本", "\"quoted\"", "src/a_b.rs", "\n", "café"];
            (0..random.usize(1..most_words)).map(|_| *random.choice(&words).unwrap()).collect::<Vec<_>>().join(" ")
        };
        let mut chat = Chat::new(format, "box/model");
        let mut edited_prompts = 0;
        for round in 0..12 {
            let id = format!("c{round}");
            let call = wire.calls(&[Tool::new(&id, "write", &text(4000))]);
            let result = wire.results(&[Tool::new(&id, "write", &text(4000))], None);
            chat.append(&[vec![wire.user_with_image(&text(2000))], call, result].concat());
            chat.call(if round % 2 == 0 { "prune" } else { "status" }, json!({}));
            let sent = chat.assemble();
            edited_prompts += usize::from(sent["messages"].to_string().contains("Left out to save room"));

            let copy = json!({"sessionId": id, "format": format, "model": "box/model", "contextWindow": 1_000_000});
            chat.0.call("session.open", copy);
            chat.0.call("session.append", json!({"sessionId": id, "messages": sent["messages"]}));
            let recount = chat.0.call("context.assemble", json!({"sessionId": id}));
            assert_eq!(recount["messages"], sent["messages"], "{format}, round {round}");
            let [reported, recounted] = [&sent, &recount].map(|prompt| prompt["tokens"]["total"].as_u64().unwrap());
            assert!(reported.abs_diff(recounted) <= 12, "{format}, round {round}: {reported}, not {recounted}");
        }
        assert!(edited_prompts >= 3, "{format}: only {edited_prompts} prompts show an edit");
    }
}
