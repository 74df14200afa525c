//! How a family of models counts tokens and treats its reasoning.

use super::name::{ModelName, undated};

/// The properties of a model that are the same at every provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traits {
    pub vendor: Vendor,
    /// How many of its tokens one o200k token makes. This is a first guess, which usage reports correct.
    pub token_scale: f64,
    /// Signed reasoning is valid only while everything before it is unchanged.
    pub binds_reasoning: bool,
    /// The reasoning of earlier turns still fills the window.
    pub keeps_old_reasoning: bool,
    /// It spends output tokens on thinking without being asked to.
    pub reasons: bool,
    /// Its chat template refuses two turns of one side in a row.
    pub alternates_strictly: bool,
    /// Its chat template takes one system message at most, and only as the first.
    pub takes_one_system_message: bool,
    /// Its cache holds a prompt only up to a breakpoint, and charges for writing there.
    pub caches_at_breakpoints: bool,
    pub images: ImagePricing,
    /// A typical page of a PDF, its text and its picture together.
    pub pdf_page_tokens: u32,
}

impl Traits {
    /// How long its provider keeps a prompt cached, unless the request asks for longer.
    pub fn cache_minutes(&self) -> u64 {
        if self.vendor == Vendor::OpenAi && self.caches_at_breakpoints { 30 } else { 5 }
    }
}

/// Who made a hosted model. Open models are `Other`, whoever trained them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    OpenAi,
    Anthropic,
    Google,
    Other,
}

/// How an image's size in pixels becomes tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImagePricing {
    /// Fit into 2,048 px, shrink the short side to 768, and count tiles of 512.
    Tiles { base: u32, per_tile: u32 },
    /// Shrink to `longest_edge`, count squares of `side` px, `most` of them at most, and multiply.
    Patches { side: u32, longest_edge: u32, most: u32, multiplier: f64 },
    /// The same for every image.
    Flat(u32),
    /// 258 for each tile of 768 px.
    GeminiTiles,
}

/// Works out a model's traits from its id, or from its provider if the id names no known family. An unknown version is
/// treated as the newest.
pub fn traits(model: &ModelName) -> Traits {
    let id = model.bare_id();
    let words: Vec<&str> = undated(&id).split('-').collect();
    let version = version(&words);
    let has = |word| words.contains(&word);
    if let Some(&(_, token_scale)) = OPEN_FAMILIES.iter().find(|(family, _)| id.contains(family)) {
        return other(token_scale, &id);
    }
    match (words[0], model.canonical_provider().as_str()) {
        _ if has("claude") => claude(&words, version),
        _ if has("gemini") => gemini(&words, version),
        _ if has("gpt") || has("chatgpt") => gpt(&words, version),
        ("o1" | "o3" | "o4", _) => o_series(&words),
        (_, "anthropic") => claude(&words, NEWEST),
        (_, "gemini") => gemini(&words, NEWEST),
        (_, "openai" | "chatgpt" | "azure") => gpt(&words, NEWEST),
        _ => other(UNKNOWN_TOKEN_SCALE, &id),
    }
}

type Version = (u8, u8);

const NEWEST: Version = (u8::MAX, 0);

/// The first number of an id, and the one after it: `claude-opus-4-7` is (4, 7), and `gpt-4o` is (4, 0).
fn version(words: &[&str]) -> Version {
    let number = |word: &str| word.trim_end_matches('o').parse().ok().filter(|&number| number < 30);
    let mut numbers = words.iter().map(|word| number(word)).skip_while(Option::is_none);
    match numbers.next().flatten() {
        Some(major) => (major, numbers.next().flatten().unwrap_or(0)),
        // Azure writes 3.5 without its dot.
        None if words.contains(&"35") => (3, 5),
        None => NEWEST,
    }
}

