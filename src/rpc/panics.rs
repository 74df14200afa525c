//! Logs a panic without its message, because the message may quote a conversation. For example, slicing a string in
//! the middle of a character panics with that string in the message.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};

pub fn report_without_text() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string);
        let backtrace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let backtrace = backtrace.map(tracing::field::display);
        tracing::error!(place, backtrace, "compactd hit a bug of its own: {}", safe_message(panic.payload()));
    }));
}

/// Returns the panic's message only if it is a string literal, since a literal cannot contain a user's text.
fn safe_message(payload: &(dyn Any + Send)) -> &'static str {
    payload.downcast_ref().copied().unwrap_or("its message is withheld, since it may quote a conversation")
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::safe_message;

    #[test]
    fn a_message_that_may_quote_text_is_withheld() {
        let text = String::from("é is a secret");
        let payload = catch_unwind(|| text[1..].len()).unwrap_err();
        assert!(payload.downcast_ref::<String>().is_some());
        assert!(safe_message(&*payload).contains("withheld"));
        assert_eq!(safe_message(&*catch_unwind(|| panic!("a literal")).unwrap_err()), "a literal");
    }
}
