import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { KEY, sizeOf, startModel } from "./mock-model.js";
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

const PACKAGE = installed("@earendil-works/pi-coding-agent");
const PI = join(PACKAGE, JSON.parse(readFileSync(join(PACKAGE, "package.json"), "utf8")).bin.pi);
const EXTENSION = join(REPOSITORY, "clients/pi");
const WINDOW = 64_000;
const scenario = JSON.parse(readFileSync(join(REPOSITORY, "clients/scenario.json"), "utf8"));
const OUR_NARRATIVE = "The early parts of the log are clean.";
const PIS_SUMMARY = "## Goal\nRead the logs, as pi summarised it.";

const tool = (name, input) => ({ call: { name, input } });
/** Each read takes about a tenth of the window. */
const reads = (count) => Array.from({ length: count }, () => tool("read", { path: "part.log" }));
const recall = [
  tool("history_search", { query: "locker opens" }),
  (body) => tool("history_get", { handle: handleOf(body, SECRET) }),
];

async function setUp(t) {
  const summaries = { ours: 0, pis: 0 };
  const script = new Script((body) => {
    if (body.tools) return undefined;
    const isOurs = has(body, "<transcript");
    summaries[isOurs ? "ours" : "pis"]++;
    return isOurs ? scenario.summary : PIS_SUMMARY;
  });
  const provider = { window: WINDOW, overflows: 0 };
  const url = await startModel(t, (body) => {
    if (sizeOf(body) <= provider.window) return script.answer(body);
    provider.overflows++;
    const sizes = `${provider.window} tokens. However, your messages resulted in ${sizeOf(body)} tokens.`;
    return { refusal: `This model's maximum context length is ${sizes}` };
  });
  const machine = new Machine(t, { PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_SKIP_VERSION_CHECK: "1" });
  const models = [{ id: "agent", contextWindow: WINDOW, maxTokens: 4000 }];
  const mock = { baseUrl: `${url}/v1`, api: "openai-completions", apiKey: KEY, models };
  machine.write(".pi/agent/models.json", JSON.stringify({ providers: { mock } }));
  machine.write("work/part.log", `${scenario.filler.text}\n`.repeat(24_000 / scenario.filler.text.length));
  const pi = (...args) => machine.run(process.execPath, PI, ...args);
  await pi("install", EXTENSION);
  const turn = (args, ...steps) => script.play(steps, () => pi("--model", "mock/agent", "-p", ...args));
  return { script, summaries, provider, machine, pi, turn };
}

test("compactd owns pi's prompts", async (t) => {
  const { script, summaries, provider, machine, pi, turn } = await setUp(t);
  const status = async () => {
    const { sessions } = JSON.parse(await machine.run("compactd", "sessions", "--json"));
    assert.equal(sessions.length, 1);
    return JSON.parse(await machine.run("compactd", "status", sessions[0].sessionId, "--json"));
  };
  const checkRecall = async () => {
    await turn(["-c", "What was the code?"], ...recall);
    assert.ok(has(script.last.messages.at(-1), SECRET), JSON.stringify(script.last.messages.at(-1)));
  };

  await t.test("over three compactions by pi's model, and a resume", async () => {
    await turn([RULE], tool("bash", { command: PRINT_SECRET }));
    const output = await turn(["-c", "Read on."], ...reads(30));
    assert.equal(output.trim(), "Finished.");
    const { compactions, messages } = await status();
    assert.ok(compactions >= 3 && summaries.ours >= 3, JSON.stringify({ compactions, summaries }));
    assert.deepEqual([summaries.pis, provider.overflows], [0, 0]);
    // Nothing was rewound and stored again. The last reply reaches compactd with the next request.
    assert.equal(messages, 4 + 1 + 2 * 30);
    assert.equal(countIn(script.last, RULE), 1);
    assert.ok(has(script.last, OUR_NARRATIVE) && !has(script.last, SECRET));
  });
  await t.test("the model recalls an original", checkRecall);
  await t.test("a provider with a smaller window refuses once, and the turn goes on", async () => {
    provider.window = 44_000;
    await turn(["-c", "Read on."], ...reads(12));
    assert.deepEqual([summaries.pis, provider.overflows], [0, 1]);
    assert.ok(has(script.last, RULE));
    await checkRecall();
  });
  await t.test("a session that pi does not save is not stored", async () => {
    await turn(["--no-session", "Hello."], tool("bash", { command: PRINT_SECRET }), ...recall);
    assert.ok(has(script.last.messages.at(-1), SECRET));
    await status();
  });
  await t.test("once it is removed, pi goes on from the last summary", async () => {
    await pi("remove", EXTENSION);
    provider.window = WINDOW;
    await turn(["-c", "Go on."]);
    assert.ok(has(script.last, RULE) && !has(script.last.tools, "history_get"));
    assert.deepEqual([summaries.pis, provider.overflows], [0, 1]);
  });
});

test("/compact is compactd's, and what it removes can be recalled", async (t) => {
  const { script, summaries, machine, turn } = await setUp(t);
  await turn([RULE], tool("bash", { command: PRINT_SECRET }), ...reads(5));
  assert.ok(has(script.last, SECRET));
  const args = [PI, "--model", "mock/agent", "-c", "--mode", "rpc"];
  const output = await machine.talk(process.execPath, args, '{"type":"compact"}\n', '"command":"compact"');
  assert.match(output, /"command":"compact","success":true/);
  assert.deepEqual(summaries, { ours: 1, pis: 0 });
  await turn(["-c", "What was the code?"], ...recall);
  assert.ok(countIn(script.requests[0], RULE) === 1 && !has(script.requests[0], SECRET));
  assert.ok(has(script.last.messages.at(-1), SECRET));
});

test("pi goes on by itself, and says so once", async (t) => {
  const { script, machine, turn } = await setUp(t);
  for (const [fault, cause] of [
    ["breakStore", "not a database"],
    ["removeCompactd", "was not found"],
    ["hangCompactd", "did not answer"],
  ]) {
    await t.test(`after ${fault}`, async () => {
      machine[fault]();
      const output = await turn([RULE], ...reads(12));
      assert.ok(has(script.last, PIS_SUMMARY));
      assert.equal(countIn(output, "goes on without compactd"), 1);
      assert.ok(has(output, cause), output);
    });
  }
});
