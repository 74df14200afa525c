// Drives compactd, pi and OpenClaw from Node. peers.py says how it is called.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

const WINDOW = 200_000;
/** The peers get their summaries for nothing, while compactd builds its digest. */
const FREE_SUMMARY = "The work so far is summarised here. ".repeat(100);
const [side, phase, folder, stepsFile] = process.argv.slice(2);

function toPi(message) {
  const content = message.content ? [{ type: "text", text: message.content }] : [];
  if (message.role === "user") return { role: "user", content, timestamp: 0 };
  if (message.role === "tool") {
    return {
      role: "toolResult",
      toolCallId: message.tool_call_id,
      toolName: "tool",
      content,
      isError: false,
      timestamp: 0,
    };
  }
  for (const { id, function: call } of message.tool_calls ?? []) {
    content.push({ type: "toolCall", id, name: call.name, arguments: JSON.parse(call.arguments) });
  }
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 0 };
  const stopReason = message.tool_calls ? "toolUse" : "stop";
  return {
    role: "assistant",
    content,
    api: "openai-completions",
    provider: "openai",
    model: "gpt-4o",
    usage,
    stopReason,
    timestamp: 0,
  };
}

async function compactd(durability) {
  const config = join(folder, "config.json");
  writeFileSync(config, JSON.stringify({ store: { durability } }));
  const flags = ["--db", join(folder, "store.db"), "--config", config];
  const server = spawn(process.env.COMPACTD, ["serve", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
  const waiting = [];
  createInterface(server.stdout).on("line", (line) => {
    const { id, result, error } = JSON.parse(line);
    if (error) throw new Error(error.message);
    if (id) waiting.shift()(result);
  });
  const send = (method, params) => {
    server.stdin.write(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { sessionId: "s", ...params } }) + "\n");
    return new Promise((resolve) => waiting.push(resolve));
  };
  await send("session.open", { format: "pi", model: "openai/gpt-4o", contextWindow: WINDOW });
  const prompt = [];
  let since;
  return {
    async turn(messages) {
      const delta = await send("context.assemble", { since, append: messages.length ? { messages } : undefined });
      prompt.splice(delta.keep, Infinity, ...delta.messages);
      since = delta.cursor;
    },
    async close() {
      const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1];
      server.stdin.end();
      await once(server, "exit");
      return peak / 1024;
    },
  };
}

/** pi and OpenClaw share their session manager's interface. The running estimate spares them a recount each turn. */
function managed(library, session) {
  const settings = library.DEFAULT_COMPACTION_SETTINGS;
  const estimate = (messages) => messages.reduce((total, message) => total + library.estimateTokens(message), 0);
  let tokens = estimate(session.buildSessionContext().messages);
  return {
    turn(messages) {
      messages.forEach((message) => session.appendMessage(message));
      tokens += estimate(messages);
      if (library.shouldCompact(tokens, WINDOW, settings)) {
        const entries = session.getBranch();
        const { firstKeptEntryIndex } = library.findCutPoint(entries, 0, entries.length, settings.keepRecentTokens);
        session.appendCompaction(FREE_SUMMARY, entries[firstKeptEntryIndex].id, tokens);
        tokens = estimate(session.buildSessionContext().messages);
      }
      return session.buildSessionContext();
    },
    close: () => process.resourceUsage().maxRSS / 1024,
  };
}

async function pi() {
  const library = await import("@earendil-works/pi-coding-agent");
  const file = readdirSync(folder).find((name) => name.endsWith(".jsonl"));
  return managed(
    library,
    file ? library.SessionManager.open(join(folder, file)) : library.SessionManager.create(folder, folder),
  );
}

async function openclaw() {
  process.env.OPENCLAW_STATE_DIR = folder;
  const library = await import("openclaw/plugin-sdk/agent-core");
  const { SessionManager } = await import("openclaw/plugin-sdk/agent-sessions");
  const { resolveStorePath, upsertSessionEntry } = await import("openclaw/plugin-sdk/session-store-runtime");
  const storePath = resolveStorePath(undefined, { agentId: "main" });
  const target = { agentId: "main", sessionId: "s", sessionKey: "agent:main:s", storePath };
  if (phase === "seed") await upsertSessionEntry({ ...target, entry: { sessionId: "s", updatedAt: Date.now() } });
  return managed(library, SessionManager.open(target));
}

const steps = JSON.parse(readFileSync(stepsFile, "utf8")).map((step) => step.map(toPi));
const seconds = () => performance.now() / 1000;
const started = seconds();
const store = await ({ pi, openclaw }[side] ?? compactd)(phase === "seed" ? "process" : side);
await store.turn([]);
const resume = seconds() - started;
const turns = [];
// Seeding is not timed, and goes faster in larger steps.
const together = phase === "seed" ? 50 : 1;
for (let index = 0; index < steps.length; index += together) {
  const messages = steps.slice(index, index + together).flat();
  const before = seconds();
  await store.turn(messages);
  turns.push(seconds() - before);
}
console.log(JSON.stringify({ resume, turns, megabytes: await store.close() }));
process.exit();
