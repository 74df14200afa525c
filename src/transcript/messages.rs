//! A provider's own messages: as a JSON array, one a line, or inside a request body.

use std::io::Cursor;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fields::{Fields, model_name};
use super::input::{Input, unusable};
use super::output::{Output, plain_message};
use super::reader::{Overrides, Reader, Survey, to_state};
use super::records::{Layout, Record, Records};
use super::steps::{Step, Turn};
use super::unsupported::{CLINE_HISTORY, is_cline_result};
use crate::api::{Error, Result};
use crate::message::Format;

/// The fields in which a request body may have its messages. The Responses API lists a conversation's items in `data`.
const MESSAGE_FIELDS: [&str; 4] = ["messages", "input", "contents", "data"];
const SYSTEM_FIELDS: [&str; 5] = ["system", "instructions", "systemInstruction", "system_instruction", "systemPrompt"];
/// A sign is a field or block that only one format has. The first pass may stop once it has seen this many.
const ENOUGH_SIGNS: usize = 50;

pub(super) fn is_message(record: &Fields) -> bool {
    record.has("role") || record.has("parts") || record.has("call_id")
}

pub(super) fn is_request(record: &Fields) -> bool {
    let holds_messages = |key| record.list(key).into_iter().any(|item| is_message(&Fields::of(item)));
    MESSAGE_FIELDS.into_iter().any(holds_messages) || (record.has("model") && record.text("input").is_some())
}

/// Surveys a request body. Its list of messages is returned as an input of its own, for the second pass.
pub(super) fn survey_request(mut records: Records, overrides: &Overrides) -> Result<(Survey, Input)> {
    let record = records.next().transpose()?;
    let body = record.as_ref().and_then(|record| record.fields().ok()).filter(is_request);
    let (Some(record), Some(body), None) = (&record, body, records.next()) else {
        return Err(unusable("This file holds several requests or conversations. Save the one to import on its own"));
    };
    let list = MESSAGE_FIELDS.into_iter().filter_map(|key| body.raw(key)).find(|list| list.get().starts_with('['));
    let input = match (list, record.text()) {
        (Some(list), Ok(text)) => {
            let before = &text[..list.get().as_ptr().addr() - text.as_ptr().addr()];
            array_on_line(list.get(), record.line + before.matches('\n').count() as u64)?
        }
        _ => array_on_line(&format!("[{}]", plain_message("user", body.raw("input"))), record.line)?,
    };
    let signs = Vec::from_iter(format_of_body(&body));
    let reader = Messages { signs, model: body.text("model"), ..Messages::default() };
    let mut survey = reader.survey(Records::new(&input, Layout::Bracketed), overrides)?;
    let output_limit = ["max_tokens", "max_completion_tokens", "max_output_tokens"].map(|key| body.get::<u32>(key));
    survey.setup.max_output_tokens = output_limit.into_iter().flatten().find(|&tokens| tokens > 0).map(u64::from);
    survey.setup.system = SYSTEM_FIELDS.into_iter().find_map(|key| body.get::<Value>(key));
    survey.setup.tools = body.get("tools");
    Ok((survey, input))
}

/// Puts empty lines before a JSON array, so that a skipped item is reported by its line in the whole file.
fn array_on_line(array: &str, line: u64) -> Result<Input> {
    Input::new(Cursor::new("\n".repeat(line.saturating_sub(1) as usize) + array))
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Messages {
    /// The format that each sign so far points to.
    signs: Vec<Format>,
    /// The first model that the file names, and its provider.
    model: Option<String>,
    provider: Option<String>,
    started_ms: Option<u64>,
    /// The format that the last survey decided on.
    format: Option<Format>,
}

impl Messages {
    pub fn survey(mut self, records: Records, overrides: &Overrides) -> Result<Survey> {
        let (mut previous_reply, mut is_cline) = (String::new(), false);
        for record in records {
            if self.signs.len() >= ENOUGH_SIGNS && (self.model.is_some() || overrides.model.is_some()) {
                break;
            }
            let record = record?;
            let Ok(message) = record.fields() else { continue };
            self.note(&message);
            is_cline |= is_cline_result(&message, &previous_reply);
            if let Some(content) = message.raw("content").filter(|_| message.name("role") == "assistant") {
                content.get().clone_into(&mut previous_reply);
            }
        }
        if is_cline && overrides.format.is_none() {
            let advice = "To import it all the same, give `format` (--format) as anthropic";
            return Err(unusable(format!("{CLINE_HISTORY}. {advice}")));
        }
        let name_for = |format| model_name(self.provider.clone(), self.model.clone(), format);
        let format = match overrides.format {
            Some(format) => format,
            None => choose_format(&self.signs, overrides.model.clone().or_else(|| name_for(Format::OpenaiChat)))?,
        };
        let (model, started_ms) = (name_for(format), self.started_ms);
        let changes_earlier_steps = self.format.replace(format) != Some(format);
        let warnings = Vec::from_iter(is_cline.then(|| format!("{CLINE_HISTORY}.")));
        Ok(Survey { started_ms, warnings, changes_earlier_steps, ..Survey::new(format, model, self) })
    }

    fn note(&mut self, message: &Fields) {
        if self.signs.len() < ENOUGH_SIGNS {
            self.signs.extend(format_of_message(message));
        }
        if self.model.is_none() {
            (self.model, self.provider) = (message.text("model"), message.text("provider"));
        }
        self.started_ms = self.started_ms.or_else(|| message.time_ms());
    }
}

/// Chooses the format that three quarters of the signs point to. A chat of plain text has no signs, and reads the same
/// in every format that can hold it, so its model decides.
fn choose_format(signs: &[Format], model: Option<String>) -> Result<Format> {
    let votes = |format: &Format| signs.iter().filter(|&sign| sign == format).count();
    let Some(likeliest) = signs.iter().copied().max_by_key(votes) else {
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

/// The format that a message's first sign points to, if it has a sign.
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

impl Reader for Messages {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let Some(json) = output.or_skip(record.line, record.json()) else { return Ok(()) };
        let message = Fields::of(json);
        let Some(mut turn) = output.turn(record.line, Some(json), message.time_ms()) else { return Ok(()) };
        if turn.is_reply {
            let model = model_name(message.text("provider"), message.text("model"), output.format);
            turn = Turn { usage: message.get("usage"), model, ..turn };
        }
        // In the Responses API, one reply is a run of items.
        if turn.is_reply && output.format == Format::OpenaiResponses {
            output.continue_reply(turn);
        } else {
            output.push(Step::Turn(turn));
        }
        Ok(())
    }

    fn state(&self) -> Option<Box<RawValue>> {
        to_state(self)
    }
}
