import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { open, scenario, turns, until, user } from "./support.js";

const { summary } = scenario;
const everything = { keepRecentTokens: 0 };

async function withHistory(t, summarizer, params) {
  const opened = await open(t, { summarizer }, params);
  await opened.session.append(turns(10));
  return opened;
}

test("the callback writes the summary, and listeners hear of their own session", async (t) => {
  const { server, session } = await withHistory(t, ({ prompt }) => (prompt.includes("Question 3") ? summary : ""));
  const other = await server.open({ format: "pi", model: "test/model" });
  const [heard, unheard] = [[], []];
  session.onEvent((event) => heard.push(event.type));
  other.onEvent((event) => unheard.push(event));
  server.onEvent((event) => unheard.push(event))();
  assert.equal((await session.compact(everything)).summarySource, "model");
  assert.deepEqual([heard[0], heard.at(-1), unheard], ["compactionStarted", "compactionFinished", []]);
});

test("cancelling a compaction aborts the callback, and changes nothing", async (t) => {
  const controller = new AbortController();
  let isAborted = false;
  const { session } = await withHistory(t, async (_, { signal }) => {
    controller.abort();
    await once(signal, "abort");
    isAborted = true;
    return summary;
  });
  await assert.rejects(session.compact({ ...everything, signal: controller.signal }), { kind: "cancelled" });
  await until(() => isAborted);
  await assert.rejects(session.append([user("late")], { signal: controller.signal }), { kind: "cancelled" });
  const { compactions, messages } = await session.status();
  assert.deepEqual([compactions, messages], [0, 20]);
});

test("progress renews the deadline, and silence does not", async (t) => {
  let reports = false;
  const slow = async (_, { signal, progress }) => {
    for (let tick = 0; tick < 40; tick++) await sleep(50, undefined, { signal }).then(() => reports && progress());
    return summary;
  };
  const { session } = await withHistory(t, slow, { settings: { compaction: { timeoutSeconds: 1 } } });
  await assert.rejects(session.compact(everything), { kind: "summarizerFailed" });
  reports = true;
  assert.equal((await session.compact(everything)).summarySource, "model");
});

test("the callback's error reaches the server with the provider's status", async (t) => {
  const { session } = await withHistory(t, () => {
    throw Object.assign(new Error("no such key"), { status: 401 });
  });
  await assert.rejects(session.compact(everything), { kind: "summarizerFailed", message: /401.*no such key/ });
});

test("a summary is prepared while no request waits", async (t) => {
  const asked = Promise.withResolvers();
  const { session } = await withHistory(t, () => asked.promise, { contextWindow: 7600 });
  const heard = [];
  session.onEvent((event) => heard.push(event.type));
  assert.deepEqual((await session.assemble()).events, []);
  asked.resolve(summary);
  await until(() => heard.includes("draftReady"));
});

test("close lets a compaction under way finish", async (t) => {
  const { server, session } = await withHistory(t, () => sleep(100, summary));
  const [receipt] = await Promise.all([session.compact(everything), server.close()]);
  assert.equal(receipt.summarySource, "model");
  await assert.rejects(session.status(), { kind: "closed" });
});

test("a death aborts the callback, the compaction is not repeated, and the next process may summarise", async (t) => {
  const signals = [];
  const { server, session } = await withHistory(t, async (_, { signal }) => {
    if (signals.push(signal) > 1) return summary;
    process.kill(server.pid, "SIGKILL");
    return once(signal, "abort");
  });
  await assert.rejects(session.compact(everything), { kind: "sidecarDied", message: /may or may not/ });
  assert.deepEqual([signals.length, signals[0].aborted], [1, true]);
  assert.equal((await session.status()).summarizer, "client");
});

test("summarizerSend is given a ready body, and may return the response unread", async (t) => {
  const reply = { choices: [{ message: { role: "assistant", content: summary }, finish_reason: "stop" }] };
  const summarizerSend = t.mock.fn(() => Response.json(reply));
  const { session } = await open(t, { summarizerSend });
  await session.append(turns(10));
  assert.equal((await session.compact(everything)).summarySource, "model");
  const [{ format, request }] = summarizerSend.mock.calls[0].arguments;
  assert.deepEqual([format, request.model], ["openai-chat", "model"]);
});
