//! Keeps the header of every file in a diff, and as much of the start of each as fits.

use super::{Line, best_lines};

pub fn excerpt(output: &str, room: u64) -> Option<String> {
    let opens_file = |line: &str| line.starts_with("diff --git ") || line.starts_with("diff -");
    // A log may show a diff too, but far from its start.
    output.lines().take(200).find(|line| opens_file(line))?;
    let mut since_header = 0.0;
    let lines = output.lines().map(|text| {
        since_header = if opens_file(text) { 0.0 } else { since_header + 1.0 };
        Line { text: text.into(), worth: 1.0 / (1.0 + since_header) }
    });
    Some(best_lines(&lines.collect::<Vec<_>>(), room))
}
