//! `compactd mcp`: gives an agent the recall tools and the context report, over the Model Context Protocol.

mod caller;
mod tools;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use crate::api::{CallParams, Error, ErrorKind, ListParams, SessionEvent, SessionParams};
use crate::config::Config;
use crate::engine::{Engine, Host};
use crate::provider::ModelClient;
use crate::text::one_line;
use crate::{report, tokens};
use caller::Caller;

const INSTRUCTIONS: &str = "compactd stores this conversation whole. When something that was summarised or shortened \
    matters again, find it with history_search and read the original with history_get.";
/// A list of all sessions could fill the agent's window.
const MOST_SESSIONS_LISTED: usize = 50;

/// What a tool tells the model: its answer, or what went wrong.
type Answer = Result<String, String>;

/// Serves stdin and stdout until the input ends. `session` is the one to serve, whichever the host names.
pub async fn serve(store_path: PathBuf, config: Config, session: Option<String>) -> io::Result<()> {
    tokens::preload();
    let caller = Caller::new(session, config.store.mcp_reads_all_sessions);
    let engine = Engine::new(store_path.clone(), config, Arc::new(SilentHost));
    let server = Server { engine: engine.clone(), store_path, caller };
    let outcome = match server.serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        // The SDK's own text for this would quote the client's whole message.
        Err(ServerInitializeError::ExpectedInitializeRequest(_)) => {
            Err(io::Error::other("The MCP client did not start with `initialize`."))
        }
        Err(error) => Err(io::Error::other(error)),
    };
    engine.stop().await;
    outcome
}

struct Server {
    engine: Arc<Engine>,
    store_path: PathBuf,
    caller: Caller,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("compactd", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::definitions(self.caller.may_reach_others)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !tools::definitions(self.caller.may_reach_others).iter().any(|tool| tool.name == call.name) {
            return Err(ErrorData::invalid_params(format!("There is no tool {:?}.", one_line(&call.name, 100)), None));
        }
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let answer = match &*call.name {
            tools::SESSION_LIST => self.list_sessions().await,
            tool => match self.caller.session(&request.meta, &arguments) {
                Ok(session_id) => self.answer(tool, session_id, arguments).await,
                Err(problem) => Err(problem),
            },
        };
        // A failure goes into the tool's result, where the model can read it.
        let result = match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(problem) => CallToolResult::error(vec![ContentBlock::text(problem)]),
        };
        Ok(result.into())
    }
}

impl Server {
    async fn answer(&self, tool: &str, session_id: String, arguments: Value) -> Answer {
        let not_stored = format!(
            "compactd has not stored the session {:?} yet. The user can store it with `compactd import --agent NAME`.",
            one_line(&session_id, 200)
        );
        // The engine creates a store at first use, which a server that only reads must not do.
        if !self.store_path.exists() {
            return Err(not_stored);
        }
        let describe = |error: Error| if error.kind == ErrorKind::SessionNotFound { not_stored } else { error.message };
        if tool == tools::CONTEXT_REPORT {
            let detail = self.engine.context_detail(SessionParams { session_id, now_ms: None }).await;
            return detail.map(|detail| detail.text).map_err(describe);
        }
        let params = CallParams { session_id, name: tool.to_owned(), arguments, now_ms: None };
        let recalled = self.engine.recall(params).await.map_err(describe)?;
        if recalled.is_error { Err(recalled.text) } else { Ok(recalled.text) }
    }

    async fn list_sessions(&self) -> Answer {
        let params = ListParams { limit: Some(MOST_SESSIONS_LISTED as u64), ..ListParams::default() };
        let (sessions, stored) = match self.store_path.exists() {
            true => {
                let list = self.engine.list(params).await.map_err(|error| error.message)?;
                (list.sessions, self.engine.count_sessions().await.map_err(|error| error.message)?)
            }
            false => (Vec::new(), 0),
        };
        let mut text = format!("The {} most recently used of {stored} stored sessions:", sessions.len());
        for session in &sessions {
            let (id, time) = (&session.session_id, report::time(session.updated_ms));
            text += &format!("\n{id:?}: {} messages, the last at {time}", session.messages);
        }
        Ok(text)
    }
}

/// These tools only read, so the engine needs no summariser and has no events to report.
struct SilentHost;

impl Host for SilentHost {
    fn summarizer(&self, _session_id: &str, _model: Option<&str>) -> Option<Box<dyn ModelClient>> {
        None
    }

    fn notify(&self, _event: SessionEvent) {}
}
