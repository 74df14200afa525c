//! Adds the messages that leave the prompt to the ledger.

use rustc_hash::FxHashSet;

use super::calls::outcome::{excerpt, failing_lines, has_failed, header_and_output};
use super::calls::{ToolCall, todos};
use super::{authors, ranking};
use crate::context::{Call, Context, Group};
use crate::log::{
    Author, Check, Entry, Handle, Identifier, Ledger, Message, Quote, TouchedFile, UnfinishedCall, Voice, day_of,
};
use crate::message::{Kind, Part, Role};
use crate::text::{identifiers, secrets};

/// No digest has room for more replies than this. Before those, only the user's words are read.
const MOST_REPLIES: usize = 3000;
const RESULT_CHARACTERS: usize = 100;

/// The ledger of the summary in force, with `groups` added.
pub fn extend(context: &Context, groups: &[Group]) -> Ledger {
    let ledger = context.compaction().map(|previous| previous.ledger.clone()).unwrap_or_default();
    let mut writer = Writer { ledger, context, last_check: None };
    let replies = groups.iter().rev().filter(|group| group.role() == Role::Assistant);
    let first_read = replies.map(Group::first_seq).nth(MOST_REPLIES).unwrap_or(0);
    let leading = &context.groups()[..context.leading_groups()];
    let first_spoken = leading.last().map_or(0, |group| group.first_seq() + 1);
    let new_groups = groups.iter().filter(|group| !group.is_repetition());
    for group in new_groups.filter(|group| group.first_seq() >= first_spoken && !group.carries_state()) {
        if group.first_seq() > first_read {
            writer.add_work(group);
        }
        if group.ends_turn() {
            mark_answered(&mut writer.ledger);
        }
        group.speeches().for_each(|message| writer.add_input(message));
    }
    let Writer { mut ledger, last_check, .. } = writer;
    ledger.last_check = last_check.map(|(handle, call)| check(handle, &call)).or(ledger.last_check);
    ledger.identifiers = ranking::rank(std::mem::take(&mut ledger.identifiers), groups);
    ledger
}

struct Writer<'a> {
    ledger: Ledger,
    context: &'a Context,
    /// The newest test or build. Only its output is searched for failures, once all groups have been added.
    last_check: Option<(Handle, ToolCall<'a>)>,
}

impl<'a> Writer<'a> {
    fn add(&mut self, message: &Message, voice: Voice, text: String) {
        let (handle, day) = (Handle::of(message.seq), day_of(message.time_ms));
        if !text.trim().is_empty() {
            self.ledger.dialogue.push(Entry { handle, day, voice, text, repeats: 0 });
        }
    }

    /// Adds what the assistant said and did.
    fn add_work(&mut self, group: &'a Group) {
        for message in
            group.lead.iter().filter(|message| message.role() == Role::Assistant && !message.facts.is_repetition)
        {
            let is_answer = group.ends_turn() && !message.parsed.interim;
            self.add(message, if is_answer { Voice::Answer } else { Voice::Remark }, message.parsed.words());
        }
        for call in group.calls.iter().filter(|call| call.result.is_some() || call.is_open()) {
            self.add_call(call);
        }
        for &part in group.orphans.iter().chain(&group.late_results) {
            self.add_late_result(&group.lead[0], &group.lead[0].parts()[part]);
        }
    }

    /// Adds what the user, the system or the agent's program said.
    fn add_input(&mut self, message: &Message) {
        match message.role() {
            Role::System => self.add(message, Voice::Instruction, message.parsed.words()),
            Role::Note => self.add(message, Voice::Notice, excerpt(&message.parsed.words(), 2 * RESULT_CHARACTERS)),
            _ if message.parsed.is_request() => self.ledger.unanswered.push(quote(message)),
            _ => {}
        }
    }

    fn add_call(&mut self, stored: &'a Call) {
        let call = ToolCall::read(stored, &self.context.fixed.settings.compaction);
        let Some(((message, _), result)) = stored.result.as_ref().zip(call.result) else {
            let (handle, id) = (Handle::of(stored.message.seq), pairing_key(stored.part()));
            return self.ledger.unfinished.push(UnfinishedCall { handle, id, text: call.title() });
        };
        let (handle, failed) = (Handle::of(message.seq), has_failed(result));
        if let Some(plan) = call.arguments["plan"].as_str() {
            self.add(&stored.message, Voice::Answer, plan.to_owned());
        }
        if let Some(words) = call.users_words() {
            if failed {
                self.add(message, Voice::Effect, format!("{} → refused by the user", call.title()));
            }
            return self.add(message, Voice::User, words.to_owned());
        }
        if !failed && todos::update(&mut self.ledger.todos, &call, Handle::of(stored.message.seq)) {
            return;
        }
        if !failed {
            call.paths.iter().for_each(|path| self.touch(path, call.has_effect));
        }
        if call.has_effect && call.paths.is_empty() {
            self.add(message, Voice::Effect, outcome_line(&call.title(), result, !call.is_delegation()));
        } else if call.has_effect {
            // The result of a successful edit says nothing more, so it is not quoted.
            self.add(message, Voice::Edit, outcome_line(&call.title(), result, false));
        }
        if call.is_delegation() && !failed {
            self.add(message, Voice::Notice, result.text.clone());
        }
        if call.runs_check {
            self.last_check = Some((handle, call));
        }
    }

