//! The definitions of the tools with which a model fetches back what left its prompt.

use serde_json::json;

use crate::message::Tool;

pub const GET: &str = "history_get";
pub const SEARCH: &str = "history_search";

pub fn definitions() -> Vec<Tool> {
    let get = Tool {
        name: GET.to_owned(),
        description: "Fetch the original of an earlier message that was summarised or shortened, by its handle."
            .to_owned(),
        parameters: json!({
            "type": "object",
            "properties": {
                "handle": {"type": "string", "description": "As it appears in the conversation, such as #12 or prev#12."},
                "offset": {"type": "integer", "description": "The character to start at, to read on in a long message."},
            },
            "required": ["handle"],
        }),
        is_deferred: false,
    };
    let search = Tool {
        name: SEARCH.to_owned(),
        description:
            "Search this whole conversation, including what is no longer shown. Returns excerpts with handles."
                .to_owned(),
        parameters: json!({
            "type": "object",
            "properties": {"query": {"type": "string", "description": "Plain words, or an exact name, path or id."}},
            "required": ["query"],
        }),
        is_deferred: false,
    };
    vec![get, search]
}
