//! The size of a tool's definition, in the form in which its vendor shows it to the model.

use serde_json::{Value, json};

use super::{Size, count};
use crate::message::Tool;
use crate::models::Vendor;

/// The tags around a definition that is shown as JSON.
const WRAPPER_TOKENS: u64 = 12;

pub fn tool_size(tool: &Tool, vendor: Vendor) -> Size {
    let as_json = || {
        count(&json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters}).to_string())
    };
    match vendor {
        // Bills show two tokens fewer for each tool than this rendering has.
        Vendor::OpenAi => Size::of_text(count(&as_typescript(tool)).saturating_sub(2)),
        Vendor::Google => Size::of_text(as_json()),
        Vendor::Anthropic | Vendor::Other => Size::of_text(as_json()) + Size::of_framing(WRAPPER_TOKENS),
    }
}

/// OpenAI's models read tools as TypeScript types, which take far fewer tokens than their JSON Schema.
fn as_typescript(tool: &Tool) -> String {
    let has_parameters = tool.parameters["properties"].as_object().is_some_and(|properties| !properties.is_empty());
    let parameters = if has_parameters { format!("_: {}", type_of(&tool.parameters)) } else { String::new() };
    format!("{}type {} = ({parameters}) => any;\n\n", comment(&tool.description), tool.name)
}

fn comment(description: &str) -> String {
    description.lines().map(|line| format!("// {line}\n")).collect()
}

fn type_of(schema: &Value) -> String {
    let union = |options: Vec<String>| options.join(" | ");
    if let Some(values) = schema["enum"].as_array() {
        return union(values.iter().map(Value::to_string).collect());
    }
    if let Some(options) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return union(options.iter().map(type_of).collect());
    }
    if let Some(properties) = schema["properties"].as_object() {
        let required = schema["required"].as_array().map(Vec::as_slice).unwrap_or_default();
        let field = |(name, property): (&String, &Value)| {
            let optional = if required.iter().any(|entry| entry == name) { "" } else { "?" };
            let description = comment(property["description"].as_str().unwrap_or_default());
            format!("{description}{name}{optional}: {},\n", type_of(property))
        };
        // The model sees an entry of `$defs` wherever it is used. Counting each entry once is near enough.
        let definitions =
            schema["$defs"].as_object().into_iter().flat_map(|definitions| definitions.values().map(type_of));
        return format!("{{\n{}}}", properties.iter().map(field).chain(definitions).collect::<String>());
    }
    match schema["type"].as_str() {
        Some("array") => format!("{}[]", type_of(&schema["items"])),
        Some("integer") => "number".to_owned(),
        other => other.unwrap_or("any").to_owned(),
    }
}
