//! Tells from a request's URL which format it has, and which provider it goes to.

use reqwest::Url;

use super::Endpoint;
use crate::config::providers::ProviderConfig;
use crate::message::Format;
use crate::models::ModelName;

/// The ends of host names, each with the provider's name in the catalogue.
const PROVIDERS: [(&str, &str); 20] = [
    ("api.openai.com", "openai"),
    ("api.anthropic.com", "anthropic"),
    ("generativelanguage.googleapis.com", "gemini"),
    ("aiplatform.googleapis.com", "vertex-ai"),
    (".azure.com", "azure"),
    ("openrouter.ai", "openrouter"),
    ("ai-gateway.vercel.sh", "vercel-ai-gateway"),
    ("api.x.ai", "xai"),
    ("api.deepseek.com", "deepseek"),
    ("api.mistral.ai", "mistral"),
    ("api.groq.com", "groq"),
    ("api.cerebras.ai", "cerebras"),
    ("api.together.xyz", "together-ai"),
    ("api.together.ai", "together-ai"),
    ("api.fireworks.ai", "fireworks-ai"),
    ("api.deepinfra.com", "deepinfra"),
    ("api.moonshot.ai", "moonshot"),
    ("api.z.ai", "zai"),
    ("dashscope.aliyuncs.com", "dashscope"),
    ("dashscope-intl.aliyuncs.com", "dashscope"),
];

/// Where a request for a model's reply goes.
#[derive(Debug, PartialEq)]
pub struct Route {
    pub format: Format,
    /// For a server that we do not know, its host and port.
    pub provider: String,
    /// The model, if the path names it.
    pub model_id: Option<String>,
    /// The URL without the part of its path that is the format's.
    base_url: String,
}

impl Route {
    /// None if the URL asks no model for a reply.
    pub fn of(url: &str) -> Option<Route> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let ((format, model_id), host) = (Format::of_path(url.path())?, url.host_str()?);
        let known = PROVIDERS.iter().find(|(ending, _)| host.ends_with(ending)).map(|(_, name)| (*name).to_owned());
        let provider = known.unwrap_or_else(|| url.port().map_or(host.to_owned(), |port| format!("{host}:{port}")));
        let root = ["/v1/", "/api/chat", "/chat/completions"].iter().find_map(|part| url.path().rsplit_once(part));
        let base_url = url.origin().ascii_serialization() + root.map_or("", |(root, _)| root);
        Some(Route { format, provider, model_id: model_id.map(str::to_owned), base_url })
    }

    /// The route's server, if it is on the user's own network and so may be asked which window it has loaded.
    pub fn local_server(&self, model: &ModelName) -> Option<Endpoint> {
        let config = ProviderConfig { base_url: Some(self.base_url.clone()), ..ProviderConfig::default() };
        Endpoint::new(model, &config).ok().filter(Endpoint::can_probe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_requests_for_a_reply_have_a_route() {
        let vertex = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers";
        for (url, expected) in [
            ("https://api.openai.com/v1/chat/completions", "openai-chat openai"),
            ("https://eu.api.openai.com/v1/responses", "openai-responses openai"),
            ("https://api.anthropic.com/v1/messages?beta=true", "anthropic anthropic"),
            ("https://a.openai.azure.com/openai/deployments/gpt-4o/chat/completions", "openai-chat azure gpt-4o"),
            (
                "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:streamGenerateContent",
                "gemini gemini gemini-2.5-pro",
            ),
            (&format!("{vertex}/anthropic/models/claude-opus-4-5:rawPredict"), "anthropic vertex-ai claude-opus-4-5"),
            ("http://localhost:11434/api/chat", "ollama localhost:11434"),
            (&format!("{vertex}/anthropic/models/count-tokens:rawPredict"), ""),
            ("https://api.anthropic.com/v1/messages/count_tokens", ""),
            ("https://api.openai.com/v1/threads/t/messages", ""),
            ("https://api.openai.com/v1/responses/compact", ""),
            ("https://api.openai.com/v1/embeddings", ""),
            ("/v1/responses", ""),
        ] {
            let describe =
                |route: Route| format!("{} {} {}", route.format, route.provider, route.model_id.unwrap_or_default());
            assert_eq!(Route::of(url).map(describe).unwrap_or_default().trim(), expected, "{url}");
        }
    }
}
