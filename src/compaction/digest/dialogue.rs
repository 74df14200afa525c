//! Fits the conversation so far into its room, and writes it.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::worth::{Piece, ranked_pieces};
use crate::compaction::quoting::{GAP, defuse, indented};
use crate::log::{Entry, Handle, LeftOut, Voice, date_of};
use crate::tokens::{count, head_within};

/// What an entry's handle and speaker take, and what a line with a date does.
const LABEL_TOKENS: u64 = 6;
const DATE_TOKENS: u64 = 8;
/// What a line break or the mark of a gap takes.
const JOINT_TOKENS: u64 = 2;
/// The most that the user's entries, and the calls, may take of the room while other entries are still waiting for it.
const USERS_PERCENT: u64 = 85;
const CALLS_PERCENT: u64 = 45;
/// The search for pieces that still fit ends after so many that do not.
const MOST_MISSES: usize = 40;

/// The tokens that these entries take whole, or `most` if they take more.
pub fn tokens_up_to<'a>(entries: impl Iterator<Item = &'a Entry>, most: u64) -> u64 {
    let (mut tokens, mut day) = (0, 0);
    for entry in entries {
        let start = head_within(&entry.text, most - tokens);
        tokens += count(start) + LABEL_TOKENS + if entry.day == day { 0 } else { DATE_TOKENS };
        tokens += start.matches('\n').count() as u64;
        if start.len() < entry.text.len() || tokens >= most {
            return most;
        }
        day = entry.day;
    }
    tokens
}

/// Puts the entries in order. Of identical instructions, notices and edits, it keeps only the last.
pub fn tidy(entries: &mut Vec<Entry>) {
    entries.sort_by_key(|entry| entry.handle.order());
    collapse_repeats(entries, |entry| matches!(entry.voice, Voice::Instruction | Voice::Notice | Voice::Edit));
}

/// Shrinks and drops entries until they take at most `room`. Returns what they take.
pub fn fit(entries: &mut Vec<Entry>, left_out: &mut LeftOut, room: u64) -> u64 {
    let whole = tokens_up_to(entries.iter(), room + 1);
    if whole <= room {
        return whole;
    }
    collapse_repeats(entries, |_| true);
    let pieces = ranked_pieces(entries);
    let mut selection = Selection { entries, room, kept: vec![Vec::new(); entries.len()], days: FxHashSet::default() };
    let share = |percent| room * percent / 100;
    let passed_over = selection.take(pieces.iter(), [share(USERS_PERCENT), share(CALLS_PERCENT), room]);
    selection.take(passed_over.into_iter(), [room; 3]);
    let Selection { kept, room: unused, .. } = selection;

    let mut kept = kept.into_iter();
    entries.retain_mut(|entry| {
        let ranges = kept.next().unwrap_or_default();
        if ranges.is_empty() {
            count_as_left_out(left_out, entry);
            return false;
        }
        entry.text = joined(&entry.text, ranges);
        true
    });
    room - unused
}

struct Selection<'a> {
    entries: &'a [Entry],
    room: u64,
    /// For each entry, the parts of its text that stay.
    kept: Vec<Vec<Range<usize>>>,
    days: FxHashSet<u32>,
}

impl Selection<'_> {
    /// Takes the pieces that fit, and returns those that only their side's share kept out. The shares are those of the
    /// user's side, of calls, and of the rest.
    fn take<'p>(&mut self, pieces: impl Iterator<Item = &'p Piece>, mut shares: [u64; 3]) -> Vec<&'p Piece> {
        let (mut passed_over, mut misses) = (Vec::new(), 0);
        for piece in pieces {
            let entry = &self.entries[piece.entry];
            let share = &mut shares[match entry.voice {
                Voice::User | Voice::Instruction => 0,
                Voice::Edit | Voice::Effect => 1,
                Voice::Answer | Voice::Remark | Voice::Notice => 2,
            }];
            if *share <= LABEL_TOKENS + JOINT_TOKENS {
                passed_over.push(piece);
                continue;
            }
            let text = &entry.text[piece.range.clone()];
            let is_whole = text.len() == entry.text.len();
            let tokens = count(text)
                + text.matches('\n').count() as u64
                + if is_whole { 0 } else { JOINT_TOKENS }
                + if self.kept[piece.entry].is_empty() { LABEL_TOKENS } else { 0 }
                + if self.days.contains(&entry.day) { 0 } else { DATE_TOKENS };
            if tokens > self.room {
                misses += 1;
                if misses > MOST_MISSES {
                    break;
                }
                continue;
            }
            (self.room, *share) = (self.room - tokens, share.saturating_sub(tokens));
            self.kept[piece.entry].push(piece.range.clone());
            self.days.insert(entry.day);
        }
        passed_over
    }
}

