//! The prompt as an SVG treemap: a block for each kind of content, and in it a tile for each large thing.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::breakdown::{Breakdown, Leaf, Section};
use super::text::{headline, percent, section_title};
use super::treemap::{self, Rect};
use crate::api::Budget;
use crate::text::{head, one_line, thousands, visible};

const WIDTH: f64 = 960.0;
const MARGIN: f64 = 16.0;
const GAUGE: Rect = Rect { x: MARGIN, y: 42.0, width: WIDTH - 2.0 * MARGIN, height: 10.0 };
const TILES: Rect = Rect { y: 66.0, height: 420.0, ..GAUGE };
const LEGEND_COLUMNS: usize = 3;
const PREVIEW_LINES: usize = 3;
const LINE_HEIGHT: f64 = 16.0;
/// In the 12-pixel monospaced font. Wider characters are clipped by their tile.
const CHARACTER_WIDTH: f64 = 7.25;
/// A smaller share of the prompt has no room for a label, and is folded in with others.
const SMALLEST_SHARE: f64 = 0.012;

/// The light colours are in attributes and not in the style sheet, so the picture still works on a page that forbids
/// styles.
const DARK_SCHEME: &str =
    "@media (prefers-color-scheme: dark) { .compactd-map { fill: #e8ecf1 } .compactd-paper { fill: #14181f } }";

/// One kind of content.
struct Block<'a> {
    kind: &'a str,
    tokens: u64,
    leaves: Vec<&'a Leaf>,
}

struct Tile {
    name: String,
    tokens: u64,
    preview: String,
    is_folded: bool,
}

