// The Node driver of benches/wrappers.py: node bench-wrapper.js URL BODY_FILE…
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { spawn } from "compactd";

const [url, ...files] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "compactd-bench-"));
const server = await spawn({ db: join(folder, "store.db") });
const senders = { direct: fetch, wrapped: server.fetch({ provider: "openai" }) };
const timings = { direct: [], wrapped: [] };

for (const file of files) {
  // SDKs give `fetch` a string.
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: readFileSync(file, "utf8") };
  for (const [name, send] of Object.entries(senders)) {
    const started = performance.now();
    const response = await send(url, init);
    await response.text();
    timings[name].push(performance.now() - started);
    assert.equal(response.status, 200);
  }
}
await server.close();
rmSync(folder, { recursive: true });
console.log(JSON.stringify(timings));
