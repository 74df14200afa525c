// A scripted model on loopback, behind the three streaming APIs that the agents speak.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const KEY = "mock-key";
const OUTPUT_TOKENS = 20;

function anthropicEvents({ text, call }, id, tokens, model) {
  const usage = { input_tokens: tokens, output_tokens: OUTPUT_TOKENS };
  const [block, delta] = call
    ? [
        { type: "tool_use", id: `toolu_${id}`, name: call.name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text },
      ];
  const message = { id: `msg_${id}`, type: "message", role: "assistant", model, content: [], usage };
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function responsesEvents({ text, call }, id, tokens) {
  const { input, ...tool } = call ?? {};
  const item = call
    ? { type: "function_call", call_id: `call_${id}`, ...tool, arguments: JSON.stringify(input) }
    : { type: "message", id: `msg_${id}`, role: "assistant", content: [{ type: "output_text", text }] };
  const usage = { input_tokens: tokens, output_tokens: OUTPUT_TOKENS, total_tokens: tokens + OUTPUT_TOKENS };
  return [
    { type: "response.created", response: { id: `resp_${id}` } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: `resp_${id}`, usage } },
  ];
}

function chatEvents({ text, call }, id, tokens, model) {
  const delta = { role: "assistant", content: text };
  if (call) {
    const called = { name: call.name, arguments: JSON.stringify(call.input) };
    delta.tool_calls = [{ index: 0, id: `call_${id}`, type: "function", function: called }];
  }
  const usage = { prompt_tokens: tokens, completion_tokens: OUTPUT_TOKENS, total_tokens: tokens + OUTPUT_TOKENS };
  const choices = [{ index: 0, delta, finish_reason: call ? "tool_calls" : "stop" }];
  return [{ id: `chat_${id}`, created: 0, model, choices, usage }];
}

const APIS = { "/v1/messages": anthropicEvents, "/v1/responses": responsesEvents, "/v1/chat/completions": chatEvents };

export const sizeOf = (body) => Math.ceil(JSON.stringify(body).length / 4);

/**
 * `answer(body)` gives `{text}`, `{call: {name, input}}` or `{refusal}`. With `tokens` it reports that many as the
 * prompt's size, which is how a test makes an agent compact. Returns the server's URL.
 */
export async function startModel(t, answer) {
  let replies = 0;
  const server = createServer(async (request, response) => {
    const events = APIS[new URL(request.url, "http://mock").pathname];
    if (!events) return response.writeHead(404).end();
    const body = await json(request);
    const reply = answer(body);
    if (reply.refusal) {
      const error = { type: "invalid_request_error", message: reply.refusal };
      return response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify({ error }));
    }
    const frame = (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
    const frames = events(reply, ++replies, reply.tokens ?? sizeOf(body), body.model).map(frame);
    response.writeHead(200, { "content-type": "text/event-stream" }).end(frames.join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
