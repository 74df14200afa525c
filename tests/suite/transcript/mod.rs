//! Scripted JSON-RPC transcripts, played against the real binary. `tests/README.md` describes their format.

mod pattern;
mod player;
mod script;
mod self_test;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, thread};

pub use player::Player;

const PARALLEL_CASES: usize = 4;

#[test]
fn cases() {
    play_all(files_under("tests/transcripts".as_ref(), "transcript"));
}

#[test]
fn documented_examples() {
    let mut files = files_under("protocol/examples".as_ref(), "transcript");
    files.extend(
        ["protocol", "docs", "README.md", "tests/README.md"].iter().flat_map(|path| files_under(path.as_ref(), "md")),
    );
    play_all(files);
}

fn files_under(path: &Path, extension: &str) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path(), extension)).collect(),
        Err(_) if path.is_file() && path.extension() == Some(extension.as_ref()) => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// Plays every case, or those with `TRANSCRIPT` in their name, and reports all that fail.
fn play_all(files: Vec<PathBuf>) {
    let mut cases: Vec<_> = files.iter().flat_map(|file| script::cases_in(file)).collect();
    assert!(!cases.is_empty(), "found no transcripts");
    cases.retain(|case| case.name.contains(&env::var("TRANSCRIPT").unwrap_or_default()));
    let (count, queue) = (cases.len(), Mutex::new(cases));
    let play_some = || {
        let play = |case: script::Case| {
            Player::new().play_to_end(&case.steps).err().map(|problem| format!("{}\n  {problem}", case.name))
        };
        std::iter::from_fn(|| queue.lock().unwrap().pop()).filter_map(play).collect::<Vec<_>>()
    };
    let mut failures: Vec<String> = thread::scope(|scope| {
        let workers: Vec<_> = (0..PARALLEL_CASES).map(|_| scope.spawn(play_some)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    failures.sort();
    assert!(failures.is_empty(), "{} of {count} cases failed:\n\n{}\n", failures.len(), failures.join("\n\n"));
    println!("{count} cases passed");
}
