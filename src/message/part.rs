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

/// Where in its message a part is: the whole message, one of its fields, or an item of the list in a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Whole,
    Field(&'static str),
    Item(&'static str, usize),
}

impl Place {
    pub fn node_in(self, message: &Value) -> &Value {
        match self {
            Place::Whole => message,
            Place::Field(key) => &message[key],
            Place::Item(key, index) => &message[key][index],
        }
    }
}

/// How a provider protects a piece of reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seal {
    None,
    /// It has a signature or is encrypted, and that takes this many bytes. Some models accept it only while everything
    /// before it in the prompt is unchanged.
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
    /// A call of a tool that the host runs. The part's text holds its arguments. Its id is empty in the formats that
    /// pair a result with its call by the tool's name.
    Call {
        id: String,
        name: String,
    },
    Result {
        id: String,
        name: String,
        failed: bool,
    },
    /// What a tool that the provider runs has returned, inside the model's own reply.
    HostedResult {
        tool: String,
    },
    Reasoning(Seal),
    Media,
    /// It stands for an item that the provider has stored, and that we never see. `is_answer` says that the item is
    /// the model's words.
    Reference {
        is_answer: bool,
    },
    /// The provider's own summary of everything before it. If `replaces` is set, the provider refuses a prompt that
    /// still has anything before it.
    ProviderSummary {
        replaces: bool,
    },
    /// Something that is counted and passed on, but never shortened, such as a block that we do not know.
    Opaque,
}

#[derive(Debug, Clone)]
pub struct Part {
    pub place: Place,
    pub kind: Kind,
    /// What the model reads of it, apart from its media.
    pub text: String,
    pub media: Vec<Media>,
    pub link: Option<Box<Link>>,
    /// It has citations, which point at documents or search results earlier in the prompt.
    pub has_citations: bool,
    /// The names of the deferred tools whose definitions the provider shows the model in its place.
    pub loaded_tools: Vec<String>,
}

/// How a part depends on others, beyond a result on its call. A key is any text that both sides agree on.
#[derive(Debug, Clone, Default)]
pub struct Link {
    /// The key by which later parts refer to this one.
    pub provides: Option<String>,
    pub waits: Waits,
    /// The key of an earlier part that has to be in the prompt too, and why.
    pub needs: Option<(String, Need)>,
}

/// Why a part needs an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// It is the answer that the earlier part waits for.
    Answer,
    /// The part does not answer the earlier one, but means nothing without it.
    Dependent,
    /// It names the earlier part in this field, and is valid without the field.
    OptionalField(&'static str),
}

/// What a part that provides a key waits for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Waits {
    #[default]
    ForNothing,
    /// The part waits for an answer. Once the user has spoken again, the provider refuses the part without one.
    ThisTurn,
    /// An answer that may come at any later time.
    Indefinitely,
    /// The part waits for nothing. It is a request to the provider, which accepts it only at the end of the prompt.
    UntilNextMessage,
}

impl Part {
    pub(super) fn new(place: Place, kind: Kind, text: impl Into<String>) -> Part {
        Part {
            place,
            kind,
            text: text.into(),
            media: Vec::new(),
            link: None,
            has_citations: false,
            loaded_tools: Vec::new(),
        }
    }

    pub(super) fn media(place: Place, media: Media) -> Part {
        Part { media: vec![media], ..Part::new(place, Kind::Media, "") }
    }

    /// A part that we do not know. Encoded media in it counts as media, and the rest as the JSON that it is.
    pub(super) fn opaque(place: Place, node: &Value) -> Part {
        let (rest, media) = super::embedded::take_media(node);
        Part { media, ..Part::new(place, Kind::Opaque, rest.to_string()) }
    }

    /// The result of a tool that the provider runs, whose `output` has any shape.
    pub(super) fn hosted_result(place: Place, tool: &str, output: &Value) -> Part {
        let (rest, media) = super::embedded::take_media(output);
        let text = super::arguments::of_value(&rest);
        Part { media, ..Part::new(place, Kind::HostedResult { tool: tool.to_owned() }, text) }
    }

