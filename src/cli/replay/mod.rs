//! `replay`: runs a transcript through the engine in a scratch store, beside the same run without compactd.

mod bill;
mod chart;
mod report;
mod track;

use std::path::Path;

use clap::Args;

use super::app::{App, until_interrupted};
use super::screen::{self, Outcome, Stop};
use super::transfer::{TranscriptArgs, show_progress};
use crate::api::{AssembleResult, EventType, WindowSource};
use crate::config::{Config, Durability, PruningMode, Settings};
use crate::context::Window;
use crate::log::Setup;
use crate::models::{self, ModelName};
use crate::transcript::report::note_skipped;
use crate::transcript::{Input, Overrides, Step, Transcript};
use bill::Tariff;
use report::{Compacted, Report, Request};
use track::Track;

/// Show what compactd would have done on a transcript. Nothing is stored, and no model is called unless you name one
#[derive(Args)]
#[command(after_help = "\
Examples:
  compactd replay --agent codex
  compactd replay run.jsonl --window 32000
  compactd replay run.jsonl --window 32000 --summary --summarizer ollama/qwen3")]
pub struct Replay {
    #[command(flatten)]
    transcript: TranscriptArgs,
    /// Also print the last summary, as the model would have read it
    #[arg(long)]
    summary: bool,
    /// Have this model, as provider/id, write the summaries. Its provider bills you for them
    #[arg(long, value_name = "NAME")]
    summarizer: Option<String>,
}

impl Replay {
    pub async fn run(self, config: Config, json: bool) -> Outcome {
        let TranscriptArgs { window, model, format, .. } = &self.transcript;
        let overrides = Overrides { format: *format, model: model.clone(), context_window: *window };
        let (file, path) = self.transcript.open()?;
        let transcript = Transcript::read(&Input::new(file)?, path.as_deref(), &overrides)?;
        let report = until_interrupted(async {
            let scratch = tempfile::tempdir()?;
            self.replay(transcript, config, scratch.path()).await
        });
        let report = report.await?.finished();
        if json {
            return screen::json(&report);
        }
        screen::report(&report.text)?;
        match report.summary.filter(|_| self.summary) {
            Some(summary) => screen::heading("\nThe last summary").and_then(|()| screen::line(&summary)),
            None => Ok(()),
        }
    }

    async fn replay(&self, mut transcript: Transcript, config: Config, scratch: &Path) -> Outcome<Report> {
        let (setup, window) = self.setup(&transcript, &config)?;
        let tariff = Tariff::new(&ModelName::parse(&setup.model)?, config.agents.defaults.cache);
        let mut report = Report::new(&transcript, &setup, window, tariff);
        let app = |name, config| App::new(scratch.join(name), config, false);
        let (ours, plain) = (app("with.db", self.config(&config)?), app("without.db", unmanaged(&config)));
        let outcome = async {
            let unlimited = Setup { context_window: Some(u32::MAX.into()), ..setup.clone() };
            let (with, without) = (Track::open(&ours, setup).await?, Track::open(&plain, unlimited).await?);
            play(&mut transcript, with, without, &mut report).await
        };
        let outcome = outcome.await;
        tokio::join!(ours.engine.stop(), plain.engine.stop());
        outcome.map(|()| report)
    }

    /// The session to replay in, and its window.
    fn setup(&self, transcript: &Transcript, config: &Config) -> Outcome<(Setup, u64)> {
        let (recorded, given) = (&transcript.setup, self.transcript.window);
        let model = self.transcript.model.clone().unwrap_or_else(|| recorded.model.clone());
        let stated = given.or(recorded.context_window);
        let name = ModelName::parse(&model)?;
        let Window { limits, source } = Window::resolve(&name, models::limits(&name), config, stated, None, None)
            .map_err(|_| format!("The window of {model} is not known. Pass --window."))?;
        let setup = Setup {
            model,
            context_window: (source != WindowSource::Catalogue).then_some(limits.input),
            // The recorded output limit was chosen for the recorded window, and might not fit the one that was given.
            max_output_tokens: recorded.max_output_tokens.filter(|_| given.is_none()),
            ..recorded.clone()
        };
        Ok((setup, limits.input))
    }

