//! What kind of thing a line of a Claude Code session is.

use serde_json::json;
use serde_json::value::RawValue;

use crate::message::Format;
use crate::transcript::fields::{Fields, model_name};
use crate::transcript::output::plain_message;

/// The model of the replies that Claude Code writes itself, such as the text of an API error.
const SYNTHETIC: &str = "<synthetic>";

pub(super) fn is_message(line: &Fields) -> bool {
    matches!(line.name("type"), "user" | "assistant")
}

/// A session file marks a subagent's lines with `isSidechain`, and `--output-format stream-json` with the other field.
pub(super) fn is_from_subagent(line: &Fields) -> bool {
    line.flag("isSidechain") || line.raw("parent_tool_use_id").is_some()
}

/// Whether the user typed it, as opposed to a tool's result or text that Claude Code adds.
pub(super) fn is_prompt(line: &Fields, message: &Fields) -> bool {
    line.name("type") == "user" && !line.flag("isMeta") && !has_result(message)
}

pub(super) fn has_result(message: &Fields) -> bool {
    message.list("content").into_iter().any(|block| Fields::of(block).name("type") == "tool_result")
}

pub(super) fn is_synthetic(message: &Fields) -> bool {
    message.name("model") == SYNTHETIC
}

pub(super) fn model_of(message: &Fields) -> Option<String> {
    model_name(None, message.text("model").filter(|_| !is_synthetic(message)), Format::Anthropic)
}

/// The text that the user typed while the agent worked, which is logged as an attachment.
pub(super) fn queued_prompt<'a>(attachment: &Fields<'a>) -> Option<&'a RawValue> {
    attachment.raw("prompt").filter(|_| attachment.name("type") == "queued_command")
}

/// Whether the line is something that Claude Code added to the prompt, such as the content of an `@file`.
pub(super) fn is_sent_attachment(line: &Fields, attachment: &Fields) -> bool {
    !line.list("rendered").is_empty() || matches!(attachment.name("type"), "file" | "directory")
}

/// The message that an attachment became. It always gets the user's role, although Claude Code sends some as the
/// system's, because a system message that comes first after a compaction would stay in the prompt for good.
pub(super) fn attachment_message(line: &Fields, attachment: &Fields) -> Option<Box<RawValue>> {
    let mut blocks = Vec::new();
    for piece in line.list("rendered").into_iter().map(Fields::of) {
        match piece.text("content") {
            Some(text) => blocks.push(json!({"type": "text", "text": text})),
            None => blocks.extend(piece.get::<Vec<_>>("content").unwrap_or_default()),
        }
    }
    if blocks.is_empty() {
        blocks.push(unrendered_block(attachment)?);
    }
    Some(plain_message("user", blocks))
}

/// Older versions log what they read from a file or folder, but not the words in which they sent it.
fn unrendered_block(attachment: &Fields) -> Option<serde_json::Value> {
    let file = attachment.object("content").object("file");
    if attachment.object("content").name("type") == "image" {
        let source = json!({"type": "base64", "media_type": file.text("type")?, "data": file.text("base64")?});
        return Some(json!({"type": "image", "source": source}));
    }
    let path = attachment.text("filename").or_else(|| attachment.text("path")).unwrap_or_default();
    let content = file.text("content").or_else(|| attachment.text("content"))?;
    let text = format!("<system-reminder>\nContents of {path}:\n{content}\n</system-reminder>");
    Some(json!({"type": "text", "text": text}))
}
