import assert from "node:assert/strict";
import { test } from "node:test";
import { scenario, start } from "./support.js";

const { expect, filler, overflow } = scenario;
const fill = (template, step) =>
  JSON.parse(
    JSON.stringify(template).replaceAll("{step}", step).replace("{filler}", filler.text.repeat(filler.repeat)),
  );

test("the shared scenario", async (t) => {
  const summarizer = t.mock.fn(() => scenario.summary);
  const server = await start(t, { summarizer });
  const firstPid = server.pid;
  const session = await server.open(scenario.session);
  await session.append([scenario.request]);

  let [calls, step, lastPrompt] = [0, 0, ""];
  const provider = ({ body }) => {
    if (++calls === overflow.atCall) throw Object.assign(new Error("refused"), overflow);
    lastPrompt = JSON.stringify(body);
    return { messages: [++step <= scenario.toolSteps ? fill(scenario.toolCall, step) : scenario.answer] };
  };
  while ((await session.callModel(provider)).messages[0].tool_calls) {
    if (calls === scenario.killAfterCall) process.kill(server.pid, "SIGKILL");
    await session.append([fill(scenario.toolResult, step)]);
  }

  assert.notEqual(server.pid, firstPid);
  assert.equal(calls, expect.modelCalls);
  assert.equal((await server.open({ sessionId: session.id })).opened.lastSeq, expect.storedMessages);
  assert.ok(summarizer.mock.callCount() >= expect.minSummaries);
  for (const text of expect.lastPromptHas) assert.ok(lastPrompt.includes(text), text);
  for (const text of expect.lastPromptLacks) assert.ok(!lastPrompt.includes(text), text);
  assert.ok((await session.recall(scenario.recall.name, scenario.recall.arguments)).text.includes(expect.recallHas));
});