    /// Adds a result whose call an earlier compaction has listed as unfinished.
    fn add_late_result(&mut self, message: &Message, result: &Part) {
        let id = pairing_key(result);
        let is_its_call = |call: &UnfinishedCall| call.id == id && call.handle.resets_ago == 0;
        if let Some(index) = self.ledger.unfinished.iter().rposition(is_its_call) {
            let call = self.ledger.unfinished.remove(index);
            self.add(message, Voice::Effect, outcome_line(&call.text, result, true));
        }
    }

    fn touch(&mut self, path: &str, changes: bool) {
        let files = &mut self.ledger.files;
        let earlier = files.iter().rposition(|file| file.path == path).map(|index| files.remove(index));
        files.push(TouchedFile { path: path.to_owned(), changed: changes || earlier.is_some_and(|file| file.changed) });
    }
}

fn pairing_key(part: &Part) -> String {
    let (id, tool) = part.id_and_name();
    if id.is_empty() { tool } else { id }.to_owned()
}

fn outcome_line(title: &str, result: &Part, quotes_success: bool) -> String {
    let (failed, output) = (has_failed(result), header_and_output(&result.text).1);
    let cause = failed.then(|| failing_lines(output).into_iter().next()).flatten();
    let quoted = if failed || quotes_success {
        excerpt(cause.as_deref().unwrap_or(output), RESULT_CHARACTERS)
    } else {
        String::new()
    };
    let quoted = if quoted.is_empty() { quoted } else { format!(": \"{}\"", quoted.replace('"', "'")) };
    format!("{title} → {}{quoted}", if failed { "FAILED" } else { "done" })
}

/// A pipe hides the exit code, so a check has also failed if its output says so.
fn check(handle: Handle, call: &ToolCall) -> Check {
    let failing = failing_lines(call.output());
    let failed = !failing.is_empty() || call.result.is_some_and(has_failed);
    let last_line = || call.output().lines().rfind(|line| !line.trim().is_empty()).map(|line| excerpt(line, 200));
    let lines = if failing.is_empty() { Vec::from_iter(last_line()) } else { failing };
    Check { handle, command: call.title(), failed, lines }
}

fn quote(message: &Message) -> Quote {
    let attached = message.parts().iter().filter(|part| !part.is_result()).flat_map(|part| &part.media);
    let documents = message.parts().iter().filter(|part| part.kind == Kind::Media && part.media.is_empty());
    let attachments = attached
        .map(|media| format!("\n[attached: {media}]"))
        .chain(documents.map(|_| "\n[attached: document]".to_owned()));
    Quote {
        handle: Handle::of(message.seq),
        day: day_of(message.time_ms),
        author: authors::author(message),
        text: message.parsed.words() + &attachments.collect::<String>(),
    }
}

/// Makes the open messages part of the dialogue.
pub fn mark_answered(ledger: &mut Ledger) {
    let quotes = std::mem::take(&mut ledger.unanswered);
    ledger.dialogue.extend(quotes.iter().flat_map(entries_of));
}

/// What is worth keeping of a message in the user's role, once it need not stay word for word.
pub fn entries_of(quote: &Quote) -> Vec<Entry> {
    let entry = |(voice, text)| {
        let voice = if voice == Voice::User && quote.author == Author::Program { Voice::Notice } else { voice };
        Entry { handle: quote.handle, day: quote.day, voice, text, repeats: 0 }
    };
    authors::voices(&quote.text).into_iter().map(entry).collect()
}

/// Makes every handle point one session further back.
pub fn step_back(ledger: &mut Ledger) {
    let handles = (ledger.dialogue.iter_mut().map(|entry| &mut entry.handle))
        .chain(ledger.unanswered.iter_mut().map(|quote| &mut quote.handle))
        .chain(ledger.unfinished.iter_mut().map(|call| &mut call.handle))
        .chain(ledger.todos.iter_mut().map(|list| &mut list.handle))
        .chain(ledger.last_check.iter_mut().map(|check| &mut check.handle));
    handles.for_each(|handle| handle.resets_ago += 1);
}

/// Removes every credential. An identifier has lost the text around it, so it is checked against the `groups` too.
pub fn redact(ledger: &mut Ledger, groups: &[Group]) {
    let texts = (ledger.dialogue.iter_mut().map(|entry| &mut entry.text))
        .chain(ledger.unanswered.iter_mut().map(|quote| &mut quote.text))
        .chain(ledger.unfinished.iter_mut().map(|call| &mut call.text))
        .chain(ledger.todos.iter_mut().flat_map(|list| &mut list.items).map(|item| &mut item.text));
    texts.for_each(|text| *text = secrets::redact(text));
    let mut in_credentials = FxHashSet::default();
    for text in groups.iter().flat_map(Group::messages).map(|message| message.parsed.readable()) {
        for span in secrets::find(&text) {
            in_credentials.extend(identifiers::words(&text[span]).map(str::to_owned));
        }
    }
    ledger.identifiers.retain(|Identifier(text, _)| !in_credentials.contains(text) && secrets::find(text).is_empty());
}
