//! The tools that the server offers.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

use crate::context::recall_tools;

pub const CONTEXT_REPORT: &str = "context_report";
pub const SESSION_LIST: &str = "session_list";
pub const SESSION_ARGUMENT: &str = "session";

/// A model is told of other sessions only if it may reach them.
pub fn definitions(may_reach_others: bool) -> Vec<Tool> {
    let no_parameters = || json!({"type": "object", "properties": {}});
    let about_a_session = |name: String, description: String, mut parameters: Value| {
        if may_reach_others {
            let description = format!("The id of another session, from {SESSION_LIST}. By default this conversation.");
            parameters["properties"][SESSION_ARGUMENT] = json!({"type": "string", "description": description});
        }
        read_only_tool(name, description, parameters)
    };
    let recall = recall_tools::definitions().into_iter();
    let mut tools: Vec<Tool> =
        recall.map(|tool| about_a_session(tool.name, tool.description, tool.parameters)).collect();
    let report = "Show what fills this conversation's context window: its sections, the largest messages, and advice.";
    tools.push(about_a_session(CONTEXT_REPORT.into(), report.into(), no_parameters()));
    if may_reach_others {
        let list = "List the stored conversations, the most recently used first.";
        tools.push(read_only_tool(SESSION_LIST.into(), list.into(), no_parameters()));
    }
    tools
}

/// Hosts run a tool that is marked as read-only without asking the user each time.
fn read_only_tool(name: String, description: String, parameters: Value) -> Tool {
    let annotations = ToolAnnotations::new().read_only(true).open_world(false);
    Tool::new(name, description, rmcp::model::object(parameters)).with_annotations(annotations)
}
