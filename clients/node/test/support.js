import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { spawn } from "compactd";

export const scenario = JSON.parse(readFileSync(new URL("../../scenario.json", import.meta.url), "utf8"));

const root = mkdtempSync(join(tmpdir(), "compactd-node-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));
export const scratchFolder = () => mkdtempSync(join(root, "test-"));

// No test reads the user's own config or store.
process.env.COMPACTD_CONFIG = join(root, "config.json");
process.env.COMPACTD_DB = join(root, "default.db");
writeFileSync(process.env.COMPACTD_CONFIG, "{}");

export const run = (file, args, options) =>
  promisify(execFile)(file, args, { cwd: scratchFolder(), timeout: 120_000, ...options });

export async function start(t, options) {
  const server = await spawn({ db: join(scratchFolder(), "store.db"), ...options });
  t.after(() => server.close());
  return server;
}

export async function open(t, options, params) {
  const server = await start(t, options);
  const session = await server.open({ format: "openai-chat", model: "test/model", contextWindow: 32000, ...params });
  return { server, session };
}

export const user = (content) => ({ role: "user", content });
export const assistant = (content) => ({ role: "assistant", content });

/** Answered turns of about 500 tokens each. */
export const turns = (count) =>
  Array.from({ length: count }, (_, turn) => [user(`Question ${turn}`), assistant("word ".repeat(500))]).flat();

export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    // An orphan that has exited stays listed until init collects it, which a container's init may never do.
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    if (tries === 2000) throw new Error(`Timed out waiting for ${condition}`);
    await sleep(10);
  }
}

/** Each JavaScript example of a README that is a whole program. */
export const examplesIn = (readme) =>
  Array.from(readFileSync(readme, "utf8").matchAll(/```js\n(import .*?)```/gs), (match) => match[1]);
