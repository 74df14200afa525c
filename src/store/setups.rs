//! How setups are stored.
//!
//! A host may put the time in its system prompt, and so change the setup at every turn while its tools stay the same.
//! Such a setup is stored as its differences from an earlier one of the session, its base, which is stored whole.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{SessionKey, Transaction, damaged, number_in, session_of, to_json};
use crate::api::{Error, ErrorKind, Result};
use crate::log::{DecisionKind, DecisionNo, Setup};
use crate::message::Format;

/// The parser reads 127 levels, and a logged setup wraps the host's JSON in two. A deeper one could never be read again.
const DEEPEST_NESTING: usize = 125;
/// A lasting change would be repeated in every later setup. So there is a new base once the differences, repeated for
/// each decision since the old one, would come to this many whole setups.
const SETUPS_PER_BASE: usize = 16;

/// The body of a row of the kind `setup`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Body {
    /// The same JSON as that of `Decision::Setup`.
    Setup(Box<RawValue>),
    SetupChange {
        base: DecisionNo,
        /// Each field of the setup, as a change to the JSON text that the base has for it.
        fields: IndexMap<String, Splice>,
    },
}

/// A text as the first bytes of another, then a new middle, then the last bytes of that other text.
#[derive(Serialize, Deserialize)]
struct Splice(usize, String, usize);

/// What a list shows of a setup. Reading only this is faster than reading the prompt and the tools too.
#[derive(Deserialize)]
pub struct Outline {
    pub format: Format,
    pub model: String,
}

type Fields<'a> = IndexMap<String, &'a RawValue>;

impl Transaction<'_> {
    pub fn setup(&self, session: SessionKey) -> Result<Setup> {
        self.newest_setup(session)?.ok_or_else(no_setup)
    }

    pub fn outline(&self, session: SessionKey) -> Result<Outline> {
        self.newest_setup(session)?.ok_or_else(no_setup)
    }

    /// The newest setup that is not damaged.
    pub(super) fn newest_setup<T: DeserializeOwned>(&self, session: SessionKey) -> Result<Option<T>> {
        let mut before = DecisionNo::MAX;
        while let Some(no) = self.newest_number(session, DecisionKind::Setup, before)? {
            if let Some(setup) = self.setup_in_row(session.row(no))? {
                return Ok(Some(setup));
            }
            tracing::warn!(no, "a stored setup is damaged, and is passed over. Run `compactd check`");
            before = no;
        }
        Ok(None)
    }

    /// Gives nothing if the row, or its base, is damaged.
    pub(super) fn setup_in_row<T: DeserializeOwned>(&self, row: i64) -> Result<Option<T>> {
        let json = match self.body_in_row(row)? {
            Some(Body::Setup(whole)) => return Ok(serde_json::from_str(whole.get()).ok()),
            Some(Body::SetupChange { base, fields }) => match self.body_in_row(session_of(row).row(base))? {
                Some(Body::Setup(base)) => apply(&fields, &base),
                _ => None,
            },
            None => None,
        };
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// What is stored for `setup` as decision `no`.
    pub(super) fn setup_body(&self, session: SessionKey, no: DecisionNo, setup: &Setup) -> Result<String> {
        let own_fields = [&setup.system, &setup.tools, &setup.settings].into_iter().flatten().map(depth);
        let opening = setup.opening.iter().flatten().map(|message| 1 + depth(message));
        if own_fields.chain(opening).any(|depth| depth > DEEPEST_NESTING) {
            let problem = format!("`system`, `tools` and `settings` may be nested {DEEPEST_NESTING} levels deep.");
            return Err(Error::new(ErrorKind::TooLarge, problem));
        }
        let whole = serde_json::value::to_raw_value(setup).map_err(damaged)?;
        if let Some((base, base_json)) = self.current_base(session)?
            && let Some(fields) = differences(&base_json, &whole)
        {
            let (change, whole_bytes) = (to_json(&Body::SetupChange { base, fields })?, whole.get().len());
            let repeated_bytes = change.len().saturating_mul(no.saturating_sub(base) as usize);
            if change.len() < whole_bytes / 2 && repeated_bytes < SETUPS_PER_BASE * whole_bytes {
                return Ok(change);
            }
        }
        to_json(&Body::Setup(whole))
    }

    /// The newest setup that is stored whole, with its number.
    fn current_base(&self, session: SessionKey) -> Result<Option<(DecisionNo, Box<RawValue>)>> {
        let Some(newest) = self.newest_number(session, DecisionKind::Setup, DecisionNo::MAX)? else { return Ok(None) };
        let mut row = session.row(newest);
        let mut body = self.body_in_row(row)?;
        if let Some(Body::SetupChange { base, .. }) = body {
            row = session.row(base);
            body = self.body_in_row(row)?;
        }
        Ok(if let Some(Body::Setup(whole)) = body { Some((number_in(row), whole)) } else { None })
    }

    fn body_in_row(&self, row: i64) -> Result<Option<Body>> {
        let body = self.one("SELECT body FROM decisions WHERE id = ?", [row], |row| {
            Ok(row.get_ref(0)?.as_str().ok().and_then(|json| serde_json::from_str(json).ok()))
        })?;
        Ok(body.flatten())
    }
}