fn claude(words: &[&str], version: Version) -> Traits {
    let tier = words.iter().copied().find(|word| ["haiku", "sonnet", "opus"].contains(word));
    let (token_scale, longest_edge, most) = if version >= (4, 7) { (1.6, 2576, 4784) } else { (1.2, 1568, 1568) };
    Traits {
        vendor: Vendor::Anthropic,
        token_scale,
        binds_reasoning: version >= if tier.is_some() { (5, 5) } else { (5, 1) },
        keeps_old_reasoning: version >= if tier == Some("opus") { (4, 5) } else { (4, 6) },
        reasons: version >= (5, 0),
        alternates_strictly: false,
        takes_one_system_message: false,
        caches_at_breakpoints: true,
        images: ImagePricing::Patches { side: 28, longest_edge, most, multiplier: 1.0 },
        pdf_page_tokens: 3000,
    }
}

fn gpt(words: &[&str], version: Version) -> Traits {
    let (mini, nano) = (words.contains(&"mini"), words.contains(&"nano"));
    let images = match version {
        _ if version >= (5, 6) => openai_patches(u32::MAX, 30_000, 1.2),
        (5, 5) => openai_patches(6000, 10_000, 1.2),
        (5, 4) if !mini && !nano => openai_patches(2048, 2500, 1.2),
        (5, minor) if minor >= 2 || mini || nano => openai_patches(2048, 1536, 1.2),
        (5, _) => ImagePricing::Tiles { base: 70, per_tile: 140 },
        (4, 1) if mini => openai_patches(2048, 1536, 1.62),
        (4, 1) if nano => openai_patches(2048, 1536, 2.46),
        _ if mini => ImagePricing::Tiles { base: 2833, per_tile: 5667 },
        _ => ImagePricing::Tiles { base: 85, per_tile: 170 },
    };
    Traits {
        vendor: Vendor::OpenAi,
        token_scale: 1.0,
        binds_reasoning: version >= (5, 6),
        keeps_old_reasoning: version >= (5, 6),
        reasons: version >= (5, 0),
        alternates_strictly: false,
        takes_one_system_message: false,
        caches_at_breakpoints: version >= (5, 6),
        images,
        pdf_page_tokens: 1500,
    }
}

fn o_series(words: &[&str]) -> Traits {
    let images = match words[0] {
        "o4" => openai_patches(2048, 1536, 1.72),
        _ => ImagePricing::Tiles { base: 75, per_tile: 150 },
    };
    Traits { images, ..gpt(words, (5, 0)) }
}

fn openai_patches(longest_edge: u32, most: u32, multiplier: f64) -> ImagePricing {
    ImagePricing::Patches { side: 32, longest_edge, most, multiplier }
}

fn gemini(words: &[&str], version: Version) -> Traits {
    let (images, pdf_page_tokens) =
        if version >= (3, 0) { (ImagePricing::Flat(1120), 560) } else { (ImagePricing::GeminiTiles, 258) };
    Traits {
        vendor: Vendor::Google,
        token_scale: 1.1,
        binds_reasoning: false,
        keeps_old_reasoning: version >= (3, 5),
        reasons: version > (2, 5) || (version == (2, 5) && !words.contains(&"lite")),
        alternates_strictly: false,
        takes_one_system_message: false,
        caches_at_breakpoints: false,
        images,
        pdf_page_tokens,
    }
}

/// Rough priors: a small vocabulary, or one token for each digit, means more tokens. The first match counts.
const OPEN_FAMILIES: &[(&str, f64)] = &[
    ("gpt-oss", 1.0),
    ("deepseek", 1.05),
    ("kimi", 1.0),
    ("glm", 1.05),
    ("minimax", 1.05),
    ("qwen", 1.1),
    ("gemma", 1.1),
    ("llama2", 1.3),
    ("llama-2", 1.3),
    ("codellama", 1.3),
    ("llama", 1.05),
    ("stral", 1.2),
    ("smollm", 1.25),
];

const UNKNOWN_TOKEN_SCALE: f64 = 1.1;

