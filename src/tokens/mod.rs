//! How many tokens a provider will bill: counted with o200k, then scaled to the model.

mod calibration;
mod media;
mod size;
mod tokenizer;
mod tools;
mod usage;
mod vocabulary;

pub use calibration::Calibration;
pub use media::media_tokens;
pub use size::{Framing, Scale, Size};
pub use tokenizer::{count, head_within, preload, tail_within};
pub use tools::tool_size;
pub use usage::Usage;
