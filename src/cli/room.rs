//! The commands that make room: `compact`, `prune` and `reset`.

use clap::Args;

use super::app::{App, SessionArg, until_interrupted};
use super::screen::{self, Outcome, count};
use crate::api::SummarySource;
use crate::api::{CompactParams, CompactResult, PruneParams, ResetParams};
use crate::report::change;
use crate::text::thousands;

/// Replace old history with a summary now. The messages stay in the store
#[derive(Args)]
#[command(after_help = "\
Examples:
  compactd compact run --dry-run
  compactd compact run \"Keep the details of the migration\"
  compactd compact run --summarizer digest --keep 4000")]
pub struct Compact {
    #[command(flatten)]
    session: SessionArg,
    /// What a model's summary should focus on
    instructions: Vec<String>,
    /// `digest`, which needs no model, or a model as provider/id
    #[arg(long, value_name = "NAME")]
    summarizer: Option<String>,
    /// How much recent history to keep
    #[arg(long, value_name = "TOKENS")]
    keep: Option<u64>,
    /// Show the cut and the digest, but call no model and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Compact {
    pub async fn run(self, app: &App) -> Outcome {
        let params = CompactParams {
            session_id: self.session.id(app).await?,
            instructions: Some(self.instructions.join(" ")),
            summarizer: self.summarizer,
            keep_recent_tokens: self.keep,
            dry_run: Some(self.dry_run),
            now_ms: None,
        };
        let receipt = until_interrupted(async { Ok(app.engine.compact(params).await?) }).await?;
        if receipt.compacted && receipt.summary_source != Some(SummarySource::Model) && !self.instructions.is_empty() {
            screen::note("No model wrote this summary, so the instructions were not used.");
        }
        if app.json { screen::json(&receipt) } else { screen::line(&describe(&receipt)) }
    }
}

fn describe(receipt: &CompactResult) -> String {
    let (Some(summary), Some(first_kept)) = (&receipt.summary, receipt.first_kept_seq) else {
        return format!("Nothing was compacted: {}.", receipt.reason.as_deref().unwrap_or("it would gain nothing"));
    };
    let sizes = change(receipt.tokens_before, receipt.tokens_after);
    if !receipt.compacted {
        return format!("{summary}\n\nWould compact the messages before #{first_kept}: {sizes}. Nothing was changed.");
    }
    let cost = receipt.summarizer_usage.map(|usage| {
        let (read, written) = (thousands(usage.input_tokens), thousands(usage.output_tokens));
        format!("\nThe summariser read {read} tokens and wrote {written}.")
    });
    format!("🧹 Compacted the messages before #{first_kept}: {sizes}.{}", cost.unwrap_or_default())
}

/// Trim or clear old tool results now. The originals stay in the store
#[derive(Args)]
#[command(after_help = "Example:\n  compactd prune run --dry-run")]
pub struct Prune {
    #[command(flatten)]
    session: SessionArg,
    /// Give the figures, but change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub async fn run(self, app: &App) -> Outcome {
        let params = PruneParams { session_id: self.session.id(app).await?, dry_run: Some(self.dry_run), now_ms: None };
        let receipt = app.engine.prune(params).await?;
        let (trimmed, cleared) = (count(receipt.trimmed, "result"), thousands(receipt.cleared));
        let sizes = change(receipt.tokens_before, receipt.tokens_after);
        let text = match self.dry_run {
            _ if receipt.trimmed + receipt.cleared == 0 => {
                "No tool result is old and large enough to prune.".to_owned()
            }
            true => format!("Would trim {trimmed} and clear {cleared}: {sizes}. Nothing was changed."),
            false => format!("Trimmed {trimmed} and cleared {cleared}: {sizes}."),
        };
        app.answer(&receipt, &text)
    }
}

/// Start a new session with the same settings, and print its handoff note. The old one stays whole
#[derive(Args)]
#[command(after_help = "Example:\n  compactd reset run > handoff.md")]
pub struct Reset {
    #[command(flatten)]
    session: SessionArg,
    /// Start it empty
    #[arg(long)]
    no_handoff: bool,
}

impl Reset {
    pub async fn run(self, app: &App) -> Outcome {
        let params =
            ResetParams { session_id: self.session.id(app).await?, handoff: Some(!self.no_handoff), now_ms: None };
        let result = app.engine.reset(params).await?;
        if app.json {
            return screen::json(&result);
        }
        let printed = result.handoff.as_deref().map_or(Ok(()), screen::line);
        screen::note(&format!("The new session is {}.", result.session_id));
        printed
    }
}