fn no_setup() -> Error {
    damaged("a session has no setup that can be read")
}

fn depth(json: &Value) -> usize {
    match json {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn differences(base: &RawValue, new: &RawValue) -> Option<IndexMap<String, Splice>> {
    let (base, new): (Fields, Fields) = (serde_json::from_str(base.get()).ok()?, serde_json::from_str(new.get()).ok()?);
    let difference = |(name, json): (String, &RawValue)| {
        let splice = Splice::between(base.get(&name).map_or("", |old| old.get()), json.get());
        (name, splice)
    };
    Some(new.into_iter().map(difference).collect())
}

fn apply(splices: &IndexMap<String, Splice>, base: &RawValue) -> Option<String> {
    let base: Fields = serde_json::from_str(base.get()).ok()?;
    let field = |(name, splice): (&String, &Splice)| {
        Some(format!("{}:{}", Value::from(name.as_str()), splice.apply(base.get(name).map_or("", |old| old.get()))?))
    };
    Some(format!("{{{}}}", splices.iter().map(field).collect::<Option<Vec<_>>>()?.join(",")))
}

impl Splice {
    fn between(old: &str, new: &str) -> Splice {
        if old == new {
            return Splice(old.len(), String::new(), 0);
        }
        let same_start = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
        let start = new.floor_char_boundary(same_start);
        let same_end = old[start..].bytes().rev().zip(new[start..].bytes().rev()).take_while(|(old, new)| old == new);
        let end = new.ceil_char_boundary(new.len() - same_end.count());
        Splice(start, new[start..end].to_owned(), new.len() - end)
    }

    fn apply(&self, old: &str) -> Option<String> {
        let Splice(start_bytes, middle, end_bytes) = self;
        Some([old.get(..*start_bytes)?, middle, old.get(old.len().checked_sub(*end_bytes)?..)?].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::Splice;

    #[test]
    fn a_splice_holds_only_what_differs() {
        for (old, new, middle) in [
            ("It is 10:15. Be brief.", "It is 10:47. Be brief.", "47"),
            ("same", "same", ""),
            ("", "new", "new"),
            ("old", "", ""),
            ("aaa", "aaaaa", "aa"),
            ("aaaaa", "aaa", ""),
            // These characters share their first byte, and the next two their last.
            ("xéy", "xèy", "è"),
            ("xéy", "xũy", "ũ"),
        ] {
            let splice = Splice::between(old, new);
            assert_eq!((splice.1.as_str(), splice.apply(old).as_deref()), (middle, Some(new)), "{old} to {new}");
        }
    }
}
