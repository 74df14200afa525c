//! `status`, `context.list`, `context.detail` and `context.map`. They change nothing.

use std::sync::Arc;

use crate::api::{
    ContextDetailResult, ContextListResult, ContextMapResult, LastCompaction, LastFailure, Result, ServerStatus,
    SessionParams, StatusParams, StatusResult,
};
use crate::compaction::Plan;
use crate::context::{Budget, Context, Meter};
use crate::engine::session::Session;
use crate::engine::{Engine, clock_ms};
use crate::report;
use crate::report::Breakdown;
use crate::report::Section;
use crate::report::map;
use crate::summarize::DIGEST;

const LARGEST_MESSAGES: usize = 10;

impl Engine {
    pub async fn status(self: &Arc<Self>, params: StatusParams) -> Result<StatusResult> {
        let Some(session_id) = &params.session_id else {
            return Ok(self.server_status(self.count_sessions().await?));
        };
        let access = self.for_reading(session_id, params.now_ms).await;
        self.probe_session_model(&access).await?;
        let status = self.read(&access, |session| session_status(session)).await?;
        Ok(StatusResult { text: report::status(&status), ..status })
    }

    /// Touches no file.
    pub fn server_status(&self, sessions: u64) -> StatusResult {
        let (version, store) = (env!("CARGO_PKG_VERSION"), self.store.path().display().to_string());
        let status = StatusResult { server: Some(ServerStatus { version, store, sessions }), ..Default::default() };
        StatusResult { text: report::status(&status), ..status }
    }

    pub async fn context_list(self: &Arc<Self>, params: SessionParams) -> Result<ContextListResult> {
        self.report(&params, |_, _, budget, breakdown| {
            let list = ContextListResult {
                tokens: breakdown.tokens,
                budget: budget.map(Into::into),
                sections: breakdown.sections(),
                files: breakdown.files(),
                text: String::new(),
            };
            ContextListResult { text: report::list(&list), ..list }
        })
        .await
    }

    pub async fn context_detail(self: &Arc<Self>, params: SessionParams) -> Result<ContextDetailResult> {
        self.report(&params, |context, meter, budget, breakdown| {
            let (dominant, advice) = breakdown.dominant(budget.as_ref());
            let plan = Plan::for_digest(context, meter, budget.map_or(u64::MAX, |budget| budget.threshold), None);
            let detail = ContextDetailResult {
                tokens: breakdown.tokens,
                budget: budget.map(Into::into),
                sections: breakdown.sections(),
                files: breakdown.files(),
                tool_schemas: breakdown.within(Section::Tools),
                roles: breakdown.within(Section::History),
                tools: breakdown.tools(),
                largest: breakdown.largest(LARGEST_MESSAGES),
                compactable_tokens: meter.of(plan.removed(context)).min(breakdown.section(Section::History)),
                dominant,
                advice,
                text: String::new(),
            };
            ContextDetailResult { text: report::detail(&detail), ..detail }
        })
        .await
    }

    pub async fn context_map(self: &Arc<Self>, params: SessionParams) -> Result<ContextMapResult> {
        self.report(&params, |_, _, budget, breakdown| {
            let budget = budget.map(Into::into);
            ContextMapResult { svg: map::svg(&breakdown, budget), text: report::headline(breakdown.tokens, budget) }
        })
        .await
    }

    /// Describes the view as it stands. The budget is absent while the window is unknown.
    async fn report<T>(
        self: &Arc<Self>,
        params: &SessionParams,
        describe: impl FnOnce(&Context, &Meter, Option<Budget>, Breakdown) -> T,
    ) -> Result<T> {
        let access = self.for_reading(&params.session_id, params.now_ms).await;
        self.probe_session_model(&access).await?;
        self.read(&access, |session| {
            let (meter, budget) = session.measures();
            Ok(describe(session.context, &meter, budget.ok(), Breakdown::new(session.context, &meter)))
        })
        .await
    }
}

fn session_status(session: &Session) -> Result<StatusResult> {
    let (context, (meter, budget)) = (&session.context, session.measures());
    let (tokens, budget) = (meter.tokens(context), budget.ok());
    let summarizer = match session.summarizer(None) {
        Ok(summarizer) => summarizer.map_or_else(|| DIGEST.to_owned(), |summarizer| summarizer.name),
        Err(failure) => format!("{} (unusable: {})", failure.summarizer, failure.message),
    };
    let summary = context.summary.as_ref().filter(|summary| !summary.compaction.is_handoff());
    let last_compaction = summary.map(|summary| LastCompaction::new(&summary.compaction, summary.time_ms));
    let last_failure = context.since_compaction.failures.last().cloned();
    Ok(StatusResult {
        session_id: Some(session.name.to_owned()),
        format: Some(context.fixed.setup.format),
        model: Some(context.fixed.setup.model.clone()),
        budget: budget.map(Into::into),
        window_source: budget.map(|budget| budget.source),
        tokens: Some(tokens),
        unseen_tokens: Some(meter.unseen.min(tokens.total)).filter(|&unseen| unseen > 0),
        percent: budget.map(|budget| tokens.total * 100 / budget.window.max(1)),
        messages: Some(context.head.last_seq),
        live_messages: Some(context.messages.len() as u64),
        pending: Some(context.pending()),
        compactions: Some(context.compaction().map_or(0, |compaction| compaction.number)),
        compacting: Some(session.store.is_claimed(session.key, clock_ms())?),
        summarizer: Some(summarizer),
        last_compaction,
        last_failure: last_failure.map(|(time_ms, failure)| LastFailure {
            time_ms,
            summarizer: failure.summarizer,
            cause: failure.cause.into(),
            message: failure.message,
        }),
        server: None,
        text: String::new(),
    })
}
