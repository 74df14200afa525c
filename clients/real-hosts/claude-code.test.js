import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { lastExchange } from "../claude-code/hooks/messages.ts";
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

const CLAUDE = installed(`@anthropic-ai/claude-code-linux-${process.arch}/claude`);
const SUMMARY = "Some commands were run, and that is all.";
const NOTES = "These notes from compactd";
const FINDING = "The cache is what makes the build slow.";

const bash = (command, tokens) => ({ call: { name: "Bash", input: { command } }, tokens });
const tool = (name, input) => ({ call: { name: `mcp__compactd__${name}`, input } });
/** Three steps, after which Claude Code compacts. */
const fill = (round) => [bash(`touch part-${round}.txt`), bash("echo on"), bash("echo full", 95_000)];
const recall = [
  tool("history_search", { query: "locker opens" }),
  (body) => tool("history_get", { handle: handleOf(body, SECRET) }),
];
const lastResult = ({ messages }) => messages.findLast(({ role }) => role === "user");

async function setUp(t) {
  const asksForSummary = ({ messages }) => has(messages.slice(-2), "summary of the conversation");
  const script = new Script((body) => asksForSummary(body) && `<summary>${SUMMARY}</summary>`);
  const machine = new Machine(t, {
    ANTHROPIC_BASE_URL: await startModel(t, script.answer),
    ANTHROPIC_API_KEY: KEY,
    CLAUDE_CODE_AUTO_COMPACT_WINDOW: "100000",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_AUTOUPDATER: "1",
    DISABLE_TELEMETRY: "1",
  });
  const claude = (...args) => machine.run(CLAUDE, ...args);
  const turn = (args, ...steps) => script.play(steps, () => claude("--allowedTools", "Bash,Agent", "-p", ...args));
  const install = async (...options) => {
    await claude("plugin", "marketplace", "add", REPOSITORY);
    await claude("plugin", "install", "compactd@compactd", ...options);
  };
  return { script, machine, claude, turn, install };
}

/** Drives a session through three compactions in one turn, one by hand, one before a prompt, and a recall. */
async function checkLongSession({ script, turn }) {
  await turn([RULE], bash(PRINT_SECRET), { text: FINDING });
  await turn(["-c", "Go on."], ...fill(1), ...fill(2), ...fill(3));
  assert.equal(countIn(script.last, NOTES), 1);
  assert.equal(countIn(script.last, RULE), 1);
  assert.ok(has(script.last, FINDING) && !has(script.last, SECRET));
  for (const round of [1, 2, 3]) assert.equal(countIn(script.last, `touch part-${round}.txt`), 1, `call ${round}`);

  await turn(["-c", "/compact"]);
  await turn(["-c", "Tell me when it is full."], ...fill(4).slice(0, -1), { text: "It is full.", tokens: 95_000 });
  await turn(["-c", "What was the code?"], ...recall);
  assert.equal(countIn(script.requests[0], RULE), 1);
  assert.ok(has(script.requests[0], "What was the code?") && !has(script.requests[0], SECRET));
  assert.ok(has(lastResult(script.last), SECRET), JSON.stringify(lastResult(script.last)));
}

async function checkSubagent({ script, turn }) {
  const task = "Look for the code, and never write outside scratch/.";
  const input = { description: "Look", prompt: task, subagent_type: "general-purpose", run_in_background: false };
  const subagent = [bash(PRINT_SECRET), ...fill(1), ...recall, { text: "Found." }];
  await turn([RULE], { call: { name: "Agent", input } }, ...subagent);
  const subagentsLast = script.requests.at(-2);
  assert.ok(has(subagentsLast, NOTES) && has(subagentsLast, task) && !has(subagentsLast, RULE));
  assert.ok(has(lastResult(subagentsLast), SECRET), JSON.stringify(lastResult(subagentsLast)));
}

test("the plugin adds to Claude Code's summary", async (t) => {
  const host = await setUp(t);
  const { script, claude, turn } = host;
  await claude("plugin", "validate", join(REPOSITORY, "clients/claude-code"));
  await host.install();

  await t.test("over five compactions and four resumes", async () => {
    await checkLongSession(host);
    assert.equal(script.summaries, 5);
    assert.ok(has(script.last, SUMMARY));
  });
  await t.test("/compactd shows what fills the window", async () => {
    assert.match(await turn(["-c", "/compactd"]), /summary/i);
    assert.deepEqual(script.requests, []);
  });
  await t.test("in a subagent, from that subagent's own history", () => checkSubagent(host));
  await t.test("and once it is removed, the rule is lost", async () => {
    await claude("plugin", "marketplace", "remove", "compactd");
    await turn([RULE], ...fill(1));
    assert.ok(has(script.last, SUMMARY) && !has(script.last, RULE) && !has(script.last.tools, "compactd"));
  });
});

test("the plugin replaces the summary if it is told to", async (t) => {
  const host = await setUp(t);
  await host.install("--config", "replaceSummary=true");
  await checkLongSession(host);
  await checkSubagent(host);
  assert.equal(host.script.summaries, 0);
});

test("Claude Code goes on by itself, and says so once", async (t) => {
  const { script, machine, turn, install } = await setUp(t);
  await install("--config", "replaceSummary=true");
  for (const [fault, cause] of [
    ["breakStore", "not a database"],
    ["removeCompactd", "not found"],
    ["hangCompactd", "still running"],
  ]) {
    await t.test(`after ${fault}`, async () => {
      machine[fault]();
      const output = await turn([RULE, "--output-format", "stream-json", "--verbose"], ...fill(1), ...fill(2));
      assert.ok(has(script.last, SUMMARY) && !has(script.last, NOTES));
      assert.equal(countIn(output, "goes on without this plugin"), 1);
      assert.ok(has(output, cause));
    });
  }
});

test("command hooks and the MCP server do the same without the plugin", async (t) => {
  const host = await setUp(t);
  const settings = readFileSync(join(REPOSITORY, "docs/agents.md"), "utf8").match(/```json\n(.*?)```/s)[1];
  host.machine.write(".claude/settings.json", settings);
  await host.claude("mcp", "add", "--scope", "user", "compactd", "--", "compactd", "mcp");
  await checkLongSession(host);
});

test("the exchange that stays beside the notes has the call of each of its results", () => {
  const message = ([kind, id]) => ({
    role: "ca".includes(kind) ? "assistant" : "user",
    text: kind + (id ?? ""),
    toolUses: kind === "c" ? [{ tool_use_id: id }] : [],
    toolResults: kind === "r" ? [{ tool_use_id: id }] : undefined,
  });
  // The user's words are u, the assistant's a, a call c and its result r.
  for (const [history, kept] of [
    ["u", ""],
    ["u a u", "a u"],
    ["u c1 r1 a c2 r2", "a c2 r2"],
    ["u c1 r1 c2 c3 r2 c4 r3 r4", "c2 c3 r2 c4 r3 r4"],
  ]) {
    const texts = lastExchange(history.split(" ").map(message)).map(({ text }) => text);
    assert.equal(texts.join(" "), kept);
  }
});
