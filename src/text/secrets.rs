//! Recognises credentials, so that a summary never carries one further than the message that held it.

use super::names::names;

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
const KEY_LABELS: [&str; 7] = ["key", "token", "secret", "bearer", "basic", "authorization", "signature"];
/// What follows these need not have a digit, since people choose it.
const PASSWORD_LABELS: [&str; 3] = ["password", "passwd", "passphrase"];

/// Whether `word`, which follows the text `before`, is shaped or labelled like a credential.
pub fn is_secret(before: &str, word: &str) -> bool {
    if let Some((_, address)) = word.split_once("://") {
        let has_password = address.split('/').next().is_some_and(|host| host.contains('@') && host.contains(':'));
        let mut parameters = address.match_indices('=').map(|(at, _)| &address[..at]);
        return has_password
            || parameters.any(|name| {
                [&KEY_LABELS[..], &PASSWORD_LABELS, &["sig"]].iter().any(|labels| ends_with(name, labels))
            });
    }
    let recent = &before[before.ceil_char_boundary(before.len().saturating_sub(32))..];
    let label = recent.trim_end_matches([' ', '=', ':', '"', '\'', '\\']).trim_end_matches(" is");
    let is_assigned = recent[label.len()..].contains(['=', ':', 'i']);
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    let has_prefix = word.len() >= 16 && PREFIXES.iter().any(|prefix| word.starts_with(prefix));
    let is_name = !has_digit && word.bytes().all(|byte| !byte.is_ascii_uppercase()) && !word.starts_with("sk-");
    (has_prefix && !is_name)
        || ((has_digit || is_assigned) && ends_with(label, &PASSWORD_LABELS))
        || (has_digit && (ends_with(label, &KEY_LABELS) || looks_random(word)))
}

fn ends_with(text: &str, labels: &[&str]) -> bool {
    let ending = |label: &&str| text.as_bytes().get(text.len().checked_sub(label.len())?..);
    labels.iter().any(|label| ending(label).is_some_and(|ending| ending.eq_ignore_ascii_case(label.as_bytes())))
}

/// Long, with both cases well mixed. Hashes and UUIDs have one case, and names are mostly small letters.
fn looks_random(word: &str) -> bool {
    let is_frequent = |case: fn(&u8) -> bool| word.bytes().filter(case).count() * 4 >= word.len();
    word.len() >= 32
        && !word.contains('.')
        && is_frequent(u8::is_ascii_uppercase)
        && is_frequent(u8::is_ascii_lowercase)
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
