// A turn appends a question, assembles the whole request body, and appends the reply. The client and a minimal loop
// on bare pipes take turns, each on its own sidecar and its own copy of one seeded store.
import { spawn as spawnProcess } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findBinary, spawn } from "compactd";

const [WARM_UP, TURNS, ROUNDS, BATCH, GOAL] = [10, 40, 25, 2000, 1.5];
const sessionId = "bench";
const folder = mkdtempSync(join(tmpdir(), "compactd-bench-"));
const config = join(folder, "config.json");
writeFileSync(config, "{}");

const message = (n) => ({
  role: n % 2 ? "assistant" : "user",
  content: `Message ${n}. ${"The build reads one more file and goes on. ".repeat(6)}`,
});

async function seed(db, stored) {
  const server = await spawn({ db, config });
  const session = await server.open({ sessionId, format: "openai-chat", model: "bench/model", contextWindow: 200_000 });
  for (let first = 0; first < stored; first += BATCH) {
    await session.append(Array.from({ length: Math.min(BATCH, stored - first) }, (_, n) => message(first + n)));
    await session.assemble();
  }
  // A search indexes what is stored, which would otherwise go on during the timed turns.
  await session.request("history.search", { query: "build" });
  await server.close();
}

async function throughClient(db) {
  const server = await spawn({ db, config });
  const session = await server.open({ sessionId });
  async function turn(question, reply) {
    await session.append([question]);
    return (await session.callModel(({ body }) => ({ messages: [reply], body }))).body;
  }
  return { turn, close: () => server.close() };
}

function throughPipes(db) {
  const child = spawnProcess(findBinary(), ["serve", "--db", db, "--config", config], { stdio: ["pipe", "pipe", 2] });
  let [id, unread, onAnswer] = [0, "", undefined];
  child.stdout.setEncoding("utf8").on("data", (chunk) => {
    const lines = (unread + chunk).split("\n");
    unread = lines.pop();
    for (const line of lines) {
      const { method, result, error } = JSON.parse(line);
      if (error) throw new Error(error.message);
      if (!method) onAnswer(result);
    }
  });
  const call = (method, params) =>
    new Promise((resolve) => {
      onAnswer = resolve;
      child.stdin.write(JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params: { sessionId, ...params } }) + "\n");
    });

  const messages = [];
  let since, request;
  async function turn(question, reply) {
    await call("session.append", { messages: [question] });
    const delta = await call("context.assemble", { since });
    messages.splice(delta.keep, Infinity, ...delta.messages);
    [since, request] = [delta.cursor, delta.request ?? request];
    const body = { ...request, model: "model", messages };
    await call("session.append", { messages: [reply] });
    return body;
  }
  return { turn, close: () => once(child.stdin.end() && child, "close") };
}

/** Short rounds, each from the seeded store, keep the history near its stated length. */
async function measure(stored) {
  const seeded = join(folder, `seeded-${stored}`);
  await seed(join(seeded, "store.db"), stored);
  const times = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    const copy = (name) => {
      rmSync(join(folder, name), { recursive: true, force: true });
      cpSync(seeded, join(folder, name), { recursive: true });
      return join(folder, name, "store.db");
    };
    const sides = [throughPipes(copy("pipes")), await throughClient(copy("client"))];
    for (let turn = -WARM_UP; turn < TURNS; turn++) {
      const [question, reply, bodies] = [message(2 * turn), message(2 * turn + 1), []];
      for (const side of turn % 2 ? [0, 1] : [1, 0]) {
        const start = performance.now();
        bodies[side] = await sides[side].turn(question, reply);
        if (turn >= 0) times[side].push(performance.now() - start);
      }
      if (bodies[0].messages.length !== bodies[1].messages.length) throw new Error("The two prompts differ");
    }
    await Promise.all(sides.map((side) => side.close()));
  }
  return times.map((list) => list.sort((a, b) => a - b));
}

try {
  console.log(
    `Node ${process.version}, ${ROUNDS * TURNS} turns each, in ms. Goal: a median ratio of at most ${GOAL}.\n`,
  );
  console.log("| Stored messages | Statistic | Bare pipes | Client | Ratio |\n|---:|---|---:|---:|---:|");
  for (const stored of [100, Number(process.env.BENCH_LARGEST ?? 100_000)]) {
    const times = await measure(stored);
    for (const [name, share] of Object.entries({ median: 0.5, p99: 0.99 })) {
      const [pipes, client] = times.map((sorted) => sorted[Math.floor(sorted.length * share)]);
      const figures = [pipes.toFixed(3), client.toFixed(3), (client / pipes).toFixed(2)];
      console.log(`| ${[stored.toLocaleString("en"), name, ...figures].join(" | ")} |`);
      if (name === "median" && client / pipes > GOAL) process.exitCode = 1;
    }
  }
} finally {
  rmSync(folder, { recursive: true });
}
