//! The rules of `docs/architecture.md`: who may import whom, and where IO, SQL, HTTP and formats may appear.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the bottom up. A module may import only those before it.
const ORDER: &str = "text threads message models tokens config log api provider store context compaction search \
    transcript policy report summarize engine rpc mcp cli";
const PURE: [&str; 6] = ["text", "message", "context", "compaction", "search", "policy"];
const MOST_FILES_IN_A_FOLDER: usize = 20;

struct Source {
    /// Below `src/`, with `/` between its parts.
    path: String,
    /// Without comments and unit tests.
    code: String,
}

impl Source {
    fn module(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }

    fn matches(&self, pattern: &str) -> Vec<String> {
        let pattern = Regex::new(pattern).unwrap();
        pattern.captures_iter(&self.code).map(|found| found.iter().flatten().last().unwrap().as_str().into()).collect()
    }

    /// The first name of each path that starts with `root::`, also inside braces.
    fn imports_from(&self, root: &str) -> Vec<String> {
        let lists = self.matches(&format!(r"\b{root}::\{{([^;]*)\}};"));
        let listed = lists.iter().flat_map(|list| list.split(',').map(|path| path.trim().split(':').next().unwrap()));
        listed.map(str::to_owned).chain(self.matches(&format!(r"\b{root}::(\w+)"))).collect()
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn sources() -> Vec<Source> {
    let read = |file: PathBuf| {
        let text = std::fs::read_to_string(&file).unwrap();
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines: Vec<&str> = before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        Source { path: file.strip_prefix(root()).unwrap().to_str().unwrap().replace('\\', "/"), code: lines.join("\n") }
    };
    let all = files_under(&root()).into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "rs"));
    all.map(read)
        .filter(|source| {
            !["lib", "main", "test_support"].contains(&source.module()) && !source.path.ends_with("tests.rs")
        })
        .collect()
}

/// The files that match `pattern` although they are not allowed to.
fn offenders(pattern: &str, is_allowed: impl Fn(&Source) -> bool) -> Vec<String> {
    let (allowed, others): (Vec<Source>, Vec<Source>) =
        sources().into_iter().filter(|source| !source.matches(pattern).is_empty()).partition(is_allowed);
    assert!(!allowed.is_empty(), "{pattern} matches nothing, so it checks nothing");
    others.into_iter().map(|source| source.path).collect()
}

#[test]
fn a_module_imports_only_lower_ones() {
    let level = |module: &str| ORDER.split(' ').position(|known| known == module);
    for source in sources() {
        let own = level(source.module()).unwrap_or_else(|| panic!("{} has no layer", source.path));
        for import in source.imports_from("crate") {
            assert!(level(&import) <= Some(own), "{} imports {import}", source.path);
        }
    }
}

#[test]
fn no_files_of_a_folder_import_each_other_in_a_circle() {
    let sibling_imports = |source: &Source| {
        let folder = source.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let names = source.matches(r"\bsuper::([a-z_]+)::");
        (source.path.clone(), names.iter().map(|name| format!("{folder}/{name}.rs")).collect())
    };
    let mut imports: BTreeMap<String, BTreeSet<String>> = sources().iter().map(sibling_imports).collect();
    // Files that import none of those that are left can be removed one by one, unless there is a circle.
    while let Some(leaf) = imports.iter().find(|(_, used)| used.iter().all(|file| !imports.contains_key(file))) {
        let leaf = leaf.0.clone();
        imports.remove(&leaf);
    }
    assert!(imports.is_empty(), "{imports:#?}");
}

#[test]
fn each_kind_of_io_has_one_home() {
    assert_eq!(offenders(r"\brusqlite\b", |source| source.module() == "store"), [""; 0]);
    assert_eq!(offenders(r"\breqwest\b", |source| source.module() == "provider"), [""; 0]);
    let io = r"\b(async (fn|move)|tokio|SystemTime|Instant|std::fs|std::env|crate::store|crate::provider)\b";
    assert_eq!(offenders(io, |source| !PURE.contains(&source.module())), [""; 0]);
}

#[test]
fn only_formats_and_readers_of_transcripts_name_a_format() {
    let may_know = |source: &Source| {
        ["message/", "transcript/", "engine/ops/import/"].iter().any(|folder| source.path.starts_with(folder))
    };
    assert_eq!(offenders(r"\bFormat::[A-Z]", may_know), [""; 0]);
}

#[test]
fn stored_types_are_not_wire_types() {
    assert_eq!(offenders(r"\bJsonSchema\b", |source| source.module() != "log"), [""; 0]);
    assert_eq!(offenders(r"\blog::", |source| source.module() != "api" || source.path == "api/from_log.rs"), [""; 0]);
}

#[test]
fn no_folder_is_crowded() {
    let mut counts: BTreeMap<PathBuf, usize> = BTreeMap::new();
    for file in files_under(&root()) {
        *counts.entry(file.parent().unwrap().to_owned()).or_default() += 1;
    }
    counts.retain(|_, files| *files > MOST_FILES_IN_A_FOLDER);
    assert!(counts.is_empty(), "{counts:?}");
}
