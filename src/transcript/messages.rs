//! A provider's own messages: as a JSON array, one a line, or inside a request body.

use serde_json::Value;

use super::fields::{Fields, model_name};
use super::records::{Input, Record};
use super::steps::{Output, plain_message};
use super::{Overrides, Reader, Step, Survey, Turn, unusable};
use crate::api::{Error, Result};
use crate::message::Format;

/// Where a body has its messages. `data` is that of the Responses API's list of items.
const MESSAGE_FIELDS: [&str; 4] = ["messages", "input", "contents", "data"];
const SYSTEM_FIELDS: [&str; 5] = ["system", "instructions", "systemInstruction", "system_instruction", "systemPrompt"];
/// The format is told from this many messages that show one.
const ENOUGH_SIGNS: usize = 50;

pub(super) fn is_message(record: &Fields) -> bool {
    record.has("role") || record.has("parts") || record.has("call_id")
}

pub(super) fn is_request(record: &Fields) -> bool {
    let holds_messages = |key| record.list(key).into_iter().any(|item| is_message(&Fields::of(item)));
    MESSAGE_FIELDS.into_iter().any(holds_messages) || (record.has("model") && record.text("input").is_some())
}

/// Surveys a request body, and makes its messages the input.
pub(super) fn survey_request(input: &mut Input, overrides: &Overrides) -> Result<Survey> {
    let mut records = input.records()?;
    let record = records.next().transpose()?;
    let body = record.as_ref().and_then(|record| record.fields().ok()).filter(is_request);
    let (Some(record), Some(body), None) = (&record, body, records.next()) else {
        return Err(unusable("This file holds several requests or conversations. Save the one to import on its own"));
    };
    let list = MESSAGE_FIELDS.into_iter().filter_map(|key| body.raw(key)).find(|list| list.get().starts_with('['));
    *input = match (list, record.text()) {
        (Some(list), Ok(text)) => {
            let before = &text[..list.get().as_ptr().addr() - text.as_ptr().addr()];
            Input::of_array(list.get(), record.line + before.matches('\n').count() as u64)?
        }
        _ => Input::of_array(&format!("[{}]", plain_message("user", body.raw("input"))), record.line)?,
    };
    let mut survey = survey(input, overrides, Some(&body))?;
    let output_limit = ["max_tokens", "max_completion_tokens", "max_output_tokens"].map(|key| body.get::<u32>(key));
    survey.setup.max_output_tokens = output_limit.into_iter().flatten().find(|&tokens| tokens > 0).map(u64::from);
    survey.setup.system = SYSTEM_FIELDS.into_iter().find_map(|key| body.get::<Value>(key));
    survey.setup.tools = body.get("tools");
    Ok(survey)
}

pub(super) fn survey(input: &Input, overrides: &Overrides, body: Option<&Fields>) -> Result<Survey> {
    let named =
        |fields: &Fields| fields.text("model").map(|id| (fields.text("provider").filter(|_| body.is_none()), id));
    let (mut signs, mut model, mut started_ms) =
        (Vec::from_iter(body.and_then(format_of_body)), body.and_then(named), None);
    for record in input.records()? {
        let record = record?;
        let Ok(message) = record.fields() else { continue };
        signs.extend(format_of_message(&message));
        model = model.or_else(|| named(&message));
        started_ms = started_ms.or_else(|| message.time_ms());
        if signs.len() >= ENOUGH_SIGNS && (model.is_some() || overrides.model.is_some()) {
            break;
        }
    }
    let (provider, id) = model.unzip();
    let name_for = |format| model_name(provider.clone().flatten(), id.clone(), format);
    let format = match overrides.format {
        Some(format) => format,
        None => decide(&signs, overrides.model.clone().or_else(|| name_for(Format::OpenaiChat)))?,
    };
    Ok(Survey { started_ms, ..Survey::new(format, name_for(format), Messages { format }) })
}

