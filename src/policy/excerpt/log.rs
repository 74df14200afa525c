//! Keeps a log's errors with their neighbours, and its end.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{Line, best_lines};
use crate::text::log_lines::{Severity, as_displayed, severity, template, without_time_stamp};
use crate::text::{head, tail};

const LONGEST_LINE_CHARACTERS: usize = 320;
/// What is left of a failure's worth in each further line after it, and before it. Its details mostly follow.
const FADING_AFTER: f32 = 0.82;
const FADING_BEFORE: f32 = 0.7;

pub fn excerpt(output: &str, room: u64, is_file: bool) -> Option<String> {
    let displayed: Vec<Cow<str>> = output.lines().map(as_displayed).collect();
    let stamped = displayed.iter().filter(|line| without_time_stamp(line).len() < line.len()).count();
    let has_time_stamps = stamped * 2 > displayed.len();
    let has_logs_form = has_time_stamps || output.contains("\x1b[");
    if displayed.len() < 3 || (is_file && !has_logs_form) {
        return None;
    }
    let texts = displayed.iter().map(|line| if has_time_stamps { without_time_stamp(line) } else { line });
    let texts: Vec<&str> = texts.filter(|text| !text.trim().is_empty()).collect();
    let severities: Vec<Severity> =
        texts.iter().map(|text| severity(head(text, 4 * LONGEST_LINE_CHARACTERS))).collect();
    if !has_logs_form && !severities.contains(&Severity::Failure) {
        return None;
    }
    let lines = texts.iter().zip(worths(&texts, &severities)).map(|(text, worth)| Line { text: clipped(text), worth });
    Some(best_lines(&lines.collect::<Vec<_>>(), room))
}

fn worths(texts: &[&str], severities: &[Severity]) -> Vec<f32> {
    let novelties = novelties(texts);
    let count = texts.len() as f32;
    // What follows the last failure is mostly cleaning up. What ended the run is just before that.
    let last_failure = severities.iter().rposition(|&severity| severity == Severity::Failure).unwrap_or(texts.len());
    let own = |index: usize| {
        let lateness = 1.0 + 0.5 * index as f32 / count + 1.0 / (1.0 + index.abs_diff(last_failure) as f32 / 60.0);
        let gravity = match severities[index] {
            Severity::Failure => 1.0,
            Severity::Suspect => 0.4,
            Severity::Warning => 0.15,
            Severity::Plain => 0.05,
        };
        gravity * lateness * novelties[index]
    };
    let own: Vec<f32> = (0..texts.len()).map(own).collect();
    let mut nearby = vec![0.0_f32; texts.len()];
    let mut spread = |order: &mut dyn Iterator<Item = usize>, fading: f32| {
        let mut carried = 0.0_f32;
        for index in order {
            nearby[index] = nearby[index].max(carried);
            carried = carried.max(own[index]) * fading;
        }
    };
    spread(&mut (0..texts.len()), FADING_AFTER);
    spread(&mut (0..texts.len()).rev(), FADING_BEFORE);
    let worth = |index: usize| {
        if index > 0 && texts[index] == texts[index - 1] {
            return 0.0;
        }
        let at_an_end = (2.0 / (texts.len() - index) as f32).max(1.0 / (1.0 + index as f32));
        // Of two lines that matter as much, the shorter leaves room for more.
        let brevity = (160.0 / (texts[index].len().min(LONGEST_LINE_CHARACTERS) as f32 + 100.0)).sqrt();
        own[index].max(nearby[index] * novelties[index].sqrt()).max(at_an_end) * brevity
    };
    (0..texts.len()).map(worth).collect()
}

/// For each line, 1 if it is the first of its kind, and less for each earlier one that is like it or starts like it.
fn novelties(texts: &[&str]) -> Vec<f32> {
    let mut seen: FxHashMap<u64, f32> = FxHashMap::default();
    let mut earlier = |key: u64| *seen.entry(key).and_modify(|count| *count += 1.0).or_default();
    let novelty = |text: &&str| {
        let text = head(text.trim(), LONGEST_LINE_CHARACTERS);
        let (same, alike) = (earlier(xxh3_64(text.as_bytes())), earlier(template(text)));
        let same_start = earlier(!template(head(text, 14)));
        1.0 / (1.0 + 2.0 * same + alike / 2.0 + same_start / 12.0)
    };
    texts.iter().map(novelty).collect()
}

fn clipped(text: &str) -> Cow<'_, str> {
    if head(text, LONGEST_LINE_CHARACTERS).len() == text.len() {
        return text.into();
    }
    format!("{} […] {}", head(text, LONGEST_LINE_CHARACTERS * 2 / 3), tail(text, LONGEST_LINE_CHARACTERS / 4)).into()
}
