//! Learns a model's scale from how much its billed prompt grows between two requests.
//!
//! Growth leaves out whatever fixed content the host does not show us, which a fit on totals would take for scale.

use serde::{Deserialize, Serialize};

use super::Scale;

/// Each observation counts this much less than the next, so the fit follows a change of content.
const MEMORY: f64 = 0.98;
/// The prior weighs as much as this many ordinary observations.
const PRIOR_WEIGHT: f64 = 0.5;
/// An observation's expected error is this share of its size, plus a few tokens.
const NOISE_SHARE: f64 = 0.05;
const NOISE_TOKENS: f64 = 4.0;

/// The sums of a weighted least-squares fit of `billed = a·text + b·framing`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Calibration {
    text_text: f64,
    text_framing: f64,
    framing_framing: f64,
    text_billed: f64,
    framing_billed: f64,
}

impl Calibration {
    pub fn is_empty(&self) -> bool {
        *self == Calibration::default()
    }

    pub fn scale(&self, prior: f64) -> Scale {
        let text_pull = PRIOR_WEIGHT / NOISE_SHARE.powi(2);
        let framing_pull = PRIOR_WEIGHT * 4.0;
        let (text_text, framing_framing) = (self.text_text + text_pull, self.framing_framing + framing_pull);
        let (text_billed, framing_billed) = (self.text_billed + text_pull * prior, self.framing_billed + framing_pull);
        let determinant = text_text * framing_framing - self.text_framing.powi(2);
        Scale {
            text: ((text_billed * framing_framing - framing_billed * self.text_framing) / determinant).clamp(0.5, 3.0),
            framing: ((framing_billed * text_text - text_billed * self.text_framing) / determinant).clamp(0.0, 8.0),
        }
    }

    /// Adds one growth. The further it is from the fit, the less it counts: hosts slip in text that we never see.
    pub fn observe(&mut self, prior: f64, text: f64, framing: f64, billed: f64) {
        let scale = self.scale(prior);
        let expected = scale.text * text + scale.framing * framing;
        let noise = NOISE_TOKENS + NOISE_SHARE * expected;
        let surprise = ((billed - expected) / noise).abs();
        let weight = 1.0 / (noise.powi(2) * surprise.max(1.0).powf(1.5));
        self.text_text = MEMORY * self.text_text + weight * text * text;
        self.text_framing = MEMORY * self.text_framing + weight * text * framing;
        self.framing_framing = MEMORY * self.framing_framing + weight * framing * framing;
        self.text_billed = MEMORY * self.text_billed + weight * text * billed;
        self.framing_billed = MEMORY * self.framing_billed + weight * framing * billed;
    }
}
