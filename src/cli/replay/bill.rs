//! What a run's prompts would cost at list prices, with the provider's cache.

use serde::Serialize;

use crate::config::Cache;
use crate::models::{self, ModelName, Prices, Vendor};

/// Most providers cache no shorter start than this.
const LEAST_CACHED_TOKENS: u64 = 1024;

/// One prompt.
#[derive(Clone, Copy, Serialize)]
pub struct Sent {
    pub tokens: u64,
    /// How much of its start the prompt before it had too.
    pub unchanged: u64,
}

#[derive(Clone, Copy)]
pub struct Tariff {
    prices: Option<Prices>,
    /// How long a prompt stays cached, if it is cached at all.
    cache_minutes: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    pub peak: u64,
    pub tokens: u64,
    /// The part of `tokens` that was read from the cache.
    pub cached: u64,
    /// Unknown where the catalogue has no prices.
    pub dollars: Option<f64>,
}

impl Tariff {
    /// Claude caches only when it is asked to, so the `cache` setting applies to it.
    pub fn new(model: &ModelName, cache: Option<Cache>) -> Tariff {
        let (listed, traits) = (models::prices(model), models::traits(model));
        let (prices, cache_minutes) = match (listed.filter(|_| traits.vendor == Vendor::Anthropic), cache) {
            (Some(prices), Some(Cache::Off)) => (Some(Prices { cache_write: prices.input, ..prices }), None),
            // The catalogue has the price of the five-minute cache. Anthropic's hour costs twice the input.
            (Some(prices), Some(Cache::OneHour)) => {
                (Some(Prices { cache_write: 2.0 * prices.input, ..prices }), Some(60))
            }
            _ => (listed, Some(traits.cache_minutes())),
        };
        Tariff { prices, cache_minutes }
    }

    /// `prompts` are in order, each with its time.
    pub fn bill(&self, prompts: impl Iterator<Item = (u64, Sent)>) -> Bill {
        let mut bill = Bill::default();
        let mut cached_until = None;
        let mut too_short_to_cache = 0;
        for (time_ms, sent) in prompts {
            bill.peak = bill.peak.max(sent.tokens);
            bill.tokens += sent.tokens;
            if sent.tokens < LEAST_CACHED_TOKENS {
                too_short_to_cache += sent.tokens;
            } else if Some(time_ms) <= cached_until && sent.unchanged >= LEAST_CACHED_TOKENS {
                bill.cached += sent.unchanged;
            }
            cached_until = self.cache_minutes.map(|minutes| time_ms.saturating_add(minutes * 60_000));
        }
        let written = bill.tokens - bill.cached - too_short_to_cache;
        let dollars = |Prices { input, cache_read, cache_write }| {
            (too_short_to_cache as f64 * input + bill.cached as f64 * cache_read + written as f64 * cache_write) / 1e6
        };
        Bill { dollars: self.prices.map(dollars), ..bill }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unchanged_start_that_is_still_cached_is_cheap() {
        let sonnet = ModelName::parse("anthropic/claude-sonnet-4-5").unwrap();
        let prompts = [(0, 1, 0), (4, 2, 1), (10, 3, 2)].map(|(minute, tokens, unchanged)| {
            (minute * 60_000, Sent { tokens: tokens * 1_000_000, unchanged: unchanged * 1_000_000 })
        });
        for (cache, dollars) in
            [(None, 0.3 + 5.0 * 3.75), (Some(Cache::OneHour), 3.0 * 0.3 + 3.0 * 6.0), (Some(Cache::Off), 6.0 * 3.0)]
        {
            let bill = Tariff::new(&sonnet, cache).bill(prompts.into_iter());
            assert!((bill.dollars.unwrap() - dollars).abs() < 1e-9, "{cache:?}");
        }
    }
}
