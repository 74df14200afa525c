// Slower than the other tests, and it rebuilds dist/, so `check` runs it by itself.
import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { findBinary } from "compactd";
import { KEY, startProvider } from "./mock-provider.js";
import { examplesIn, run, scratchFolder } from "./support.js";

const here = (path) => join(import.meta.dirname, path);

test("the packed packages, installed in an empty folder", async (t) => {
  const [tarballs, cwd] = [scratchFolder(), scratchFolder()];
  const platform = `${process.platform}-${process.arch}`;
  const targets = [`${platform}=${findBinary()}`, `win32-arm64=${here("../README.md")}`];
  const { stdout } = await run(process.execPath, [here("../scripts/pack.js"), tarballs, ...targets]);
  const [ours, foreign, client] = stdout
    .trim()
    .split("\n")
    .map((name) => `file:${join(tarballs, name)}`);

  // The overrides stand in for a registry: the binary arrives only as the client's own optional dependency.
  const overrides = { [`compactd-${platform}`]: ours, "compactd-win32-arm64": foreign };
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ type: "module", overrides }));
  await run("npm", ["install", "--offline", "--ignore-scripts", client], { cwd });
  const env = { ...process.env, COMPACTD: undefined, PATH: dirname(process.execPath) };
  const node = async (...args) => (await run(process.execPath, args, { cwd, env })).stdout;

  await t.test("bring this platform's binary alone, in the client's version", async () => {
    assert.ok(!existsSync(join(cwd, "node_modules/compactd-win32-arm64")));
    const found = await node("--eval", "import('compactd').then((client) => console.log(client.findBinary()))");
    assert.ok(found.includes(`node_modules/compactd-${platform}/`), found);
    const { version } = JSON.parse(readFileSync(here("../package.json"), "utf8"));
    assert.equal(await node("node_modules/.bin/compactd", "--version"), `compactd ${version}\n`);
  });

  await t.test("run the agent example", async () => {
    const output = await node("node_modules/compactd/examples/agent.js");
    assert.match(output, /Auto-compaction complete.*because the linker ran out.*Recalled: Compiled module 1\.0/s);
  });

  await t.test("run the READMEs' examples", async (t) => {
    const answer = (body) => ({ text: JSON.stringify([body.model, body.messages]) });
    const { url } = await startProvider(t, { window: 8192, answer });
    Object.assign(env, { OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: KEY });
    symlinkSync(here("../node_modules/openai"), join(cwd, "node_modules/openai"));
    for (const example of ["../README.md", "../../../README.md"].flatMap((readme) => examplesIn(here(readme)))) {
      writeFileSync(join(cwd, "readme.js"), example);
      assert.match(await node("readme.js"), /gpt-4\.1-mini.*Fix the build/s);
    }
  });

  await t.test("give types that accept right calls and refuse wrong ones", async () => {
    const source = `${examplesIn(here("../README.md")).at(-1)}
      const wrapped: typeof fetch = server.fetch({ scope: "ada", summarize: true, fetch });
      const total: number = (await session.request("context.list", {})).tokens.total;
      // @ts-expect-error
      await server.open({ format: "telegraph" });
      // @ts-expect-error
      await session.request("history.get", {});`;
    writeFileSync(join(cwd, "typed.ts"), source);
    await node(here("../node_modules/.bin/tsc"), "--noEmit", "--strict", "--module", "nodenext", "typed.ts");
  });
});
