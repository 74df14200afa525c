//! What has been learned about each model, for all sessions.

use super::{Transaction, json_at, signed, to_json, unsigned_at};
use crate::api::Result;
use crate::tokens::Calibration;

/// A limit that an error stated may be a passing one, so it holds for a day.
const LIMIT_LIFE_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Debug, Clone, Copy, Default)]
pub struct Knowledge {
    pub calibration: Calibration,
    pub limit: Option<u64>,
}

impl Transaction<'_> {
    pub fn knowledge(&self, model: &str, now_ms: u64) -> Result<Knowledge> {
        let sql = "SELECT fit, coalesce(iif(learned_ms > ?2, learned_limit, NULL), 0) FROM models WHERE name = ?1";
        let params = (model, signed(now_ms) - signed(LIMIT_LIFE_MS));
        let found = self.all(sql, params, |row| {
            Ok(Knowledge {
                calibration: json_at(row, 0)?,
                limit: Some(unsigned_at(row, 1)?).filter(|&limit| limit > 0),
            })
        })?;
        Ok(found.into_iter().next().unwrap_or_default())
    }

    pub fn save_calibration(&self, model: &str, calibration: &Calibration) -> Result<()> {
        self.execute(
            "INSERT INTO models (name, fit) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET fit = ?2",
            (model, to_json(calibration)?),
        )
        .map(drop)
    }

    pub fn save_limit(&self, model: &str, limit: u64, now_ms: u64) -> Result<()> {
        let sql = "INSERT INTO models (name, learned_limit, learned_ms) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET learned_limit = ?2, learned_ms = ?3";
        self.execute(sql, (model, signed(limit), signed(now_ms))).map(drop)
    }
}
