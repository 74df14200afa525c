import assert from "node:assert/strict";
import { test } from "node:test";
import { KEY, startModel } from "./mock-model.js";
import {
  countIn,
  handleOf,
  has,
  installed,
  Machine,
  PRINT_SECRET,
  REPOSITORY,
  RULE,
  Script,
  SECRET,
} from "./support.js";

const CODEX = installed("@openai/codex/bin/codex.js");
const SUMMARY = "Some commands were run, and that is all.";
const NOTES = "These notes from compactd";
/** Longer than what Codex takes from a hook by default. */
const FINDINGS = Array.from(
  { length: 200 },
  (_, job) => `Job ${job} waits ${job * 7} seconds for the lock of its cache.`,
);

const exec = (cmd, tokens) => ({ call: { name: "exec_command", input: { cmd } }, tokens });
const tool = (name, input) => ({ call: { namespace: "mcp__compactd", name, input } });
/** Two steps, after which Codex compacts. */
const fill = (round) => [exec(`touch part-${round}.txt`), exec("echo full", 95_000)];
const recall = [
  tool("history_search", { query: "locker opens" }),
  (body) => tool("history_get", { handle: handleOf(body, SECRET) }),
];

const config = (url) => `
model = "gpt-5.1"
model_provider = "mock"
model_auto_compact_token_limit = 90000
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.apps = false
features.remote_plugin = false

[model_providers.mock]
name = "mock"
base_url = "${url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
`;

async function setUp(t, answer = (script, body) => script.answer(body)) {
  let rounds = 0;
  const script = new Script(({ input }) => has(input.at(-1), "CONTEXT CHECKPOINT") && `${SUMMARY} (${++rounds})`);
  const machine = new Machine(t, { MOCK_KEY: KEY });
  machine.write(".codex/config.toml", config(await startModel(t, (body) => answer(script, body))));
  const codex = (...args) => machine.run(process.execPath, CODEX, ...args);
  await codex("plugin", "marketplace", "add", REPOSITORY);
  await codex("plugin", "add", "compactd@compactd");
  // A user trusts the hooks once, on a screen. This is Codex's flag for runs that have no screen.
  const flags = ["--skip-git-repo-check", "--dangerously-bypass-hook-trust"];
  const turn = (args, ...steps) => script.play(steps, () => codex("exec", ...flags, ...args));
  return { script, machine, codex, turn };
}

test("the plugin adds to Codex's summary", async (t) => {
  const { script, codex, turn } = await setUp(t);

  await t.test("over three compactions and a resume", async () => {
    await turn([RULE], exec(PRINT_SECRET), { text: FINDINGS.join("\n") });
    await turn(["resume", "--last", "Go on."], ...fill(1), ...fill(2), ...fill(3));
    assert.equal(script.summaries, 3);
    // Codex keeps the user's messages by itself, so the notes leave them out.
    for (const text of [RULE, SUMMARY, NOTES, ...FINDINGS]) assert.equal(countIn(script.last, text), 1, text);
    for (const round of [1, 2, 3]) assert.equal(countIn(script.last, `touch part-${round}.txt`), 1, `call ${round}`);
    assert.ok(!has(script.last, SECRET));
  });
  await t.test("the model recalls an original", async () => {
    await turn(["resume", "--last", "What was the code?"], ...recall);
    assert.ok(has(script.last.input.at(-1), SECRET), JSON.stringify(script.last.input.at(-1)));
  });
  await t.test("also in a session that was never compacted", async () => {
    await turn(["Start afresh."], exec(PRINT_SECRET), ...recall);
    assert.ok(has(script.last.input.at(-1), SECRET), JSON.stringify(script.last.input.at(-1)));
  });
  await t.test("and once it is removed, nothing is added", async () => {
    await codex("plugin", "remove", "compactd@compactd");
    await turn([RULE], ...fill(1));
    assert.ok(has(script.last, SUMMARY) && !has(script.last, NOTES) && !has(script.last.tools, "compactd"));
  });
});

test("a subagent of Codex recalls from its own history", async (t) => {
  const agents = (name, input) => ({ call: { namespace: "multi_agent_v1", name, input } });
  const wait = (body) => agents("wait_agent", { targets: [JSON.parse(body.input.at(-1).output).agent_id] });
  const parentSteps = [() => agents("spawn_agent", { message: "Look for the code." }), wait];
  // The two run at the same time, so the script plays only the subagent.
  const answer = (script, body) =>
    has(body, RULE) ? (parentSteps.shift()?.(body) ?? { text: "Finished." }) : script.answer(body);
  const { script, turn } = await setUp(t, answer);
  await turn([RULE], exec(PRINT_SECRET), ...fill(1), ...recall);
  assert.ok(has(script.last, SUMMARY));
  assert.ok(has(script.last.input.at(-1), SECRET), JSON.stringify(script.last.input.at(-1)));
});

test("Codex goes on by itself", async (t) => {
  const { script, machine, turn } = await setUp(t);
  for (const fault of ["breakStore", "removeCompactd"]) {
    await t.test(`after ${fault}`, async () => {
      machine[fault]();
      const output = await turn([RULE], ...fill(1), ...fill(2));
      assert.ok(has(script.last, SUMMARY) && !has(script.last, NOTES));
      assert.doesNotMatch(output, /hook: .*(Failed|Blocked|Stopped)/);
    });
  }
});
