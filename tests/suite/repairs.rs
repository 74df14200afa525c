//! The view mends what a provider would refuse, and leaves the rest as it was sent.

use serde_json::{Value, json};

use crate::support::Chat;
use crate::support::wire::{Reply, Tool, Wire};

const ANTHROPIC: Wire = Wire("anthropic");
const RESPONSES: Wire = Wire("openai-responses");
const BINDING_CLAUDE: &str = "anthropic/claude-opus-5-5";

fn signed(wire: Wire, signature: &str, text: Option<&str>) -> Vec<Value> {
    wire.reply(&Reply { signature: Some(signature.into()), text: text.map(Into::into), calls: Vec::new() })
}

fn roles(prompt: &[Value]) -> Vec<&str> {
    prompt.iter().map(|message| message["role"].as_str().unwrap()).collect()
}

#[test]
fn system_messages_in_a_row_stay_system_messages() {
    let sent =
        [ANTHROPIC.user("Sort it"), ANTHROPIC.system("Be brief").unwrap(), ANTHROPIC.system("Use Rust").unwrap()];
    let mut chat = Chat::new("anthropic", BINDING_CLAUDE);
    chat.append(&sent);
    assert_eq!(chat.prompt(), sent);
}

#[test]
fn a_user_who_follows_a_system_message_gets_a_turn_between_them() {
    let mut chat = Chat::new("anthropic", BINDING_CLAUDE);
    chat.append(&[ANTHROPIC.user("Sort it"), ANTHROPIC.system("Be brief").unwrap()]);
    let cursor = chat.assemble()["cursor"].take();
    chat.append(&[ANTHROPIC.user("Quickly")]);
    let delta = chat.call("context.assemble", json!({"since": cursor}));
    assert_eq!(delta["keep"], 2);
    assert_eq!(roles(&chat.prompt()), ["user", "system", "assistant", "user"]);
}

#[test]
fn system_messages_that_outlive_a_compaction_stay_where_they_are_allowed() {
    let new_tools = json!({"role": "system", "content": [{"type": "tool_addition", "name": "grep"}]});
    let opening = ["Be brief", "Use Rust"].map(|text| ANTHROPIC.system(text).unwrap());
    let mut chat = Chat::new("anthropic", BINDING_CLAUDE);
    let long_answer = ANTHROPIC.answer(&"word ".repeat(2000));
    chat.append(
        &[&opening[..], &[ANTHROPIC.user("Talk"), new_tools], &long_answer, &[ANTHROPIC.user("More")]].concat(),
    );
    chat.call("compact", json!({"keepRecentTokens": 0}));
    let prompt = chat.prompt();
    assert_eq!(roles(&prompt), ["user", "user", "user", "system", "assistant", "user"]);
    assert!(prompt[2]["content"].as_str().unwrap().starts_with("<conversation-summary"));
}

#[test]
fn an_empty_system_prompt_comes_back_only_where_it_is_a_plain_field() {
    for (format, request) in
        [("openai-responses", json!({"instructions": ""})), ("gemini", json!({})), ("openai-chat", json!({}))]
    {
        let mut chat = Chat::new(format, "box/model");
        chat.call("session.open", json!({"system": ""}));
        let prompt = chat.assemble();
        assert_eq!((&prompt["request"], &prompt["messages"]), (&request, &json!([])), "{format}");
    }
}

#[test]
fn geminis_responses_get_a_turn_of_their_own() {
    let (wire, call) = (Wire("gemini"), [Tool::new("", "read", "a.rs")]);
    let mut chat = Chat::new("gemini", "google/gemini-3-pro");
    chat.append(&[vec![wire.user("Read it")], wire.calls(&call), wire.results(&call, Some("Then stop"))].concat());
    assert_eq!(chat.prompt()[2..], [wire.results(&call, None), vec![wire.user("Then stop")]].concat());
}

