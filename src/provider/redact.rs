//! Keeps keys out of whatever a server sends back.

use reqwest::Url;

use crate::config::providers::Secret;

/// A word that has this many bytes in a row in common with a secret is hidden too, since it may be the secret in a
/// shortened, masked or escaped form.
const TELLING_BYTES: usize = 8;

/// A shorter key is not removed from answers. Local servers are often given an ordinary word as their key, and a
/// summary may well use that word.
const SHORTEST_REAL_KEY: usize = 16;

const LONGEST_LINE_BYTES: usize = 400;

/// All that a request carries which must not be shown.
#[derive(Clone, Default)]
pub struct Secrets {
    key: Option<String>,
    words: Vec<String>,
}

impl Secrets {
    /// A password or a query in a base URL is a credential too.
    pub fn of_url(url: &Url) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add(url.password().unwrap_or_default());
        url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        secrets
    }

    pub fn add(&mut self, secret: &str) {
        self.words.extend(secret.split_whitespace().map(String::from));
    }

    pub fn add_key(&mut self, key: String) {
        self.add(&key);
        self.key = Some(key).filter(|key| key.len() >= SHORTEST_REAL_KEY);
    }

    /// A model's answer without the key, and otherwise as it was.
    pub fn clean_answer(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.into(), |key| text.replace(key, Secret::PLACEHOLDER))
    }

    /// An error's text as one short line, without secrets or control characters.
    pub fn clean_line(&self, text: &str) -> String {
        let mut line = String::new();
        for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()) {
            let shown = if self.words.iter().any(|secret| betrays(word, secret)) { Secret::PLACEHOLDER } else { word };
            line.extend([shown, " "]);
            if line.len() > LONGEST_LINE_BYTES {
                line.truncate(line.floor_char_boundary(LONGEST_LINE_BYTES));
                return line + "…";
            }
        }
        line.trim_end().into()
    }
}

fn betrays(word: &str, secret: &str) -> bool {
    if secret.len() < TELLING_BYTES {
        let is_edge = |rest: Option<char>| !rest.is_some_and(char::is_alphanumeric);
        return word.match_indices(secret).any(|(at, _)| {
            is_edge(word[..at].chars().next_back()) && is_edge(word[at + secret.len()..].chars().next())
        });
    }
    // Only the start of a long word is checked, since the line is cut before the rest.
    let mut runs = word.as_bytes().windows(TELLING_BYTES).take(LONGEST_LINE_BYTES);
    runs.any(|run| secret.as_bytes().windows(TELLING_BYTES).any(|part| part == run))
}
