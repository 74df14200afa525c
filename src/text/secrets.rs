//! Recognises credentials, so that they do not travel with text that leaves its conversation.
//!
//! The `redact-secret` crate knows the vendors' token formats. The rules here add what a conversation with an agent has
//! and source files seldom do: passwords in command lines, in settings and in plain sentences.

use std::ops::Range;
use std::sync::LazyLock;

use redact_secret::DetectorRegistry;
use regex::Regex;

use super::names::names;

const PLACEHOLDER: &str = "[credential]";
/// The crate refuses a text with too many findings, so it gets a long one in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;

/// What comes before a password, wherever its own shape does not give it away. `~` is the rest of one command.
const BEFORE_A_PASSWORD: [&str; 9] = [
    r"(?:mysql|mariadb)[a-z]*~ -p",
    r"(?:sshpass|login|mongo(?:sh|dump|restore)?)~ -p ?",
    r"(?:redis|valkey)-cli~ -a ",
    r"sqlcmd~ -P ?",
    r#"(?:curl|wget)~ (?:-u ?|--user[ =]|--proxy-user )["']?[^\s:"']+:"#,
    r"--[a-z-]*(?:password|passwd|passphrase|pass|token|secret|api-key)[ =]",
    r"(?:PASS|PASSWD|PASSWORD|PASSPHRASE|_PWD|SECRET|TOKEN|_KEY|APIKEY|CREDENTIALS?)(?:_[A-Z_]+)?=",
    r"(?:_PASS|PASSWD|PASSWORD|_PWD|SECRET)(?:_[A-Z_]+)?: ",
    r"(?:IDENTIFIED BY|identified by|(?:WITH|with) (?:PASSWORD|password)) ",
];
/// A value in quotes, or up to the next space. One that starts with `$` or `<` only names the password.
const PASSWORD: &str = r#"'([^'$<\n][^'\n]{2,200})'|"([^"$<\n][^"\n]{2,200})"|([^\s'"$<=;&|`\\][^\s'";&|`]{2,200})"#;
const WEBHOOK: &str = r"(?:hooks\.slack\.com/[a-z]+|discord(?:app)?\.com/api/webhooks)/([0-9A-Za-z_/-]+)";

static PASSWORDS: LazyLock<Regex> = LazyLock::new(|| {
    let before = BEFORE_A_PASSWORD.join("|").replace('~', r"(?: [^\n|;&]*?)??");
    Regex::new(&format!("(?:{before})(?:{PASSWORD})|{WEBHOOK}")).expect("the pattern compiles")
});

thread_local! {
    static DETECTORS: DetectorRegistry = DetectorRegistry::with_built_in([]).expect("the built-in detectors are valid");
}

/// The text with each credential replaced.
pub fn redact(text: &str) -> String {
    let mut redacted = String::new();
    let mut copied = 0;
    for span in find(text) {
        if span.start >= copied {
            redacted.extend([&text[copied..span.start], PLACEHOLDER]);
        }
        copied = copied.max(span.end);
    }
    redacted + &text[copied..]
}

/// Where the credentials are, in the order in which they start. They may overlap.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let words = names(text).filter(|&(at, word)| word.len() >= 6 && is_secret(&text[..at], word));
    let mut spans: Vec<_> = words.map(|(at, word)| at..at + word.len()).chain(passwords(text)).collect();
    let mut start = 0;
    while start < text.len() {
        // A piece ends at a blank line if it can, since a private key has many lines but none that is blank.
        let least = text.ceil_char_boundary(start + PIECE_BYTES);
        let most = text.ceil_char_boundary(start + 2 * PIECE_BYTES);
        let slack = &text[least..most];
        let end = slack.find("\n\n").or_else(|| slack.find('\n')).map_or(most, |at| least + at);
        match DETECTORS.with(|detectors| redact_secret::run_detector_pipeline(&text[start..end], detectors)) {
            Ok(found) => spans.extend(found.iter().map(|it| start + it.range().start()..start + it.range().end())),
            // Text that cannot be checked is not passed on.
            Err(_) => spans.push(start..end),
        }
        start = end;
    }
    spans.sort_by_key(|span| span.start);
    spans
}

/// The passwords that only their place in a command or a setting gives away, in order.
pub(super) fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    PASSWORDS.captures_iter(text).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()))
}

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
pub(super) fn is_secret(before: &str, word: &str) -> bool {
    if let Some(address) = word.split_once(':').and_then(|(_, rest)| rest.strip_prefix("//")) {
        let has_password = address.split('/').next().is_some_and(|host| host.contains('@') && host.contains(':'));
        let mut parameters = address.match_indices('=').map(|(at, _)| &address[..at]);
        return has_password
            || parameters.any(|name| {
                [&KEY_LABELS[..], &PASSWORD_LABELS, &["sig"]].iter().any(|labels| ends_with(name, labels))
            });
    }
    let recent = &before[before.ceil_char_boundary(before.len().saturating_sub(32))..];
    let label = recent.trim_end_matches([' ', '=', ':', '"', '\'', '\\']);
    let label = label.strip_suffix(" is").unwrap_or(label);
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

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let key = ["sk-ant-", "api03-aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dF3"].concat();
        let pem =
            ["-----BEGIN ", "PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----"].concat();
        for (template, secret) in [
            ("mysqldump -uroot -p{} shop > all.sql", "Lantern4Moss"),
            ("curl -s --user ops:{} localhost", "quietriver"),
            ("sshpass -p '{}' ssh box", "two words!"),
            ("helm registry login -u ci -p {} charts", "Maple_77x"),
            ("redis-cli -h cache -a {} ping", "sesame"),
            ("psql --password={} shop", "Walnut9"),
            ("SMTP_PASS={}\nDEBUG=1", "Heron_2210"),
            ("export PGPASSWORD='{}' && psql", "ab!c$d e"),
            ("POSTGRES_PASSWORD: {}", "changeit"),
            ("CREATE USER app IDENTIFIED BY '{}';", "Tide5pool"),
            ("post to hooks.slack.com/services/{} now", "T0AAA111/B0BBB222/cC3dD4eE5fF6gG7hH8iI9jJ0"),
            ("the password is {}", "correctHorse"),
            ("use {} here", &key),
            ("the key:\n{}\nand more", &pem),
        ] {
            assert_eq!(redact(&template.replace("{}", secret)), template.replace("{}", "[credential]"));
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in [
            "mkdir -p build/out && ssh -p 2222 box",
            "mysql -p shop",
            "docker login -p $TOKEN && echo DB_PASS=$DB_PASS",
            "commit 9f1c2e7a03b44d55a1e27c90de12ab34c0ffee00 fixes the token parser",
            "ok: 12 PASSED, 0 FAILED",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
