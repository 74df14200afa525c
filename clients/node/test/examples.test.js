import assert from "node:assert/strict";
import { test } from "node:test";
import { KEY, startProvider } from "./mock-provider.js";
import { run, scenario } from "./support.js";

test("openai.js gets through an overflow, a summary and a recall", async (t) => {
  let [steps, lastPrompt] = [0, ""];
  const answer = (body) => {
    assert.match(body.model, /^gpt-/);
    if (!body.tools) return { text: scenario.summary };
    lastPrompt = JSON.stringify(body);
    const id = `call_${++steps}`;
    if (steps <= 8) return { call: { id, name: "read_log", input: { part: steps } } };
    if (steps === 9) return { call: { id, name: "history_get", input: { handle: "#3" } } };
    return { text: "It is the linker." };
  };
  const { url, seen } = await startProvider(t, { window: 8192, answer });
  const env = {
    ...process.env,
    OPENAI_BASE_URL: `${url}/v1`,
    OPENAI_API_KEY: KEY,
  };
  const path = `${import.meta.dirname}/../examples/openai.js`;
  const { stdout } = await run(process.execPath, [path], { env });

  assert.deepEqual(seen.faults, []);
  assert.ok(seen.overflows > 0);
  assert.match(stdout, /It is the linker/);
  for (const text of ["You maintain a build", "The early parts of the log are clean", "#3 (tool)"]) {
    assert.ok(lastPrompt.includes(text), text);
  }
});
