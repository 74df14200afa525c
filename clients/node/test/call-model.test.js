import assert from "node:assert/strict";
import { test } from "node:test";
import { ModelCallError, readProviderError, ReplyNotStoredError } from "compactd";
import { assistant, open, turns, user } from "./support.js";

const refusal = (status, message, headers) =>
  Object.assign(new Error(message), { status, headers, body: { error: { message } } });
const rateLimit = (ms) => refusal(429, "Rate limit reached", new Headers({ "retry-after-ms": ms }));
const overflow = refusal(400, "Your input exceeds the context window of this model.");
const reply = { messages: [assistant("Done")] };

/** A model that throws each of `errors` in turn, and then replies. */
const model = (t, ...errors) => t.mock.fn(() => (errors.length > 0 ? Promise.reject(errors.shift()) : reply));

async function asked(t, params) {
  const opened = await open(t, {}, params);
  await opened.session.append([user("Go")]);
  return opened;
}

test("the reply is appended with its usage and its own prompt's cursor", async (t) => {
  const { server, session } = await open(t);
  await session.append([...turns(4), user("Go")]);
  const request = t.mock.method(server, "request");
  let cursor;
  await session.callModel(async (prompt) => {
    cursor = prompt.cursor;
    await session.assemble({ ephemeral: [user("Another prompt, assembled meanwhile")] });
    return { ...reply, usage: { prompt_tokens: prompt.tokens.total + 20, completion_tokens: 1 } };
  });
  assert.equal(request.mock.calls.at(-1).arguments[1].cursor, cursor);
  assert.equal((await session.status()).tokens.basis, "measured");
});

test("wait: the call is repeated, a bounded number of times", async (t) => {
  const { session } = await asked(t);
  assert.equal(await session.callModel(model(t, rateLimit(1), rateLimit(1))), reply);
  const stubborn = model(t, ...Array(9).fill(rateLimit(1)));
  await assert.rejects(session.callModel(stubborn), { kind: "modelCallFailed", message: /after 6 calls/ });
  assert.equal(stubborn.mock.callCount(), 6);
});

test("wait: a long one is refused, and any can be cancelled", async (t) => {
  const { session } = await asked(t);
  await assert.rejects(session.callModel(model(t, rateLimit(3_600_000))), { message: /wait of 3600000 ms/ });
  const controller = new AbortController();
  const options = { signal: controller.signal, onRecover: () => setTimeout(() => controller.abort(), 10) };
  await assert.rejects(session.callModel(model(t, rateLimit(50_000)), options), { kind: "cancelled" });
});

test("lowerMaxOutput: the next call is told the allowance", async (t) => {
  const { session } = await asked(t, { maxOutputTokens: 16000 });
  const message = "input length and `max_tokens` exceed context limit: 20000 + 16000 > 32000";
  const send = model(t, refusal(400, message));
  await session.callModel(send);
  const allowances = send.mock.calls.map((call) => call.arguments[0].maxOutputTokens);
  assert.deepEqual(allowances, [undefined, 12000]);
});

test("reset: followed once, and only for a host that keeps the new id", async (t) => {
  const { session } = await asked(t);
  const oldId = session.id;
  await assert.rejects(session.callModel(model(t, overflow)), (error) => error.recovery.action === "reset");
  assert.equal(session.id, oldId);

  const [send, onReset] = [model(t, overflow), t.mock.fn()];
  await session.callModel(send, { onReset });
  assert.notEqual(session.id, oldId);
  assert.deepEqual(onReset.mock.calls[0].arguments, [session.id]);
  assert.match(JSON.stringify(send.mock.calls[1].arguments[0].body), /Go/);

  await session.append([user("More")]);
  await assert.rejects(session.callModel(model(t, ...Array(20).fill(overflow)), { onReset, maxAttempts: 20 }));
  assert.equal(onReset.mock.callCount(), 2);
});

