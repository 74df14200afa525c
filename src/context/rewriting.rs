//! Describes a rewrite: a change to a prompt before its end.

use crate::log::RewriteCause;

#[derive(Debug, Clone, Copy)]
pub struct Rewriting {
    pub cause: RewriteCause,
    pub reasoning: SignedReasoning,
    /// It happens inside `context.assemble`, so the host's very next request has it.
    pub inside_assemble: bool,
}

/// What a rewrite does to the signed reasoning that is in the prompt.
#[derive(Debug, Clone, Copy)]
pub enum SignedReasoning {
    /// It goes if the model accepts it only after the very prompt that it was written for.
    DropIfBound,
    Drop,
    Keep,
    /// The provider has refused a signature, so all signed reasoning goes, even that which it usually demands.
    Refused,
}

impl Rewriting {
    pub fn of(cause: RewriteCause) -> Rewriting {
        Rewriting { cause, reasoning: SignedReasoning::DropIfBound, inside_assemble: false }
    }

    pub fn inside_assemble(cause: RewriteCause) -> Rewriting {
        Rewriting { inside_assemble: true, ..Rewriting::of(cause) }
    }

    pub fn with(self, reasoning: SignedReasoning) -> Rewriting {
        Rewriting { reasoning, ..self }
    }
}
