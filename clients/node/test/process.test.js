import assert from "node:assert/strict";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { findBinary, spawn } from "compactd";
import { isRunning, open, run, scratchFolder, start, until, user } from "./support.js";

const binary = findBinary();

function script(text, path = join(scratchFolder(), "compactd")) {
  writeFileSync(path, `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  return path;
}

test("the binary is the option, then COMPACTD, then on PATH", () => {
  const [PATH, other] = [scratchFolder(), script("")];
  symlinkSync(binary, join(PATH, "compactd"));
  assert.equal(findBinary(binary, { COMPACTD: other, PATH }), binary);
  assert.equal(findBinary(undefined, { COMPACTD: other, PATH }), other);
  assert.equal(findBinary(undefined, { PATH }), join(PATH, "compactd"));
  assert.equal(findBinary("compactd", { PATH }), join(PATH, "compactd"));
  assert.throws(() => findBinary(undefined, { COMPACTD: "/no/such", PATH }), /COMPACTD names \/no\/such/);
});

test("a missing binary's error says where it was looked for", async () => {
  const env = { COMPACTD: undefined, PATH: "/no/such" };
  await assert.rejects(spawn({ env }), {
    kind: "binaryNotFound",
    message: /binary.*COMPACTD.*npm.*PATH \(\/no\/such\)/,
  });
});

test("another protocol version, or another program, is refused", async () => {
  const newer = script(`read request; echo '{"id":1,"result":{"protocolVersion":2}}'; read end`);
  await assert.rejects(spawn({ binary: newer }), { kind: "protocolMismatch", message: /protocol 2.*speaks 1/ });
  const stranger = script("echo Usage: other; read a; read b");
  await assert.rejects(spawn({ binary: stranger }), { kind: "protocolMismatch", message: /Usage: other/ });
});

test("a failed start reports the sidecar's own words", async () => {
  await assert.rejects(spawn({ config: "/no/such.json5" }), { kind: "sidecarDied", message: /stderr:\n.*such.json5/ });
});

test("a crash loop ends in an error with the end of stderr, and a later call starts afresh", async (t) => {
  const working = `exec "${binary}" "$@"`;
  const [path, logged] = [script(working), []];
  const { server, session } = await open(t, { binary: path, onLog: (text) => logged.push(text) });
  script("seq 5000 >&2; echo disk on fire >&2; exit 3", path);
  process.kill(server.pid, "SIGKILL");
  await assert.rejects(session.append([user("a")]), (error) => {
    assert.match(error.message, /died 3 times.*code 3.*disk on fire$/s);
    return error.kind === "sidecarDied" && error.message.length < 3000;
  });
  assert.match(logged.join(""), /disk on fire/);
  script(working, path);
  assert.equal((await session.append([user("a")])).lastSeq, 1);
});

test("appends in flight at a death are stored once each, in order", async (t) => {
  const { server, session } = await open(t);
  const messages = Array.from({ length: 300 }, (_, index) => user(`Message ${index}`));
  const appends = messages.map((message) => session.append([message]));
  await appends[0];
  process.kill(server.pid, "SIGKILL");
  await Promise.all(appends);
  assert.deepEqual((await session.assemble()).messages, messages);
});

test("an append whose answer was lost is not stored again", async (t) => {
  const marker = join(scratchFolder(), "started");
  // The first process's third answer, which is the append's, never arrives.
  const lossy = script(`[ -e "${marker}" ] && exec "${binary}" "$@"
    touch "${marker}"
    "${binary}" "$@" | { for n in 1 2; do read -r line; printf '%s\\n' "$line"; done; read -r line; kill -9 $$; }`);
  const { session } = await open(t, { binary: lossy });
  assert.deepEqual(await session.append([user("a")]), { firstSeq: 1, lastSeq: 1, duplicate: true });
});

test("close ends the process, and may be called twice", async (t) => {
  const { server } = await open(t);
  await Promise.all([server.close(), server.close()]);
  assert.ok(!isRunning(server.pid));
});

test("`await using` ends the process with its block", async (t) => {
  let pid;
  {
    await using server = await start(t);
    pid = server.pid;
    assert.ok(isRunning(pid));
  }
  assert.ok(!isRunning(pid));
});

for (const [ending, code] of [
  ["runs out of work", ""],
  ["is killed", "process.kill(process.pid, 'SIGKILL')"],
]) {
  test(`a host that ${ending} without closing leaves no process`, async () => {
    const host = `import { spawn } from "${new URL("../dist/index.js", import.meta.url)}";
      const server = await spawn({ db: "store.db" });
      process.kill(server.pid, "SIGKILL");
      await server.request("status", {});
      console.log(server.pid);
      ${code}`;
    const result = await run(process.execPath, ["--input-type=module", "--eval", host]).catch((error) => error);
    assert.equal(result.signal, code ? "SIGKILL" : undefined);
    assert.ok(Number(result.stdout) > 0, result.stderr);
    await until(() => !isRunning(Number(result.stdout)));
  });
}
