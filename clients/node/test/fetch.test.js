import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { findBinary } from "compactd";
import { scenario, scratchFolder, start, turns, until, user } from "./support.js";

const KEY = "invented-key-0123456789";
const bodyOf = (messages) => JSON.stringify({ model: "gpt-4o", messages });
const short = bodyOf([user("Hi")]);
const long = bodyOf([...turns(40), user("And now?")]);
const post = (body, more) => ({ method: "POST", body, headers: { authorization: `Bearer ${KEY}` }, ...more });
const answer = (content) => JSON.stringify({ choices: [{ message: { content }, finish_reason: "stop" }] });
const refuse = (response, status, message) => response.writeHead(status).end(JSON.stringify({ error: { message } }));

/** A wrapper with a window of 8,000 tokens, and a server that answers with `respond(response, numberOfRequest)`. */
async function wrap(t, { respond = (response) => response.end(answer("Done")), spawnOptions, ...options } = {}) {
  const [seen, warnings, events] = [[], [], []];
  const provider = createServer(async (request, response) => {
    const bytes = await buffer(request);
    // The sidecar's probe of a local server.
    if (request.method === "GET" && !request.headers.authorization) return response.writeHead(404).end();
    respond(response, seen.push({ url: request.url, headers: request.headers, bytes, body: bytes.toString() }));
  });
  await once(provider.listen(0, "127.0.0.1"), "listening");
  t.after(() => provider.close().closeAllConnections());
  const server = await start(t, spawnOptions);
  const listeners = { onWarning: (text) => warnings.push(text), onEvent: (event) => events.push(event) };
  const fetch = server.fetch({ contextWindow: 8000, ...listeners, ...options });
  const base = `http://127.0.0.1:${provider.address().port}/v1`;
  return { server, fetch, base, url: `${base}/chat/completions`, seen, warnings, events };
}

function assertFitted({ body }) {
  assert.ok(body.length < long.length / 2);
  assert.deepEqual(JSON.parse(body).messages.at(-1), user("And now?"));
}

test("a short request goes out byte for byte, and a long one is fitted", async (t) => {
  const { fetch, url, seen, events, warnings } = await wrap(t);
  await fetch(url, post(short));
  const response = await fetch(url, post(long, { headers: { "content-length": long.length, "x-mine": "kept" } }));
  assert.deepEqual([response.status, response.url, await response.text()], [200, url, answer("Done")]);
  assert.deepEqual([seen[0].body, seen[1].headers["x-mine"], warnings], [short, "kept", []]);
  assertFitted(seen[1]);
  assert.ok(events.some((event) => event.compacted));
  await fetch(url, post(JSON.stringify(JSON.parse(long), null, 2)));
  assertFitted(seen[2]);
});

test("a body is read in any of fetch's forms, and can still be sent unchanged", async (t) => {
  const { fetch, url, seen } = await wrap(t);
  const forms = [
    (body) => [new Request(url, post(body))],
    (body) => [new Request(url, post("replaced")), { body }],
    (body) => [new URL(url), post(Buffer.from(body), { method: "post" })],
    (body) => [url, post(new Blob([body]))],
    (body) => [url, post(new Blob([body]).stream(), { duplex: "half" })],
  ];
  for (const form of forms) {
    await fetch(...form(short));
    assert.deepEqual([seen.at(-1).body, seen.at(-1).headers.authorization], [short, `Bearer ${KEY}`]);
    await fetch(...form(long));
    assertFitted(seen.at(-1));
  }
});

test("other requests, and signed ones, are passed on in silence", async (t) => {
  const { fetch, base, url, seen, warnings } = await wrap(t);
  await fetch(`${base}/embeddings`, post(long));
  await fetch(url, post(long, { method: "PUT" }));
  await fetch(url, post(long, { headers: { authorization: "AWS4-HMAC-SHA256 Credential=invented" } }));
  await fetch(url, post(long, { headers: { "content-digest": "sha-256=:invented:" } }));
  assert.deepEqual([seen.map(({ body }) => body === long), warnings], [[true, true, true, true], []]);
});

