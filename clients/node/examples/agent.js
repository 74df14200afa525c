// An agent loop with a scripted model, so it needs no key and no network: node agent.js
import { spawn } from "compactd";
import { request, runTool, system, tool } from "./task.js";

let partsRead = 0;
function scriptedModel(body) {
  const failure = body.messages.at(-1).content.match(/^error: (.*)/m);
  if (failure) return { role: "assistant", content: `The build fails because ${failure[1]}.` };
  const call = { name: tool.name, arguments: JSON.stringify({ part: ++partsRead }) };
  return { role: "assistant", tool_calls: [{ id: `call_${partsRead}`, type: "function", function: call }] };
}

// With no summariser, compactd writes a digest by itself.
const server = await spawn({ db: "example.db" });
server.onEvent((event) => console.log(event.text));
const session = await server.open({
  format: "openai-chat",
  model: "example/scripted",
  contextWindow: 8000,
  system,
  tools: [{ type: "function", function: tool }],
});

await session.append([request]);
for (;;) {
  const { messages } = await session.callModel(({ body, tokens, budget }) => {
    console.log(`Prompt: ${tokens.total} of ${budget.window} tokens`);
    return { messages: [scriptedModel(body)] };
  });
  const [{ content, tool_calls: calls }] = messages;
  if (!calls) {
    console.log(content);
    break;
  }
  for (const { id, function: call } of calls) {
    const result = await runTool(session, call.name, JSON.parse(call.arguments));
    await session.append([{ role: "tool", tool_call_id: id, content: result }]);
  }
}

// What has left the prompt is still there.
const { text } = await session.recall("history_get", { handle: "#3" });
console.log(`Recalled: ${text.split("\n")[1]}`);
await server.close();
