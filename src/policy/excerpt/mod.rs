//! Chooses what to show of a tool's output that is too large, where its two ends would not be the best part.

mod diff;
mod json;
mod log;

use std::borrow::Cow;

use crate::text::thousands;
use crate::tokens::count;

/// Of a longer output, the middle is not searched.
const SEARCHED_BYTES: usize = 16 << 20;
/// What the mark of a gap takes.
const GAP_TOKENS: u64 = 8;

/// At most `room` tokens of an output. None if it is plain text or source code, which is best cut to its two ends.
/// The content of a file that was read may be quoted by a later edit, so it is taken for a log only if it has a log's form.
pub fn of(output: &str, room: u64, is_file: bool) -> Option<String> {
    if output.len() > SEARCHED_BYTES {
        let (start, end) = (
            output.floor_char_boundary(SEARCHED_BYTES / 4),
            output.ceil_char_boundary(output.len() - SEARCHED_BYTES / 2),
        );
        return log::excerpt(&[&output[..start], "\n[… not searched …]\n", &output[end..]].concat(), room, is_file);
    }
    let structured = || json::excerpt(output, room).filter(|_| !is_file).or_else(|| diff::excerpt(output, room));
    structured().or_else(|| log::excerpt(output, room, is_file))
}

/// A line of the output, and how much it matters.
struct Line<'a> {
    text: Cow<'a, str>,
    worth: f32,
}

/// The most valuable lines that fit in `room`, in their order and with a mark for each gap.
fn best_lines(lines: &[Line], mut room: u64) -> String {
    /// The search for lines that still fit ends after so many that do not.
    const MOST_MISSES: usize = 20;
    let mut order: Vec<usize> = (0..lines.len()).filter(|&index| lines[index].worth > 0.0).collect();
    order.sort_by(|&one, &other| lines[other].worth.total_cmp(&lines[one].worth));
    let (mut kept, mut misses) = (vec![false; lines.len()], 0);
    room = room.saturating_sub(GAP_TOKENS);
    for index in order {
        let is_kept = |index: Option<usize>| index.and_then(|index| kept.get(index)).is_none_or(|kept| *kept);
        let text_tokens = count(&lines[index].text) + 1;
        // A line opens a gap, lengthens a run or closes a gap.
        let (tokens, freed) = match (is_kept(index.checked_sub(1)), is_kept(Some(index + 1))) {
            (false, false) => (text_tokens + GAP_TOKENS, 0),
            (true, true) => (text_tokens, GAP_TOKENS),
            _ => (text_tokens, 0),
        };
        if tokens <= room {
            (room, kept[index]) = (room - tokens + freed, true);
        } else if misses == MOST_MISSES {
            break;
        } else {
            misses += 1;
        }
    }
    let marked: Vec<(&Line, bool)> = lines.iter().zip(kept).collect();
    let write = |run: &[(&Line, bool)]| match run {
        [(_, true), ..] => run.iter().map(|(line, _)| line.text.as_ref()).collect::<Vec<_>>().join("\n"),
        [_] => "[… 1 line]".to_owned(),
        _ => format!("[… {} lines]", thousands(run.len() as u64)),
    };
    marked.chunk_by(|one, other| one.1 == other.1).map(write).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
        (0..count).map(|number| line(number) + "\n").collect()
    }

    #[test]
    fn what_matters_in_the_middle_is_kept() {
        let noise = numbered(900, |n| format!("2031-05-06T07:08:09.{n:03}Z \x1b[32mCompiling\x1b[0m crate{n}"));
        let log = format!("{noise}error[E0308]: mismatched types\n  --> src/total.rs:9:4\n{noise}Done\n");
        let records = numbered(900, |n| format!(r#"{{"id":{n},"name":"item {n}"}},"#));
        let hunk = |name: &str| {
            format!("diff --git a/{name} b/{name}\n@@ -1 +1 @@\n{}", numbered(500, |n| format!("+    let x{n} = 1;")))
        };
        for (output, kept, gone) in [
            (log, vec!["types\n  --> src/total.rs:9:4", "Done", " lines]"], vec!["\x1b", "2031"]),
            (
                format!(r#"{{"items":[{records}0],"next":"page2"}}"#),
                vec![r#""name":"item 3"}"#, r#""next":"page2""#],
                vec!["item 450"],
            ),
            (
                ["a.rs", "b.rs", "c.rs"].map(hunk).concat(),
                vec!["a/b.rs b/b.rs\n@@ -1 +1 @@\n+    let x0 = 1;\n", "a/c.rs"],
                vec!["x250 "],
            ),
        ] {
            let excerpt = of(&output, 400, false).unwrap();
            assert!(count(&excerpt) <= 400 && count(&excerpt) > 100, "{excerpt}");
            assert!(
                kept.iter().all(|text| excerpt.contains(text)) && !gone.iter().any(|text| excerpt.contains(text)),
                "{excerpt}"
            );
        }
    }

    #[test]
    fn source_code_and_prose_are_left_to_their_two_ends() {
        let source = numbered(900, |n| format!("    except ValueError: # case {n}"));
        assert_eq!(of(&source, 400, true), None);
        assert_eq!(of(&numbered(900, |n| format!("Line {n} of a long story.")), 400, false), None);
    }
}