test("a body that is not of its format goes out unchanged, with a warning, and disturbs nothing", async (t) => {
  const { server, fetch, url, seen, warnings } = await wrap(t);
  const { pid } = server;
  const notJson = ["not JSON\n", "half a \ud83e", "", gzipSync(long), long.slice(0, 100), '{"a":"\0"}'];
  const endEarly = [',"scope":"another"', '},"id":1,"x":{"y":1', "}}"];
  for (const body of ['{"model":"gpt-4o","messages":7}', ...notJson, ...endEarly.map((rest) => long + rest)]) {
    await fetch(url, post(body));
    assert.ok(seen.at(-1).bytes.equals(Buffer.from(body)), String(body.slice(-30)));
    assert.equal(warnings.splice(0).length, 1);
  }
  await fetch(url, post(long));
  assertFitted(seen.at(-1));
  assert.equal(server.pid, pid);
});

test("with no listener, a warning goes to stderr once", async (t) => {
  const printed = t.mock.method(console, "error", () => {});
  const { fetch, url, seen } = await wrap(t, { onWarning: undefined, settings: { compacton: {} } });
  await fetch(url, post(long));
  await fetch(url, post(long));
  assert.deepEqual([printed.mock.callCount(), seen[1].body], [1, long]);
  assert.match(printed.mock.calls[0].arguments[0], /^compactd: .*compacton/);
});

test("each chunk is handed on as it comes, and the usage at the end of a long stream is recorded", async (t) => {
  const opened = Promise.withResolvers();
  const { server, fetch, url } = await wrap(t, { respond: opened.resolve });
  const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
  const chunk = event({ choices: [{ delta: { content: "é ".repeat(100) } }] });
  const pending = fetch(url, post(long));
  const response = await opened.promise;
  response.write(chunk);
  const { body } = await pending;
  const reader = body.getReader();
  assert.equal(Buffer.from((await reader.read()).value).toString(), chunk);
  reader.releaseLock();

  const request = t.mock.method(server, "request");
  const rest = chunk.repeat(2000) + event({ choices: [], usage: { prompt_tokens: 3000, completion_tokens: 1 } });
  response.end(rest);
  assert.equal((await buffer(body)).toString(), rest);
  const [report] = request.mock.calls;
  assert.deepEqual(await report.result, { recorded: true });
  assert.ok(report.arguments[1].response.length <= 64 * 1024);
});

test("cancelling ends the request to the provider, by the signal or by the body", async (t) => {
  let closed = 0;
  const respond = (response) => response.on("close", () => closed++).write("data: {}\n\n");
  const { fetch, url, seen, warnings } = await wrap(t, { respond });
  await assert.rejects(fetch(url, post(long, { signal: AbortSignal.abort() })), { name: "AbortError" });
  assert.equal(seen.length, 0);

  const controller = new AbortController();
  const text = (await fetch(url, post(long, { signal: controller.signal }))).text();
  controller.abort();
  await assert.rejects(text, { name: "AbortError" });
  await (await fetch(url, post(long))).body.cancel();
  await until(() => closed === 2);
  assert.deepEqual(warnings, []);
});

test("an overflow is sent again, smaller and without its idempotency key", async (t) => {
  const message =
    "This model's maximum context length is 8000 tokens. However, your messages resulted in 20400 tokens.";
  const respond = (response, number) => (number === 1 ? refuse(response, 400, message) : response.end("{}"));
  const { fetch, url, seen } = await wrap(t, { respond, contextWindow: 1_000_000 });
  assert.equal((await fetch(url, post(long, { headers: { "idempotency-key": "1" } }))).status, 200);
  assert.deepEqual([seen[0].body, ...seen.map(({ headers }) => headers["idempotency-key"])], [long, "1", undefined]);
  assertFitted(seen[1]);
});

test("an overflow that does not end reaches the SDK", async (t) => {
  const message = "Your input exceeds the context window of this model.";
  const { fetch, url, seen, warnings } = await wrap(t, { respond: (response) => refuse(response, 400, message) });
  assert.deepEqual(await (await fetch(url, post(long))).json(), { error: { message } });
  assert.ok(seen.length > 1 && seen.length <= 6, `${seen.length} requests`);
  assert.notDeepEqual(warnings, []);
});

