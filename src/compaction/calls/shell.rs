//! Reads a shell script to tell whether it only looks, runs a check, or may change something.

use std::cell::RefCell;

use tree_sitter::{Node, Parser};

/// A longer script is taken to have an effect, unread.
const LONGEST_BYTES: usize = 16 << 10;

const READERS: &str = ": [ basename cat cd cmp column comm cut date df diff dirname du echo exit false fd file find grep \
    head id jq ls lsof md5sum nl od popd printenv printf ps pushd pwd readlink realpath rg sed seq set sha256sum sleep \
    sort stat tail test tr tree true type uname uniq wc which whoami xxd";
/// These make a reader write, or run something else.
const WRITING_FLAGS: [(&str, &[&str]); 4] = [
    ("sed", &["-i", "--in-place", "-Ei", "-ni"]),
    ("find", &["-delete", "-exec", "-ok", "-fprint", "-fls"]),
    ("fd", &["-x", "-X", "--exec"]),
    ("sort", &["-o", "--output"]),
];
/// Programs with subcommands, and the subcommands that only read.
const READING_SUBCOMMANDS: [(&str, &str); 6] = [
    (
        "git",
        "blame cat-file describe diff grep log ls-files ls-remote ls-tree merge-base rev-list rev-parse shortlog show status",
    ),
    ("gh", "checks diff list status view"),
    ("go", "doc list version"),
    ("docker", "images inspect logs ps"),
    ("kubectl", "describe get logs"),
    ("npm", "ls view"),
];
/// With only these flags, `git branch`, `git tag` and `git remote` print a list.
const LISTING_FLAGS: &str = "-a -l -r -v -vv --all --list --show-current";
/// Builds, tests and linters are safe to run again.
const CHECKERS: &str = "ctest eslint flake8 golangci-lint jest mocha mypy phpunit pyright pytest rspec rubocop tsc tsgo \
    unittest vitest";
/// These run a check if their first arguments name a checker, or a task like those below.
const RUNNERS: &str = "biome bun bunx bundle cargo deno dotnet go gradle gradlew just make mise mix mvn npm npx pnpm poetry \
    python python3 rake ruff swift uv yarn";
const CHECKING_TASKS: &str = "build check clippy compile lint nextest test tests typecheck verify vet";
const INSTALLING_TASKS: &str = "add get i install remove uninstall update";
/// These only run the rest of their command line.
const WRAPPERS: &str = "command env nice nohup sudo time timeout xargs";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Script {
    pub has_effect: bool,
    pub runs_check: bool,
}

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits the parser");
        parser
    });
}

pub fn read(script: &str) -> Script {
    let parse = || PARSER.with_borrow_mut(|parser| parser.parse(script, None));
    let Some(tree) = (script.len() <= LONGEST_BYTES).then(parse).flatten() else {
        return Script { has_effect: true, runs_check: false };
    };
    let mut found = Script { has_effect: tree.root_node().has_error(), runs_check: false };
    let mut waiting = vec![tree.root_node()];
    while let Some(node) = waiting.pop() {
        match node.kind() {
            "command" => {
                let step = judge(&words(node, script));
                found.has_effect |= step.has_effect;
                found.runs_check |= step.runs_check;
            }
            "file_redirect" => found.has_effect |= writes_a_file(&script[node.byte_range()]),
            _ => {}
        }
        waiting.extend(node.named_children(&mut node.walk()));
    }
    found
}

fn words<'a>(command: Node, script: &'a str) -> Vec<&'a str> {
    let is_word = |node: &Node| !matches!(node.kind(), "variable_assignment" | "file_redirect");
    let text = |node: Node| script[node.byte_range()].trim_matches(['"', '\'']);
    command.named_children(&mut command.walk()).filter(is_word).map(text).collect()
}

fn writes_a_file(redirect: &str) -> bool {
    let Some((_, target)) = redirect.rsplit_once('>') else { return false };
    let is_descriptor = target.strip_prefix('&').is_some_and(|number| number.trim().len() == 1);
    !is_descriptor && !["/dev/null", "/dev/stderr", "/dev/stdout"].contains(&target.trim())
}

