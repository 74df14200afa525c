// Answers each line of JSON on stdin with one on stdout. `{list}` asks for the types that the AI SDK declares.
// `{route, messages}` asks for the types in those messages, and for what a provider package would send for them.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, modelMessageSchema } from "ai";

globalThis.AI_SDK_LOG_WARNINGS = false;
globalThis.fetch = () => assert.fail("The SDK tried to use the network.");

let lastBody;

/** The settings of a provider whose requests go nowhere, and get this answer. */
function answering(answer) {
  const fetch = async (_url, request) => {
    lastBody = JSON.parse(request.body);
    return Response.json(answer);
  };
  return { apiKey: "invented", baseURL: "http://127.0.0.1:9", fetch };
}

const usage = { input_tokens: 1, output_tokens: 1 };
const PACKAGES = {
  openai: createOpenAI(answering({ id: "r", created_at: 1, model: "m", output: [], usage })),
  anthropic: createAnthropic(answering({ type: "message", content: [], stop_reason: "end_turn", usage })),
  google: createGoogleGenerativeAI(answering({ candidates: [{ content: { parts: [] }, finishReason: "STOP" }] })),
};
const ROUTES = {
  openai: { name: "openai", model: "gpt-6.3-astra", field: "input", options: { store: false } },
  "openai with store": { name: "openai", model: "gpt-6.3-astra", field: "input", options: { store: true } },
  anthropic: { name: "anthropic", model: "claude-opus-5-5", field: "messages", options: {} },
  google: { name: "google", model: "gemini-3.5-flash", field: "contents", options: {} },
};

/** These only ground an answer, or work only on Vertex AI. None of them leaves a part in a message. */
const WITHOUT_PARTS = ["google.enterpriseWebSearch", "google.vertexRagStore", "google.mcpServer"];
/** The packages know these two only by one name. */
const FIXED_NAMES = { apply_patch: "applyPatch", code_execution: "codeExecution" };
const TOOL_SETTINGS = {
  "openai.fileSearch": { vectorStoreIds: ["store"] },
  "openai.mcp": { serverLabel: "files", serverUrl: "https://example.invalid" },
  "openai.videoRead": { execution: "client" },
  "anthropic.advisor": { model: "claude-opus-5-5" },
  "anthropic.computer": { displayWidthPx: 640, displayHeightPx: 480 },
  "google.fileSearch": { fileSearchStoreNames: ["store"] },
};

const undated = (tool) => tool.replace(/_\d{8}$/, "");

/** A name such as `tool-call(toolCallId, toolName)`, or none for a schema that has neither a `type` nor a `role`. */
function nameOf({ shape }) {
  const tag = (shape?.type ?? shape?.role)?.def.values?.[0];
  const isRequired = (key) => !["type", "role"].includes(key) && shape[key].def.type !== "optional";
  return tag && `${tag}(${Object.keys(shape).filter(isRequired).sort().join(", ")})`;
}

function innerSchemas({ def }) {
  return def.options ?? (def.shape ? Object.values(def.shape) : [def.element ?? def.innerType].filter(Boolean));
}

function declaredTypes(schema) {
  return [nameOf(schema.def), ...innerSchemas(schema).flatMap(declaredTypes)].filter(Boolean);
}

function declaredTools() {
  const tools = Object.entries(PACKAGES).flatMap(([name, { tools }]) =>
    Object.keys(tools).map((tool) => `${name}.${undated(tool)}`),
  );
  return tools.filter((tool) => !WITHOUT_PARTS.includes(tool));
}

/** The types in a value that `schema` accepts. Fails on a field that the schema would silently drop. */
function typesIn(value, { def }) {
  if (def.options) {
    return typesIn(
      value,
      def.options.find((option) => option.safeParse(value).success),
    );
  }
  if (def.element) return value.flatMap((item) => typesIn(item, def.element));
  if (def.innerType) return typesIn(value, def.innerType);
  if (!def.shape) return [];
  // The SDK's TypeScript type has this field, and the SDK reads it. Only its schema lacks it.
  const isDeclared = (key) =>
    key in def.shape || (value.type === "tool-approval-response" && key === "providerExecuted");
  assert.deepEqual(
    Object.keys(value).filter((key) => !isDeclared(key)),
    [],
    "invented fields",
  );
  const inner = Object.keys(def.shape).flatMap((key) => (key in value ? typesIn(value[key], def.shape[key]) : []));
  return [nameOf(def), ...inner].filter(Boolean);
}

/** The tools that the messages call, by name. `builtIn` names those that are the package's own. */
function toolsFor(messages, packageName) {
  const factories = PACKAGES[packageName].tools;
  const tools = {};
  const builtIn = [];
  const parts = messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
  for (const name of new Set(parts.map((part) => part.toolName).filter(Boolean))) {
    const tool = FIXED_NAMES[name] ?? name;
    const newest = Object.keys(factories).findLast((version) => undated(version) === tool);
    if (newest) {
      builtIn.push(`${packageName}.${tool}`);
      tools[name] = factories[newest](TOOL_SETTINGS[`${packageName}.${tool}`] ?? {});
    } else {
      tools[name] = { inputSchema: jsonSchema({ type: "object" }), needsApproval: true, execute: () => "Done" };
    }
  }
  // The package accepts a result that is still running only if the model can wait for it.
  if (factories.wait_20261101) tools.wait = factories.wait_20261101({});
  return { tools, builtIn };
}

/** Anthropic's package warns of every MCP result, although it does convert it. */
function isExpected({ type, message }) {
  return type === "deprecated" || message === "provider executed tool result for tool mcpAudit is not supported";
}

async function convert({ route, messages }) {
  const { name, model, field, options } = ROUTES[route];
  const types = messages.flatMap((message) => {
    modelMessageSchema.parse(message);
    return typesIn(message, modelMessageSchema);
  });
  const { tools, builtIn } = toolsFor(messages, name);
  const { warnings } = await generateText({
    model: PACKAGES[name](model),
    messages,
    tools,
    allowSystemInMessages: true,
    providerOptions: { [name]: options },
    maxRetries: 0,
    // Links are passed on as links, and never fetched.
    experimental_download: async (links) => links.map(() => null),
  });
  return {
    types: [...types, ...builtIn],
    sent: lastBody[field],
    warnings: warnings.filter((warning) => !isExpected(warning)),
  };
}

/** JSON has no URL objects, and the SDK demands one in a file's `data`. */
function withUrls(key, value) {
  return key === "data" && value?.type === "url" ? { ...value, url: new URL(value.url) } : value;
}

for await (const line of createInterface({ input: process.stdin })) {
  const question = JSON.parse(line, withUrls);
  const answer = question.list
    ? { types: [...declaredTypes(modelMessageSchema), ...declaredTools()] }
    : await convert(question).catch((error) => ({ error: String(error).slice(0, 1000) }));
  console.log(JSON.stringify(answer));
}
