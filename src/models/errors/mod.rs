//! What a provider's error means, judged from its status, code and text together.

#[cfg(test)]
mod tests;
mod text;
mod wordings;

use std::sync::LazyLock;
use std::time::Duration;

use regex::{Match, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use wordings::Meaning;

const LONGEST_RATE_LIMIT_WAIT: Duration = Duration::from_secs(120);

/// The kind of a provider's error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorClass {
    /// The request does not fit the model's context window.
    Overflow,
    /// This one request is larger than a whole per-minute allowance, so waiting cannot help.
    RequestCap,
    /// Too many requests or tokens for now.
    RateLimit,
    /// The credit or the plan's allowance is used up.
    Quota,
    /// The key is missing, wrong or not permitted.
    Auth,
    /// The provider, or something on the way to it, gave up waiting.
    Timeout,
    /// The provider is overloaded, failing or out of reach.
    Unavailable,
    /// The request is wrong in a way that fewer tokens would not mend.
    InvalidRequest,
    /// Nothing in the error tells what went wrong.
    #[default]
    Unknown,
}

/// What a provider's error means. The token counts are given for `Overflow` and `RequestCap` only.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnosis {
    pub class: ErrorClass,
    /// The size of the window, or of the allowance for each minute.
    pub limit: Option<u64>,
    /// All that the request asked for.
    pub requested: Option<u64>,
    /// The prompt's size, where it is stated exactly.
    pub input: Option<u64>,
    /// The request's allowance for output.
    pub output: Option<u64>,
    /// What is wrong with a request of the class `InvalidRequest`, if a change to the prompt can cure it.
    pub flaw: Option<Flaw>,
    /// How long the provider asks us to wait.
    pub retry_after_ms: Option<u64>,
}

/// A fault of a request other than its tokens. A variant holds the limit if the error states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    TooManyImages { most: Option<u64> },
    ImageTooWide { most_pixels: Option<u64> },
    ImageTooHeavy { most_bytes: Option<u64> },
    RequestTooHeavy { most_bytes: Option<u64> },
    Signature,
}

impl From<ErrorClass> for Diagnosis {
    fn from(class: ErrorClass) -> Self {
        Diagnosis { class, ..Diagnosis::default() }
    }
}

/// Classifies an error. `body` is the response's body, or whatever an SDK made of it.
pub fn classify(status: Option<u16>, headers: &[(String, String)], body: &str) -> Diagnosis {
    let text = text::readable(body);
    let status = status.filter(|status| *status >= 400).or_else(|| number(&PATTERNS.status, &text)?.try_into().ok());
    let mut diagnosis = match meaning(status, &text) {
        Meaning::Class(class @ (ErrorClass::Overflow | ErrorClass::RequestCap)) => with_counts(class, &text),
        Meaning::Class(class) => class.into(),
        Meaning::TooManyBytes => Diagnosis { flaw: Some(size_flaw(&text)), ..ErrorClass::InvalidRequest.into() },
        Meaning::BadSignature => Diagnosis { flaw: Some(Flaw::Signature), ..ErrorClass::InvalidRequest.into() },
    };
    let wait = wait_in_headers(headers).or_else(|| wait_in_text(&text));
    diagnosis.retry_after_ms = wait.and_then(|wait| wait.as_millis().try_into().ok());
    // Gemini words a limit for each minute like a spent quota, and only the short wait that it names tells them apart.
    let is_short_wait = wait_in_text(&text).is_some_and(|wait| wait <= LONGEST_RATE_LIMIT_WAIT);
    if diagnosis.class == ErrorClass::Quota && is_short_wait && !PATTERNS.lasting_quota.is_match(&text) {
        diagnosis.class = ErrorClass::RateLimit;
    }
    diagnosis
}

