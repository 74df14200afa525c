//! Writes where things stand: the to-do list, unfinished calls, the last check and the files.

use crate::log::{Check, Ledger, Todo, TodoList, TodoStatus};
use crate::text::one_line;
use crate::tokens::count;

/// Files that were only read are the least needed, so they take at most this share of the room.
const READ_FILES_PERCENT: u64 = 10;

/// Keeps in the ledger only the calls and files that it had room for, so that a stored ledger stays small.
pub fn write(ledger: &mut Ledger, room: u64) -> String {
    let mut left = Room(room);
    let todos = left.lend(60, |room| ledger.todos.as_ref().and_then(|list| todos(list, room)));
    let unfinished = left.lend(40, |room| unfinished(ledger, room));
    let check = left.lend(50, |room| ledger.last_check.as_ref().map(|check| last_check(check, room)));
    let changed = files(ledger, true, &mut left);
    let read = files(ledger, false, &mut Room(left.0.min(room * READ_FILES_PERCENT / 100)));
    [todos, unfinished, check, changed, read].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// The tokens that are left.
struct Room(u64);

impl Room {
    /// Takes the lines that fit, up to the first that does not.
    fn take(&mut self, lines: impl Iterator<Item = String>) -> Vec<String> {
        lines.take_while(|line| self.0.checked_sub(count(line) + 1).map(|left| self.0 = left).is_some()).collect()
    }

    fn lend<T>(&mut self, percent: u64, section: impl FnOnce(&mut Room) -> T) -> T {
        let lent = self.0 * percent / 100;
        let mut share = Room(lent);
        let written = section(&mut share);
        self.0 -= lent - share.0;
        written
    }
}

fn todos(list: &TodoList, room: &mut Room) -> Option<String> {
    let line = |item: &Todo| match item.status {
        TodoStatus::Pending => Some(format!("- [ ] {}", item.text)),
        TodoStatus::UnderWay => Some(format!("- [under way] {}", item.text)),
        TodoStatus::Done | TodoStatus::Dropped => None,
    };
    let open = list.items.iter().filter_map(line).count();
    let mut lines = room.take(list.items.iter().filter_map(line));
    lines.extend(more(open - lines.len()));
    let done = list.items.iter().filter(|item| item.status == TodoStatus::Done).count();
    lines.insert(0, format!("To-do list at {}: {done} done, {open} open", list.handle));
    (open + done > 0).then(|| lines.join("\n"))
}

fn unfinished(ledger: &mut Ledger, room: &mut Room) -> Option<String> {
    let calls = &mut ledger.unfinished;
    let newest_first =
        calls.iter().rev().map(|call| format!("{} {} → UNFINISHED, outcome unknown", call.handle, call.text));
    let mut lines = room.take(newest_first);
    lines.reverse();
    ledger.left_out.unfinished += calls.drain(..calls.len() - lines.len()).count() as u64;
    let others = ledger.left_out.unfinished;
    lines.extend((others > 0).then(|| format!("({others} UNFINISHED calls are left out)")));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn last_check(check: &Check, room: &mut Room) -> String {
    let verdict = if check.failed { "FAILED" } else { "no failure shown" };
    let title = format!(
        "Last test or build: {} {} → {verdict}",
        check.handle,
        one_line(&check.command, room.0.clamp(40, 200) as usize)
    );
    room.0 = room.0.saturating_sub(count(&title));
    let mut lines = room.take(check.lines.iter().map(|line| format!("  > {line}")));
    lines.extend(more(check.lines.len() - lines.len()).filter(|_| check.failed));
    lines.insert(0, title);
    lines.join("\n")
}

fn files(ledger: &mut Ledger, changed: bool, room: &mut Room) -> Option<String> {
    let of_kind = || ledger.files.iter().filter(|file| file.changed == changed);
    let mut paths = room.take(of_kind().rev().map(|file| one_line(&file.path, 300)));
    paths.reverse();
    let dropped = of_kind().count() - paths.len();
    let mut to_drop = 0..dropped;
    ledger.files.retain(|file| file.changed != changed || to_drop.next().is_none());
    if !changed {
        return (!paths.is_empty()).then(|| format!("Last read: {}", paths.join(", ")));
    }
    ledger.left_out.changed_files += dropped as u64;
    // A file that was dropped may have been changed again since, so the count is an upper bound.
    let others = ledger.left_out.changed_files;
    paths.extend((others > 0).then(|| format!("and up to {others} more")));
    (!paths.is_empty()).then(|| format!("Changed: {}", paths.join(", ")))
}

fn more(count: usize) -> Option<String> {
    (count > 0).then(|| format!("  ({count} more left out)"))
}