/// Parts of the ids of open models that answer at once. Any other is taken to think first, since most new ones do, and
/// an allowance that is not used costs nothing.
const NON_THINKERS: &[&str] = &[
    "llama",
    "gemma",
    "mistral",
    "mixtral",
    "ministral",
    "codestral",
    "devstral",
    "smollm2",
    "qwen2",
    "phi",
    "command-",
    "granite",
    "deepseek-chat",
    "deepseek-v3",
    "nova-",
];
/// Parts of an id that mark a thinking variant of one of those.
const THINKING_VARIANTS: &[&str] = &["think", "reason", "-r1", "nemotron", "gemma-4", "gemma4"];

fn is_qwen_from_3_5(id: &str) -> bool {
    let Some((_, rest)) = id.rsplit_once("qwen") else { return false };
    let mut numbers = rest.split(['-', ':']).map_while(|word| word.parse::<u8>().ok());
    numbers.next().is_some_and(|major| (major, numbers.next().unwrap_or(0)) >= (3, 5))
}

fn other(token_scale: f64, id: &str) -> Traits {
    let has_any = |parts: &[&str]| parts.iter().any(|part| id.contains(part));
    let alternates_strictly = has_any(&["stral", "mixtral", "gemma", "llama-2", "llama2"]);
    Traits {
        vendor: Vendor::Other,
        token_scale,
        binds_reasoning: false,
        keeps_old_reasoning: has_any(&["deepseek", "kimi", "minimax", "mimo"]),
        reasons: !has_any(NON_THINKERS) || has_any(THINKING_VARIANTS),
        alternates_strictly,
        takes_one_system_message: alternates_strictly || is_qwen_from_3_5(id),
        caches_at_breakpoints: false,
        images: openai_patches(2048, 2500, 1.0),
        pdf_page_tokens: 1500,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_some_templates_refuse_a_second_system_message() {
        for (name, expected) in [
            ("ollama/qwen3.5:4b", true),
            ("box/Qwen/Qwen3.6-27B", true),
            ("ollama/qwen3:8b", false),
            ("box/Qwen3-0.6B", false),
            ("box/qwen2.5-7b", false),
            ("box/mistral-small", true),
            ("openai/gpt-5", false),
        ] {
            assert_eq!(traits(&ModelName::parse(name).unwrap()).takes_one_system_message, expected, "{name}");
        }
    }

    #[test]
    fn a_model_is_judged_by_its_id() {
        use Vendor::*;
        // Vendor, token scale, binds reasoning, keeps old reasoning, reasons.
        for (name, expected) in [
            ("anthropic/claude-3-5-haiku-20241022", (Anthropic, 1.2, false, false, false)),
            ("anthropic/claude-opus-4-20250514", (Anthropic, 1.2, false, false, false)),
            ("bedrock/us.anthropic.claude-opus-4-5-20251101-v1:0", (Anthropic, 1.2, false, true, false)),
            ("openrouter/anthropic/claude-opus-4.7", (Anthropic, 1.6, false, true, false)),
            ("anthropic/claude-fable-5-1", (Anthropic, 1.6, true, true, true)),
            ("anthropic/something-new", (Anthropic, 1.6, true, true, true)),
            ("openai/gpt-4o-2024-08-06", (OpenAi, 1.0, false, false, false)),
            ("openai/gpt-5-2025-08-07", (OpenAi, 1.0, false, false, true)),
            ("azure/o3-mini", (OpenAi, 1.0, false, false, true)),
            ("github-copilot/gpt-5.6-sol", (OpenAi, 1.0, true, true, true)),
            ("openai/something-new", (OpenAi, 1.0, true, true, true)),
            ("google/gemini-2.0-flash-001", (Google, 1.1, false, false, false)),
            ("groq/openai/gpt-oss-120b", (Other, 1.0, false, false, true)),
            ("ollama/llama3.1:8b", (Other, 1.05, false, false, false)),
        ] {
            let it = traits(&ModelName::parse(name).unwrap());
            let found = (it.vendor, it.token_scale, it.binds_reasoning, it.keeps_old_reasoning, it.reasons);
            assert_eq!(found, expected, "{name}");
        }
    }
}
