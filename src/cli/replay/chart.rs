//! The size of each prompt as a column, with and without compactd.

use crate::text::thousands;

const MOST_COLUMNS: usize = 64;
/// This many rows reach up to the window, or to the largest prompt if that is smaller. Up to as many more rows show
/// the prompts that exceed the window.
const ROWS: u64 = 6;

/// `sizes` has each request's tokens with and without compactd, and `compacted` has the numbers, from 1, of the
/// requests that caused a compaction.
pub fn draw(sizes: &[(u64, u64)], compacted: &[usize], window: u64) -> String {
    // A column stands for several requests or, in a short run, a request has several columns.
    let width = if sizes.len() > MOST_COLUMNS { MOST_COLUMNS } else { MOST_COLUMNS / sizes.len() * sizes.len() };
    let column_of = |request: usize| request * width / sizes.len();
    let mut columns = vec![(0, 0); width];
    for (request, &(with, without)) in sizes.iter().enumerate() {
        for column in &mut columns[column_of(request)..column_of(request + 1).max(column_of(request) + 1)] {
            *column = (with.max(column.0), without.max(column.1));
        }
    }
    let peak = columns.iter().map(|&(with, without)| with.max(without)).max().unwrap_or(0).max(1);
    let top = window.min(peak);
    let rows = (peak * ROWS).div_ceil(top).min(2 * ROWS);
    let eighths = |tokens: u64, row: u64| (tokens * ROWS * 8).div_ceil(top).saturating_sub((row - 1) * 8).min(8);
    let mut lines = Vec::new();
    for row in (1..=rows).rev() {
        let cell = |&(with, without): &(u64, u64)| match (eighths(with, row), eighths(without, row)) {
            (0, 0..4) => ' ',
            (0, _) => '░',
            (height, _) => ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][height as usize - 1],
        };
        let (label, axis) =
            if row % (ROWS / 2) == 0 { (thousands(top * row / ROWS), '┤') } else { (String::new(), '│') };
        let note = if row == ROWS && top == window { " ← window" } else { "" };
        let line = format!("{label:>9} {axis}{}{note}", columns.iter().map(cell).collect::<String>());
        lines.push(line.trim_end().to_owned());
    }
    let mark = |column| if compacted.iter().any(|request| column_of(request - 1) == column) { '▲' } else { '─' };
    lines.push(format!("{:>9} └{}", 0, (0..width).map(mark).collect::<String>()));
    lines.push(format!("{:11}█ with compactd   ░ without   ▲ compaction", ""));
    lines.join("\n")
}
