//! A seeded simulation: a random host drives the real binary, and the promises are checked after every step.
//!
//! A run is a row of episodes, each with its own seed and store. `SIMULATION_STEPS` sets the steps for each format, and
//! `SIMULATION_SEED` the first episode's seed. A failure prints the values that replay it. Every eighth seed writes
//! summaries in the background, and is the only kind whose replay depends on timing.

/// Fails the step with a message, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

mod fitting;
mod host;
mod promises;
mod provider;
mod record;
mod replicas;
mod sidecar;

use serde_json::Value;

use host::{Counts, Host};

const EPISODE_STEPS: u64 = 250;
const QUICK_STEPS: u64 = 150;
const TRACE_LINES: u64 = 40;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn simulate(format: &'static str, default_seed: u64) {
    let (steps, first_seed) = (setting("SIMULATION_STEPS", QUICK_STEPS), setting("SIMULATION_SEED", default_seed));
    let (mut counts, mut failures) = (Counts::new(), Vec::new());
    for (done, seed) in (0..steps).step_by(EPISODE_STEPS as usize).zip(first_seed..) {
        let mut host = Host::new(format, seed);
        if let Err((step, problem)) = episode(&mut host, EPISODE_STEPS.min(steps - done)) {
            let trace = &host.sidecar.trace;
            let trace =
                trace[trace.len().saturating_sub(setting("SIMULATION_TRACE", TRACE_LINES) as usize)..].join("\n");
            println!(
                "{format}, seed {seed}:\n{trace}\n\nThe last prompt:\n{}\n\n{problem}\n",
                listing(&host.prompt.messages.clone().into())
            );
            let problem = problem.lines().next().unwrap_or_default();
            failures.push(format!("{format}, SIMULATION_SEED={seed} SIMULATION_STEPS={step}: {problem}"));
        }
        host.counts.into_iter().for_each(|(what, times)| *counts.entry(what).or_default() += times);
    }
    println!("{format}: {counts:?}");
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// A failure comes with its step, from 1.
fn episode(host: &mut Host, steps: u64) -> Result<(), (u64, String)> {
    host.open().map_err(|problem| (1, problem))?;
    for step in 1..=steps {
        host.act().and_then(|()| host.assemble_and_check()).map_err(|problem| (step, problem))?;
        host.count("steps");
    }
    host.check_history(0).map_err(|problem| (steps, problem))
}

fn listing(messages: &Value) -> String {
    let lines =
        messages.as_array().unwrap().iter().enumerate().map(|(at, it)| format!("{at:3} {}", sidecar::brief(it)));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn openai_chat() {
    simulate("openai-chat", 1000);
}

#[test]
fn anthropic() {
    simulate("anthropic", 2000);
}

#[test]
fn openai_responses() {
    simulate("openai-responses", 3000);
}

#[test]
fn gemini() {
    simulate("gemini", 4000);
}

#[test]
fn pi() {
    simulate("pi", 5000);
}

#[test]
fn ai_sdk() {
    simulate("ai-sdk", 6000);
}

#[test]
fn ollama() {
    simulate("ollama", 7000);
}
