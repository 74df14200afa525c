//! A size that does not depend on calibration, and the scale that turns it into a model's tokens.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use crate::message::{ByReasoning, Format};
use crate::models::{Traits, Vendor};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// o200k tokens of text.
    pub text: u64,
    /// The tokens that we expect the provider to wrap around messages, calls and results.
    pub framing: u64,
    /// Media, already in the model's tokens.
    pub media: u64,
    /// Reasoning, already in the model's tokens.
    pub reasoning: u64,
}

impl Size {
    pub fn of_text(text: u64) -> Size {
        Size { text, ..Size::default() }
    }

    pub fn of_framing(framing: u64) -> Size {
        Size { framing, ..Size::default() }
    }
}

impl Add for Size {
    type Output = Size;

    fn add(self, other: Size) -> Size {
        Size {
            text: self.text + other.text,
            framing: self.framing + other.framing,
            media: self.media + other.media,
            reasoning: self.reasoning + other.reasoning,
        }
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Size) {
        *self = *self + other;
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::default(), Size::add)
    }
}

/// A model's tokens for each token of text, and for each token of expected framing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scale {
    pub text: f64,
    pub framing: f64,
}

impl Scale {
    pub fn tokens(self, size: Size) -> u64 {
        (self.text * size.text as f64 + self.framing * size.framing as f64).round() as u64 + size.media + size.reasoning
    }

    /// How many o200k tokens of text fit in this many of the model's tokens.
    pub fn text_within(self, tokens: u64) -> u64 {
        (tokens as f64 / self.text) as u64
    }
}

/// The tokens that a vendor's chat template adds.
#[derive(Debug, Clone, Copy)]
pub struct Framing {
    pub request: u64,
    pub message: u64,
    pub call: u64,
    pub result: u64,
    /// These are added once if there are any tools. Anthropic, for one, adds a system prompt on how to use them.
    pub toolset: u64,
}

impl Framing {
    /// OpenAI documents the figures for its plain messages. The others were worked out from billed requests.
    pub fn of(traits: &Traits, format: Format) -> Framing {
        let ByReasoning { reasoning, plain } = format.dialect().rules().openai_toolset_tokens;
        let openai_toolset = if traits.reasons { reasoning } else { plain };
        match traits.vendor {
            Vendor::OpenAi => Framing { request: 3, message: 4, call: 5, result: 4, toolset: openai_toolset },
            Vendor::Anthropic => Framing { request: 4, message: 3, call: 34, result: 10, toolset: 490 },
            Vendor::Google => Framing { request: 0, message: 1, call: 6, result: 8, toolset: 0 },
            Vendor::Other => Framing { request: 4, message: 5, call: 12, result: 8, toolset: 80 },
        }
    }
}