test("fix: the provider's error is the cause, and nothing is retried", async (t) => {
  const { session } = await asked(t);
  const cause = refusal(401, "Incorrect API key provided");
  await assert.rejects(session.callModel(model(t, cause)), (error) => {
    assert.ok(error instanceof ModelCallError);
    assert.deepEqual([error.recovery.class, error.cause], ["auth", cause]);
    return true;
  });
});

test("the callback's own error, and one about a reply that has arrived, pass through", async (t) => {
  const { session } = await asked(t);
  const quoting = new SyntaxError(`Unexpected token, "prompt is too long: 9000 tokens > 8000 maximum" is not JSON`);
  const bugs = [new TypeError("choices is not iterable"), new TypeError("rate limit is undefined"), quoting, "oops"];
  for (const thrown of [...bugs, refusal(200, "Overloaded: invalid JSON")]) {
    await assert.rejects(session.callModel(model(t, thrown)), (error) => error === thrown);
  }
  assert.equal((await session.status()).budget.window, 32000);
});

test("a network failure is tried again, though fetch reports it as a TypeError", async (t) => {
  const { session } = await asked(t);
  assert.equal(await session.callModel(model(t, new TypeError("fetch failed")), { maxWaitMs: 1 }), reply);
});

test("with no waits, an overflow is still recovered from and a rate limit fails at once", async (t) => {
  const { session } = await open(t);
  await session.append([...turns(20), user("Go")]);
  const send = model(t, overflow, rateLimit(1));
  await assert.rejects(session.callModel(send, { maxWaitMs: 0 }), (error) => error.recovery.class === "rate_limit");
  assert.equal(send.mock.callCount(), 2);
});

test("Infinity lifts a limit", async (t) => {
  const { session } = await asked(t);
  const send = model(t, ...Array(9).fill(rateLimit(1)));
  assert.equal(await session.callModel(send, { maxAttempts: Infinity, maxWaitMs: Infinity }), reply);
});

test("a death during the recovery does not make a paid reply be asked for again", async (t) => {
  const { server, session } = await asked(t);
  const bug = new TypeError("choices is not iterable");
  const send = t.mock.fn(() => {
    process.kill(server.pid, "SIGKILL");
    throw bug;
  });
  await assert.rejects(session.callModel(send), (error) => error === bug);
  assert.equal(send.mock.callCount(), 1);
});

test("a reply that cannot be stored is handed back, and not asked for again", async (t) => {
  const { session } = await asked(t);
  const send = t.mock.fn(() => ({ messages: [{ role: "wizard" }] }));
  await assert.rejects(session.callModel(send), (error) => {
    assert.ok(error instanceof ReplyNotStoredError);
    assert.deepEqual([error.reply.messages, error.cause.kind], [[{ role: "wizard" }], "invalidMessage"]);
    return true;
  });
  assert.equal(send.mock.callCount(), 1);
});

test("a reply is stored once, though the call is cancelled and the sidecar dies as it arrives", async (t) => {
  const { server, session } = await asked(t);
  const controller = new AbortController();
  const send = t.mock.fn(() => {
    controller.abort();
    process.kill(server.pid, "SIGKILL");
    return reply;
  });
  await session.callModel(send, { signal: controller.signal });
  assert.deepEqual([send.mock.callCount(), (await session.status()).messages], [1, 2]);
});

test("a death during the recovery does not end the call", async (t) => {
  const { server, session } = await asked(t);
  let calls = 0;
  await session.callModel(() => {
    if (++calls > 1) return reply;
    process.kill(server.pid, "SIGKILL");
    throw rateLimit(1);
  });
  assert.equal(calls, 2);
});

test("the error inside the AI SDK's RetryError is the one that is read", () => {
  const lastError = { statusCode: 429, responseHeaders: { "retry-after": "2" }, responseBody: "Slow down" };
  const expected = { status: 429, headers: { "retry-after": "2" }, body: "Slow down" };
  assert.deepEqual(readProviderError({ lastError }), expected);
});
