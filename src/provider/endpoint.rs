//! Works out from the config where a model is, which API it speaks, and with what key.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url, redirect};

use super::redact::Secrets;
use super::wire::Api;
use crate::config::providers::{ProviderConfig, expand_variables};
use crate::models::ModelName;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_REDIRECTS: usize = 3;
const OLLAMA_PORT: u16 = 11434;

/// One model at one provider.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) model: ModelName,
    pub(super) api: Api,
    pub(super) secrets: Secrets,
    base_url: Url,
    headers: HeaderMap,
}

/// A provider that needs no `baseUrl`.
struct Known {
    name: &'static str,
    url: &'static str,
    api: Api,
    /// Where a vendor's users keep its key. A server that people run themselves has none.
    key_variables: &'static [&'static str],
}

#[rustfmt::skip]
const KNOWN: &[Known] = &[
    Known { name: "openai", url: "https://api.openai.com/v1", api: Api::Responses, key_variables: &["OPENAI_API_KEY"] },
    Known { name: "anthropic", url: "https://api.anthropic.com", api: Api::Anthropic, key_variables: &["ANTHROPIC_API_KEY"] },
    Known { name: "gemini", url: "https://generativelanguage.googleapis.com/v1beta", api: Api::Gemini, key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"] },
    Known { name: "openrouter", url: "https://openrouter.ai/api/v1", api: Api::Chat, key_variables: &["OPENROUTER_API_KEY"] },
    Known { name: "ollama", url: "http://127.0.0.1:11434", api: Api::Ollama, key_variables: &[] },
    Known { name: "lmstudio", url: "http://127.0.0.1:1234/v1", api: Api::Chat, key_variables: &[] },
    Known { name: "llamacpp", url: "http://127.0.0.1:8080/v1", api: Api::Chat, key_variables: &[] },
    Known { name: "vllm", url: "http://127.0.0.1:8000/v1", api: Api::Chat, key_variables: &[] },
];

impl Known {
    fn is_at(&self, url: &Url) -> bool {
        Url::parse(self.url).is_ok_and(|own| own.origin() == url.origin())
    }
}

impl Endpoint {
    /// Makes no connection. The error names the setting that is missing or cannot be used.
    pub fn new(model: &ModelName, config: &ProviderConfig) -> Result<Endpoint, String> {
        let fault = |setting: &str, why: String| format!("models.providers.{}.{setting}: {why}", model.provider);
        let known = KNOWN.iter().find(|known| known.name == model.canonical_provider());
        let base_url = base_url(config, known).map_err(|why| fault("baseUrl", why))?;
        let api = api(config, known, &base_url).map_err(|why| fault("api", why))?;

        let mut secrets = Secrets::of_url(&base_url);
        let mut headers = HeaderMap::new();
        if let Some(key) = key(config, api, &base_url).map_err(|why| fault("apiKey", why))? {
            let (name, scheme) = api.key_header();
            headers.insert(name, header_value(&format!("{scheme}{key}")).map_err(|why| fault("apiKey", why))?);
            secrets.add_key(key);
        }
        for (name, value) in &config.headers {
            let fault = |why| fault(&format!("headers.{}", name.escape_debug()), why);
            let value = value.reveal().map_err(fault)?;
            let name = HeaderName::try_from(name).map_err(|_| fault("that is not a header's name".into()))?;
            headers.insert(name, header_value(&value).map_err(fault)?);
            secrets.add(&value);
        }
        Ok(Endpoint { model: model.clone(), api, secrets, base_url, headers })
    }

    /// Whether the model runs on the user's own hardware.
    pub fn is_local(&self) -> bool {
        let ollama_cloud = self.api == Api::Ollama
            && (self.base_url.host_str() == Some("ollama.com")
                || [":cloud", "-cloud"].iter().any(|tag| self.model.id.ends_with(tag)));
        !ollama_cloud && (self.is_loopback() || self.model.is_local_server() || self.api == Api::Ollama)
    }

    /// Whether the server may be a local one that reports the window it has loaded. A vendor's API behind a local proxy
    /// never does.
    pub fn can_probe(&self) -> bool {
        let provider = self.model.canonical_provider();
        let is_vendor = KNOWN.iter().any(|known| known.name == provider && !known.key_variables.is_empty());
        let on_private_network = matches!(self.address(), Some(IpAddr::V4(address)) if address.is_private());
        !is_vendor && self.api != Api::Gemini && (self.is_local() || on_private_network)
    }

    fn address(&self) -> Option<IpAddr> {
        self.base_url.host_str()?.trim_matches(['[', ']']).parse().ok()
    }

    fn is_loopback(&self) -> bool {
        match self.address() {
            Some(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            None => self.base_url.host_str().is_some_and(|host| host.rsplit('.').next() == Some("localhost")),
        }
    }

    /// Scheme, host and port: the part of the URL that is safe to show.
    pub(super) fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    /// `path` below the base URL. Local servers are often configured without their API's `version`.
    pub(super) fn url(&self, version: &str, path: &str) -> Url {
        let needs_version =
            self.is_local() || KNOWN.iter().any(|known| known.is_at(&self.base_url)) || self.api == Api::Gemini;
        match self.base_url.path().trim_end_matches('/') {
            "" if needs_version => self.with_path(&format!("{version}/{path}")),
            base => self.with_path(&format!("{base}/{path}")),
        }
    }

    /// `path` below the server's root, whether or not the base URL goes on to `/v1` or `/api`.
    pub(super) fn root_url(&self, path: &str) -> Url {
        let base = self.base_url.path().trim_end_matches('/');
        let root = base.strip_suffix("/v1").or(base.strip_suffix("/api").filter(|_| self.api == Api::Ollama));
        self.with_path(&format!("{}/{path}", root.unwrap_or(base)))
    }

    fn with_path(&self, path: &str) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(path);
        url
    }

    pub(super) fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    /// A client for one call. Calls are rare and long, so a pool would save nothing, and this way a dropped call takes
    /// its connection with it.
    pub(super) async fn client(&self) -> reqwest::Result<Client> {
        let origin = self.base_url.origin();
        // The key and the conversation must not reach another server. A redirect other than 307 or 308 would also lose
        // the request's body.
        let same_origin = redirect::Policy::custom(move |next| {
            let keeps_body = matches!(next.status().as_u16(), 307 | 308);
            if keeps_body && next.url().origin() == origin && next.previous().len() <= MOST_REDIRECTS {
                next.follow()
            } else {
                next.stop()
            }
        });
        let mut builder = Client::builder()
            .user_agent(concat!("compactd/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(same_origin);
        if self.is_loopback() {
            builder = builder.no_proxy();
            if self.base_url.scheme() == "http" {
                return builder.tls_certs_only([]).build();
            }
        }
        // Building reads the system's certificates from disk.
        tokio::task::spawn_blocking(|| builder.build()).await.expect("building a client does not panic")
    }
}

fn base_url(config: &ProviderConfig, known: Option<&Known>) -> Result<Url, String> {
    let given = config.base_url.as_deref().filter(|url| !url.trim().is_empty());
    let text = given.or(known.map(|known| known.url)).ok_or("it is missing, and this provider has no default")?;
    let url = Url::parse(&expand_variables(text)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "it must be a URL that starts with http:// or https://".into())
}

fn api(config: &ProviderConfig, known: Option<&Known>, url: &Url) -> Result<Api, String> {
    let named = config.api.as_deref().map(Api::named).transpose()?;
    // Ollama is always called through its native API, because its other APIs cut a long prompt short with no error.
    if known.is_some_and(|known| known.api == Api::Ollama) || url.port() == Some(OLLAMA_PORT) {
        return Ok(Api::Ollama);
    }
    // Most servers that stand in for OpenAI have only its older API.
    let usual = known.filter(|known| known.api != Api::Responses || known.is_at(url)).map(|known| known.api);
    Ok(named.or(usual).unwrap_or(Api::Chat))
}

/// The configured key; else, if the URL is a vendor's own, that vendor's variable.
fn key(config: &ProviderConfig, api: Api, url: &Url) -> Result<Option<String>, String> {
    let present = |key: String| Some(key.trim().to_owned()).filter(|key| !key.is_empty());
    if let Some(key) = config.api_key.as_ref().map(|key| key.reveal()).transpose()?.and_then(present) {
        return Ok(Some(key));
    }
    let variables = KNOWN.iter().find(|known| known.is_at(url)).map_or(&[][..], |known| known.key_variables);
    let is_key_header =
        |name: &String| [api.key_header().0, "authorization"].iter().any(|key| name.eq_ignore_ascii_case(key));
    if variables.is_empty() || config.headers.keys().any(is_key_header) {
        return Ok(None);
    }
    let key = variables.iter().find_map(|name| present(std::env::var(name).ok()?));
    key.map(Some).ok_or_else(|| format!("it is missing, and {} is not set", variables[0]))
}

fn header_value(text: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_str(text.trim()).map_err(|_| "it holds a line break or a control character")?;
    value.set_sensitive(true);
    Ok(value)
}
