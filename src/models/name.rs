//! `provider/model-id`, and the many ways in which one model is spelled.

use std::fmt;

/// A model at a provider.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ModelName {
    pub provider: String,
    /// What the provider calls the model. It may hold further slashes.
    pub id: String,
}

/// Servers that run a model on the user's own hardware, with whatever window it was loaded with.
const LOCAL_SERVERS: &[&str] =
    &["ollama", "lmstudio", "llamacpp", "vllm", "sglang", "local", "localai", "llamafile", "lemonade", "jan", "mlx"];

impl ModelName {
    /// Splits at the first `/`.
    pub fn parse(name: &str) -> Result<ModelName, String> {
        match name.split_once('/').map(|(provider, id)| (provider.trim(), id.trim())) {
            Some((provider, id)) if !provider.is_empty() && !id.is_empty() => {
                Ok(ModelName { provider: provider.into(), id: id.into() })
            }
            _ => Err(format!("a model is named provider/id, such as anthropic/claude-sonnet-4-5, but got {name:?}")),
        }
    }

    /// The provider under the one name that our tables use for it.
    pub fn canonical_provider(&self) -> String {
        canonical_provider(&spelling(&self.provider)).into()
    }

    /// Whether the provider's name is that of a server which people run themselves.
    pub fn is_local_server(&self) -> bool {
        LOCAL_SERVERS.contains(&self.canonical_provider().as_str())
    }

    /// The id as the model's maker spells it: without a gateway's path, a region or a routing suffix.
    pub(super) fn bare_id(&self) -> String {
        let id = spelling(&self.id);
        let id = id.rsplit('/').next().unwrap_or_default();
        let id = id.strip_prefix("ft:").unwrap_or(id).split([':', '[']).next().unwrap_or_default();
        // Bedrock writes `us.anthropic.claude-…-v1:0`.
        match id.find("claude-") {
            Some(start) => id[start..].trim_end_matches("-v1").trim_end_matches("-v2").into(),
            None => id.into(),
        }
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.provider, self.id)
    }
}

/// Evens out case and punctuation, so that `Claude-Sonnet-4.5` is `claude-sonnet-4-5`.
pub(super) fn spelling(name: &str) -> String {
    name.to_lowercase().replace(['.', '_', '@'], "-")
}

/// Maps the names that hosts and gateways give a provider, already in our [`spelling`], to ours.
pub(super) fn canonical_provider(provider: &str) -> &str {
    match provider {
        "google" | "google-ai" | "google-generative-ai" | "google-gemini-cli" => "gemini",
        "google-vertex" | "vertex" | "anthropic-vertex" => "vertex-ai",
        "openai-codex" | "codex" => "chatgpt",
        "azure-openai" | "azure-openai-responses" => "azure",
        "amazon-bedrock" | "aws-bedrock" => "bedrock",
        "copilot" => "github-copilot",
        "x-ai" => "xai",
        "z-ai" | "zhipu" => "zai",
        "moonshotai" => "moonshot",
        "mistralai" => "mistral",
        "qwen" | "alibaba" => "dashscope",
        "together" | "togetherai" => "together-ai",
        "fireworks" => "fireworks-ai",
        "vercel" => "vercel-ai-gateway",
        "lm-studio" => "lmstudio",
        "llama-cpp" | "llama-server" => "llamacpp",
        "ollama-chat" => "ollama",
        "hosted-vllm" => "vllm",
        other => other,
    }
}

/// The id without a closing `-latest`, `-0`, `-20250929` or `-2025-09-29`.
pub(super) fn undated(id: &str) -> &str {
    let ends_like = |shape: &str| {
        let (stem, end) = id.split_at_checked(id.len().checked_sub(shape.len())?)?;
        let fits = |(byte, wanted): (u8, u8)| if wanted == b'#' { byte.is_ascii_digit() } else { byte == wanted };
        end.bytes().zip(shape.bytes()).all(fits).then_some(stem)
    };
    ["-latest", "-0", "-20######", "-20##-##-##"].into_iter().find_map(ends_like).unwrap_or(id)
}
