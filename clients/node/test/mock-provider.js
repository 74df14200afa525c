// OpenAI's Chat Completions on loopback, refusing what the real one refuses.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const KEY = "mock-key";

const only = (object, fields) => Object.keys(object).forEach((key) => assert.ok(fields.split(" ").includes(key), key));

const openai = {
  check(body, headers) {
    assert.equal(headers.authorization, `Bearer ${KEY}`);
    only(body, "model messages tools tool_choice max_tokens max_completion_tokens stream stream_options store");
    for (const tool of body.tools ?? []) assert.equal(tool.function.parameters.type, "object");
    let unanswered = [];
    for (const message of body.messages) {
      if (message.role === "tool") assert.equal(message.tool_call_id, unanswered.shift(), "a result with no call");
      else assert.deepEqual(unanswered, [], "a call with no result");
      unanswered.push(...(message.tool_calls ?? []).map((call) => call.id));
    }
    assert.deepEqual(unanswered, [], "a call with no result");
  },
  overflow: (limit, size) =>
    `This model's maximum context length is ${limit} tokens. However, your messages resulted in ${size} tokens.`,
  reply({ text, call }, size, model) {
    const message = { role: "assistant", content: text ?? null };
    if (call) {
      const called = { name: call.name, arguments: JSON.stringify(call.input) };
      message.tool_calls = [{ index: 0, id: call.id, type: "function", function: called }];
    }
    const usage = { prompt_tokens: size, completion_tokens: 20, total_tokens: size + 20 };
    const choice = { index: 0, finish_reason: call ? "tool_calls" : "stop" };
    const whole = { id: "reply", created: 0, model, usage, choices: [{ ...choice, message }] };
    return { whole, events: [{ ...whole, choices: [{ ...choice, delta: message }] }] };
  },
};

/**
 * `answer(body)` gives `{text}` or `{call: {id, name, input}}`. A request of more than `window` tokens, at four
 * characters each, overflows. `seen` lists what was wrong with any request, and counts the overflows.
 */
export async function startProvider(t, { window, answer }) {
  const seen = { faults: [], overflows: 0 };
  const server = createServer(async (request, response) => {
    const respond = (status, type, text) => response.writeHead(status, { "content-type": type }).end(text);
    const refuse = (message) =>
      respond(400, "application/json", JSON.stringify({ error: { type: "invalid_request_error", message } }));
    try {
      assert.equal(request.url, "/v1/chat/completions");
      const body = await json(request);
      openai.check(body, request.headers);
      const size = Math.ceil(JSON.stringify(body).length / 4);
      if (size > window) {
        seen.overflows++;
        return refuse(openai.overflow(window, size));
      }
      const { whole, events } = openai.reply(answer(body), size, body.model);
      if (!body.stream) return respond(200, "application/json", JSON.stringify(whole));
      const frame = (event) => `data: ${JSON.stringify(event)}\n\n`;
      respond(200, "text/event-stream", events.map(frame).join(""));
    } catch (error) {
      seen.faults.push(error.message);
      refuse(error.message);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, seen };
}
