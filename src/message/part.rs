//! What a message says, free of its format.

use serde_json::Value;

use super::Media;

/// Who speaks. A user message may also carry tool results, as in Anthropic's and Gemini's formats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
    /// Context that the host adds on the user's side, such as a shell command's output. Never a request.
    Note,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Tool => "tool",
            Role::Note => "note",
        }
    }
}

/// Where in its message a part is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Whole,
    Field(&'static str),
    Item(&'static str, usize),
}

/// How a provider protects a piece of reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seal {
    None,
    /// Signed or encrypted, in this many bytes, and perhaps bound to all that came before it.
    Signed(usize),
    /// The provider wants it back whatever else changed.
    Permanent,
}

impl Seal {
    pub(super) fn of(signature: &Value) -> Seal {
        signature.as_str().filter(|text| !text.is_empty()).map_or(Seal::None, |text| Seal::Signed(text.len()))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Text,
    /// The text is the arguments. The id is empty in formats that pair by name.
    Call {
        id: String,
        name: String,
    },
    Result {
        id: String,
        name: String,
        failed: bool,
    },
    Reasoning(Seal),
    Media,
    /// The provider's own compaction of all before it. One that `replaces` it must open the prompt.
    ProviderSummary {
        replaces: bool,
    },
    /// Something that we do not know. The text is its JSON.
    Opaque,
}

#[derive(Debug, Clone)]
pub struct Part {
    pub place: Place,
    pub kind: Kind,
    pub text: String,
    pub media: Vec<Media>,
}

impl Part {
    pub(super) fn new(place: Place, kind: Kind, text: impl Into<String>) -> Part {
        Part { place, kind, text: text.into(), media: Vec::new() }
    }

    pub(super) fn media(place: Place, media: Media) -> Part {
        Part { place, kind: Kind::Media, text: String::new(), media: vec![media] }
    }

    pub(super) fn opaque(place: Place, node: &Value) -> Part {
        Part::new(place, Kind::Opaque, node.to_string())
    }

    /// One part of `kind` that holds the text and media of all its `contents`.
    pub(super) fn holding(place: Place, kind: Kind, contents: Vec<Part>) -> Part {
        let mut whole = Part::new(place, kind, "");
        for part in contents {
            whole.media.extend(part.media);
            if whole.text.is_empty() {
                whole.text = part.text;
            } else if !part.text.is_empty() {
                whole.text.push('\n');
                whole.text.push_str(&part.text);
            }
        }
        whole
    }

    pub fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call { .. })
    }

    pub fn is_result(&self) -> bool {
        matches!(self.kind, Kind::Result { .. })
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.kind, Kind::Reasoning(_))
    }

    pub fn is_blank_text(&self) -> bool {
        self.kind == Kind::Text && self.media.is_empty() && self.text.trim().is_empty()
    }

    /// The call id and tool name of a call or a result; empty for other parts.
    pub fn id_and_name(&self) -> (&str, &str) {
        match &self.kind {
            Kind::Call { id, name } | Kind::Result { id, name, .. } => (id, name),
            _ => ("", ""),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Parsed {
    pub role: Role,
    pub parts: Vec<Part>,
    /// The message itself says that it was cut short.
    pub aborted: bool,
    /// A remark on the way to an answer, which ends no turn.
    pub interim: bool,
    /// It changes the provider's state, such as its tools, so it must never leave the prompt.
    pub carries_state: bool,
    /// It needs [`Dialect::tidy`](super::Dialect::tidy).
    pub untidy: bool,
}

impl Parsed {
    pub(super) fn new(role: Role, parts: Vec<Part>) -> Parsed {
        Parsed { role, parts, aborted: false, interim: false, carries_state: false, untidy: false }
    }

    /// Whether the user says something here, as opposed to only carrying tool results.
    pub fn is_request(&self) -> bool {
        let speaks = |part: &Part| !part.is_result() && !part.is_blank_text();
        let only_attachments = || self.parts.iter().any(Part::is_result) && self.words().is_empty();
        self.role == Role::User && self.parts.iter().any(speaks) && !only_attachments()
    }

    /// The plain text parts, without calls, results or reasoning.
    pub fn words(&self) -> String {
        let texts = self.parts.iter().filter(|part| part.kind == Kind::Text && !part.is_blank_text());
        texts.map(|part| part.text.as_str()).collect::<Vec<_>>().join("\n")
    }

    /// All that a reader may want back: words, calls and results, and a mention of each piece of media.
    pub fn readable(&self) -> String {
        let mut lines = Vec::new();
        for part in &self.parts {
            match &part.kind {
                Kind::Reasoning(_) => {}
                Kind::Call { name, .. } => lines.push(format!("{name} {}", super::arguments::with_keys(&part.text))),
                _ if part.text.is_empty() => {}
                _ => lines.push(part.text.clone()),
            }
            lines.extend(part.media.iter().map(|media| format!("[{media}]")));
        }
        lines.join("\n")
    }

    /// The role to show a reader: results are the tool's, whatever carries them on the wire.
    pub fn speaker(&self) -> Role {
        if self.role == Role::User && !self.is_request() && self.parts.iter().any(Part::is_result) {
            Role::Tool
        } else {
            self.role
        }
    }
}