    /// The user's config, changed so that no model can be called except the one that `--summarizer` names.
    fn config(&self, users: &Config) -> Outcome<Config> {
        let asked = self.summarizer.as_deref().filter(|&name| name != "digest");
        let summarizer = asked.map(ModelName::parse).transpose()?;
        let mut config = users.clone();
        config.store.durability = Durability::Process;
        config.models.providers.retain(|name, _| summarizer.as_ref().is_some_and(|model| model.provider == *name));
        let compaction = &mut config.agents.defaults.compaction;
        compaction.model = summarizer.map(|model| model.to_string());
        compaction.memory_flush.model = None;
        // A summary written ahead would be paid for even if the transcript ended first.
        compaction.ahead = Some(false);
        Ok(config)
    }
}

/// The config of the run without compactd, under which the engine counts prompts and changes nothing.
fn unmanaged(users: &Config) -> Config {
    let Settings { bootstrap_max_chars, bootstrap_total_max_chars, .. } = users.agents.defaults;
    let mut config = Config::default();
    config.store.durability = Durability::Process;
    config.agents.defaults = Settings { bootstrap_max_chars, bootstrap_total_max_chars, ..Settings::default() };
    config.agents.defaults.context_pruning.mode = Some(PruningMode::Off);
    config
}

/// Feeds the transcript to both runs, and asks each for a prompt before every reply.
/// Recorded usage is left out, since it was for other prompts.
async fn play(
    transcript: &mut Transcript,
    mut with: Track<'_>,
    mut without: Track<'_>,
    report: &mut Report,
) -> Outcome {
    let bar = screen::progress();
    let (mut now_ms, mut awaits_reply) = (transcript.started_ms.unwrap_or(0), false);
    while let Some(step) = transcript.next().transpose()? {
        match step {
            Step::Turn(turn) => {
                now_ms = turn.time_ms.unwrap_or(now_ms);
                // Some formats spread one reply over several messages, and only its usage marks a new one.
                if turn.is_reply && (awaits_reply || (turn.usage.is_some() && !report.requests.is_empty())) {
                    let stuck = |error| Stop::failed(format!("At the reply on line {}: {error}", turn.line));
                    let (sent, prompt) = with.request(now_ms).await.map_err(stuck)?;
                    let request =
                        Request { line: turn.line, time_ms: now_ms, with: sent, without: without.count(now_ms).await? };
                    note_request(report, request, prompt);
                }
                awaits_reply = !turn.is_reply;
                report.messages += turn.messages.len() as u64;
                with.append(&turn.messages, now_ms).await?;
                without.append(&turn.messages, now_ms).await?;
            }
            Step::Compaction(recorded) => {
                without.follow(&recorded, now_ms).await?;
                // The user asked for a reset, so both runs follow it. The run with compactd does its own compacting.
                match recorded.is_reset {
                    true => with.follow(&recorded, now_ms).await?,
                    false => report.recorded_compactions += 1,
                }
            }
            Step::Decision(logged) => {
                with.repeat(&logged.decision, now_ms).await?;
                without.repeat(&logged.decision, now_ms).await?;
            }
            Step::Skipped(skipped) => note_skipped(&mut report.skipped, skipped),
            Step::Bookmark(_) => {}
        }
        show_progress(&bar, transcript.progress());
        // Yielding gives Ctrl-C a chance to cancel the replay.
        tokio::task::yield_now().await;
    }
    match report.requests.is_empty() {
        true => Err(Stop::failed("The transcript has no reply of a model, so there is no request to replay.")),
        false => Ok(()),
    }
}

fn note_request(report: &mut Report, request: Request, prompt: AssembleResult) {
    report.requests.push(request);
    report.warnings.extend(prompt.warnings);
    for event in prompt.events {
        report.prunes += u64::from(event.kind == EventType::Prune);
        if let (EventType::Compaction, Some(tokens_before), Some(tokens_after)) =
            (event.kind, event.tokens_before, event.tokens_after)
        {
            let (request, summarizer_usage) = (report.requests.len(), event.summarizer_usage);
            report.compactions.push(Compacted { request, tokens_before, tokens_after, summarizer_usage });
            report.summary = event.summary;
        }
    }
}
