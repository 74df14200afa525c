//! Writes notes for an agent that compacts by itself: the digest, without what that agent can still see.

use super::digest::{self, Occasion};
use super::quoting::GAP;
use super::{Allowance, ledger};
use crate::config::IdentifierPolicy;
use crate::context::{Context, Meter};
use crate::log::{Author, Ledger, Voice};

/// How the notes open, after their tag.
pub(super) const OPENING: &str = "These notes from compactd record the conversation up to its last compaction, \
    apart from what is still in sight. Each #number names a stored original, which the tool history_get fetches and \
    history_search finds.";
/// The opening comes within this many bytes of a message's start, behind the tag and any preface of the agent's.
const OPENING_WITHIN_BYTES: usize = 128;
/// A shorter text, such as "yes", may be in sight by chance, so it is written all the same.
const SHORTEST_RECOGNIZED_BYTES: usize = 24;
/// A first guess, which is corrected if the notes come out too long.
const BYTES_PER_TOKEN: u64 = 4;

/// Whether a message of an agent's log holds notes that we wrote.
pub fn is_notes(text: &str) -> bool {
    let start = &text[..text.floor_char_boundary(OPENING_WITHIN_BYTES + OPENING.len())];
    start.split_once(OPENING).is_some_and(|(before, _)| before.contains("<conversation-summary"))
}

/// The notes on the whole conversation so far, in at most `most_bytes`. They are empty if not even their frame fits.
pub fn write(context: &Context, meter: &Meter, threshold: u64, in_sight: &str, most_bytes: usize) -> String {
    let live = &context.groups()[context.groups().partition_point(|group| group.first_seq() < context.first_kept())..];
    let mut ledger = ledger::extend(context, live);
    leave_out(&mut ledger, in_sight);
    let has_index = context.fixed.settings.compaction.identifier_policy != IdentifierPolicy::Off;
    let usual = Allowance::within(threshold, threshold, context, meter);

    let mut tokens = most_bytes as u64 / BYTES_PER_TOKEN;
    while tokens > 0 {
        let allowance = Allowance { requests: usual.requests.min(tokens / 4), ..usual.with_ledger_of(tokens) };
        let notes =
            digest::write(&mut ledger.clone(), None, allowance, &Occasion::Notes, has_index.then_some(in_sight));
        if notes.len() <= most_bytes {
            return notes;
        }
        // Aiming a twentieth lower than the excess suggests makes sure that the loop ends.
        tokens = tokens * most_bytes as u64 / notes.len() as u64 * 19 / 20;
    }
    String::new()
}

/// The agent sends its own instructions and reminders again after a compaction, so those are left out too.
fn leave_out(ledger: &mut Ledger, in_sight: &str) {
    let has_piece = |piece: &str| memchr::memmem::find(in_sight.as_bytes(), piece.trim().as_bytes()).is_some();
    let is_in_sight = |text: &str| text.len() >= SHORTEST_RECOGNIZED_BYTES && text.split(GAP.trim()).all(has_piece);
    let programs = ledger.unanswered.extract_if(.., |quote| quote.author == Author::Program);
    ledger.dialogue.extend(programs.flat_map(|quote| ledger::entries_of(&quote)));
    ledger.unanswered.retain(|quote| !is_in_sight(&quote.text));
    ledger.dialogue.retain(|entry| entry.voice != Voice::Instruction && !is_in_sight(&entry.text));
}

/// All the text of the session's prompt as it is now.
pub fn text_of_prompt(context: &Context) -> String {
    let summary = context.compaction().map(|compaction| compaction.summary.clone());
    let messages = context.messages.iter().map(|message| message.parsed.readable());
    summary.into_iter().chain(messages).collect::<Vec<_>>().join("\n")
}