/// Whether a message starts as SDKs start theirs for an HTTP error, as in `400 …` or `Error code: 400 - …`.
pub fn opens_with_status(message: &str) -> bool {
    const OPENING_CHARACTERS: usize = 40;
    PATTERNS.status.is_match(&crate::text::head(message, OPENING_CHARACTERS).to_lowercase())
}

fn meaning(status: Option<u16>, text: &str) -> Meaning {
    if exceeds_whole_allowance(text) {
        return Meaning::Class(ErrorClass::RequestCap);
    }
    let rule = PATTERNS.rules.iter().find(|(rule, pattern)| (rule.applies)(status) && pattern.is_match(text));
    match rule.map_or_else(|| wordings::by_status(status), |(rule, _)| rule.meaning) {
        Meaning::Class(ErrorClass::Overflow) if blames_only_the_output(text) => {
            Meaning::Class(ErrorClass::InvalidRequest)
        }
        meaning => meaning,
    }
}

/// Which of a request's limits beside tokens an error is about.
fn size_flaw(text: &str) -> Flaw {
    let most_bytes = PATTERNS.byte_limit.captures_iter(text).last().and_then(|found| {
        let unit = match found.get(2).and_then(|unit| unit.as_str().chars().next()) {
            Some('k') => 1e3,
            Some('m') => 1e6,
            Some('g') => 1e9,
            _ => 1.0,
        };
        Some((found[1].replace(',', "").parse::<f64>().ok()? * unit) as u64).filter(|&bytes| bytes >= 1000)
    });
    if PATTERNS.about_pixels.is_match(text) {
        Flaw::ImageTooWide { most_pixels: number(&PATTERNS.pixel_limit, text) }
    } else if PATTERNS.about_image_count.is_match(text) {
        Flaw::TooManyImages { most: number(&PATTERNS.count_limit, text) }
    } else if PATTERNS.about_one_image.is_match(text) {
        Flaw::ImageTooHeavy { most_bytes }
    } else {
        Flaw::RequestTooHeavy { most_bytes }
    }
}

/// Whether the error is about an output allowance above the model's own cap, which no compaction would cure.
fn blames_only_the_output(text: &str) -> bool {
    PATTERNS.output_setting.is_match(text) && !PATTERNS.the_prompt.is_match(text)
}

/// Providers use the same words whether a request has to wait or is too large ever to pass. Only the numbers in the
/// error tell the two apart.
fn exceeds_whole_allowance(text: &str) -> bool {
    PATTERNS.token_allowance.is_match(text) && {
        let counts = with_counts(ErrorClass::RequestCap, text);
        counts.limit.zip(counts.requested).is_some_and(|(limit, requested)| requested > limit)
    }
}

fn with_counts(class: ErrorClass, text: &str) -> Diagnosis {
    let patterns = if class == ErrorClass::Overflow { &PATTERNS.window_counts } else { &PATTERNS.allowance_counts };
    let found: Vec<_> = patterns.iter().filter_map(|pattern| pattern.captures(text)).collect();
    let in_tokens = |number: &Match| ![" char", " byte"].iter().any(|unit| text[number.end()..].starts_with(unit));
    let count = |name| found.iter().find_map(|captures| parse_count(captures.name(name).filter(in_tokens)?.as_str()));
    let (limit, output) = (count("limit"), count("output"));
    // The loosest patterns can take the limit for the prompt's size, as in "maximum input length is 8192".
    let input = count("input").filter(|&input| output.is_some() || Some(input) > limit);
    let input = input.map(|input| input.saturating_add(count("tools").unwrap_or(0)));
    let requested = count("requested").or(input.map(|input| input.saturating_add(output.unwrap_or(0))));
    // Some servers stop counting at the limit, and report a lower bound.
    let input = input.filter(|_| !PATTERNS.lower_bound.is_match(text));
    Diagnosis { limit, requested, input, output, ..class.into() }
}

/// Reads `131072`, `131,072` and `128k`. Zero is never a real count.
fn parse_count(digits: &str) -> Option<u64> {
    digits.replace(',', "").replace('k', "000").parse().ok().filter(|&count| count > 0)
}

