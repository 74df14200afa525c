//! Limits and prices of hosted models, from the table that `scripts/update-catalogue.py` writes.

use std::cmp::Ordering;

use super::name::{ModelName, canonical_provider, spelling, undated};

/// How many tokens a model takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest prompt.
    pub input: u64,
    /// What prompt and output may take together. Equal to `input` where they share one window.
    pub total: u64,
    /// The largest output.
    pub output: Option<u64>,
}

/// Dollars per million prompt tokens. Where a provider has no cache price, it is the input's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

/// The limits that a user gets by default: the model's own, or else those of its [`older_relative`]. A model of an
/// unknown family has none, and neither has a local server's.
pub fn limits(model: &ModelName) -> Option<Limits> {
    let mut numbers =
        row_for(model).or_else(|| row(&older_relative(model)?))?.split('\t').map(|field| field.parse().ok());
    Some(Limits { input: numbers.next()??, total: numbers.next()??, output: numbers.next().flatten() })
}

/// The window that an `anthropic-beta` header gives a model, if it differs from the usual one.
pub fn window_with_betas(model: &ModelName, betas: &str) -> Option<u64> {
    (betas.contains("context-1m-") && model.bare_id().starts_with("claude-sonnet-4")).then_some(1_000_000)
}

/// For a model that is not listed, the newest one whose name differs only in having a lower version.
pub fn older_relative(model: &ModelName) -> Option<String> {
    if model.is_local_server() || row_for(model).is_some() {
        return None;
    }
    let id = model.bare_id();
    let provider = sole_maker(&id).map_or_else(|| model.canonical_provider(), str::to_owned);
    let (family, version) = family_and_version(&id);
    let ids =
        TABLE.lines().filter_map(|line| line.split_once('\t')?.0.strip_prefix(provider.as_str())?.strip_prefix('/'));
    let relatives = ids.map(|id| (family_and_version(id), id)).filter(|((other, _), _)| *other == family);
    let older = relatives.filter(|((_, other), _)| !other.is_empty() && *other < version);
    // Of two names for one version, the shorter is the one without a date.
    let (_, newest) = older.max_by_key(|((_, version), id)| (version.clone(), std::cmp::Reverse(id.len())))?;
    Some(format!("{provider}/{newest}"))
}

/// Splits `deepseek-v4-1-pro` into the words `deepseek`, `v` and `pro`, and the version 4.1. A size such as `70b` is a word.
fn family_and_version(id: &str) -> (Vec<&str>, Vec<u32>) {
    let (mut family, mut version) = (Vec::new(), Vec::new());
    for word in undated(id).split('-') {
        let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
        family.extend(Some(name).filter(|name| !name.is_empty()));
        version.extend(word[name.len()..].parse::<u32>().ok());
    }
    (family, version)
}

/// The list prices, if the catalogue has them.
pub fn prices(model: &ModelName) -> Option<Prices> {
    let mut numbers = row_for(model)?.split('\t').skip(3).map(|field| field.parse().ok());
    Some(Prices { input: numbers.next()??, cache_read: numbers.next()??, cache_write: numbers.next()?? })
}

const TABLE: &str = include_str!("catalogue.tsv");

/// Gateways that name a model `maker/id` and pass on the maker's own limits.
const GATEWAYS: &[&str] = &["openrouter", "vercel-ai-gateway", "litellm", "cloudflare-ai-gateway", "kilocode"];

/// The provider's own row if it has one, else that of the model's maker.
fn row_for(model: &ModelName) -> Option<&'static str> {
    if model.is_local_server() {
        return None;
    }
    let listed = |provider: &str, id: &str| [id, undated(id)].iter().find_map(|id| row(&format!("{provider}/{id}")));
    let (provider, id, bare_id) = (model.canonical_provider(), spelling(&model.id), model.bare_id());
    listed(&provider, &id).or_else(|| {
        let named_maker = id.split_once('/').filter(|_| GATEWAYS.contains(&provider.as_str()));
        let maker = sole_maker(&bare_id).or(named_maker.map(|(maker, _)| canonical_provider(maker)))?;
        listed(maker, &bare_id)
    })
}

