//! Follows an agent's to-do list through the calls that write it.

use serde_json::Value;

use super::ToolCall;
use crate::log::{Handle, Todo, TodoList, TodoStatus};
use crate::text::one_line;

const MOST_ITEMS: usize = 200;
const LONGEST_CHARACTERS: usize = 300;

/// Applies a call to the list, if it is one that writes it. Returns whether it was.
pub fn update(list: &mut Option<TodoList>, call: &ToolCall, handle: Handle) -> bool {
    let is_about = |subjects: &[&str]| call.name_words.iter().any(|word| subjects.contains(&word.as_str()));
    if !is_about(&["todo", "todos", "todowrite", "plan", "task", "tasks"]) {
        return false;
    }
    let earlier = || list.as_ref().map(|list| list.items.clone()).unwrap_or_default();
    let arguments = &call.arguments;
    let mut items = if let Some(listed) = whole_list(arguments) {
        merged(if arguments["merge"] == true { earlier() } else { Vec::new() }, listed)
    } else if call.tool == "TaskCreate" {
        // The program numbers each task, and says the number in its result.
        let stated = call.output().split_once('#').and_then(|(_, rest)| rest.split(' ').next()?.parse::<usize>().ok());
        let id = stated.unwrap_or(earlier().len() + 1).to_string();
        with_item(earlier(), id, arguments)
    } else if call.tool == "TaskUpdate" {
        with_item(earlier(), as_text(&arguments["taskId"]), arguments)
    } else {
        return false;
    };
    items.drain(..items.len().saturating_sub(MOST_ITEMS));
    *list = Some(TodoList { handle, items });
    true
}

fn whole_list(arguments: &Value) -> Option<&Vec<Value>> {
    let list = ["todos", "plan", "tasks", "items", "todoList"].iter().find_map(|key| arguments[key].as_array())?;
    list.iter().all(|item| item["status"].is_string()).then_some(list)
}

fn merged(items: Vec<Todo>, listed: &[Value]) -> Vec<Todo> {
    listed.iter().take(MOST_ITEMS).zip(1..).fold(items, |items, (item, number): (_, u32)| {
        with_item(items, item.get("id").map_or(number.to_string(), as_text), item)
    })
}

/// Adds an item, or changes what `fields` says of the one that has this id.
fn with_item(mut items: Vec<Todo>, id: String, fields: &Value) -> Vec<Todo> {
    let text = ["content", "step", "subject", "title", "task", "text"].iter().find_map(|key| fields[key].as_str());
    let text = text.or(fields["description"].as_str().filter(|_| items.iter().all(|item| item.id != id)));
    let (text, status) = (text.map(|text| one_line(text, LONGEST_CHARACTERS)), fields["status"].as_str().map(status));
    match (items.iter_mut().find(|item| item.id == id), text) {
        (Some(item), text) => {
            item.status = status.unwrap_or(item.status);
            text.into_iter().for_each(|text| item.text = text);
        }
        (None, Some(text)) => items.push(Todo { id, text, status: status.unwrap_or(TodoStatus::Pending) }),
        (None, None) => {}
    }
    items
}

fn status(name: &str) -> TodoStatus {
    match name.to_lowercase().replace(['-', ' '], "_").as_str() {
        "completed" | "complete" | "done" => TodoStatus::Done,
        "cancelled" | "canceled" | "deleted" | "skipped" => TodoStatus::Dropped,
        "in_progress" | "active" => TodoStatus::UnderWay,
        _ => TodoStatus::Pending,
    }
}

fn as_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}