#[test]
fn a_reply_of_only_reasoning_is_not_joined_to_the_next() {
    for (wire, restarts) in [(ANTHROPIC, false), (RESPONSES, false), (RESPONSES, true)] {
        let mut chat = Chat::new(wire.0, BINDING_CLAUDE);
        chat.append(&[wire.user("Think")]);
        chat.assemble();
        chat.append(&signed(wire, "cut-off", None));
        let cursor = chat.assemble()["cursor"].take();
        if restarts {
            chat.restart();
        }
        let second = signed(wire, "whole", Some("Done"));
        chat.call("session.append", json!({"messages": second, "cursor": restarts.then_some(cursor)}));
        assert_eq!(chat.prompt()[1..], second, "{}", wire.0);
    }
}

#[test]
fn the_items_of_one_reply_may_come_one_by_one() {
    let reply = signed(RESPONSES, "whole", Some("Done"));
    let mut chat = Chat::new("openai-responses", "openai/gpt-5.6");
    chat.append(&[RESPONSES.user("Think")]);
    let cursor = chat.assemble()["cursor"].take();
    for item in &reply {
        chat.call("session.append", json!({"messages": [item], "cursor": cursor}));
    }
    assert_eq!(chat.prompt()[1..], reply);
}

#[test]
fn a_reply_in_flight_across_a_change_of_vendor_loses_its_signature() {
    let wire = Wire("pi");
    let mut chat = Chat::new("pi", "anthropic/claude-sonnet-4-5");
    chat.append(&[wire.user("Think")]);
    let cursor = chat.assemble()["cursor"].take();
    chat.call("session.open", json!({"model": "openai/gpt-5"}));
    let reply = signed(wire, "claude", Some("Done"));
    chat.call("session.append", json!({"messages": reply, "cursor": cursor, "model": "anthropic/claude-sonnet-4-5"}));
    assert_eq!(chat.prompt()[1..], wire.answer("Done"));
}

#[test]
fn reasoning_that_was_made_on_a_whole_result_goes_when_that_is_capped() {
    let call = [Tool::new("c1", "read", "a.log")];
    let result = ANTHROPIC.results(&[Tool::new("c1", "read", &"line ".repeat(5000))], None);
    let mut chat = Chat::new("anthropic", BINDING_CLAUDE);
    let reply = signed(ANTHROPIC, "on-all-of-it", Some("Done"));
    chat.append(&[vec![ANTHROPIC.user("Read it")], ANTHROPIC.calls(&call), result, reply].concat());
    assert_eq!(chat.prompt()[3..], ANTHROPIC.answer("Done"));
}

#[test]
fn a_new_system_prompt_is_an_event_when_only_a_summary_is_left() {
    let mut chat = Chat::new("anthropic", BINDING_CLAUDE);
    chat.append(&[vec![ANTHROPIC.user("Talk")], ANTHROPIC.answer(&"word ".repeat(2000))].concat());
    chat.call("compact", json!({"keepRecentTokens": 0}));
    let before = chat.assemble();
    assert_eq!(roles(before["messages"].as_array().unwrap()), ["user"]);
    chat.call("session.open", json!({"system": "Be brief"}));
    let after = chat.call("context.assemble", json!({"since": before["cursor"]}));
    assert_eq!(after["events"], json!([{"type": "rewrite", "cause": "setup"}]));
}

#[test]
fn results_without_ids_answer_the_calls_of_their_name_in_order() {
    let wire = Wire("ollama");
    let calls = ["read", "edit", "read"].map(|name| Tool::new("", name, "a.rs"));
    let mut chat = Chat::new("ollama", "box/qwen3");
    chat.append(&[vec![wire.user("Go")], wire.calls(&calls), wire.results(&calls[1..], None)].concat());
    assert_eq!(chat.call("status", json!({}))["pending"]["callIds"], json!(["read"]));
    chat.append(&wire.results(&calls[1..2], None));
    let prompt = chat.prompt();
    assert_eq!(roles(&prompt), ["user", "assistant", "tool", "tool", "tool", "assistant", "user"]);
    assert!(prompt[4]["content"].as_str().unwrap().contains("outcome is unknown"));
}

