// An agent whose history compactd keeps, on OpenAI's SDK: npm install openai, set OPENAI_API_KEY, then node openai.js
import { spawn } from "compactd";
import OpenAI from "openai";
import { request, runTool, system, tool } from "./task.js";

const model = "gpt-4.1-mini";
// compactd decides which errors are worth a retry.
const openai = new OpenAI({ maxRetries: 0 });

async function summarizer({ system, prompt, maxTokens }, { signal, progress }) {
  const messages = [
    { role: "system", content: system },
    { role: "user", content: prompt },
  ];
  const stream = openai.chat.completions.stream({ model, messages, max_completion_tokens: maxTokens }, { signal });
  const [choice] = (await stream.on("chunk", progress).finalChatCompletion()).choices;
  return { text: choice.message.content ?? "", stopReason: choice.finish_reason === "length" ? "length" : "stop" };
}

async function send({ body, headers, maxOutputTokens, signal }) {
  const params = { ...body, max_completion_tokens: maxOutputTokens };
  const { choices, usage } = await openai.chat.completions.create(params, { headers, signal });
  return { messages: [choices[0].message], usage };
}

const server = await spawn({ db: "example.db", summarizer });
server.onEvent((event) => console.log(event.text));
const tools = [{ type: "function", function: tool }];
const session = await server.open({
  format: "openai-chat",
  model: `openai/${model}`,
  system,
  tools,
  recallTools: true,
});

await session.append([request]);
for (let step = 0; step < 20; step++) {
  const [reply] = (await session.callModel(send)).messages;
  if (reply.content) console.log(reply.content);
  if (!reply.tool_calls?.length) break;
  for (const { id, function: call } of reply.tool_calls) {
    const content = await runTool(session, call.name, JSON.parse(call.arguments));
    await session.append([{ role: "tool", tool_call_id: id, content }]);
  }
}
await server.close();
