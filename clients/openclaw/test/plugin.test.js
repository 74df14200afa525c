import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { findBinary } from "compactd";
import { scenario, scratchFolder, start } from "../../node/test/support.js";
import plugin from "../dist/index.js";
import { register } from "../dist/plugin.js";

const [sessionId, WINDOW] = ["s", 16000];
let clock = 0;
const message = (role, text) => ({ role, content: [{ type: "text", text }], timestamp: ++clock });
const turns = (count) =>
  Array.from({ length: count }, (_, n) => [
    message("user", `Question ${n}`),
    message("assistant", "word ".repeat(500)),
  ]).flat();
const textOf = (result) => JSON.stringify(result.messages);

/** A stand-in for OpenClaw, with the plugin loaded. */
function host(t, { pluginConfig, compaction, complete = () => ({ text: scenario.summary }) } = {}) {
  const [folder, warnings, registered] = [scratchFolder(), [], {}];
  const builtIn = { compact: t.mock.fn(async () => ({ ok: true, compacted: true, reason: "built in" })) };
  const api = {
    pluginConfig,
    logger: { warn: (text) => warnings.push(text) },
    lifecycle: { onDispose: (dispose) => t.after(dispose) },
    runtime: { state: { resolveStateDir: () => folder } },
    resolvePath: (path) => path,
    registerContextEngine: (_, factory) => (registered.engine = factory),
    registerTool: (factory) => (registered.tools = factory),
  };
  register(api, builtIn);
  const llm = { complete: t.mock.fn(async (params) => complete(params)) };
  const runtimeContext = { llm, tokenBudget: WINDOW };
  const engine = () => registered.engine({ config: { agents: { defaults: { compaction } } } });
  return {
    warnings,
    builtIn,
    engine,
    summaries: llm.complete.mock,
    tools: registered.tools,
    store: () => start(t, { db: join(folder, "compactd/store.db") }),
    compact: (params, trigger) =>
      engine().compact({ sessionId, runtimeContext: { ...runtimeContext, trigger }, ...params }),
    /** Opens a turn as OpenClaw does. `loop` is a later call, from that turn's tool loop. */
    async turn(messages) {
      const current = engine();
      await current.bootstrap({ sessionId, runtimeContext });
      const loop = (messages, tokenBudget) => current.assemble({ sessionId, messages, tokenBudget, model: "agent" });
      return { ...(await loop(messages, 10000)), loop };
    },
  };
}

test("a long transcript is summarised by the host's model, once", async (t) => {
  const { turn, summaries, warnings } = host(t);
  const transcript = turns(30);
  const first = await turn(transcript);
  assert.ok(first.estimatedTokens <= 10000);
  assert.match(textOf(first), /early parts of the log/);
  const [paid, more] = [summaries.callCount(), turns(1)];
  assert.deepEqual((await turn([...transcript, ...more])).messages, [...first.messages, ...more]);
  assert.deepEqual([summaries.callCount(), warnings], [paid, []]);
});

test("the host's model is called in the async context of the turn that needs it", async (t) => {
  const [scope, scopes] = [new AsyncLocalStorage(), new Set()];
  const { turn } = host(t, { complete: () => scopes.add(scope.getStore()) && { text: scenario.summary } });
  await scope.run("first", () => turn([]));
  await scope.run("second", () => turn(turns(30)));
  assert.deepEqual([...scopes], ["second"]);
});

test("the tool loop's echo of a prompt is not taken for the history", async (t) => {
  const { turn, store } = host(t);
  const { messages, loop } = await turn(turns(30));
  const trimmed = [{ ...messages[0] }, ...messages.slice(1)];
  assert.deepEqual((await loop(trimmed, WINDOW - 100)).messages, messages);
  const added = message("user", "And now?");
  assert.deepEqual((await loop([...messages, added], WINDOW)).messages, [...messages, added]);
  assert.equal((await (await store()).request("status", { sessionId })).messages, 61);
});

test("a turn that has grown leaves less for the history, although OpenClaw's own figure would allow it all", async (t) => {
  const { messages, loop, estimatedTokens } = await host(t).turn(turns(12));
  assert.ok((await loop(messages, estimatedTokens + 3000)).estimatedTokens < estimatedTokens);
});

test("a transcript that was edited or reset is followed", async (t) => {
  const { turn, tools } = host(t);
  await turn(turns(30));
  const fresh = turns(1);
  assert.deepEqual((await turn(fresh)).messages, fresh);
  assert.equal((await tools({ sessionId })[0].execute("id", { handle: "#5" })).details.status, "error");
});

test("a turn is stored once, as OpenClaw has prepared it, and without its results' details", async (t) => {
  const { turn, engine, store } = host(t);
  await turn([]);
  const result = { ...message("toolResult", "ok"), toolCallId: "call1", toolName: "read" };
  const commit = { sessionId, advancementKey: "k", messages: [{ ...result, toolCallId: "call_1" }] };
  assert.deepEqual(await engine().commitTurn(commit), { status: "committed" });
  await turn([{ ...result, details: { secret: 1 } }]);
  const { messages } = await (await store()).request("history.get", { sessionId, from: 1, includeRewound: true });
  assert.deepEqual(
    messages.map((stored) => stored.message),
    [result],
  );
});

