//! The settings under `store.retention`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// When a server deletes sessions by itself. `null` turns a rule off.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Retention {
    /// Any session is deleted this many days after its last use.
    pub days: Option<u64>,
    /// A session that `context.fit` made is deleted this many days after its last use.
    pub fit_days: Option<u64>,
    /// While the sessions that `context.fit` made hold more than this, those that were used longest ago are deleted.
    pub fit_megabytes: Option<u64>,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention { days: None, fit_days: Some(30), fit_megabytes: Some(2048) }
    }
}

impl Retention {
    /// How long a session that `context.fit` made is kept after its last use, unless that is for ever.
    pub fn fit_life(&self) -> Option<Duration> {
        let days = self.days.into_iter().chain(self.fit_days).min()?;
        Some(Duration::from_millis(days.min(u32::MAX.into()) * DAY_MS))
    }

    /// Many programs take 0 to mean "no limit". Here it would delete everything, so it is refused.
    pub(super) fn validate(&self) -> Result<(), String> {
        let rules = [("days", self.days), ("fitDays", self.fit_days), ("fitMegabytes", self.fit_megabytes)];
        match rules.into_iter().find(|&(_, limit)| limit == Some(0)) {
            Some((name, _)) => Err(format!("store.retention.{name}: must be 1 or more, or null for no limit")),
            None => Ok(()),
        }
    }
}

/// The time that lies this many days before `now_ms`.
pub fn days_before(now_ms: u64, days: u64) -> u64 {
    now_ms.saturating_sub(days.saturating_mul(DAY_MS))
}