/// pi leaves such a reply out of its request, so a result would have no call there.
#[test]
fn a_result_for_a_reply_that_pi_marked_as_aborted_becomes_text() {
    let (wire, call) = (Wire("pi"), [Tool::new("c1", "read", "a.rs")]);
    let mut reply = wire.calls(&call);
    reply[0]["stopReason"] = json!("aborted");
    let mut chat = Chat::new("pi", "openai/gpt-5");
    chat.append(&[vec![wire.user("Read it")], reply, wire.results(&call, None)].concat());
    assert_eq!(roles(&chat.prompt()), ["user", "user"]);
}

#[test]
fn pis_item_ids_go_with_the_reasoning_that_they_depend_on() {
    let (wire, call) = (Wire("pi"), [Tool::new("call_1|fc_1", "read", "a.rs")]);
    let mut reply =
        wire.reply(&Reply { signature: Some("{}".into()), text: Some("Reading".into()), calls: call.into() });
    reply[0]["api"] = json!("openai-responses");
    reply[0]["content"][1]["textSignature"] = json!(r#"{"v":1,"id":"msg_1","phase":"commentary"}"#);
    let sent =
        [vec![wire.user("Read it")], reply, wire.results(&[Tool::new("call_1|fc_1", "read", "")], None)].concat();
    let mut chat = Chat::new("pi", "openai/gpt-5.6");
    chat.append(&sent);
    assert_eq!(chat.prompt(), sent);

    chat.call("session.open", json!({"system": "Be brief"}));
    let prompt = chat.prompt();
    assert_eq!(prompt[1]["content"][0]["textSignature"], r#"{"v":1,"id":"","phase":"commentary"}"#);
    assert_eq!([&prompt[1]["content"][1]["id"], &prompt[2]["toolCallId"]], ["call_1", "call_1"]);
}

#[test]
fn the_ai_sdks_signatures_are_found_under_any_providers_name() {
    let wire = Wire("ai-sdk");
    for options in [json!({"amazonBedrock": {"signature": "s"}}), json!({"azure": {"itemId": "rs_1"}})] {
        let text = json!({"type": "text", "text": "Done", "providerOptions": {"azure": {"itemId": "msg_1"}}});
        let reasoning = json!({"type": "reasoning", "text": "", "providerOptions": options});
        let mut chat = Chat::new("ai-sdk", BINDING_CLAUDE);
        chat.append(&[wire.user("Think"), json!({"role": "assistant", "content": [reasoning, text]})]);
        chat.call("session.open", json!({"system": "Be brief"}));
        assert_eq!(
            chat.prompt()[1]["content"],
            json!([{"type": "text", "text": "Done", "providerOptions": {"azure": {}}}])
        );
    }
}

/// The SDK runs an approved call only if the approval is the last message, and otherwise demands its result.
#[test]
fn an_approved_call_is_left_open_only_while_the_approval_is_last() {
    let wire = Wire("ai-sdk");
    let approval = json!({"type": "tool-approval-response", "approvalId": "a1", "approved": true});
    let calls = wire.calls(&[Tool::new("c1", "bash", "rm a")]);
    let sent = [vec![wire.user("Delete it")], calls, vec![json!({"role": "tool", "content": [approval]})]].concat();
    let mut chat = Chat::new("ai-sdk", "openai/gpt-5");
    chat.append(&sent);
    assert_eq!(chat.prompt(), sent);
    chat.append(&[wire.user("Wait")]);
    let prompt = chat.prompt();
    assert_eq!(roles(&prompt), ["user", "assistant", "tool", "tool", "user"]);
    assert_eq!(prompt[3]["content"][0]["toolCallId"], "c1");
}