test("an overflow gives up the recent history too, if there is no other", async (t) => {
  const { turn, compact } = host(t);
  await turn(turns(3));
  assert.equal((await compact({ compactionTarget: "budget" })).compacted, false);
  const { result } = await compact({ compactionTarget: "budget" }, "overflow");
  assert.ok(result.tokensAfter < result.tokensBefore);
});

for (const [failure, complete] of Object.entries({
  throws: () => Promise.reject(Object.assign(new Error("no key"), { status: 401 })),
  "is cut off": () => ({ text: scenario.summary, stopReason: "length" }),
  "stops on an error": () => ({ text: scenario.summary, stopReason: "error" }),
})) {
  test(`when the model ${failure}, a turn and an overflow get a digest, and /compact the cause`, async (t) => {
    const { turn, compact, builtIn } = host(t, { complete, compaction: { keepRecentTokens: 1000 } });
    const transcript = turns(30);
    const first = await turn(transcript);
    assert.ok(first.estimatedTokens > 0 && first.estimatedTokens <= 10000);
    assert.doesNotMatch(textOf(first), /early parts of the log/);
    await turn([...transcript, ...turns(8)]);
    assert.equal((await compact({ compactionTarget: "threshold" })).ok, false);
    assert.equal((await compact({ compactionTarget: "budget" }, "overflow")).compacted, true);
    assert.equal(builtIn.compact.mock.callCount(), 0);
  });
}

test("/compact passes on its focus and the configured model", async (t) => {
  const { turn, compact, summaries } = host(t, { compaction: { keepRecentTokens: 1000, model: "other/small" } });
  const transcript = turns(10);
  await turn(transcript);
  const { result } = await compact({ compactionTarget: "threshold", customInstructions: "the linker" });
  assert.ok(result.tokensAfter < result.tokensBefore);
  const [{ systemPrompt, model }] = summaries.calls[0].arguments;
  assert.deepEqual([systemPrompt.includes("the linker"), model], [true, "other/small"]);
  assert.match(textOf(await turn(transcript)), /early parts of the log/);
});

test("OpenClaw's own compaction takes an unseen session, and an overflow that the history cannot cure", async (t) => {
  const { turn, compact } = host(t);
  assert.equal((await compact({ compactionTarget: "threshold" })).reason, "built in");
  await turn([]);
  assert.equal((await compact({ compactionTarget: "threshold" })).reason, "nothing to compact");
  assert.equal((await compact({ compactionTarget: "budget" }, "overflow")).reason, "built in");
  assert.equal((await compact({ abortSignal: AbortSignal.abort() }, "overflow")).ok, false);
});

test("an incognito session is left to OpenClaw, and never stored", async (t) => {
  const { engine, compact, tools, store } = host(t);
  const [session, messages] = [{ sessionId, sessionKey: "agent:main:dashboard:incognito-1" }, turns(30)];
  assert.equal((await engine().assemble({ ...session, messages })).messages, messages);
  assert.equal((await compact(session)).reason, "built in");
  assert.deepEqual(tools(session), []);
  assert.deepEqual(await (await store()).request("session.list", {}), { sessions: [] });
});

test("with no binary nothing throws, and the plugin works once there is one", async (t) => {
  const binary = join(scratchFolder(), "compactd");
  const { turn, compact, tools, warnings } = host(t, { pluginConfig: { binary } });
  const transcript = turns(30);
  const unchanged = await turn(transcript);
  assert.deepEqual([unchanged.messages, unchanged.promptAuthority], [transcript, "preassembly_may_overflow"]);
  assert.equal((await compact({})).reason, "built in");
  assert.equal((await tools({ sessionId })[0].execute("id", { handle: "#1" })).details.status, "error");
  assert.match(warnings[0], /not an executable file/);
  symlinkSync(findBinary(), binary);
  assert.match(textOf(await turn(transcript)), /early parts of the log/);
});

test("the recall tools are the server's, and the manifest's, and reach what was summarised", async (t) => {
  const { turn, tools, store } = host(t);
  await turn(turns(30));
  const [get, search] = tools({ sessionId });
  const shape = ({ name, parameters }) => [name, Object.keys(parameters.properties), parameters.required];
  const served = await (await store()).request("history.tools", { sessionId });
  assert.deepEqual([get, search].map(shape), served.tools.map(shape));
  const manifest = JSON.parse(readFileSync(new URL("../openclaw.plugin.json", import.meta.url), "utf8"));
  assert.deepEqual([manifest.id, manifest.contracts.tools], [plugin.id, served.names]);
  assert.match((await get.execute("id", { handle: "#3" })).content[0].text, /Question 1$/);
  assert.match((await search.execute("id", { query: "Question 7" })).content[0].text, /#15\b/);
  assert.deepEqual(tools({}), []);
});
