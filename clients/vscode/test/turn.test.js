import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { CancellationTokenSource, createMessageConnection, ProgressType } from "vscode-jsonrpc/node";
import { assistant, examplesIn, run, scenario, scratchFolder, turns, user } from "../../node/test/support.js";

async function connect(t, setup) {
  const args = ["serve", "--stdio", "--db", join(scratchFolder(), "store.db")];
  const child = spawn(process.env.COMPACTD ?? "compactd", args, { stdio: ["pipe", "pipe", "inherit"] });
  const connection = createMessageConnection(child.stdout, child.stdin);
  connection.listen();
  t.after(() => child.stdin.end());
  const { protocolVersion } = await connection.sendRequest("initialize", { capabilities: { summarizer: true } });
  assert.equal(protocolVersion, 1);
  const call = (method, params, ...token) => connection.sendRequest(method, { sessionId: "s", ...params }, ...token);
  await call("session.open", { format: "openai-chat", model: "test/model", contextWindow: 32000, ...setup });
  return { child, connection, call };
}

test("a whole turn, and a language server's shutdown", async (t) => {
  const { child, connection, call } = await connect(t);
  const request = user("Pourquoi ça échoue ? 🧹");
  await call("session.append", { messages: [request] });
  const first = await call("context.assemble");
  assert.deepEqual(first.messages, [request]);

  const toolCall = { id: "a", type: "function", function: { name: "read_log", arguments: "{}" } };
  const step = [
    { role: "assistant", tool_calls: [toolCall] },
    { role: "tool", tool_call_id: "a", content: "Out of memory" },
  ];
  await call("session.append", { messages: step, cursor: first.cursor });
  const second = await call("context.assemble", { since: first.cursor });
  assert.deepEqual([second.keep, second.messages], [1, step]);
  assert.equal((await call("session.append", { messages: [assistant("The linker.")] })).lastSeq, 4);
  await assert.rejects(call("status", { sessionId: "other" }), (error) => error.data.kind === "sessionNotFound");

  const exited = once(child, "exit");
  assert.equal(await connection.sendRequest("shutdown"), null);
  await connection.sendNotification("exit");
  assert.deepEqual(await exited, [0, null]);
});

test("a summariser request, kept alive past its deadline by progress", async (t) => {
  const { connection, call } = await connect(t, { settings: { compaction: { timeoutSeconds: 1 } } });
  const events = [];
  connection.onNotification("session.event", (event) => events.push(event.type));
  connection.onRequest("summarizer.complete", async ({ prompt, progressToken }) => {
    assert.match(prompt, /Question 3/);
    for (let tick = 0; tick < 40; tick++) {
      await sleep(50);
      await connection.sendProgress(new ProgressType(), progressToken, {});
    }
    return { text: scenario.summary };
  });
  await call("session.append", { messages: turns(10) });
  assert.equal((await call("compact", { keepRecentTokens: 0 })).summarySource, "model");
  assert.match(JSON.stringify((await call("context.assemble")).messages), /early parts of the log/);
  assert.ok(events.includes("compactionFinished"));
});

test("a cancel reaches the summariser's own token, and changes nothing", async (t) => {
  const { connection, call } = await connect(t);
  const [source, summaryCancelled] = [new CancellationTokenSource(), Promise.withResolvers()];
  connection.onRequest("summarizer.complete", (_, token) => {
    token.onCancellationRequested(() => summaryCancelled.resolve({ text: scenario.summary }));
    source.cancel();
    return summaryCancelled.promise;
  });
  await call("session.append", { messages: turns(10) });
  await assert.rejects(call("compact", { keepRecentTokens: 0 }, source.token), { code: -32800 });
  await summaryCancelled.promise;
  assert.deepEqual((await call("context.assemble")).messages, turns(10));
});

test("the README's example", async () => {
  const [example] = examplesIn(new URL("../README.md", import.meta.url));
  const located = example.replace("vscode-jsonrpc/node", import.meta.resolve("vscode-jsonrpc/node"));
  const { stdout } = await run(process.execPath, ["--input-type=module", "--eval", located]);
  assert.match(stdout, /messages.*Fix the build/s);
});
