//! A cursor names a prompt by its content, so it means the same to every process and survives a restart.

use std::fmt;

use crate::log::DecisionNo;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The last decision that the holder has been told of.
    pub decision: DecisionNo,
    /// How many messages the prompt has, without ephemeral ones.
    pub length: usize,
    /// A hash of those messages.
    pub chain: u64,
    /// A hash of the system prompt and tools.
    pub fixed: u32,
    /// A hash of the request's other fields and headers.
    pub options: u32,
    /// The tokens of the ephemeral messages that followed.
    pub ephemeral: u64,
}

impl Cursor {
    /// Stands for a cursor that cannot be read. No prompt continues it.
    pub const UNKNOWN: Cursor =
        Cursor { decision: 0, length: usize::MAX, chain: 0, fixed: 0, options: 0, ephemeral: 0 };

    pub fn parse(text: &str) -> Option<Cursor> {
        let mut fields = text.split('.').map(|field| u64::from_str_radix(field, 16).ok());
        let mut next = || fields.next().flatten();
        Some(Cursor {
            decision: next()?,
            length: next()?.try_into().ok()?,
            chain: next()?,
            fixed: next()?.try_into().ok()?,
            options: next()?.try_into().ok()?,
            ephemeral: next().filter(|&tokens| tokens <= u32::MAX.into())?,
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Cursor { decision, length, chain, fixed, options, ephemeral } = self;
        write!(formatter, "{decision:x}.{length:x}.{chain:x}.{fixed:x}.{options:x}.{ephemeral:x}")
    }
}
