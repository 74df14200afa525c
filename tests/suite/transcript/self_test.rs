//! The runner has to fail when a transcript is wrong, and to say where.

use serde_json::json;

use super::values::{self, Variables};
use super::{Player, pattern, script};

const OPEN: &str = r#"> session.open {sessionId: "s", format: "openai-chat", model: "openai/gpt-4o"}"#;

fn failure(steps: &str) -> String {
    let steps = script::steps("case", 1, &format!("{OPEN}\n{steps}"));
    Player::new().play_to_end(&steps).expect_err("a wrong transcript passed")
}

#[test]
fn a_wrong_step_fails_with_its_line_and_what_came() {
    for (steps, expected) in [
        ("# a comment\n< {created:\n  false}", "case:3: result.created: expected false, found true"),
        ("< error {}", "case:2: expected error, found {"),
        ("> no.such.method\n> status", "case:2: expected result, found {"),
        ("> status\n> no.such.method", "case:3: expected result, found {"),
        ("repeat 3\n> status\n< {}\n> session.rewind {sessionId: 's', to: '{{i - 1}}'}\nend", "where i is 2"),
        ("< {lastSeq: '{{missing}}'}", "case:2: nothing is called missing"),
        ("< {lastSeq: }", "case:2: this is not JSON5"),
        ("expect {}", "case:2: there is no step `expect`"),
        ("repeat 0\nend", "case:2: `repeat` takes"),
        ("file notes.md '...'", "case:2: notes.md: expected"),
        ("calls ['...', {}]", "case:2: calls[0..]: expected"),
    ] {
        let failure = failure(steps);
        assert!(failure.contains(expected), "{steps}\n{failure}");
    }
}

#[test]
fn a_call_that_no_step_expected_fails() {
    let timed_out = "include session\ninclude host\ninclude ten-turns\ninclude impatient\n> compact\n< error {}";
    let unanswered = failure(timed_out);
    assert!(unanswered.contains("no step expected"), "{unanswered}");
    assert!(failure(&format!("{timed_out}\nno session.event {{type: 'compactionFailed'}}")).contains("expected no"));
}

#[test]
fn each_kind_of_pattern_can_hold_and_can_fail() {
    let found = json!({"n": 2, "text": "one two three", "list": [{"a": 1}, {"a": 2, "b": "deep"}], "none": []});
    let holds = |text| {
        let mut variables = Variables::from([("two".into(), 2.into())]);
        pattern::check(&values::read(text, &variables).unwrap(), &found, "", &mut variables).is_ok()
    };
    for (right, wrong) in [
        ("{n: 2}", "{n: '2'}"),
        ("{n: '{{two}}'}", "{n: '{{two + 1}}'}"),
        ("{n: '...'}", "{missing: '...'}"),
        ("{n: '=>n'}", "{missing: '=>n'}"),
        ("{missing: null}", "{n: null}"),
        ("{text: 'one...three'}", "{text: 'one'}"),
        ("{text: '...one...two...'}", "{text: '...two...one...'}"),
        ("{text: \"one two thr{{'e' * 2}}\"}", "{text: 'one two...two three'}"),
        ("{list: [{}, {a: 2}]}", "{list: [{}]}"),
        ("{list: ['...', {a: 1}, '...']}", "{list: ['...', {a: 1}]}"),
        ("{none: []}", "{none: [{}]}"),
        ("{list: [{}, {}]}", "{list: {}}"),
        ("{$has: ['deep', 'two']}", "{$has: ['deep', 'four']}"),
        ("{$lacks: 'four'}", "{$lacks: ['four', 'deep']}"),
        ("{text: {$lacks: 'four'}}", "{missing: {$lacks: 'four'}}"),
        ("{n: {$above: 1, $below: 3}}", "{n: {$above: 2}}"),
        ("{n: {$not: 3}}", "{n: {$below: 2}}"),
        ("{text: {$length: 13}}", "{list: {$length: {$not: 2}}}"),
        ("{list: {$every: {a: '...'}}}", "{list: {$every: {a: 1}}}"),
        ("{none: {$length: 0}}", "{none: {$every: {}}}"),
        ("{list: ['...', {$exactly: {a: 2, b: 'deep'}}]}", "{list: ['...', {$exactly: {b: 'deep', a: 2}}]}"),
    ] {
        assert!(holds(right), "{right}");
        assert!(!holds(wrong), "{wrong}");
    }
}

#[test]
fn a_fenced_block_keeps_its_line_numbers_and_cases_share_their_start() {
    let page = "Text\n```json\n{}\n```\n```transcript\n> status\ncase one\n< {}\ncase two\nrestart\n```\nMore text";
    let places = |case: &script::Case| case.steps.iter().map(|step| step.place.clone()).collect::<Vec<_>>();
    let cases: Vec<_> = script::fenced_cases("page.md", page).iter().map(places).collect();
    assert_eq!(cases, [["page.md:6", "page.md:8"], ["page.md:6", "page.md:10"]]);
}
