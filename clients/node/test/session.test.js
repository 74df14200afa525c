import assert from "node:assert/strict";
import { test } from "node:test";
import { CompactdError } from "compactd";
import { assistant, open, turns, user } from "./support.js";

test("the body is whole, though the server sends only what is new", async (t) => {
  const settings = { compaction: { server: { enabled: true } } };
  const params = { format: "anthropic", model: "anthropic/claude-sonnet-4-6", contextWindow: null, system: "One" };
  const { server, session } = await open(t, {}, { ...params, settings });
  const request = t.mock.method(server, "request");
  await session.append([user("a")]);
  const first = await session.assemble();
  await session.append([assistant("b"), user("c")]);
  const second = await session.assemble();

  const delta = await request.mock.calls.at(-1).result;
  assert.deepEqual([delta.keep, delta.request], [1, undefined]);
  assert.deepEqual(second.body, { ...first.body, messages: [user("a"), assistant("b"), user("c")] });
  assert.deepEqual([second.body.model, second.body.system], ["claude-sonnet-4-6", "One"]);
  assert.match(second.headers["anthropic-beta"], /compact/);

  await session.update({ model: "anthropic/claude-haiku-4-5", system: null, settings: { cache: "off" } });
  const third = await session.assemble();
  assert.deepEqual(third.body, { model: "claude-haiku-4-5", messages: second.messages });
  assert.deepEqual(third.headers, {});
});

test("a format's own field takes the messages", async (t) => {
  const { session } = await open(t, {}, { format: "gemini" });
  const contents = [{ role: "user", parts: [{ text: "Hello" }] }];
  await session.append(contents);
  assert.deepEqual((await session.assemble()).body, { contents });
});

test("neither later turns nor the host's changes corrupt a prompt", async (t) => {
  const { session } = await open(t);
  await session.append([user("a")]);
  const [kept, changed] = [await session.assemble(), await session.assemble()];
  changed.body.messages.unshift(user("stray"));
  changed.body.stream = true;
  assert.throws(() => (kept.messages[0].content = "b"), TypeError);
  await session.append([assistant("b")]);
  assert.deepEqual((await session.assemble()).body, { model: "model", messages: [user("a"), assistant("b")] });
  assert.deepEqual(kept.body, { model: "model", messages: [user("a")] });
});

test("overlapping calls each get the prompt of their moment", async (t) => {
  const { session } = await open(t);
  await session.append([user("a"), assistant("b")]);
  await session.assemble();
  const [, rewound, , grown, ephemeral] = await Promise.all([
    session.request("session.rewind", { to: 1 }),
    session.assemble(),
    session.append([assistant("c")]),
    session.assemble(),
    session.assemble({ ephemeral: [user("once")] }),
  ]);
  const texts = (prompt) => prompt.messages.map((message) => message.content).join();
  assert.deepEqual([rewound, grown, ephemeral, await session.assemble()].map(texts), ["a", "a,c", "a,c,once", "a,c"]);
});

test("fit follows the host's list, and makes it fit", async (t) => {
  const { session } = await open(t, {}, { contextWindow: 8000 });
  const lists = [[user("a")], [user("b")]];
  assert.deepEqual(await Promise.all(lists.map((list) => session.fit(list))), lists);
  const history = [...turns(40), user("And now?")];
  const fitted = await session.fit(history);
  assert.ok(fitted.length < 20);
  assert.deepEqual(fitted.at(-1), user("And now?"));
  assert.deepEqual(await session.fit(history), fitted);
  assert.equal((await session.status()).compactions, 1);
});

test("text comes back as it was sent, across the chunks of a pipe", async (t) => {
  const { session } = await open(t);
  const message = user("é\u2028\u2029\r\n🧹 ".repeat(30_000));
  await session.append([message]);
  assert.deepEqual((await session.request("history.get", { from: 1 })).messages[0].message, message);
});

test("bytes in the AI SDK's messages become base64", async (t) => {
  const { session } = await open(t, {}, { format: "ai-sdk" });
  const images = (values) => user(values.map((image) => ({ type: "image", image })));
  const bytes = Uint8Array.of(1, 2, 3);
  await session.append([images([bytes, bytes.buffer, Buffer.from(bytes)])]);
  assert.deepEqual((await session.assemble()).messages, [images(["AQID", "AQID", "AQID"])]);
});

test("errors carry their kind, code and data, and the session goes on", async (t) => {
  const { server, session } = await open(t);
  await assert.rejects(session.append([user("a"), { role: "wizard" }]), (error) => {
    assert.ok(error instanceof CompactdError);
    assert.deepEqual([error.kind, error.code, error.data.index], ["invalidMessage", 1002, 1]);
    return true;
  });
  await assert.rejects(server.open({ sessionId: "missing" }), { kind: "sessionNotFound" });
  await assert.rejects(session.assemble({ tokenBudgte: 1 }), { kind: "invalidParams", message: /tokenBudgte/ });
  await assert.rejects(server.request("no.such", {}), { kind: "rpc", code: -32601 });
  const deep = Array.from({ length: 300 }).reduce((inner) => [inner], []);
  await assert.rejects(session.append([{ ...user("a"), deep }]), { kind: "tooLarge" });
  await assert.rejects(session.append([user(1n)]), TypeError);
  assert.equal((await session.append([user("a")])).firstSeq, 1);
});

test("equal appends are both stored, unless they share a key", async (t) => {
  const { session } = await open(t);
  const append = async (key) => (await session.append([user("again")], { key })).lastSeq;
  assert.deepEqual([await append(), await append(), await append("k"), await append("k")], [1, 2, 3, 3]);
});

test("assemble stores what it is given to append, once, though the sidecar dies", async (t) => {
  const { server, session } = await open(t);
  const pending = session.assemble({ append: { messages: [user("Go")] } });
  setImmediate(() => process.kill(server.pid, "SIGKILL"));
  const { messages, appended } = await pending;
  assert.deepEqual([messages, appended.lastSeq], [[user("Go")], 1]);
});

test("callModel appends its new messages before the first attempt alone", async (t) => {
  const { session } = await open(t);
  const send = t.mock.fn(() => ({ messages: [] }));
  send.mock.mockImplementationOnce(() => Promise.reject(Object.assign(new Error("Overloaded"), { status: 503 })));
  await session.callModel(send, { append: { messages: [user("Go")] }, maxWaitMs: 1 });
  assert.deepEqual(send.mock.calls[1].arguments[0].messages, [user("Go")]);
});

test("a model for one call is named in that body alone", async (t) => {
  const { session } = await open(t);
  await session.append([user("Go")]);
  const fallback = await session.assemble({ model: "test/small", contextWindow: 8000 });
  const usual = await session.assemble();
  assert.deepEqual([fallback.body.model, fallback.budget.window], ["small", 8000]);
  assert.deepEqual([usual.body.model, usual.budget.window], ["model", 32000]);
});

test("a fork goes its own way", async (t) => {
  const { session } = await open(t);
  await session.append(turns(2));
  const fork = await session.fork({ seq: 2 });
  const { messages } = await fork.assemble({ append: { messages: [user("Another way")] } });
  assert.deepEqual(messages, [...turns(1), user("Another way")]);
  assert.deepEqual((await session.assemble()).messages, turns(2));
});
