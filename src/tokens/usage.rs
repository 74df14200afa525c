//! Reads a provider's usage object. Its keys show which provider made it, so it need not match the session's format.

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    /// The tokens of the whole prompt, cached or not.
    pub prompt: u64,
    /// The tokens of the whole reply, reasoning included.
    pub output: u64,
    pub reasoning: Option<u64>,
    /// The provider compacted during this request, so the figures are not for the prompt that we assembled.
    pub edited: bool,
}

/// The JSON pointers whose values add up to the prompt and to the output, for each known shape.
const SHAPES: [(&[&str], &[&str]); 8] = [
    (&["/prompt_tokens"], &["/completion_tokens"]),
    (&["/input_tokens", "/cache_creation_input_tokens", "/cache_read_input_tokens"], &["/output_tokens"]),
    (&["/promptTokenCount"], &["/candidatesTokenCount", "/thoughtsTokenCount"]),
    (&["/prompt_token_count"], &["/candidates_token_count", "/thoughts_token_count"]),
    (&["/input", "/cacheRead", "/cacheWrite"], &["/output"]),
    (&["/inputTokens", "/cacheReadInputTokens", "/cacheWriteInputTokens"], &["/outputTokens"]),
    (&["/inputTokens/total"], &["/outputTokens/total"]),
    (&["/prompt_eval_count"], &["/eval_count"]),
];

/// The JSON pointers at which the known shapes state the tokens of reasoning.
const REASONING: [&str; 8] = [
    "/completion_tokens_details/reasoning_tokens",
    "/output_tokens_details/reasoning_tokens",
    "/output_tokens_details/thinking_tokens",
    "/thoughtsTokenCount",
    "/thoughts_token_count",
    "/outputTokenDetails/reasoningTokens",
    "/outputTokens/reasoning",
    "/reasoningTokens",
];

impl Usage {
    /// `None` if the object states no prompt size in any known shape.
    pub fn read(usage: &Value) -> Option<Usage> {
        // Anthropic's totals add up every request of a server-side loop. Only the last one shows the prompt.
        let iterations = usage["iterations"].as_array().map(Vec::as_slice).unwrap_or_default();
        let last = iterations
            .iter()
            .rfind(|iteration| iteration["type"] == "message" || iteration["type"] == "fallback_message");
        let usage = last.or(usage.get("usageMetadata")).unwrap_or(usage);
        let number = |pointer: &&str| usage.pointer(pointer)?.as_u64().map(|tokens| tokens.min(u32::MAX.into()));
        let (prompt, output) =
            SHAPES.iter().find(|(prompt, _)| prompt.iter().any(|pointer| number(pointer).is_some()))?;
        Some(Usage {
            prompt: prompt.iter().filter_map(number).sum(),
            output: output.iter().filter_map(number).sum(),
            reasoning: REASONING.iter().find_map(number),
            edited: iterations.iter().any(|iteration| iteration["type"] == "compaction"),
        })
    }

    /// Finds the usage in the text of a response: one JSON value or a stream of them, perhaps with its middle left out.
    pub fn find_in(response: &str) -> Option<Usage> {
        let has_count = |usage: &Value| usage.as_object().is_some_and(|fields| fields.values().any(Value::is_u64));
        let mut reports = values_of(response, "usage").chain(values_of(response, "usageMetadata")).filter(has_count);
        let Some(first) = reports.next() else {
            // Ollama has its counts among the response's own fields.
            let counts = ["prompt_eval_count", "eval_count"].map(|key| Some((key, values_of(response, key).last()?)));
            return Usage::read(&counts.into_iter().flatten().collect());
        };
        let mut usage = reports.last().unwrap_or_else(|| first.clone());
        // Claude's stream states the prompt's size in its first event, and need not repeat it in the last.
        if response.contains("\"message_start\"") {
            for (key, count) in first.as_object().into_iter().flatten() {
                if usage[key].is_null() {
                    usage[key] = count.clone();
                }
            }
        }
        Usage::read(&usage)
    }
}

/// The values of all fields with this name, at any depth. A name inside a string has its quotes escaped, and is not found.
fn values_of<'a>(json: &'a str, key: &str) -> impl Iterator<Item = Value> + use<'a> {
    let name = format!("\"{key}\"");
    let ends: Vec<usize> = json.match_indices(&name).map(|(start, _)| start + name.len()).collect();
    ends.into_iter().filter_map(move |end| {
        let value = json[end..].trim_start().strip_prefix(':')?;
        serde_json::Deserializer::from_str(value).into_iter().next()?.ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_found_in_each_kind_of_response() {
        for (response, expected) in [
            (r#"{"choices":[],"usage": {"prompt_tokens":9,"completion_tokens":2}}"#, Some((9, 2))),
            (
                r#"data: {"usage":null} data: {"usage":{"prompt_tokens":9,"completion_tokens":2}} data: [DONE]"#,
                Some((9, 2)),
            ),
            (
                r#"{"type":"message_start","message":{"usage":{"input_tokens":4,"cache_read_input_tokens":5,"output_tokens":1}}}
                   {"type":"message_delta","usage":{"input_tokens":null,"output_tokens":2}}"#,
                Some((9, 2)),
            ),
            (r#"{"input":{"usage":{"prompt_tokens":700}},"usage":{"input_tokens":9,"output_tokens":2}}"#, Some((9, 2))),
            (
                r#"{"text":"cut in the mid dle"}],"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":2}}"#,
                Some((9, 2)),
            ),
            (r#"{"done":false} {"done":true,"prompt_eval_count":9,"eval_count":2}"#, Some((9, 2))),
            (r#"{"content":"it says \"usage\": {\"prompt_tokens\": 9}"}"#, None),
            (r#"{"usage":{"prompt_tokens":9,"#, None),
        ] {
            assert_eq!(Usage::find_in(response).map(|usage| (usage.prompt, usage.output)), expected, "{response}");
        }
    }
}
