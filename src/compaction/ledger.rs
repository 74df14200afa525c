//! Adds the messages that leave the prompt to the ledger.

use crate::text::{identifiers, secrets};
use rustc_hash::FxHashSet;

use super::{actions, ranking};
use crate::context::Group;
use crate::log::{Handle, Identifier, Ledger, Message, Narrative, Quote};
use crate::message::{Kind, Role};

/// No digest has room for more entries of one kind, so older ones need not be built.
const MOST_ENTRIES: usize = 600;

pub fn extend(mut ledger: Ledger, groups: &[Group]) -> Ledger {
    for group in groups {
        if group.role() == Role::Assistant {
            let words: Vec<String> =
                group.lead.iter().map(|message| message.parsed.words()).filter(|words| !words.is_empty()).collect();
            if let Some(text) = words.into_iter().next_back() {
                let said_in =
                    group.lead.iter().rfind(|message| message.parts().iter().any(|part| part.kind == Kind::Text));
                let handle = Handle::of(said_in.map_or(group.first_seq(), |message| message.seq));
                ledger.conclusions.push(Quote { handle, text, ends_turn: group.ends_turn() });
            }
        }
        if group.ends_turn() {
            mark_answered(&mut ledger);
        }
        ledger
            .unanswered
            .extend(group.speeches().filter(|message| message.parsed.is_request()).map(|message| request(message)));
        ledger.calls += group.calls.len() as u64;
    }
    let calls: Vec<_> =
        groups.iter().flat_map(|group| &group.calls).filter(|call| call.result.is_some() || call.is_open()).collect();
    calls[calls.len().saturating_sub(MOST_ENTRIES)..].iter().for_each(|call| actions::record(&mut ledger, call));
    ledger.conclusions.drain(..ledger.conclusions.len().saturating_sub(MOST_ENTRIES));
    ledger.identifiers = ranking::rank(std::mem::take(&mut ledger.identifiers), groups);
    ledger
}

fn request(message: &Message) -> Quote {
    let attached = message.parts().iter().filter(|part| !part.is_result()).flat_map(|part| &part.media);
    let documents = message.parts().iter().filter(|part| part.kind == Kind::Media && part.media.is_empty());
    let attachments = attached
        .map(|media| format!("\n[attached: {media}]"))
        .chain(documents.map(|_| "\n[attached: document]".to_owned()));
    Quote {
        handle: Handle::of(message.seq),
        text: message.parsed.words() + &attachments.collect::<String>(),
        ends_turn: false,
    }
}

pub fn mark_answered(ledger: &mut Ledger) {
    ledger.answered.append(&mut ledger.unanswered);
    if ledger.answered.len() > 2 * MOST_ENTRIES {
        ledger.answered.drain(1..MOST_ENTRIES);
    }
}

/// Drops the assistant's words where a narrative tells them better.
pub fn forget_narrated(ledger: &mut Ledger, narrative: Option<&Narrative>) {
    let Some(&Narrative { from, through, .. }) = narrative else { return };
    ledger.conclusions.retain(|quote| quote.handle.resets_ago > 0 || !(from..=through).contains(&quote.handle.seq));
}

/// Makes every handle point one session further back.
pub fn step_back(ledger: &mut Ledger) {
    let quotes = ledger.unanswered.iter_mut().chain(&mut ledger.answered).chain(&mut ledger.conclusions);
    let handles =
        quotes.map(|quote| &mut quote.handle).chain(ledger.actions.iter_mut().map(|action| &mut action.handle));
    handles.for_each(|handle| handle.resets_ago += 1);
}

/// Removes every credential. An identifier has lost the text around it, so it is checked against the `groups` too.
pub fn redact(ledger: &mut Ledger, groups: &[Group]) {
    let quotes = ledger.unanswered.iter_mut().chain(&mut ledger.answered).chain(&mut ledger.conclusions);
    let actions = ledger.actions.iter_mut().flat_map(|action| [&mut action.arguments, &mut action.result]);
    for text in quotes.map(|quote| &mut quote.text).chain(actions) {
        *text = secrets::redact(text);
    }
    let mut in_credentials = FxHashSet::default();
    for text in groups.iter().flat_map(Group::messages).map(|message| message.parsed.readable()) {
        for span in secrets::find(&text) {
            in_credentials.extend(identifiers::words(&text[span]).map(str::to_owned));
        }
    }
    ledger.identifiers.retain(|Identifier(text, _)| !in_credentials.contains(text) && secrets::find(text).is_empty());
}
