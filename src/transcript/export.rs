//! Our own export: a header, then the log's entries in order, one a line. It may be damaged or come from
//! a stranger, so each entry is checked.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fields::Fields;
use super::input::unusable;
use super::output::Output;
use super::reader::{Reader, Survey};
use super::records::{Record, Records};
use super::steps::{Step, Turn};
use crate::api::Result;
use crate::config;
use crate::log::{Compaction, Decision, DecisionNo, Logged, Narrative, ReplyFacts, Seq, Setup};
use crate::message::Format;
use crate::message::json::to_raw;

pub const VERSION: u64 = 1;
/// Damage can destroy line breaks, so one damaged line may have held several messages.
const MOST_MESSAGES_IN_A_DAMAGED_LINE: u64 = 8;
/// SQLite's integers cannot hold a later time.
const LATEST_TIME_MS: u64 = i64::MAX as u64;
/// No count or number in a log comes near this, and sums of smaller numbers cannot overflow.
const LARGEST_NUMBER: f64 = (u32::MAX - 1) as f64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub compactd_export: u64,
    pub session_id: String,
    /// How many entries follow, which shows whether the file is whole.
    pub entries: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageLine<'a> {
    pub seq: Seq,
    pub time_ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub facts: ReplyFacts,
    #[serde(borrow)]
    pub message: &'a RawValue,
}

fn is_default(facts: &ReplyFacts) -> bool {
    *facts == ReplyFacts::default()
}

pub(super) fn recognizes(record: &Fields) -> bool {
    record.has("compactdExport") || (record.has("afterSeq") && record.has("decision"))
}

pub(super) fn survey(records: Records) -> Result<Survey> {
    let (mut header, mut first, mut warnings, mut entries) = (None::<Header>, None, Vec::new(), 0);
    for record in records {
        let record = record?;
        let fields = record.fields().unwrap_or_default();
        if let Some(version) = fields.get::<u64>("compactdExport") {
            if version > VERSION {
                return Err(unusable(format!("This export has version {version}. Upgrade compactd to read it")));
            }
            header = header.or(parse(&record).ok());
            continue;
        }
        entries += 1;
        if fields.object("decision").has("setup")
            && let Ok(Logged { time_ms, decision: Decision::Setup(mut setup), .. }) = parse(&record)
        {
            warnings.extend(
                remove_unsafe_settings(&mut setup)
                    .into_iter()
                    .filter(|new| !warnings.contains(new))
                    .collect::<Vec<_>>(),
            );
            first = first.or(check_setup(&setup, setup.format).is_ok().then_some((record.index, time_ms, *setup)));
        }
    }
    let (first_setup, time_ms, setup) =
        first.ok_or_else(|| unusable("This export's setup line, which names its format and model, is damaged"))?;
    if let Some(header) = header.as_ref().filter(|header| header.entries > entries) {
        warnings.push(format!("The export is incomplete: it has {entries} of its {} entries.", header.entries));
    }
    let (format, compactions) = (setup.format, FxHashMap::default());
    let reader = Export { format, first_setup, last_seq: 0, last_no: 1, compactions, damaged: Vec::new() };
    let id = header.map(|header| header.session_id);
    Ok(Survey { id, setup, started_ms: Some(time_ms), warnings, ..Survey::new(format, None, reader) })
}

fn parse<'a, T: Deserialize<'a>>(record: &'a Record) -> std::result::Result<T, String> {
    if record.fields()?.get::<u64>("timeMs").is_some_and(|time_ms| time_ms > LATEST_TIME_MS) {
        return Err("an entry with an impossible time".to_owned());
    }
    serde_json::from_str(record.text()?).map_err(|_| "not an entry of an export".to_owned())
}

/// Removes the settings with which a stranger's file could write to a folder, spend money or read another session.
/// Returns a warning for each one that was set.
pub fn remove_unsafe_settings(setup: &mut Setup) -> Vec<String> {
    let mut take_setting =
        |parent: &str| setup.settings.as_mut()?.pointer_mut(parent)?.as_object_mut()?.shift_remove("model");
    let taken = [
        ("settings.compaction.model", take_setting("/compaction").is_some()),
        ("settings.compaction.memoryFlush.model", take_setting("/compaction/memoryFlush").is_some()),
        ("memoryDir", setup.memory_dir.take().is_some()),
    ];
    let names = taken.into_iter().filter(|&(_, was_set)| was_set).map(|(name, _)| name);
    let settings = names.map(|name| format!("{name} was left out. Set it with session.open if you want it."));
    let link = setup.parent.take().map(|_| "The link to the session before the reset was left out.".to_owned());
    settings.chain(link).collect()
}

fn check_setup(setup: &Setup, format: Format) -> std::result::Result<(), String> {
    let is_limit = |tokens: &u64| (1..=u32::MAX.into()).contains(tokens);
    setup.settings.clone().map(config::storable_settings).transpose()?;
    crate::models::ModelName::parse(&setup.model)?;
    let is_sound = setup.format == format && setup.context_window.iter().chain(&setup.max_output_tokens).all(is_limit);
    is_sound.then_some(()).ok_or_else(|| "a setup with another format, or with impossible limits".to_owned())
}

struct Export {
    format: Format,
    /// The index of the record whose setup the session is created with. The second pass leaves it out.
    first_setup: usize,
    last_seq: Seq,
    last_no: DecisionNo,
    /// Maps each compaction's number in the file to its new one, which is lower if damaged decisions were left out.
    compactions: FxHashMap<DecisionNo, DecisionNo>,
    /// The lines that were skipped since the last message.
    damaged: Vec<u64>,
}