    /// The provider's own summary, which only the provider can read.
    pub(super) fn encrypted_summary(place: Place, base64: &Value) -> Part {
        let media = vec![Media::Encrypted { bytes: base64.as_str().map_or(0, super::media::decoded_bytes) }];
        Part { media, ..Part::new(place, Kind::ProviderSummary { replaces: false }, "") }
    }

    /// Lets later parts refer to this one by `key`, if that is a string.
    pub(super) fn providing(mut self, key: &Value, waits: Waits) -> Part {
        if let Some(key) = key.as_str() {
            let link = self.link.get_or_insert_default();
            (link.provides, link.waits) = (Some(key.to_owned()), waits);
        }
        self
    }

    /// Records that this part needs the one that provides `key`, if that is a string.
    pub(super) fn needing(mut self, key: &Value, need: Need) -> Part {
        if let Some(key) = key.as_str() {
            self.link.get_or_insert_default().needs = Some((key.to_owned(), need));
        }
        self
    }

    /// Makes this part the answer to the one that provides `key`, if that is a string.
    pub(super) fn answering(self, key: &Value) -> Part {
        self.needing(key, Need::Answer)
    }

    /// Records that this part's `field` names the one that provides `key`, if that is a string.
    pub(super) fn referring(self, key: &Value, field: &'static str) -> Part {
        self.needing(key, Need::OptionalField(field))
    }

    /// The field that has to go if the part that this one needs is missing. With none, this whole part has to go.
    pub fn optional_field(&self) -> Option<&'static str> {
        match self.link.as_ref()?.needs {
            Some((_, Need::OptionalField(field))) => Some(field),
            _ => None,
        }
    }

    /// Whether this is a call that may keep running while the conversation goes on, or a result which says that its
    /// call still runs.
    pub fn runs_on(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.waits == Waits::Indefinitely)
    }

    /// One part of `kind` that holds the text and media of all its `contents`.
    pub(super) fn holding(place: Place, kind: Kind, contents: Vec<Part>) -> Part {
        let mut whole = Part::new(place, kind, "");
        for part in contents {
            whole.media.extend(part.media);
            whole.loaded_tools.extend(part.loaded_tools);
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

    pub fn is_signed(&self) -> bool {
        matches!(self.kind, Kind::Reasoning(Seal::Signed(_)))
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

/// Where a message may stand, if its role does not say that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Placement {
    #[default]
    ByRole,
    /// The message only sets options. It is nobody's turn, so the messages before and after it count as neighbours.
    Anywhere,
    /// Only between the user's turn and the model's.
    BeforeReply,
}

#[derive(Debug, Clone)]
pub struct Parsed {
    pub role: Role,
    pub parts: Vec<Part>,
    /// The message itself says that it was cut short.
    pub aborted: bool,
    /// It is a remark on the way to an answer, so the model's turn goes on.
    pub interim: bool,
    /// It changes the provider's state, such as its tools, so it must never leave the prompt.
    pub carries_state: bool,
    pub placement: Placement,
    /// The provider would refuse it as it is, and [`Dialect::tidy`](super::Dialect::tidy) mends that.
    pub untidy: bool,
    /// It has an id that the provider demands, and that ties it to its reply's reasoning. So that reasoning has to stay.
    pub needs_its_reasoning: bool,
    /// Why the message seems to be of another format, if it does. A new message is refused for that, and a stored one
    /// never is.
    pub foreign: Option<String>,
}

impl Parsed {
    pub(super) fn new(role: Role, parts: Vec<Part>) -> Parsed {
        Parsed {
            role,
            parts,
            aborted: false,
            interim: false,
            carries_state: false,
            placement: Placement::ByRole,
            untidy: false,
            needs_its_reasoning: false,
            foreign: None,
        }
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