fn count_as_left_out(left_out: &mut LeftOut, entry: &Entry) {
    let counter = match entry.voice {
        Voice::User | Voice::Instruction => &mut left_out.user_messages,
        Voice::Answer | Voice::Remark => &mut left_out.replies,
        Voice::Edit | Voice::Effect => &mut left_out.effects,
        Voice::Notice => return,
    };
    *counter += 1 + entry.repeats;
}

/// These parts of a text, with a mark wherever words between them are left out.
pub fn joined(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut result, mut end) = (String::new(), 0);
    for range in ranges.into_iter().chain(std::iter::once(text.len()..text.len())) {
        let (between, piece) = (&text[end..range.start], &text[range.clone()]);
        if between.trim().is_empty() {
            result += between;
        } else if result.ends_with(GAP.trim()) || piece.starts_with(GAP.trim()) {
            result += " ";
        } else {
            result += GAP;
        }
        result += piece;
        end = range.end;
    }
    result.trim().to_owned()
}

/// Keeps the last of the entries that say the very same, among those that `may_collapse`.
fn collapse_repeats(entries: &mut Vec<Entry>, may_collapse: impl Fn(&Entry) -> bool) {
    let mut newest: FxHashMap<(Voice, &str), usize> = FxHashMap::default();
    let mut totals = vec![0; entries.len()];
    for (index, entry) in entries.iter().enumerate().rev() {
        let keeper =
            if may_collapse(entry) { *newest.entry((entry.voice, &entry.text)).or_insert(index) } else { index };
        totals[keeper] += 1 + entry.repeats;
    }
    let mut totals = totals.into_iter();
    entries.retain_mut(|entry| {
        totals.next().and_then(|total| total.checked_sub(1)).map(|repeats| entry.repeats = repeats).is_some()
    });
}

/// `open` names the requests that stand whole further down, which get a line here to show when they were made.
pub fn write(entries: &[Entry], left_out: &LeftOut, open: &[Handle]) -> String {
    let mut open = open.iter().peekable();
    let (mut lines, mut day) = (Vec::from_iter(omissions(left_out)), 0);
    for entry in entries {
        let earlier = std::iter::from_fn(|| open.next_if(|handle| handle.order() < entry.handle.order()));
        lines.extend(earlier.last().map(|handle| format!("{handle} user: (see the requests at the end)")));
        if let Some(date) = date_of(entry.day).filter(|_| entry.day != day) {
            lines.push(format!("[{date}]"));
            day = entry.day;
        }
        let speaker = match entry.voice {
            Voice::User => "user",
            Voice::Instruction => "instructions",
            Voice::Notice => "notice",
            Voice::Answer | Voice::Remark => "assistant",
            Voice::Edit | Voice::Effect => "call",
        };
        let times = if entry.repeats == 0 { String::new() } else { format!(" ({} times)", entry.repeats + 1) };
        lines.push(format!("{} {speaker}{times}: {}", entry.handle, defuse(&indented(&entry.text))));
    }
    lines.join("\n")
}

fn omissions(left_out: &LeftOut) -> Option<String> {
    let counts = [
        (left_out.user_messages, "of the user's messages"),
        (left_out.replies, "of the assistant's"),
        (left_out.effects, "calls that changed something"),
    ];
    let listed: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    (!listed.is_empty())
        .then(|| format!("(Left out for room: {}. Search the history before redoing earlier work.)", listed.join(", ")))
}