test("any other error reaches the SDK at once, and whole", async (t) => {
  const statuses = [400, 401, 404, 429, 500];
  const { fetch, url } = await wrap(t, { respond: (response, number) => refuse(response, statuses[number - 1], "No") });
  for (const status of statuses) {
    const response = await fetch(url, post(long));
    assert.deepEqual([response.status, await response.json()], [status, { error: { message: "No" } }]);
  }
});

test("no credential reaches the sidecar, though the provider quotes it", async (t) => {
  const [binary, input] = ["compactd", "input"].map((name) => join(scratchFolder(), name));
  writeFileSync(binary, `#!/bin/sh\ntee '${input}' | '${findBinary()}' "$@"\n`);
  chmodSync(binary, 0o755);
  const respond = (response) => refuse(response, 401, `Wrong keys: ${KEY} and query-${KEY.toUpperCase()}`);
  const { server, fetch, url, seen } = await wrap(t, { respond, summarize: true, spawnOptions: { binary } });
  assert.match(await (await fetch(`${url}?key=query-${KEY.toUpperCase()}`, post(long))).text(), new RegExp(KEY));
  await server.close();
  assert.ok(seen.length > 1, "the summariser was refused too");
  assert.match(readFileSync(input, "utf8"), /Wrong keys/);
  assert.doesNotMatch(readFileSync(input, "utf8"), new RegExp(KEY, "i"));
});

test("summarize: each request's own address and credentials write its summary", async (t) => {
  const respond = (response) => response.end(answer(scenario.summary));
  const { fetch, url, seen, events } = await wrap(t, { respond, summarize: true });
  const ask = (who) => {
    const body = bodyOf([user(`I am ${who}`), ...turns(16).slice(1), user("And now?")]);
    return fetch(`${url}?who=${who}`, post(body, { headers: { authorization: `Bearer ${who}` } }));
  };
  await Promise.all(["ada", "bob"].map(ask));
  const sources = events.filter((event) => event.compacted).map((event) => event.summarySource);
  assert.deepEqual(sources, ["model", "model"]);
  for (const { url, headers, body } of seen) {
    const who = url.split("=")[1];
    assert.equal(headers.authorization, `Bearer ${who}`);
    assert.doesNotMatch(body, who === "ada" ? /I am bob/ : /I am ada/);
  }
});

test("cancelling during a summary ends the summariser's request, and sends no other", async (t) => {
  const controller = new AbortController();
  let isClosed = false;
  const respond = (response) => {
    response.on("close", () => (isClosed = true));
    controller.abort();
  };
  const { fetch, url, seen } = await wrap(t, { respond, summarize: true });
  const body = bodyOf([...turns(16), user("And now?")]);
  await assert.rejects(fetch(url, post(body, { signal: controller.signal })), { name: "AbortError" });
  await until(() => isClosed);
  assert.equal(seen.length, 1);
});

test("a dead sidecar is started again, and only if that fails does the request go out as it is", async (t) => {
  const binary = join(scratchFolder(), "compactd");
  symlinkSync(findBinary(), binary);
  const { server, fetch, url, seen, warnings } = await wrap(t, { spawnOptions: { binary } });
  process.kill(server.pid, "SIGKILL");
  await fetch(url, post(long));
  assertFitted(seen[0]);
  assert.deepEqual(warnings, []);

  rmSync(binary);
  process.kill(server.pid, "SIGKILL");
  assert.equal((await fetch(url, post(long))).status, 200);
  assert.equal(seen[1].body, long);
  assert.match(warnings[0], /goes out as it is.*could not be run/s);
});

test("the wrapper may replace the global fetch", async (t) => {
  const { fetch, url, seen } = await wrap(t);
  t.mock.method(globalThis, "fetch", fetch);
  await globalThis.fetch(url, post(long));
  assertFitted(seen[0]);
});
