//! Works out the context window that Claude Code ran with. The log does not state it, and it is often smaller than
//! the largest that the model offers, which is what the catalogue lists.

use serde::{Deserialize, Serialize};

use super::lines::{is_synthetic, model_of};
use crate::models::{self, ModelName};
use crate::tokens::Usage;
use crate::transcript::fields::Fields;

const STANDARD: u64 = 200_000;
const EXTENDED: u64 = 1_000_000;
/// Claude Code gives these models the extended window only if `[1m]` follows their name.
const STANDARD_BY_DEFAULT: [&str; 2] = ["claude-sonnet-4", "claude-opus-4-6"];
/// Claude Code compacts by itself once this few tokens of the window are left.
const COMPACTION_MARGIN: u64 = 33_000;

/// What the lines so far show about the window of the model that is in use.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Window {
    /// The model as Claude Code asked for it, with its `[1m]`.
    model: String,
    /// None while nothing speaks against the catalogue's window.
    pub tokens: Option<u64>,
    /// Whether there has been news of the window since [`Self::take_change`] was last called.
    has_changed: bool,
}

impl Window {
    pub fn note_reply(&mut self, line: &Fields, message: &Fields) {
        if is_synthetic(message) {
            return;
        }
        let requested = line.text("requestedModel");
        if let Some(model) = requested.clone().or_else(|| message.text("model")).filter(|model| *model != self.model) {
            let tokens = requested.and_then(|requested| default_window(&requested, message));
            *self = Window { model, tokens, has_changed: true };
        }
        // A prompt that was answered proves that the window is at least as large.
        let billed = message.get("usage").as_ref().and_then(Usage::read).map_or(0, |usage| usage.prompt);
        if billed > self.tokens.unwrap_or(STANDARD) && self.model.contains("claude") {
            self.set(if billed <= STANDARD { STANDARD } else { EXTENDED });
        }
    }

    /// An automatic compaction shows where the window ends. One that the user asked for shows nothing.
    pub fn note_compaction(&mut self, metadata: &Fields) {
        let prompt_tokens = metadata.get::<u32>("preTokens").filter(|_| metadata.name("trigger") == "auto");
        // Versions differ in their margin, and the last tool result overshoots it, so nearby sizes mean the same.
        let shown = match prompt_tokens.map_or(0, u64::from) {
            0 => return,
            140_000..=230_000 => STANDARD,
            800_000.. => EXTENDED,
            // The user has moved the trigger, as CLAUDE_CODE_AUTO_COMPACT_WINDOW does.
            tokens => (tokens + COMPACTION_MARGIN) / 1000 * 1000,
        };
        self.set(self.tokens.map_or(shown, |known| known.min(shown)));
        self.has_changed = true;
    }

    /// The window, if it is news. Repeating it would undo a window that the user has given the session meanwhile.
    pub fn take_change(&mut self) -> Option<u64> {
        self.tokens.filter(|_| std::mem::take(&mut self.has_changed))
    }

    fn set(&mut self, tokens: u64) {
        self.has_changed |= self.tokens != Some(tokens);
        self.tokens = Some(tokens);
    }
}

fn default_window(requested: &str, reply: &Fields) -> Option<u64> {
    if requested.ends_with("[1m]") {
        return Some(EXTENDED);
    }
    if STANDARD_BY_DEFAULT.iter().any(|name| requested.contains(name)) {
        return Some(STANDARD);
    }
    // An Opus or Sonnet that the catalogue lacks is newer than those above, and later ones have the extended window.
    let is_listed = models::limits(&ModelName::parse(&model_of(reply)?).ok()?).is_some();
    (!is_listed && (requested.starts_with("claude-opus") || requested.starts_with("claude-sonnet"))).then_some(EXTENDED)
}
