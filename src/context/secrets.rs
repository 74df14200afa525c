//! Recognises credentials, so that a summary never carries one further than the message that held it.

use crate::message::text::names;

const PREFIXES: [&str; 24] = [
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "whsec_",
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "ya29.",
    "eyJ",
    "hf_",
    "npm_",
    "pypi-",
    "gsk_",
];
/// Words that announce a credential, as in `API_KEY=…` or `Authorization: Bearer …`.
const LABELS: [&str; 10] =
    ["key", "token", "secret", "password", "passwd", "pwd", "bearer", "basic", "authorization", "signature"];

/// Whether `word`, which follows the text `before`, is shaped or labelled like a credential.
pub fn is_secret(before: &str, word: &str) -> bool {
    if let Some((_, address)) = word.split_once("://") {
        let has_password = address.split('/').next().is_some_and(|host| host.contains('@') && host.contains(':'));
        return has_password
            || address.match_indices('=').any(|(at, _)| is_labelled(&address[..at]) || address[..at].ends_with("sig"));
    }
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    let has_prefix = word.len() >= 16 && PREFIXES.iter().any(|prefix| word.starts_with(prefix));
    let is_name = !has_digit && word.bytes().all(|byte| !byte.is_ascii_uppercase()) && !word.starts_with("sk-");
    (has_prefix && !is_name) || (has_digit && (is_labelled(before) || looks_random(word)))
}

fn is_labelled(before: &str) -> bool {
    let recent = &before[before.ceil_char_boundary(before.len().saturating_sub(32))..];
    let label = recent.trim_end_matches([' ', '=', ':', '"', '\'', '\\']).trim_end_matches(" is").as_bytes();
    LABELS.iter().any(|ending| {
        label.len() >= ending.len() && label[label.len() - ending.len()..].eq_ignore_ascii_case(ending.as_bytes())
    })
}

/// Long, and switching between cases and digits all the time. Hashes and UUIDs have one case, and names have words.
fn looks_random(word: &str) -> bool {
    let bytes = word.as_bytes();
    let case_changes =
        || bytes.windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    bytes.len() >= 36 && !word.contains('.') && case_changes() * 9 >= bytes.len()
}

/// The text with each credential replaced.
pub fn redact(text: &str) -> String {
    let (mut redacted, mut copied) = (String::new(), 0);
    for (at, word) in names(text).filter(|&(at, word)| word.len() >= 6 && is_secret(&text[..at], word)) {
        redacted.extend([&text[copied..at], "[credential]"]);
        copied = at + word.len();
    }
    redacted + &text[copied..]
}