fn number(pattern: &Regex, text: &str) -> Option<u64> {
    parse_count(&pattern.captures(text)?[1])
}

fn wait_in_headers(headers: &[(String, String)]) -> Option<Duration> {
    let header = |name| headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim());
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    header("retry-after-ms")
        .and_then(|amount| duration(amount, "ms"))
        .or_else(|| duration(header("retry-after")?, "s"))
        // A date is compared with the server's own `Date` header, so the result does not depend on our clock.
        .or_else(|| Some(date("retry-after")?.duration_since(date("date")?).unwrap_or_default()))
}

/// Reads "try again in 1m2.5s", "retry after 6 seconds" and Gemini's `retryDelay`.
fn wait_in_text(text: &str) -> Option<Duration> {
    let phrase = PATTERNS.wait.captures(text)?;
    let mut parts = PATTERNS.wait_part.captures_iter(&phrase[1]);
    parts.try_fold(Duration::ZERO, |sum, part| sum.checked_add(duration(&part[1], &part[2])?))
}

fn duration(amount: &str, unit: &str) -> Option<Duration> {
    let seconds = match unit {
        "ms" | "milli" => 0.001,
        "m" => 60.0,
        "h" => 3600.0,
        _ => 1.0,
    };
    Duration::try_from_secs_f64(amount.parse::<f64>().ok()? * seconds).ok()
}

struct Patterns {
    rules: Vec<(&'static wordings::Rule, Regex)>,
    window_counts: Vec<Regex>,
    allowance_counts: Vec<Regex>,
    token_allowance: Regex,
    output_setting: Regex,
    the_prompt: Regex,
    lower_bound: Regex,
    status: Regex,
    wait: Regex,
    wait_part: Regex,
    lasting_quota: Regex,
    about_pixels: Regex,
    about_image_count: Regex,
    about_one_image: Regex,
    pixel_limit: Regex,
    count_limit: Regex,
    byte_limit: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns {
    rules: wordings::RULES.iter().map(|rule| (rule, compile(&rule.wordings.join("|")))).collect(),
    window_counts: wordings::WINDOW_COUNTS.iter().copied().map(compile).collect(),
    allowance_counts: wordings::ALLOWANCE_COUNTS.iter().copied().map(compile).collect(),
    token_allowance: compile(wordings::TOKEN_ALLOWANCE),
    output_setting: compile(wordings::OUTPUT_SETTING),
    the_prompt: compile(wordings::THE_PROMPT),
    lower_bound: compile(wordings::LOWER_BOUND),
    status: compile(wordings::STATUS),
    wait: compile(wordings::WAIT),
    wait_part: compile(wordings::WAIT_PART),
    lasting_quota: compile(wordings::LASTING_QUOTA),
    about_pixels: compile(wordings::ABOUT_PIXELS),
    about_image_count: compile(wordings::ABOUT_IMAGE_COUNT),
    about_one_image: compile(wordings::ABOUT_ONE_IMAGE),
    pixel_limit: compile(wordings::PIXEL_LIMIT),
    count_limit: compile(wordings::COUNT_LIMIT),
    byte_limit: compile(wordings::BYTE_LIMIT),
});

/// Expands the shorthands that `wordings` describes.
fn compile(wording: &str) -> Regex {
    let mut pattern = wording.replace('~', "[ -~]{0,70}?").replace('#', "{count}");
    for name in ["limit", "requested", "input", "tools", "output"] {
        pattern = pattern.replace(&format!("<{name}>"), &format!(r"\b(?<{name}>{{count}})\b"));
    }
    let pattern = pattern.replace("{count}", r"(?:\d{1,3}(?:,\d{3})+|\d+k?)");
    // Unicode's digits and word boundaries would cost ten times as much to compile.
    regex::RegexBuilder::new(&pattern).unicode(false).build().expect("the wordings are valid patterns")
}
