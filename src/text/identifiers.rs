//! Finds the strings that a model has to copy because it cannot guess them: paths, symbols, ids, hashes and URLs.

use super::names::names;
use super::secrets;

const SHORTEST_BYTES: usize = 6;
const LONGEST_BYTES: usize = 200;

/// Each use of an identifier in a text, leaving out whatever looks like a credential.
pub fn find(text: &str) -> impl Iterator<Item = &str> {
    let mut passwords = secrets::passwords(text).peekable();
    let mut touches_password = move |at: usize, word: &str| {
        while passwords.next_if(|password| password.end <= at).is_some() {}
        passwords.peek().is_some_and(|password| password.start < at + word.len())
    };
    names(text)
        .filter(move |&(at, word)| {
            is_identifier(word)
                && !is_junk(&text[..at], word)
                && !touches_password(at, word)
                && !secrets::is_secret(&text[..at], word)
        })
        .map(|(at, word)| without_diff_prefix(&text[..at], word))
}

/// A diff names each file twice, as `a/path` and `b/path`.
fn without_diff_prefix<'a>(before: &str, word: &'a str) -> &'a str {
    let path = word.strip_prefix("a/").or(word.strip_prefix("b/"));
    path.filter(|path| {
        ["--git ", "--- ", "+++ "].iter().any(|mark| before.ends_with(mark)) || before.trim_end().ends_with(path)
    })
    .unwrap_or(word)
}

/// Each word that could be an identifier, whether it is a credential or not.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    names(text).map(|(_, word)| word)
}

fn is_identifier(word: &str) -> bool {
    let bytes = word.as_bytes();
    if !(SHORTEST_BYTES..=LONGEST_BYTES).contains(&bytes.len()) {
        return false;
    }
    if !bytes.iter().any(u8::is_ascii_alphabetic) {
        return bytes.iter().all(u8::is_ascii_digit);
    }
    bytes.windows(2).any(|pair| match (pair[0], pair[1]) {
        (b'_' | b'/', next) | (b'.', next) => next.is_ascii_alphanumeric(),
        (first, next) => {
            first.is_ascii_digit() || next.is_ascii_digit() || (first.is_ascii_lowercase() && next.is_ascii_uppercase())
        }
    })
}

/// Whether a word only looks like an identifier. It may be a pair of alternatives, the start of a time stamp, a
/// closing tag, or the number that a shell tool gives to a piece of output.
fn is_junk(before: &str, word: &str) -> bool {
    const ALTERNATIVES: &str =
        "and/or either/or he/she his/her input/output on/off pass/fail read/write true/false yes/no";
    let is_alternative =
        word.len() <= 12 && word.contains('/') && ALTERNATIVES.split(' ').any(|pair| pair.eq_ignore_ascii_case(word));
    let is_date_and_hour = matches!(word.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _]);
    let closes_tag = before.ends_with('<') && word.starts_with('/');
    is_alternative || is_date_and_hour || closes_tag || before.ends_with("Chunk ID: ")
}

/// How much more than a plain symbol it helps to have this one written down, judged by its shape.
pub fn shape_weight(identifier: &str) -> f32 {
    let bytes = identifier.as_bytes();
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    match () {
        // Timestamps and measures fill logs, and nobody asks for them again.
        _ if bytes[0].is_ascii_digit()
            && bytes.iter().all(|byte| b"0123456789-.TZmsKMGBkb".contains(byte))
            && digits < bytes.len() =>
        {
            0.2
        }
        // Plain words with dots between them, as in `conn.commit`, can be guessed.
        _ if bytes.iter().all(|byte| byte.is_ascii_lowercase() || b".@".contains(byte))
            && !has_extension(identifier) =>
        {
            0.3
        }
        _ if digits >= 2 || bytes.contains(&b'/') => 1.5,
        _ => 1.0,
    }
}

fn has_extension(identifier: &str) -> bool {
    identifier.rsplit('.').next().is_some_and(|last| last.len() <= 4)
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn identifiers_keep_their_exact_spelling() {
        let wanted = [
            "src/données/résumé.rs",
            "C:\\Users\\ana\\notes.txt",
            "https://example.com/a/b?page=2",
            "9f1c2e7a-03b4-4d55-a1e2-7c90de12ab34",
            "DeadBeef01",
            "TestRun_IntegrationV2FetchHandlesManyRefs",
            "parse_header",
            "20417733",
        ];
        for identifier in wanted {
            for text in [format!("See {identifier}."), format!("(`{identifier}`)"), format!("请看{identifier}，谢谢")]
            {
                assert_eq!(find(&text).collect::<Vec<_>>(), [identifier], "{text}");
            }
        }
        assert_eq!(
            find("Plain words and/or a well-known phrase, 3.14159, </textarea> 2031-05-06T07:08, Chunk ID: 4f9a21")
                .count(),
            0
        );
        assert_eq!(find("\x1b[1;32mparse_header\x1b[0m\x1b[").collect::<Vec<_>>(), ["parse_header"]);
    }

    #[test]
    fn credentials_are_left_out() {
        let random = "q7GxT2mWb9KcR4vYh1NzLd8SpJ3fUa6E";
        let texts = [
            format!("use sk-ant-{random}"),
            format!("use ghp_{}", random.to_lowercase()),
            format!("found {random} there"),
            "Authorization: Bearer 0a1b2c3d4e5f".to_owned(),
            "\"apikey\": \"0a1b2c3d4e5f\"".to_owned(),
            "the password is correctHorse".to_owned(),
            "postgres://admin:hunter2@db.internal/app".to_owned(),
            "https://example.com/file?token=abc".to_owned(),
        ];
        for text in texts {
            assert_eq!(find(&text).collect::<Vec<_>>(), [""; 0], "{text}");
        }
    }
}
