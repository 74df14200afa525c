import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { findBinary } from "compactd";
import { KEY, startProvider } from "../../node/test/mock-provider.js";
import { run, scenario, scratchFolder, start } from "../../node/test/support.js";

const plugin = join(import.meta.dirname, "..");
const openclaw = join(process.env.OPENCLAW_PREFIX, "node_modules/openclaw");
const WINDOW = 32000;

test("the plugin type-checks against the real package", async () => {
  const project = join(scratchFolder(), "tsconfig.json");
  const compilerOptions = {
    noEmit: true,
    rootDir: "/",
    typeRoots: [join(plugin, "node_modules/@types")],
    paths: { "openclaw/*": [join(openclaw, "dist/*.d.ts")] },
  };
  const include = [join(plugin, "real-host/conformance.ts")];
  writeFileSync(project, JSON.stringify({ extends: join(plugin, "tsconfig.json"), compilerOptions, include }));
  await run(join(plugin, "node_modules/.bin/tsc"), ["--project", project]).catch((error) => assert.fail(error.stdout));
});

test("OpenClaw loads the plugin, and runs turns through it", async (t) => {
  const home = scratchFolder();
  const [state, workspace] = [join(home, "state"), join(home, "workspace")];
  [state, workspace].forEach((folder) => mkdirSync(folder));
  const filler = `${scenario.filler.text}\n`.repeat(170);
  for (let part = 1; part <= 30; part++) writeFileSync(join(workspace, `${part}.log`), `Log ${part} opens.\n${filler}`);

  // The mock model makes the calls in `script`, and then answers.
  let [script, calls, lastPrompt] = [[], 0, ""];
  let isInstalled = true;
  const summaries = { compactd: 0, builtIn: 0 };
  const answer = (body) => {
    if (!body.tools) {
      const isOurs = JSON.stringify(body).includes("<transcript>");
      summaries[isOurs ? "compactd" : "builtIn"]++;
      return { text: isOurs ? scenario.summary : "## Goal\nRead the logs, as OpenClaw summarised it." };
    }
    const hasRecall = body.tools.some((tool) => tool.function.name === "history_get");
    assert.equal(hasRecall, isInstalled, "the recall tools");
    lastPrompt = JSON.stringify(body.messages);
    return script.length > 0 ? { call: { id: `call_${++calls}`, ...script.shift() } } : { text: "Turn finished." };
  };
  const { url, seen } = await startProvider(t, { window: WINDOW, answer });

  const models = [{ id: "agent", name: "agent", contextWindow: WINDOW, maxTokens: 2000 }];
  const config = {
    models: { providers: { mock: { baseUrl: `${url}/v1`, apiKey: KEY, api: "openai-completions", models } } },
    agents: {
      defaults: { model: "mock/agent", workspace, skipBootstrap: true, skills: [], compaction: { mode: "default" } },
    },
    tools: { allow: ["read", "history_get", "history_search"] },
    plugins: { allow: ["compactd"], slots: { memory: "none" } },
    update: { checkOnStart: false },
    logging: { file: join(home, "openclaw.log") },
  };
  const configPath = join(state, "openclaw.json");
  writeFileSync(configPath, JSON.stringify(config));
  const { PATH, COMPACTD_CONFIG } = process.env;
  const env = { PATH, COMPACTD_CONFIG, COMPACTD: findBinary(), HOME: home, TMPDIR: home, OPENCLAW_STATE_DIR: state };
  const cli = (...args) => run(process.execPath, [join(openclaw, "openclaw.mjs"), ...args], { env, timeout: 300_000 });

  await cli("plugins", "install", "--link", "--force", "--accept-capabilities", plugin);
  const installed = JSON.parse(readFileSync(configPath, "utf8"));
  const { plugins } = JSON.parse(readFileSync(join(plugin, "README.md"), "utf8").match(/```json\n(.*?)```/s)[1]);
  Object.assign(installed.plugins.slots, plugins.slots);
  Object.assign(installed.plugins.entries, plugins.entries);
  writeFileSync(configPath, JSON.stringify(installed));

  async function turn(sessionId, message, ...toolCalls) {
    script = toolCalls;
    const { stdout, stderr } = await cli("agent", "--local", "--session-id", sessionId, "--message", message);
    assert.match(stdout, /Turn finished/, stderr);
    assert.doesNotMatch(stdout + stderr, /quarantin|compactd: /i);
    assert.deepEqual(seen.faults, []);
  }
  const reads = (first, count) =>
    Array.from({ length: count }, (_, index) => ({ name: "read", input: { path: `${first + index}.log` } }));

  await t.test("a long history is summarised by the host's model, before it overflows", async () => {
    for (const first of [1, 5, 9]) await turn("logs", `Read four logs from ${first}.`, ...reads(first, 4));
    assert.ok(summaries.compactd > 0);
    assert.equal(seen.overflows, 0);
    assert.ok(lastPrompt.includes("The early parts of the log are clean.") && !lastPrompt.includes("Log 1 opens"));
  });

  await t.test("the model recalls what left its prompt", async () => {
    const search = { name: "history_search", input: { query: "Log 2 opens" } };
    await turn("logs", "What did the first logs say?", { name: "history_get", input: { handle: "#3" } }, search);
    assert.ok(lastPrompt.includes("Log 1 opens") && lastPrompt.includes("Log 2 opens."));
  });

  await t.test("each message was stored once", async (t) => {
    const server = await start(t, { db: join(state, "compactd/store.db") });
    const stored = [];
    for (let from = 1; from;) {
      const page = await server.request("history.get", { sessionId: "logs", from, includeRewound: true });
      stored.push(...page.messages);
      from = page.next;
    }
    assert.equal(stored.filter(({ message }) => message.role === "user").length, 3);
    assert.equal(stored.filter(({ state }) => state === "rewound").length, 0);
  });

  await t.test("a turn that overflows by itself still finishes", async () => {
    await turn("logs", "Read all the rest.", ...reads(13, 18));
    assert.ok(seen.overflows > 0);
    assert.equal(summaries.builtIn, 0);
  });

  await t.test("a first turn that overflows is left to OpenClaw's own compaction", async () => {
    await turn("fresh", "Read twelve logs.", ...reads(1, 12));
    assert.ok(summaries.builtIn > 0 && lastPrompt.includes("as OpenClaw summarised it"));
  });

  await t.test("once it is removed, OpenClaw goes on alone", async () => {
    await cli("plugins", "uninstall", "--force", "compactd");
    assert.notEqual(JSON.parse(readFileSync(configPath, "utf8")).plugins?.slots?.contextEngine, "compactd");
    isInstalled = false;
    await turn("alone", "Read one log.", ...reads(1, 1));
  });
});
