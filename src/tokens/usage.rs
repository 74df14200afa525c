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
}
