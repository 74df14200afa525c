// Each host takes `{url, fetch}`, and returns `ask(history, text)`. That runs the framework's own tool loop to its end,
// and returns the answer and the history to go on from. All that a host knows of compactd is the `fetch`.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import { Agent, OpenAIProvider, Runner, tool as agentsTool } from "@openai/agents";
import { stepCountIs, streamText, tool as aiTool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

const apiKey = "mock-key";
const MOST_STEPS = 100;
const OUTPUT_TOKENS = 1000;

const name = "read_page";
const description = "Read one page of a task's report.";
const input = z.object({ task: z.string(), page: z.number().int() });

/** About a thousand tokens. */
function readPage({ task, page }) {
  const line = (_, row) => `Row ${row} of page ${page} in the report for ${task} shows that the stock is still low.`;
  return Array.from({ length: 50 }, line).join("\n");
}

let minute = 0;
/** Frameworks put the time in the system prompt, so it differs each time that it is written. */
const instructions = () => `You read reports. It is minute ${++minute}.`;
const user = (content) => ({ role: "user", content });

const aiSdk =
  (modelOf) =>
  ({ url, fetch }) =>
  async (history, text) => {
    const messages = [...history, user(text)];
    let failure;
    const result = streamText({
      model: modelOf({ baseURL: `${url}/v1`, apiKey, fetch }),
      instructions: instructions(),
      messages,
      tools: { [name]: aiTool({ description, inputSchema: input, execute: readPage }) },
      stopWhen: stepCountIs(MOST_STEPS),
      maxOutputTokens: OUTPUT_TOKENS,
      maxRetries: 0,
      onError: ({ error }) => (failure = error),
    });
    await result.consumeStream();
    if (failure) throw failure;
    return { answer: await result.text, history: [...messages, ...(await result.responseMessages)] };
  };

export function openAiAgents({ url, fetch }) {
  const openAIClient = new OpenAI({ baseURL: `${url}/v1`, apiKey, fetch, maxRetries: 0 });
  const runner = new Runner({ modelProvider: new OpenAIProvider({ openAIClient }), tracingDisabled: true });
  const tools = [agentsTool({ name, description, parameters: input, execute: readPage })];
  const agent = new Agent({ name: "Reader", model: "gpt-4.1-mini", instructions, tools });
  return async (history, text, options) => {
    const result = await runner.run(agent, [...history, user(text)], { maxTurns: MOST_STEPS, ...options });
    return { answer: result.finalOutput, history: result.history, responseId: result.lastResponseId };
  };
}

export function anthropicToolRunner({ url, fetch }) {
  const anthropic = new Anthropic({ baseURL: url, apiKey, authToken: null, fetch, maxRetries: 0 });
  // By default the runner leaves the history with the provider, where nothing can shorten it.
  return async (history, text, options = { thread: false }) => {
    const runner = anthropic.beta.messages.toolRunner({
      ...options,
      model: "claude-sonnet-4-6",
      max_tokens: OUTPUT_TOKENS,
      max_iterations: MOST_STEPS,
      system: instructions(),
      messages: [...history, user(text)],
      tools: [betaZodTool({ name, description, inputSchema: input, run: readPage })],
    });
    const { content } = await runner.runUntilDone();
    return { answer: content[0].text, history: runner.params.messages };
  };
}

export const HOSTS = {
  "the AI SDK on OpenAI Responses": aiSdk((options) => createOpenAI(options)("gpt-4.1-mini")),
  "the AI SDK on OpenAI Chat": aiSdk((options) => createOpenAI(options).chat("gpt-4.1-mini")),
  "the AI SDK on Anthropic": aiSdk((options) => createAnthropic(options)("claude-sonnet-4-6")),
  "@openai/agents": openAiAgents,
  "Anthropic's tool runner": anthropicToolRunner,
};
