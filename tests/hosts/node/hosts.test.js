import assert from "node:assert/strict";
import { spawn as spawnProcess } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, test } from "node:test";
import { readProviderError, spawn } from "../../../clients/node/dist/index.js";
import { anthropicToolRunner, HOSTS, openAiAgents } from "./hosts.js";

const WINDOW = 16_000;
const here = (path) => join(import.meta.dirname, path);

async function startProvider(t) {
  const args = [here("../provider.py"), `--window=${WINDOW}`];
  const child = spawnProcess("python3", args, { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill());
  const [port] = await once(createInterface(child.stdout), "line");
  const url = `http://127.0.0.1:${port}`;
  return { url, requests: async () => (await fetch(`${url}/mock/requests`)).json() };
}

async function start(t, host, options) {
  const { url, requests } = await startProvider(t);
  const server = await spawn({ db: ":memory:", config: here("config.json") });
  t.after(() => server.close());
  const [events, warnings] = [[], []];
  const listeners = { onEvent: (event) => events.push(event), onWarning: (text) => warnings.push(text) };
  const ask = host({ url, fetch: server.fetch({ contextWindow: WINDOW, ...listeners, ...options }) });

  /** Runs a task to its end, and returns the history. */
  async function finish(history, task, steps, more = "") {
    const result = await ask(history, `TASK ${task} STEPS ${steps}${more}`);
    assert.equal(result.answer, `Finished ${task} after ${steps} pages.`);
    return result.history;
  }
  const compactions = () => events.filter((event) => event.compacted);
  return { ask, finish, requests, compactions, warnings };
}

const upTo = (last) => Array.from({ length: last }, (_, index) => index + 1);
const refusals = (requests) => requests.filter(({ status }) => status !== 200).map(({ error }) => error);
const stepsOf = (requests, task) => requests.filter((request) => request.task === task).map(({ step }) => step);

for (const [name, host] of Object.entries(HOSTS)) {
  describe(name, () => {
    test("overflows without the wrapper, with an error that the client can read", async (t) => {
      const { url } = await startProvider(t);
      await assert.rejects(host({ url, fetch })([], "TASK alder STEPS 50"), (error) => {
        const { status, body } = readProviderError(error);
        return status === 400 && /too long|context (length|window)/.test(JSON.stringify(body));
      });
    });

    test("runs a tool loop of three windows, and spends nothing on summaries", async (t) => {
      const { finish, requests, compactions, warnings } = await start(t, host);
      await finish([], "alder", 50);
      const seen = await requests();
      assert.deepEqual([refusals(seen), warnings], [[], []]);
      assert.deepEqual(stepsOf(seen, "alder"), upTo(51));
      assert.equal(seen.length, 51);
      assert.ok(compactions().length > 0 && compactions().length <= 10, `${compactions().length} compactions`);
    });

    test("lends its model for summaries", async (t) => {
      const { finish, requests, compactions } = await start(t, host, { summarize: true });
      await finish([], "alder", 30);
      const seen = await requests();
      assert.deepEqual(refusals(seen), []);
      assert.deepEqual(stepsOf(seen, "alder"), upTo(31));
      assert.deepEqual(new Set(compactions().map((event) => event.summarySource)), new Set(["model"]));
      assert.match(JSON.stringify(seen.findLast(({ kind }) => kind === "task").body), /The pages were read in order/);
    });

    test("keeps parallel subagents apart", async (t) => {
      const { finish, requests } = await start(t, host);
      const parent = await finish([], "alder", 18);
      const subagents = ["birch", "cedar", "elm"];
      await Promise.all(subagents.map((task) => finish(parent, task, 18)));
      await finish(parent, "fir", 1);
      const seen = await requests();
      assert.deepEqual(refusals(seen), []);
      for (const task of subagents) assert.deepEqual(stepsOf(seen, task), upTo(19));
      for (const { task, body } of seen) {
        const others = subagents.filter((other) => other !== task).join("|");
        assert.doesNotMatch(JSON.stringify(body), new RegExp(`\\b(${others})\\b`));
      }
    });

    test("regenerates without the discarded answer, or a second summary of the same start", async (t) => {
      const { finish, requests, compactions } = await start(t, host);
      const history = await finish([], "alder", 18);
      await finish(history, "birch", 1);
      const [before, compacted] = [(await requests()).length, compactions().length];
      await finish(history, "birch", 1);
      const seen = await requests();
      assert.deepEqual(refusals(seen), []);
      assert.deepEqual(stepsOf(seen.slice(before), "birch"), [1, 2]);
      assert.doesNotMatch(JSON.stringify(seen.slice(before)), /Finished birch/);
      assert.ok(compacted > 0);
      assert.equal(compactions().length, compacted);
    });

    test("never sees an overflow", async (t) => {
      const { finish, requests } = await start(t, host);
      await finish([], "alder", 10, " OVERFLOW 9");
      const seen = await requests();
      assert.equal(refusals(seen).length, 1);
      assert.deepEqual(stepsOf(seen, "alder"), [...upTo(9), 9, 10, 11]);
    });
  });
}

test("a history that OpenAI holds is passed on, with a warning", async (t) => {
  const { ask, requests, warnings } = await start(t, openAiAgents);
  const { responseId } = await ask([], "Hello");
  const { answer } = await ask([], "TASK alder STEPS 3", { previousResponseId: responseId });
  assert.equal(answer, "Finished alder after 3 pages.");
  assert.ok((await requests()).slice(1).every(({ body }) => body.previous_response_id && body.input.length === 1));
  assert.match(warnings.join(), /previous_response_id/);
});

test("a history that Anthropic holds is passed on, with a warning", async (t) => {
  const { ask, requests, warnings } = await start(t, anthropicToolRunner);
  const { answer } = await ask([], "TASK alder STEPS 3", {});
  assert.equal(answer, "Finished alder after 3 pages.");
  assert.ok((await requests()).slice(1).every(({ body }) => body.thread && body.messages.length === 1));
  assert.match(warnings.join(), /thread/);
});
