//! Learns a model's scale from how much its billed prompt grows between two requests.
//!
//! A host may send fixed content that it does not show us. A fit on whole prompts would mistake that for a higher scale,
//! but it cancels out of the difference between two prompts.

use serde::{Deserialize, Serialize};

use super::Scale;

/// Each new observation multiplies the weight of the older ones by this, so the fit follows a change of content.
const DECAY: f64 = 0.98;
/// The prior, which is the scale that we assume for a model's family, weighs as much as this many ordinary observations.
const PRIOR_WEIGHT: f64 = 0.5;
/// An observation's expected error is this share of its size, plus a few tokens.
const NOISE_SHARE: f64 = 0.05;
const NOISE_TOKENS: f64 = 4.0;

/// The sums of a weighted least-squares fit of `billed = a·text + b·framing`. Each field is the weighted sum of the
/// product of the two figures in its name.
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

    /// Solves the fit for `a` and `b`. With few observations, `a` stays near `prior` and `b` near 1.
    pub fn scale(&self, prior: f64) -> Scale {
        let text_prior_weight = PRIOR_WEIGHT / NOISE_SHARE.powi(2);
        let framing_prior_weight = PRIOR_WEIGHT * 4.0;
        let (text_text, framing_framing) =
            (self.text_text + text_prior_weight, self.framing_framing + framing_prior_weight);
        let (text_billed, framing_billed) =
            (self.text_billed + text_prior_weight * prior, self.framing_billed + framing_prior_weight);
        let determinant = text_text * framing_framing - self.text_framing.powi(2);
        Scale {
            text: ((text_billed * framing_framing - framing_billed * self.text_framing) / determinant).clamp(0.5, 3.0),
            framing: ((framing_billed * text_text - text_billed * self.text_framing) / determinant).clamp(0.0, 8.0),
        }
    }

    /// Adds how much a prompt grew in text, in framing and on the bill. The further that is from the fit, the less it
    /// counts, since hosts sometimes add text that we never see.
    pub fn observe(&mut self, prior: f64, text: f64, framing: f64, billed: f64) {
        let scale = self.scale(prior);
        let expected = scale.text * text + scale.framing * framing;
        let noise = NOISE_TOKENS + NOISE_SHARE * expected;
        let surprise = ((billed - expected) / noise).abs();
        let weight = 1.0 / (noise.powi(2) * surprise.max(1.0).powf(1.5));
        self.text_text = DECAY * self.text_text + weight * text * text;
        self.text_framing = DECAY * self.text_framing + weight * text * framing;
        self.framing_framing = DECAY * self.framing_framing + weight * framing * framing;
        self.text_billed = DECAY * self.text_billed + weight * text * billed;
        self.framing_billed = DECAY * self.framing_billed + weight * framing * billed;
    }
}
