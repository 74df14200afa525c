// An agent on Vercel's AI SDK: npm install ai @ai-sdk/openai, set OPENAI_API_KEY, then node ai-sdk.js
import { openai } from "@ai-sdk/openai";
import { generateText, jsonSchema } from "ai";
import { spawn } from "compactd";
import { request, runTool, system, tool } from "./task.js";

const model = openai.chat("gpt-4.1-mini");
// compactd decides which errors are worth a retry.
const common = { model, maxRetries: 0 };

async function summarizer({ system: instructions, prompt, maxTokens: maxOutputTokens }, { signal: abortSignal }) {
  const { text, finishReason } = await generateText({ ...common, instructions, prompt, maxOutputTokens, abortSignal });
  return { text, stopReason: finishReason === "length" ? "length" : "stop" };
}

// One step a call, and tools with no `execute`: every prompt then passes through compactd.
async function send({ body, headers, maxOutputTokens, signal }) {
  const toTool = ([name, definition]) => [name, { ...definition, inputSchema: jsonSchema(definition.inputSchema) }];
  const result = await generateText({
    ...common,
    instructions: body.system,
    messages: body.messages,
    tools: Object.fromEntries(Object.entries(body.tools).map(toTool)),
    headers,
    maxOutputTokens,
    abortSignal: signal,
  });
  return { messages: result.responseMessages, usage: result.usage, result };
}

const server = await spawn({ db: "example.db", summarizer });
server.onEvent((event) => console.log(event.text));
const session = await server.open({
  format: "ai-sdk",
  model: `openai/${model.modelId}`,
  system,
  tools: { [tool.name]: { description: tool.description, inputSchema: tool.parameters } },
  recallTools: true,
});

await session.append([request]);
for (let step = 0; step < 20; step++) {
  const { result } = await session.callModel(send);
  if (result.text) console.log(result.text);
  if (result.toolCalls.length === 0) break;
  // The SDK has already answered a call that it found invalid.
  for (const { toolCallId, toolName, input } of result.toolCalls.filter((call) => !call.invalid)) {
    const output = { type: "text", value: await runTool(session, toolName, input) };
    await session.append([{ role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output }] }]);
  }
}
await server.close();
