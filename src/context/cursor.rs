//! A cursor names a prompt by its content, so it means the same to every process and survives a restart.

use std::fmt;

use crate::log::DecisionNo;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The last decision that the host with this cursor has been told of.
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
    /// The index of the opening message that has a cache marker.
    pub opening_marker: Option<usize>,
    /// The index of the first message that is sent in a form that will not last: with a cache marker that moves on, or
    /// joined to an ephemeral message.
    pub first_passing: Option<usize>,
}

impl Cursor {
    /// Stands for a cursor that cannot be read. No prompt continues it.
    pub const UNKNOWN: Cursor = Cursor {
        decision: 0,
        length: usize::MAX,
        chain: 0,
        fixed: 0,
        options: 0,
        ephemeral: 0,
        opening_marker: None,
        first_passing: None,
    };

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
            opening_marker: next().and_then(index_of),
            first_passing: next().and_then(index_of),
        })
    }

    /// How many messages of this prompt are the very same in a `later` one that starts with it, markers included.
    pub fn shared_with(&self, later: &Cursor) -> usize {
        let opening_differs = (self.opening_marker, self.options) != (later.opening_marker, later.options);
        let opening = [self.opening_marker, later.opening_marker].into_iter().filter(|_| opening_differs);
        opening.chain([self.first_passing, later.first_passing]).flatten().fold(self.length, usize::min)
    }
}

/// An index is written as one more than it is, so that 0 can mean none.
fn index_of(written: u64) -> Option<usize> {
    usize::try_from(written).ok()?.checked_sub(1)
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Cursor { decision, length, chain, fixed, options, ephemeral, opening_marker, first_passing } = self;
        write!(formatter, "{decision:x}.{length:x}.{chain:x}.{fixed:x}.{options:x}.{ephemeral:x}")?;
        match [opening_marker, first_passing].map(|index| index.map_or(0, |index| index + 1)) {
            [0, 0] => Ok(()),
            [opening, moving] => write!(formatter, ".{opening:x}.{moving:x}"),
        }
    }
}