/// The format that nearly all signs point to. Plain text has none, and reads the same in each that can hold it.
fn decide(signs: &[Format], model: Option<String>) -> Result<Format> {
    let votes = |format: &Format| signs.iter().filter(|&sign| sign == format).count();
    let Some(likeliest) = signs.iter().take(ENOUGH_SIGNS).copied().max_by_key(votes) else {
        return Ok(match model.as_deref().and_then(|model| model.split_once('/')) {
            Some(("anthropic", _)) => Format::Anthropic,
            Some(("ollama", _)) => Format::Ollama,
            _ => Format::OpenaiChat,
        });
    };
    match signs.iter().find(|&&other| other != likeliest) {
        Some(other) if votes(&likeliest) * 4 < signs.len() * 3 => {
            let problem = format!("some messages look like {likeliest} and some like {other}");
            Err(Error::invalid_param("format", format!("{problem}. Say which they are with `format` (--format)")))
        }
        _ => Ok(likeliest),
    }
}

fn format_of_body(body: &Fields) -> Option<Format> {
    let has_any = |keys: &[&str]| keys.iter().any(|key| body.has(key));
    let tool = body.list("tools").first().map(|tool| Fields::of(tool)).unwrap_or_default();
    Some(match () {
        _ if has_any(&["input", "data"]) => Format::OpenaiResponses,
        _ if has_any(&["contents"]) => Format::Gemini,
        _ if has_any(&["systemPrompt"]) => Format::Pi,
        _ if has_any(&["options", "keep_alive", "think"]) => Format::Ollama,
        _ if has_any(&["anthropic_version"]) || tool.has("input_schema") => Format::Anthropic,
        _ if has_any(&["system"]) && has_any(&["max_tokens"]) => Format::Anthropic,
        _ => return None,
    })
}

/// The format of a message that has something which only one format has.
fn format_of_message(message: &Fields) -> Option<Format> {
    let call = message.list("tool_calls").first().map(|call| Fields::of(call).object("function"));
    Some(match message.name("role") {
        _ if message.has("parts") && !message.has("content") => Format::Gemini,
        "" if message.has("type") => Format::OpenaiResponses,
        "toolResult" | "bashExecution" => Format::Pi,
        _ if message.has("stopReason") => Format::Pi,
        _ if message.has("images") || message.has("tool_name") => Format::Ollama,
        _ if call.as_ref().is_some_and(|call| call.get::<Fields>("arguments").is_some()) => Format::Ollama,
        _ if call.is_some() || message.has("tool_call_id") => Format::OpenaiChat,
        _ => return message.list("content").into_iter().find_map(|block| format_of_block(&Fields::of(block))),
    })
}

fn format_of_block(block: &Fields) -> Option<Format> {
    Some(match block.name("type") {
        "tool_use" | "tool_result" | "redacted_thinking" => Format::Anthropic,
        _ if block.has("source") || block.has("signature") => Format::Anthropic,
        "toolCall" => Format::Pi,
        "tool-call" | "tool-result" | "reasoning" => Format::AiSdk,
        "input_text" | "output_text" | "input_image" | "input_file" => Format::OpenaiResponses,
        "image_url" | "input_audio" => Format::OpenaiChat,
        _ => return None,
    })
}

struct Messages {
    format: Format,
}

impl Reader for Messages {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(json) = output.or_skip(record.line, record.json()) else { return Ok(()) };
        let message = Fields::of(json);
        let Some(mut turn) = output.turn(record.line, Some(json), message.time_ms()) else { return Ok(()) };
        if turn.is_reply {
            let model = model_name(message.text("provider"), message.text("model"), self.format);
            turn = Turn { usage: message.get("usage"), model, ..turn };
        }
        if turn.is_reply && self.format == Format::OpenaiResponses {
            output.continue_reply(turn);
        } else {
            output.push(Step::Turn(turn));
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Output) {
        output.release();
    }
}
