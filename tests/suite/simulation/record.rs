//! The host's own record of the conversation, which the prompts are held against.
//!
//! Every text and signature starts with a tag such as `mk12q`, so that it can be followed wherever it turns up. A text
//! also has a subject such as `su12q`, by which a later request can ask about it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use fastrand::Rng;
use serde_json::Value;

use super::provider::{Block, Model, read};

/// Each is one token, or a few.
const WORDS: [&str; 12] =
    ["build", "test", "file", "the", "cache", "error", "line", "fix", "run", "café", "日本", "src/a_b.rs"];

/// The number and offset of each tag with this prefix.
pub fn tags<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = (usize, usize)> + 'a {
    memchr::memmem::find_iter(text.as_bytes(), prefix).filter_map(move |at| {
        let rest = &text[at + prefix.len()..];
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        rest[digits..].starts_with('q').then(|| Some((rest[..digits].parse().ok()?, at)))?
    })
}

/// A request as the provider gets it.
#[derive(Default)]
pub struct Prompt {
    /// Without cache markers, which the model does not see.
    pub messages: Vec<Value>,
    /// The same as they were sent.
    pub marked: Vec<Value>,
    /// How many of the messages are not ephemeral.
    pub lasting: usize,
    pub request: Value,
    pub cursor: Value,
    /// All of it as JSON.
    pub text: String,
}

impl Prompt {
    pub fn words(&self) -> u64 {
        memchr::memchr_iter(b' ', self.text.as_bytes()).count() as u64
    }
}

pub struct Signature {
    pub model: Model,
    pub made_on: Rc<Prompt>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Standing {
    Normal,
    Pinned,
    Excluded,
    Rewound,
}

pub struct Entry {
    pub message: Value,
    pub tags: Vec<usize>,
    pub standing: Standing,
    /// The index of the first entry that was appended with it.
    pub batch: usize,
    pub aborted: bool,
}

impl Entry {
    pub fn is_shown(&self) -> bool {
        matches!(self.standing, Standing::Normal | Standing::Pinned)
    }
}

#[derive(Default)]
pub struct Record {
    /// The entry at index `i` has the seq `i + 1`.
    pub log: Vec<Entry>,
    /// By tag. A signature's is empty.
    pub texts: Vec<String>,
    pub signatures: HashMap<usize, Signature>,
    pub requests: HashSet<usize>,
    /// The texts of calls and results.
    pub tool_texts: HashSet<usize>,
    /// Open requests that have had to share too little room, and so may be excerpts.
    pub crowded: HashSet<usize>,
    /// The requests that were open at the last reset.
    carried: Vec<usize>,
    /// What no model may see again, of the sessions before a reset.
    buried: HashSet<usize>,
    /// What a reset has copied. Hiding the copy does not take the original out of the handoff note.
    inherited: HashSet<usize>,
}

impl Record {
    pub fn text(&mut self, rng: &mut Rng, words: usize) -> String {
        let mut text = format!("mk{0}q su{0}q", self.texts.len());
        (0..words).for_each(|_| text.extend([" ", WORDS[rng.usize(..WORDS.len())]]));
        self.texts.push(text.clone());
        text
    }

    pub fn request(&mut self, rng: &mut Rng, words: usize) -> String {
        self.requests.insert(self.texts.len());
        self.text(rng, words)
    }

    /// A request about the subjects of a few earlier texts, of any kind.
    pub fn question(&mut self, rng: &mut Rng) -> String {
        let tag = self.texts.len();
        let subjects: String = (0..3).map(|_| format!(" su{}q", rng.usize(..=tag))).collect();
        self.requests.insert(tag);
        self.texts.push(format!("mk{tag}q fix the{subjects}"));
        self.texts[tag].clone()
    }

    pub fn signature(&mut self, model: Model, made_on: Rc<Prompt>) -> String {
        self.signatures.insert(self.texts.len(), Signature { model, made_on });
        self.texts.push(String::new());
        format!("mk{}q", self.texts.len() - 1)
    }

    pub fn add(&mut self, messages: &[Value], aborted: bool) {
        let batch = self.log.len();
        for message in messages {
            let tags = tags(&message.to_string(), "mk").map(|(tag, _)| tag).collect();
            self.log.push(Entry { message: message.clone(), tags, standing: Standing::Normal, batch, aborted });
        }
    }

    pub fn inherit(&mut self, message: &Value) {
        self.add(std::slice::from_ref(message), false);
        self.inherited.extend(&self.log.last().unwrap().tags);
    }

    pub fn rewind(&mut self, to: usize) {
        self.log[to..].iter_mut().for_each(|entry| entry.standing = Standing::Rewound);
    }

    pub fn reset(&mut self) {
        (self.carried, self.buried) = (self.open_requests(), self.hidden());
        self.log.clear();
    }

    pub fn seqs(&self, standing: Standing) -> Vec<usize> {
        (1..=self.log.len()).filter(|seq| self.log[seq - 1].standing == standing).collect()
    }

    /// The tags of what was rewound or excluded. A signature also names the other items of its response.
    pub fn hidden(&self) -> HashSet<usize> {
        let own_tags = |entry: &Entry| {
            let is_borrowed = |tag: &usize| self.texts[*tag].is_empty() && entry.message["type"] != "reasoning";
            entry
                .tags
                .iter()
                .copied()
                .filter(|tag| !is_borrowed(tag) && !self.inherited.contains(tag))
                .collect::<Vec<_>>()
        };
        self.log.iter().filter(|entry| !entry.is_shown()).flat_map(own_tags).chain(self.buried.clone()).collect()
    }

    /// The requests since the last reply that had words, no calls, and was not aborted. Oldest first.
    pub fn open_requests(&self) -> Vec<usize> {
        let shown: Vec<&Entry> = self.log.iter().filter(|entry| entry.is_shown()).collect();
        let mut open = Vec::new();
        for batch in shown.chunk_by(|one, other| one.batch == other.batch).rev() {
            let turns = batch.iter().map(|entry| read(&entry.message)).filter(|turn| turn.role == "assistant");
            let blocks: Vec<Block> = turns.flat_map(|turn| turn.blocks).collect();
            let speaks = blocks.iter().any(|block| matches!(block, Block::Text(text) if !text.trim().is_empty()));
            if speaks && !batch[0].aborted && !blocks.iter().any(|block| matches!(block, Block::Call(_))) {
                return open;
            }
            open.splice(
                ..0,
                batch.iter().flat_map(|entry| &entry.tags).copied().filter(|tag| self.requests.contains(tag)),
            );
        }
        [self.carried.clone(), open].concat()
    }
}