fn judge(words: &[&str]) -> Script {
    let is_setting = |word: &str| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
    let Some(start) = words.iter().position(|word| !lists(WRAPPERS, word) && !is_setting(word)) else {
        return Script::default();
    };
    let (program, arguments) = (words[start].rsplit('/').next().unwrap_or_default(), &words[start + 1..]);
    let is_path = |word: &str| word.contains('/');
    let plain: Vec<&str> =
        arguments.iter().copied().filter(|word| !is_setting(word) && !is_path(word)).take(3).collect();
    let names_check = |word: &&str| {
        lists(CHECKERS, word) || word.split([':', '-', '_']).next().is_some_and(|task| lists(CHECKING_TASKS, task))
    };
    let runs_check = lists(CHECKERS, program)
        || (lists(RUNNERS, program)
            && plain.iter().any(names_check)
            && !plain.iter().any(|word| lists(INSTALLING_TASKS, word)));
    let has_flag = |flags: &[&str]| arguments.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)));
    let has_writing_flag = WRITING_FLAGS.iter().any(|(name, flags)| *name == program && has_flag(flags));
    // GitHub's subcommands come after a noun, as in `gh pr view`.
    let subcommand = plain.get(usize::from(program == "gh")).unwrap_or(&"");
    let reads = (lists(READERS, program) && !has_writing_flag)
        || READING_SUBCOMMANDS.iter().any(|(name, readers)| *name == program && lists(readers, subcommand))
        || only_looks(program, arguments, &plain);
    let mends = runs_check && (has_flag(&["--fix", "--write"]) || plain.iter().any(|word| word.ends_with("fix")));
    Script { has_effect: mends || !(reads || runs_check), runs_check }
}

/// Recognises the reading forms of programs that can also write. `plain` has the first arguments that are no flags or paths.
fn only_looks(program: &str, arguments: &[&str], plain: &[&str]) -> bool {
    match (program, plain) {
        ("awk", _) => arguments.iter().all(|word| {
            let redirects = word.split_once("print").is_some_and(|(_, rest)| rest.contains('>'));
            let pipes = word.replace("||", "").contains('|');
            !(redirects || pipes || word.contains("system") || word.starts_with("-i") || word.starts_with("-f"))
        }),
        ("git", ["stash" | "worktree", "list"]) => true,
        ("git", ["branch" | "tag" | "remote"]) => arguments[1..].iter().all(|word| lists(LISTING_FLAGS, word)),
        // A method or a field would make it more than a GET.
        ("gh", ["api", ..]) => arguments.iter().all(|word| !word.starts_with('-') || lists("--jq -q --paginate", word)),
        _ => false,
    }
}

pub(super) fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_has_an_effect_unless_every_command_is_known_to_have_none() {
        for (script, has_effect, runs_check) in [
            ("cat a.rs | grep 'x; rm y' 2>&1 | head", false, false),
            ("git -C /work/app log --oneline 2>/dev/null", false, false),
            ("gh pr view 12 && sed -n 1,9p a.rs", false, false),
            ("for f in $(ls); do wc -l \"$f\"; done", false, false),
            ("echo \"it's done\" && git push origin", true, false),
            (r#"awk 'NR>=4 && NR<=9 {printf "%d %s", NR, $0}' a.rs"#, false, false),
            ("git branch -a; git stash list; gh api repos/a/b --jq .private", false, false),
            (r#"awk '{print > "out.txt"}' a.rs"#, true, false),
            ("git branch fix/total", true, false),
            ("git branch -D old", true, false),
            ("gh api repos/a/b/issues -f title=Bug", true, false),
            ("echo $(rm -r build)", true, false),
            ("cat > notes.md <<'EOF'\nls\nEOF", true, false),
            ("sed -i s/a/b/ a.rs", true, false),
            ("find . -name '*.o' | xargs rm", true, false),
            ("gh pr merge 12", true, false),
            ("echo 'never closed", true, false),
            ("npm install jest", true, false),
            ("CI=1 timeout 60 npm run test:unit | tail", false, true),
            ("uv run pytest -q", false, true),
            ("gofmt -w a.go && go test ./...", true, true),
            ("cargo clippy --fix", true, true),
        ] {
            assert_eq!(read(script), Script { has_effect, runs_check }, "{script}");
        }
    }
}
