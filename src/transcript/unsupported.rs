//! Recognises other agents' files that look enough like a provider's messages to be misread as such.

use super::fields::Fields;

const OPENCODE: &str = "This is an opencode session, which compactd cannot import. Its messages are in opencode's own \
    format, and not in a provider's";
const CLINE_SCREEN: &str = "This is the ui_messages.json of a Cline or Roo Code task, which compactd cannot import. It \
    holds what was shown on the screen, and not what the model was sent";
pub(super) const CLINE_HISTORY: &str = "This is the history of a Cline or Roo Code task. It logs the results of tools \
    as the user's own words, so compactd would take the calls for unfinished and their output for requests";

/// Says why a file that has this record cannot be imported, if the record shows that.
pub(super) fn refusal(record: &Fields) -> Option<&'static str> {
    let is_opencode_message = |message: &Fields| message.has("parts") && message.object("info").has("role");
    let is_opencode_export = record.has("info")
        && record.list("messages").first().is_some_and(|message| is_opencode_message(&Fields::of(message)));
    if is_opencode_export || is_opencode_message(record) {
        return Some(OPENCODE);
    }
    (record.has("ts") && matches!(record.name("type"), "say" | "ask")).then_some(CLINE_SCREEN)
}

/// Whether `message` has a text such as `[read_file for 'a.txt'] Result:` that names a tool which the reply before it
/// called. Cline's replies call a tool with a `tool_use` block, or with an XML tag in their text.
pub(super) fn is_cline_result(message: &Fields, previous_reply: &str) -> bool {
    let was_called =
        |tool: &str| [format!("\"{tool}\""), format!("<{tool}>")].iter().any(|call| previous_reply.contains(call));
    let is_result = |block: Fields| {
        let text = block.text("text").unwrap_or_default();
        let heading = text.strip_prefix('[').and_then(|rest| rest.split_once("] Result:"));
        heading.and_then(|(heading, _)| heading.split(' ').next()).is_some_and(was_called)
    };
    let may_hold_one = message.raw("content").is_some_and(|content| content.get().contains("] Result:"));
    message.name("role") == "user" && may_hold_one && message.list("content").into_iter().map(Fields::of).any(is_result)
}