/// The maker of a model whose weights are closed. Anyone else who serves it is a proxy, so the window is the same;
/// an open model's window is whatever its host chose.
fn sole_maker(id: &str) -> Option<&'static str> {
    match id.split('-').next()? {
        "claude" => Some("anthropic"),
        "gemini" => Some("gemini"),
        "grok" => Some("xai"),
        "gpt" | "o1" | "o3" | "o4" => Some("openai"),
        _ => None,
    }
}

/// Finds a key by binary search in the sorted table, so that nothing has to be parsed at start-up. Returns the fields
/// after the key.
fn row(key: &str) -> Option<&'static str> {
    let mut lines = TABLE;
    while !lines.is_empty() {
        let first_half = &lines.as_bytes()[..lines.len() / 2];
        let start = first_half.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
        let (line, later_lines) = lines[start..].split_once('\n')?;
        let (name, fields) = line.split_once('\t')?;
        lines = match key.cmp(name) {
            Ordering::Equal => return Some(fields.trim_end()),
            Ordering::Less => &lines[..start],
            Ordering::Greater => later_lines,
        };
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(name: &str) -> Option<(u64, u64)> {
        limits(&ModelName::parse(name).unwrap()).map(|limits| (limits.input, limits.total))
    }

    #[test]
    fn every_row_is_found() {
        for (key, fields) in TABLE.lines().map(|line| line.split_once('\t').unwrap()) {
            assert_eq!(row(key), Some(fields), "{key}");
        }
    }

    #[test]
    fn a_model_is_found_under_any_spelling_and_without_its_beta_window() {
        for name in [
            "anthropic/claude-sonnet-4-5",
            "Anthropic/claude-sonnet-4-5-20991231",
            "anthropic/claude-sonnet-4-0",
            "openrouter/anthropic/claude-sonnet-4.5:nitro",
            "amazon-bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "google-vertex/claude-sonnet-4@20250514",
            "my-proxy/claude-3-7-sonnet-latest",
        ] {
            assert_eq!(windows(name), Some((200_000, 200_000)), "{name}");
        }
        assert_eq!(windows("anthropic/claude-sonnet-4-6"), Some((1_000_000, 1_000_000)));
        assert_eq!(windows("openrouter/moonshotai/kimi-k2.5"), Some((262_144, 262_144)));
    }

    #[test]
    fn input_cap_and_total_window_are_two_numbers() {
        assert_eq!(windows("openai/gpt-4o"), Some((128_000, 128_000)));
        assert_eq!(windows("openai/gpt-5"), Some((272_000, 400_000)));
        assert_eq!(windows("openai-codex/gpt-5.1-codex"), Some((272_000, 400_000)));
        assert_eq!(windows("google/gemini-2.5-pro"), Some((1_048_576, 1_048_576 + 65_536)));
        assert_eq!(windows("google/models/gemini-4-argon"), Some((1_048_576, 1_048_576)));
    }

    #[test]
    fn a_newer_member_of_a_family_gets_the_window_of_the_last_known_one() {
        for (name, family) in [
            ("anthropic/claude-opus-9-1-20990101", Some("anthropic/claude-opus-")),
            ("bedrock/us.anthropic.claude-haiku-9-v1:0", Some("anthropic/claude-haiku-")),
            ("openai/gpt-9.9-mini", Some("openai/gpt-")),
            ("google/gemini-9-flash", Some("gemini/gemini-")),
            ("anthropic/claude-opus-1", None),
            ("anthropic/claude-sonnet-4-5", None),
        ] {
            let relative = older_relative(&ModelName::parse(name).unwrap());
            assert_eq!(relative.is_some(), family.is_some(), "{name}: {relative:?}");
            if let Some((relative, family)) = relative.zip(family) {
                assert!(
                    relative.starts_with(family) && windows(name).is_some() && windows(name) == windows(&relative),
                    "{name}: {relative}"
                );
            }
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for name in ["openai/gpt-4o-ultra", "ollama/llama3.1", "lm-studio/gpt-4o", "mine/deepseek/deepseek-r1", "é/é"]
        {
            assert_eq!(windows(name), None, "{name}");
        }
    }

    #[test]
    fn prices_are_per_million_tokens() {
        let sonnet = ModelName::parse("anthropic/claude-sonnet-4-5").unwrap();
        assert_eq!(prices(&sonnet), Some(Prices { input: 3.0, cache_read: 0.3, cache_write: 3.75 }));
    }
}
