//! Reads the ledgers of store format 1, which had a list for each speaker in place of one dialogue.
//!
//! They are converted as they are read, since exported sessions hold them too.

use serde::{Deserialize, Deserializer};

use super::ledger::*;

/// A stored ledger of any format.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyLedger {
    dialogue: Vec<Entry>,
    unanswered: Vec<Quote>,
    left_out: LeftOut,
    todos: Option<TodoList>,
    last_check: Option<Check>,
    unfinished: Vec<UnfinishedCall>,
    files: Vec<TouchedFile>,
    identifiers: Vec<Identifier>,
    // Only format 1 has the rest.
    answered: Vec<Quote>,
    conclusions: Vec<Conclusion>,
    actions: Vec<Action>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Conclusion {
    handle: Handle,
    text: String,
    #[serde(default)]
    ends_turn: bool,
}

#[derive(Deserialize)]
struct Action {
    handle: Handle,
    tool: String,
    arguments: String,
    outcome: String,
    result: String,
}

impl<'de> Deserialize<'de> for Ledger {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Ledger, D::Error> {
        AnyLedger::deserialize(deserializer).map(Ledger::from)
    }
}

impl From<AnyLedger> for Ledger {
    fn from(stored: AnyLedger) -> Ledger {
        let AnyLedger { dialogue, unanswered, left_out, todos, last_check, unfinished, files, identifiers, .. } =
            stored;
        let mut ledger = Ledger { dialogue, unanswered, left_out, todos, last_check, unfinished, files, identifiers };
        let mut add = |handle, voice, text| ledger.dialogue.push(Entry { handle, day: 0, voice, text, repeats: 0 });
        for Quote { handle, text, .. } in stored.answered {
            add(handle, Voice::User, text);
        }
        for Conclusion { handle, text, ends_turn } in stored.conclusions {
            add(handle, if ends_turn { Voice::Answer } else { Voice::Remark }, text);
        }
        // Format 1 took some calls with effects for reads, so all of its calls are kept.
        for Action { handle, tool, arguments, outcome, result } in stored.actions {
            let call = format!("{tool} {arguments}");
            let result = if result.is_empty() { result } else { format!(": \"{}\"", result.replace('"', "'")) };
            match outcome.as_str() {
                "unknown" => ledger.unfinished.push(UnfinishedCall { handle, id: String::new(), text: call }),
                "failed" => add(handle, Voice::Effect, format!("{call} → FAILED{result}")),
                _ => add(handle, Voice::Effect, format!("{call} → done{result}")),
            }
        }
        ledger.dialogue.sort_by_key(|entry| entry.handle.order());
        ledger
    }
}
