//! Finds the history that a Codex rollout inherits.
//!
//! The rollout of a fork, or of a thread that was reverted, does not repeat the conversation so far. Its header names
//! the rollout that has it, and how much of that one counts. That rollout may inherit from another in turn.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::api::Result;
use crate::text::one_line;
use crate::transcript::input::{Input, open_file};
use crate::transcript::records::{Layout, Records};

/// No user forks this often in a row, so a longer chain is a circle.
const MOST_ANCESTORS: usize = 200;
/// Rollouts are filed by year, month and day.
const FOLDER_DEPTH: usize = 3;
const ROLLOUT_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

/// The `history_base` of a header.
#[derive(Deserialize)]
struct Base {
    thread_id: String,
    end_byte_offset: Option<u64>,
    end_ordinal_exclusive: Option<u64>,
}

#[derive(Default)]
pub(in crate::transcript) struct Inherited {
    /// The parts of other rollouts that come before this one, oldest first.
    pub inputs: Vec<Input>,
    /// Says which part is missing, if one is.
    pub warning: Option<String>,
}

/// `path` is where the rollout is, if it came from a file. Only files near it are looked at.
pub(in crate::transcript) fn inherited(input: &Input, path: Option<&Path>) -> Result<Inherited> {
    let mut inherited = Inherited::default();
    let Some(first_base) = base_of(input)? else { return Ok(inherited) };
    let mut candidates = path.map(rollouts_near).unwrap_or_default();
    let mut next_base = Some(first_base);
    while let Some(base) = next_base {
        let is_chain_too_long = inherited.inputs.len() == MOST_ANCESTORS;
        let Some(parent) = take_parent(&mut candidates, &base).filter(|_| !is_chain_too_long) else {
            inherited.warning = Some(format!(
                "This rollout is a fork, and its earlier history is missing: that is in the rollout {}, which was \
                 not found whole beside this file or in Codex's sessions folder.",
                one_line(&base.thread_id, 100)
            ));
            break;
        };
        next_base = base_of(&parent)?;
        inherited.inputs.push(parent);
    }
    inherited.inputs.reverse();
    Ok(inherited)
}

fn base_of(input: &Input) -> Result<Option<Base>> {
    let header = Records::new(input, Layout::Lines).next().transpose()?;
    Ok(header.and_then(|header| header.fields().ok()?.object("payload").get("history_base")))
}

/// Opens the inherited part of the rollout that `base` names. No file is tried twice, which breaks any circle.
fn take_parent(candidates: &mut Vec<PathBuf>, base: &Base) -> Option<Input> {
    let is_named = |path: &mut PathBuf| {
        let id_start = rollout_name(path).and_then(|name| name.strip_suffix(&base.thread_id));
        id_start.is_some_and(|before| !base.thread_id.is_empty() && !before.ends_with(char::is_alphanumeric))
    };
    let named: Vec<PathBuf> = candidates.extract_if(.., is_named).collect();
    named.iter().find_map(|path| inherited_part(&Input::new(open_file(path).ok()?).ok()?, base))
}

fn inherited_part(parent: &Input, base: &Base) -> Option<Input> {
    if let Some(end) = base.end_byte_offset.filter(|&end| parent.is_line_start(end)) {
        return Some(parent.cut_to(end));
    }
    // The offset is wrong for a copy whose line endings or text were changed, but each line also has a number.
    let end_ordinal = base.end_ordinal_exclusive?;
    let mut records = Records::new(parent, Layout::Lines);
    loop {
        let start = records.position().offset;
        let ordinal = records.next()?.ok()?.fields().ok().and_then(|line| line.get::<u64>("ordinal"));
        match ordinal {
            Some(ordinal) if ordinal >= end_ordinal => return Some(parent.cut_to(start)),
            Some(ordinal) if ordinal + 1 == end_ordinal => return Some(parent.cut_to(records.position().offset)),
            _ => {}
        }
    }
}

/// The other rollouts in the same folder and, if that is inside Codex's home, all that Codex keeps there.
fn rollouts_near(path: &Path) -> Vec<PathBuf> {
    let Ok(path) = path.canonicalize() else { return Vec::new() };
    let mut rollouts = path.parent().map(|folder| rollouts_within(folder, 0)).unwrap_or_default();
    let is_rollout_folder = |folder: &&Path| ROLLOUT_FOLDERS.iter().any(|name| folder.ends_with(name));
    let rollout_folder = path.ancestors().skip(1).take(FOLDER_DEPTH + 1).find(is_rollout_folder);
    if let Some(home) = rollout_folder.and_then(Path::parent) {
        rollouts.extend(ROLLOUT_FOLDERS.iter().flat_map(|name| rollouts_under(&home.join(name))));
    }
    rollouts.retain(|other| *other != path);
    rollouts
}

/// All rollouts in one of Codex's folders of sessions.
pub(in crate::transcript) fn rollouts_under(folder: &Path) -> Vec<PathBuf> {
    rollouts_within(folder, FOLDER_DEPTH)
}

fn rollouts_within(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut rollouts = Vec::new();
    for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if rollout_name(&path).is_some() && path.is_file() {
            rollouts.push(path);
        } else if depth > 0 && path.is_dir() {
            rollouts.extend(rollouts_within(&path, depth - 1));
        }
    }
    rollouts
}

/// A rollout's file name without its endings. It ends with the rollout's id.
fn rollout_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.trim_end_matches(".zst").strip_suffix(".jsonl")
}