pub fn svg(breakdown: &Breakdown, budget: Option<Budget>) -> String {
    let (blocks, total) = (blocks(breakdown), breakdown.tokens.total);
    let title = escape(&headline(breakdown.tokens, budget));
    let legend_top = TILES.y + TILES.height + 26.0;
    let height = legend_top + blocks.len().div_ceil(LEGEND_COLUMNS) as f64 * 22.0 - 4.0;
    let mut elements = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" class="compactd-map" role="img" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" fill="#1b2028" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="12">"##
        ),
        format!("<title>{title}</title><style>{DARK_SCHEME}</style>"),
        format!(r##"<rect class="compactd-paper" width="{WIDTH}" height="{height}" rx="8" fill="#fff"/>"##),
        format!(r#"<text x="{MARGIN}" y="29" font-size="15" font-weight="bold">{title}</text>"#),
    ];
    elements.extend(gauge(&blocks, total, budget));
    let areas = treemap::tiles(&blocks.iter().map(|block| block.tokens).collect::<Vec<_>>(), TILES);
    for (index, (block, area)) in blocks.iter().zip(areas).enumerate() {
        let (tiles, colour) = (tiles(breakdown, block), colour(block.kind));
        let places = treemap::tiles(&tiles.iter().map(|tile| tile.tokens).collect::<Vec<_>>(), area);
        elements.extend(tiles.iter().zip(places).map(|(tile, place)| draw(tile, place, colour)));

        let x = MARGIN + (index % LEGEND_COLUMNS) as f64 * (TILES.width / LEGEND_COLUMNS as f64).floor();
        let y = legend_top + (index / LEGEND_COLUMNS) as f64 * 22.0;
        elements.push(rect(Rect { x, y: y - 10.0, width: 12.0, height: 12.0 }, &format!(r#"fill="{colour}""#)));
        elements.push(format!(
            r#"<text x="{}" y="{y}"><tspan font-weight="bold">{}</tspan> {} ({})</text>"#,
            x + 18.0,
            escape(section_title(block.kind)),
            thousands(block.tokens),
            escape(&percent(block.tokens, total))
        ));
    }
    elements.join("\n") + "\n</svg>"
}

/// Largest first.
fn blocks<'a>(breakdown: &'a Breakdown) -> Vec<Block<'a>> {
    let mut by_kind: IndexMap<&str, Vec<&Leaf>> = IndexMap::new();
    for leaf in breakdown.leaves.iter().filter(|leaf| leaf.tokens > 0) {
        by_kind
            .entry(if leaf.section == Section::History { &leaf.name } else { leaf.section.name() })
            .or_default()
            .push(leaf);
    }
    let mut blocks: Vec<Block> =
        by_kind.into_iter().map(|(kind, leaves)| Block { kind, tokens: sum(&leaves), leaves }).collect();
    blocks.sort_by_key(|block| Reverse(block.tokens));
    blocks
}

/// Small leaves are joined by their tool. Those that are still small after that are joined into one tile.
fn tiles(breakdown: &Breakdown, block: &Block) -> Vec<Tile> {
    let is_large = |tokens: u64| tokens as f64 >= SMALLEST_SHARE * breakdown.tokens.total as f64;
    let tile = |leaves: &[&Leaf], subject: &str| match leaves {
        [leaf] => {
            let subject = leaf.tool.as_deref().unwrap_or(&leaf.name);
            let name = leaf.seq.map_or_else(|| subject.to_owned(), |seq| format!("#{seq} {subject}"));
            Tile { name, tokens: leaf.tokens, preview: breakdown.preview(leaf), is_folded: false }
        }
        _ => Tile {
            name: format!("{} × {subject}", thousands(leaves.len() as u64)),
            tokens: sum(leaves),
            preview: format!("about {} each", thousands(sum(leaves) / leaves.len() as u64)),
            is_folded: true,
        },
    };
    let (mut tiles, mut by_tool, mut rest) = (Vec::new(), IndexMap::<_, Vec<&Leaf>>::new(), Vec::new());
    for &leaf in &block.leaves {
        match leaf.tool.as_deref() {
            _ if is_large(leaf.tokens) => tiles.push(tile(&[leaf], "")),
            Some(tool) => by_tool.entry(tool).or_default().push(leaf),
            None => rest.push(leaf),
        }
    }
    for (tool, leaves) in by_tool {
        if is_large(sum(&leaves)) { tiles.push(tile(&leaves, tool)) } else { rest.extend(leaves) }
    }
    tiles.extend((!rest.is_empty()).then(|| tile(&rest, block.kind)));
    tiles.sort_by_key(|tile| Reverse(tile.tokens));
    tiles
}

fn sum(leaves: &[&Leaf]) -> u64 {
    leaves.iter().map(|leaf| leaf.tokens).sum()
}

/// The whole window as a bar, with a tick where compaction starts.
fn gauge(blocks: &[Block], total: u64, budget: Option<Budget>) -> Vec<String> {
    let scale = GAUGE.width / budget.map_or(0, |budget| budget.window).max(total).max(1) as f64;
    let mut elements = vec![rect(GAUGE, r#"fill-opacity=".12""#)];
    let mut x = GAUGE.x;
    for block in blocks {
        let width = block.tokens as f64 * scale;
        elements.push(rect(Rect { x, width, ..GAUGE }, &format!(r#"fill="{}""#, colour(block.kind))));
        x += width;
    }
    elements.extend(budget.map(|budget| {
        let x = GAUGE.x + budget.threshold as f64 * scale - 1.0;
        rect(Rect { x, y: GAUGE.y - 4.0, width: 2.0, height: GAUGE.height + 8.0 }, "")
    }));
    elements
}

/// A nested `svg` clips its label, and its `title` is the tooltip.
fn draw(tile: &Tile, place: Rect, colour: &str) -> String {
    let inner = Rect { width: (place.width - 2.0).max(0.5), height: (place.height - 2.0).max(0.5), ..place };
    let columns = ((inner.width - 8.0) / CHARACTER_WIDTH) as usize;
    let rows = if columns < 3 { 0 } else { ((inner.height - 3.0) / LINE_HEIGHT) as usize };
    let (name, tokens) = (one_line(&tile.name, 80), thousands(tile.tokens));
    let preview = wrap(&tile.preview, columns, if columns < 8 { 0 } else { rows.saturating_sub(2).min(PREVIEW_LINES) });
    let lines = [(name.as_str(), r#" font-weight="bold""#), (&tokens, "")];
    let lines = lines.into_iter().chain(preview.into_iter().map(|line| (line, r#" opacity=".8""#)));
    let label = lines.take(rows).zip(1..).map(|((text, style), row)| {
        let y = f64::from(row) * LINE_HEIGHT - 1.0;
        format!(r#"<text x="5" y="{y}"{style}>{}</text>"#, escape(&cut_to_columns(text, columns)))
    });
    format!(
        r#"<svg {}><title>{}</title><rect width="100%" height="100%" rx="3" fill="{colour}" fill-opacity="{}"/>{}</svg>"#,
        position(inner),
        escape(format!("{name}: {tokens} tokens\n{}", tile.preview).trim_end()),
        if tile.is_folded { ".32" } else { ".5" },
        label.collect::<String>()
    )
}

/// Breaks after spaces and slashes. The last line takes all that is left.
fn wrap(mut text: &str, columns: usize, most_lines: usize) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() && lines.len() < most_lines {
        let fitting = head(text, columns);
        let is_last = fitting == text || lines.len() + 1 == most_lines;
        let end = fitting.rfind([' ', '/']).filter(|_| !is_last).map_or(text.len(), |at| at + 1);
        lines.push(text[..end].trim_end());
        text = text[end..].trim_start();
    }
    lines
}

/// Shortens a label, but never inside a number, whose first digits would look like the whole number.
fn cut_to_columns(text: &str, columns: usize) -> String {
    if text.chars().count() <= columns {
        return text.to_owned();
    }
    let (kept, in_number) = (head(text, columns - 1), |c: char| c.is_ascii_digit() || c == ',');
    format!("{}…", if text[kept.len()..].starts_with(in_number) { kept.trim_end_matches(in_number) } else { kept })
}

fn rect(place: Rect, attributes: &str) -> String {
    format!("<rect {} {attributes}/>", position(place))
}

fn position(Rect { x, y, width, height }: Rect) -> String {
    format!(r#"x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}""#)
}

/// The colours are drawn half transparent, so that one set works on a white and on a black background.
fn colour(kind: &str) -> &'static str {
    match kind {
        "tool results" => "#3d8bf2",
        "tool calls" => "#17b8b0",
        "user" => "#f29a1f",
        "assistant" => "#4cb648",
        "reasoning" => "#a371f7",
        "summary" => "#f0609e",
        "system" => "#ea5545",
        "files" => "#c9b618",
        "tools" => "#b07d56",
        "unseen" => "#8b949e",
        _ => "#6f7fc9",
    }
}

/// Escapes text for the content of an element. That is enough, because no text of a session goes into an attribute.
fn escape(text: &str) -> String {
    visible(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
