//! What a replay found, as JSON and as text.

use indexmap::IndexSet;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::bill::{Bill, Sent, Tariff};
use super::chart;
use crate::api::SummarizerUsage;
use crate::api::{SkippedLines, TranscriptKind};
use crate::cli::screen::count;
use crate::log::Setup;
use crate::report::{change, paragraphs, percent};
use crate::text::{one_line, thousands};
use crate::transcript::Transcript;
use crate::transcript::report::describe_skipped;

const COMPACTIONS_SHOWN: usize = 6;
const WARNINGS_SHOWN: usize = 3;

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    kind: TranscriptKind,
    model: String,
    window: u64,
    pub messages: u64,
    pub requests: Vec<Request>,
    pub compactions: Vec<Compacted>,
    pub prunes: u64,
    /// The agent's own compactions, which the run without compactd follows.
    pub recorded_compactions: u64,
    with: Bill,
    without: Bill,
    /// The first request, from 1, that is larger than the window without compactd.
    first_overflow: Option<usize>,
    /// The summary of the last compaction.
    pub summary: Option<String>,
    pub skipped: Vec<SkippedLines>,
    pub warnings: IndexSet<String>,
    pub text: String,
    #[serde(skip)]
    tariff: Tariff,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// The line of the file on which the request's reply starts.
    pub line: u64,
    pub time_ms: u64,
    pub with: Sent,
    pub without: Sent,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Compacted {
    /// The number, from 1, of the request that the compaction made room for.
    pub request: usize,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub summarizer_usage: Option<SummarizerUsage>,
}

impl Report {
    pub fn new(transcript: &Transcript, setup: &Setup, window: u64, tariff: Tariff) -> Report {
        Report {
            kind: transcript.kind,
            model: setup.model.clone(),
            window,
            messages: 0,
            requests: Vec::new(),
            compactions: Vec::new(),
            prunes: 0,
            recorded_compactions: 0,
            with: Bill::default(),
            without: Bill::default(),
            first_overflow: None,
            summary: None,
            skipped: Vec::new(),
            warnings: transcript.warnings.iter().cloned().collect(),
            text: String::new(),
            tariff,
        }
    }

    /// Adds up the requests, and writes the text.
    pub fn finished(mut self) -> Report {
        self.with = self.tariff.bill(self.requests.iter().map(|request| (request.time_ms, request.with)));
        self.without = self.tariff.bill(self.requests.iter().map(|request| (request.time_ms, request.without)));
        let overflows = |request: &Request| request.without.tokens > self.window;
        self.first_overflow = self.requests.iter().position(overflows).map(|index| index + 1);
        let sizes: Vec<_> = self.requests.iter().map(|request| (request.with.tokens, request.without.tokens)).collect();
        let marked: Vec<_> = self.compactions.iter().map(|compaction| compaction.request).collect();
        self.text = paragraphs([
            self.opening(),
            format!("Tokens in each prompt\n{}", chart::draw(&sizes, &marked, self.window)),
            self.changes(),
            self.bills(),
            self.notes(),
            format!("→ {}\n→ {}", self.fit(), self.cost()),
        ]);
        self
    }

    fn opening(&self) -> String {
        let (messages, requests) = (count(self.messages, "message"), count(self.requests.len() as u64, "request"));
        let (model, window) = (one_line(&self.model, 200), thousands(self.window));
        format!("Replayed {}: {messages}, {requests}\n{model}, in a window of {window} tokens", self.kind.describe())
    }

    fn changes(&self) -> String {
        let (compactions, prunes) = (count(self.compactions.len() as u64, "compaction"), count(self.prunes, "prune"));
        let mut lines = vec![format!("{compactions}, {prunes}")];
        lines.extend(self.compactions.iter().take(COMPACTIONS_SHOWN).map(|compaction| {
            let sizes = change(compaction.tokens_before, compaction.tokens_after);
            format!("  ▲ request {}: {sizes}", compaction.request)
        }));
        let more = self.compactions.len().saturating_sub(COMPACTIONS_SHOWN) as u64;
        lines.extend((more > 0).then(|| format!("  and {} more", thousands(more))));
        lines.join("\n")
    }

    fn bills(&self) -> String {
        let line = |name: &str, [peak, tokens, cached, cost]: [&str; 4]| {
            format!("{name:18}{peak:>16}{tokens:>15}{cached:>9}{cost:>11}")
        };
        let row = |name, bill: &Bill| {
            let cost = match bill.dollars {
                Some(dollars) => format!("${dollars:.*}", if dollars < 0.1 { 4 } else { 2 }),
                None => "unknown".to_owned(),
            };
            line(name, [&thousands(bill.peak), &thousands(bill.tokens), &percent(bill.cached, bill.tokens), &cost])
        };
        let head = line("Estimated input", ["largest prompt", "tokens sent", "cached", "cost"]);
        [head, row("  with compactd", &self.with), row("  without", &self.without)].join("\n")
    }

    fn notes(&self) -> String {
        let mut lines = Vec::new();
        if self.recorded_compactions > 0 {
            let own = count(self.recorded_compactions, "compaction");
            lines.push(format!("The run without compactd follows the agent's own {own}, as if they were free."));
        }
        if matches!(self.kind, TranscriptKind::Pi | TranscriptKind::ClaudeCode | TranscriptKind::Codex) {
            lines.push("The log lacks some fixed content, such as the tools, so real prompts are larger.".to_owned());
        }
        let usages = || self.compactions.iter().filter_map(|compaction| compaction.summarizer_usage);
        if usages().next().is_some() {
            let read = thousands(usages().map(|usage| usage.input_tokens).sum());
            let written = thousands(usages().map(|usage| usage.output_tokens).sum());
            lines.push(format!("Not in the cost: the summariser read {read} tokens and wrote {written}."));
        }
        lines.extend(self.skipped.iter().map(describe_skipped));
        lines.extend(self.warnings.iter().take(WARNINGS_SHOWN).map(|warning| one_line(warning, 400)));
        let more = self.warnings.len().saturating_sub(WARNINGS_SHOWN) as u64;
        lines.extend((more > 0).then(|| format!("--json has {}.", count(more, "further warning"))));
        lines.join("\n")
    }

    fn fit(&self) -> String {
        match self.first_overflow {
            Some(request) => format!(
                "Without compactd the run would not have fitted: it overflows at request {request} of {}.",
                self.requests.len()
            ),
            None => "The run fits this window without compactd too.".to_owned(),
        }
    }

    fn cost(&self) -> String {
        let (ratio, what) = match self.with.dollars.zip(self.without.dollars).filter(|&(_, without)| without > 0.0) {
            Some((with, without)) => (with / without, "costs"),
            None => (self.with.tokens as f64 / self.without.tokens.max(1) as f64, "is"),
        };
        let other = if self.first_overflow.is_some() { "in a window that holds it all" } else { "without" };
        match ((ratio - 1.0) * 100.0).round() as i64 {
            0 => format!("With compactd the input {what} the same as {other}."),
            gain @ ..0 => format!("With compactd the input {what} {}% less than {other}.", -gain),
            loss => format!("With compactd the input {what} {loss}% more than {other}."),
        }
    }
}