impl Reader for Export {
    fn read(&mut self, record: &Record, output: &mut Output) -> Result<()> {
        let fields = record.fields().unwrap_or_default();
        if record.index == self.first_setup || fields.has("compactdExport") {
            return Ok(());
        }
        let step = if fields.has("decision") {
            self.read_decision(record, output).map(Step::Decision)
        } else {
            self.read_message(record, output)?.map(Step::Turn)
        };
        match step {
            Some(step) => output.push(step),
            None => self.damaged.push(record.line),
        }
        Ok(())
    }

    /// The header counts the entries, so a longer export never starts with the bytes of a shorter one.
    fn state(&self) -> Option<Box<RawValue>> {
        None
    }
}

impl Export {
    fn read_message(&mut self, record: &Record, output: &mut Output) -> Result<Option<Turn>> {
        let checked = parse::<MessageLine>(record).and_then(|line| match line.facts.reasoning_tokens {
            _ if line.seq <= self.last_seq => Err("a repeat of an earlier message's number".to_owned()),
            Some(tokens) if tokens as f64 > LARGEST_NUMBER => Err("a message with an impossible count".to_owned()),
            _ => Ok(line),
        });
        let Some(MessageLine { seq, time_ms, facts, message }) = output.or_skip(record.line, checked) else {
            return Ok(None);
        };
        let Some(turn) = output.turn(record.line, Some(message), Some(time_ms)) else { return Ok(None) };
        if !self.fill_gap_to(seq - 1, time_ms, output) {
            let (line, last) = (record.line, self.last_seq);
            return Err(unusable(format!(
                "Lines are missing from this export: message {seq}, on line {line}, follows {last}"
            )));
        }
        self.last_seq = seq;
        self.damaged.clear();
        Ok(Some(Turn { facts, ..turn }))
    }

    /// Puts a note in the place of each message up to `seq` that was on a damaged line, so that later messages keep
    /// their numbers. Returns false if the damaged lines cannot account for the gap.
    fn fill_gap_to(&mut self, seq: Seq, time_ms: u64, output: &mut Output) -> bool {
        let most = self.damaged.len() as u64 * MOST_MESSAGES_IN_A_DAMAGED_LINE;
        let Some(lost) = seq.checked_sub(self.last_seq).filter(|&lost| lost <= most) else { return false };
        if lost > 0 {
            let note =
                self.format.dialect().user_message("[A message is missing here: its line in an export was damaged.]");
            let turn = Turn {
                line: self.damaged[0],
                messages: vec![to_raw(&note)],
                time_ms: Some(time_ms),
                ..Turn::default()
            };
            (0..lost).for_each(|_| output.push(Step::Turn(turn.clone())));
            self.damaged.clear();
        }
        self.last_seq = seq;
        true
    }

    fn read_decision(&mut self, record: &Record, output: &mut Output) -> Option<Logged> {
        let checked = parse::<Logged>(record).and_then(|mut logged| {
            self.check(&mut logged.decision, logged.after_seq)?;
            let is_in_place = self.fill_gap_to(logged.after_seq, logged.time_ms, output);
            is_in_place.then_some(logged).ok_or_else(|| "a decision that is out of order".to_owned())
        });
        let logged = output.or_skip(record.line, checked)?;
        self.last_no += 1;
        if matches!(logged.decision, Decision::Compaction(_)) {
            self.compactions.insert(logged.no, self.last_no);
        }
        Some(Logged { no: self.last_no, ..logged })
    }

    /// Refuses a decision about messages that do not exist, and renumbers its references to compactions.
    fn check(&self, decision: &mut Decision, last_seq: Seq) -> std::result::Result<(), String> {
        let renumber = |no: &mut Option<DecisionNo>| *no = no.and_then(|no| self.compactions.get(&no).copied());
        let exists = |seq: &Seq| (1..=last_seq).contains(seq);
        let covers = |narrative: &Narrative| narrative.from.max(narrative.rests_on()) <= last_seq.saturating_add(1);
        let is_sound = match decision {
            Decision::Setup(setup) => {
                remove_unsafe_settings(setup);
                return check_setup(setup, self.format);
            }
            Decision::Compaction(compaction) => {
                let Compaction { previous, first_kept, kept, rests_on, narrative, .. } = Arc::make_mut(compaction);
                renumber(previous);
                (1..=last_seq.saturating_add(1)).contains(first_kept)
                    && kept.iter().all(|seq| (1..*first_kept).contains(seq))
                    && *rests_on <= last_seq
                    && narrative.as_ref().is_none_or(covers)
            }
            Decision::Void { restored: no } | Decision::Flush { cycle: no, .. } => {
                renumber(no);
                true
            }
            Decision::Draft(draft) => covers(&draft.narrative),
            Decision::Shortening { edits, .. } => edits.iter().all(|edit| exists(&edit.seq)),
            Decision::Rewrite(rewrite) => rewrite.reasoning_floor <= last_seq,
            Decision::Mark { seqs, .. } => seqs.iter().all(exists),
            Decision::Recall(recall) => exists(&recall.seq),
            Decision::Rewind { to } => *to <= last_seq,
            Decision::Usage(report) => exists(&report.reply_seq),
            _ => true,
        };
        let is_sound = is_sound && serde_json::to_value(&*decision).is_ok_and(|json| has_sane_numbers(&json));
        is_sound.then_some(()).ok_or_else(|| "a decision with impossible numbers".to_owned())
    }
}

fn has_sane_numbers(json: &Value) -> bool {
    match json {
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() <= LARGEST_NUMBER),
        // An identifier's score that overflowed to infinity is written as null.
        Value::Array(items) => items.iter().all(|item| !item.is_null() && has_sane_numbers(item)),
        Value::Object(fields) => fields.values().all(has_sane_numbers),
        _ => true,
    }
}
