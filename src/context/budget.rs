//! How large a prompt may be.

use crate::api::{self, Error, ErrorKind, Result, WindowSource};
use crate::config::Config;
use crate::models::{Limits, ModelName};

use super::Fixed;

const LARGEST_RESERVE: u64 = 20_000;
/// The least room that counts as room for an answer, where the host has not said how much it asks for.
const LEAST_OUTPUT: u64 = 4096;

/// A model's limits, and who set the one that binds.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub limits: Limits,
    pub source: WindowSource,
}

impl Window {
    /// The window that the host states, else the config's, else the one `listed` in the catalogue. It is never more than
    /// a local server has `loaded`, or than was `learned` from an error.
    pub fn resolve(
        model: &ModelName,
        listed: Option<Limits>,
        config: &Config,
        host: Option<u64>,
        loaded: Option<u64>,
        learned: Option<u64>,
    ) -> Result<Window> {
        let entry = config.models.providers.get(&model.provider).and_then(|provider| provider.model(&model.id));
        let configured = entry.and_then(|entry| entry.context_tokens.or(entry.context_window));
        let output = entry.and_then(|entry| entry.max_tokens).or(listed.and_then(|limits| limits.output));
        let of = |source| move |tokens| Window { limits: Limits { input: tokens, total: tokens, output }, source };
        let stated = (host.map(of(WindowSource::Host)))
            .or(configured.map(of(WindowSource::Config)))
            .or(listed.map(|limits| Window { limits, source: WindowSource::Catalogue }));
        let candidates = [stated, loaded.map(of(WindowSource::Server)), learned.map(of(WindowSource::Error))];
        candidates.into_iter().flatten().min_by_key(|window| window.limits.input).ok_or_else(|| {
            let advice = "Pass `contextWindow`, or list the model under `models.providers` in the config";
            Error::new(ErrorKind::UnknownWindow, format!("The context window of {model} is not known. {advice}."))
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub window: u64,
    pub source: WindowSource,
    pub reserve: u64,
    pub threshold: u64,
    /// The largest prompt that still leaves room for the output.
    pub ceiling: u64,
    /// The prompt size at which the provider is asked to compact, if it is.
    pub server_threshold: Option<u64>,
    flush_margin: u64,
}

impl Budget {
    pub fn new(Window { limits, source }: Window, fixed: &Fixed) -> Budget {
        let (window, settings) = (limits.input, &fixed.settings.compaction);
        let usual_reserve = Budget::usual_reserve(window);
        let output = fixed.setup.max_output_tokens.unwrap_or(LEAST_OUTPUT.min(usual_reserve / 2));
        let output_in_window = output.saturating_sub(limits.total.saturating_sub(window));
        let reserve = usual_reserve.max(output_in_window);
        let usual = window.saturating_sub(reserve);
        let wanted = settings.threshold.map(|limit| if limit <= 1.0 { limit * window as f64 } else { limit } as u64);
        // Our compaction is only the safety net behind the provider's, so the provider's has to start first.
        let server_threshold = fixed.server_compacts().then(|| {
            let least_accepted = fixed.dialect().rules().least_server_threshold.unwrap_or(0);
            let wanted = settings.server.threshold.unwrap_or(window * 7 / 10);
            wanted.min(usual.saturating_sub(usual_reserve / 8)).max(least_accepted)
        });
        let after_server = server_threshold.map_or(0, |tokens| tokens + reserve / 2);
        Budget {
            window,
            source,
            reserve,
            threshold: wanted.map_or(usual, |wanted| wanted.max(after_server).min(usual)),
            ceiling: window.saturating_sub(output_in_window),
            server_threshold,
            flush_margin: settings.memory_flush.soft_threshold_tokens,
        }
    }

    pub fn usual_reserve(window: u64) -> u64 {
        LARGEST_RESERVE.min(window / 4)
    }

    pub fn with_threshold(self, threshold: u64) -> Budget {
        Budget { threshold: threshold.min(self.ceiling), ..self }
    }

    pub fn flush_threshold(&self) -> u64 {
        self.threshold - self.flush_margin.min(self.threshold / 2)
    }
}

impl From<Budget> for api::Budget {
    fn from(budget: Budget) -> api::Budget {
        let Budget { window, reserve, threshold, .. } = budget;
        api::Budget { window, reserve, threshold, flush_threshold: budget.flush_threshold() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::log::Setup;
    use crate::test_support::*;

    #[test]
    fn the_threshold_leaves_room_for_the_output() {
        // Model, stated window, output allowance and `compaction.threshold`; then reserve, threshold and ceiling.
        for (model, window, output, wanted, expected) in [
            (GPT, Some(32_768), None, None, (8192, 24_576, 28_672)),
            (GPT, None, None, None, (20_000, 108_000, 123_904)),
            (GPT, Some(4000), None, None, (1000, 3000, 3500)),
            (GPT, Some(32_768), Some(16_000), None, (16_000, 16_768, 16_768)),
            (GPT, Some(100_000), None, Some(0.5), (20_000, 50_000, 95_904)),
            (GPT, Some(100_000), None, Some(99_000.0), (20_000, 80_000, 95_904)),
            // This model's input has a cap of its own, beside which 128,000 tokens of output fit.
            ("openai/gpt-5", None, Some(100_000), None, (20_000, 252_000, 272_000)),
        ] {
            let settings = Some(json!({"compaction": {"threshold": wanted}}));
            let setup = Setup { context_window: window, max_output_tokens: output, settings, ..setup(model, 0) };
            let (_, budget) = measures(&context(setup, []));
            assert_eq!((budget.reserve, budget.threshold, budget.ceiling), expected, "{model} {window:?} {output:?}");
        }
    }
}
