//! The pause after a summariser has failed, so that the same failure is not paid for at every turn.

use crate::log::Failure;

const FIRST_PAUSE_MS: u64 = 30_000;
const LONGEST_PAUSE_MS: u64 = 15 * 60_000;

/// The last of `failures`, while the pause after it lasts. The pause doubles with each failure. Each comes with its time.
pub fn pausing_failure<'a>(failures: impl Iterator<Item = &'a (u64, Failure)>, now_ms: u64) -> Option<&'a Failure> {
    let (earlier_failures, (time_ms, failure)) = failures.enumerate().last()?;
    let pause_ms = (FIRST_PAUSE_MS << earlier_failures.min(16)).min(LONGEST_PAUSE_MS);
    // A clock that was set far back must not make the pause last for days.
    (now_ms.abs_diff(*time_ms) < pause_ms).then_some(failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::FailureCause;

    #[test]
    fn the_pause_doubles_up_to_a_quarter_of_an_hour() {
        let failure = Failure {
            summarizer: "client".into(),
            cause: FailureCause::Audit,
            message: String::new(),
            background: false,
        };
        for (failures, seconds_later, pauses) in [
            (0, 0, false),
            (1, 29, true),
            (1, 30, false),
            (2, 59, true),
            (2, 60, false),
            (99, 899, true),
            (99, 900, false),
        ] {
            let failures = vec![(5000, failure.clone()); failures];
            let found = pausing_failure(failures.iter(), 5000 + seconds_later * 1000);
            assert_eq!(found.is_some(), pauses, "{} failures, {seconds_later} s", failures.len());
        }
    }
}
