// An agent on Anthropic's SDK: npm install @anthropic-ai/sdk, set ANTHROPIC_API_KEY, then node anthropic.js
import Anthropic from "@anthropic-ai/sdk";
import { spawn } from "compactd";
import { request, runTool, system, tool } from "./task.js";

const model = "claude-sonnet-4-6";
const outputTokens = 1024;
// compactd decides which errors are worth a retry.
const anthropic = new Anthropic({ maxRetries: 0 });

async function summarizer({ system, prompt, maxTokens }, { signal, progress }) {
  const params = { model, system, messages: [{ role: "user", content: prompt }], max_tokens: maxTokens };
  const reply = await anthropic.messages.stream(params, { signal }).on("text", progress).finalMessage();
  const text = reply.content.map((block) => block.text ?? "").join("");
  return { text, stopReason: reply.stop_reason === "max_tokens" ? "length" : "stop" };
}

async function send({ body, headers, maxOutputTokens = outputTokens, signal }) {
  const params = { ...body, max_tokens: maxOutputTokens };
  const { role, content, usage } = await anthropic.messages.create(params, { headers, signal });
  return { messages: [{ role, content }], usage };
}

const server = await spawn({ db: "example.db", summarizer });
server.onEvent((event) => console.log(event.text));
const session = await server.open({
  format: "anthropic",
  model: `anthropic/${model}`,
  maxOutputTokens: outputTokens,
  system,
  tools: [{ name: tool.name, description: tool.description, input_schema: tool.parameters }],
  recallTools: true,
});

await session.append([request]);
for (let step = 0; step < 20; step++) {
  const [reply] = (await session.callModel(send)).messages;
  const results = [];
  for (const block of reply.content) {
    if (block.type === "text") console.log(block.text);
    if (block.type !== "tool_use") continue;
    const content = await runTool(session, block.name, block.input);
    results.push({ type: "tool_result", tool_use_id: block.id, content });
  }
  if (results.length === 0) break;
  await session.append([{ role: "user", content: results }]);
}
await server.close();
