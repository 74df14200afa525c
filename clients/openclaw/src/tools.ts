import type { Backend } from "./backend.js";
import type { Tool } from "./host.js";

// OpenClaw wants a tool's definition at once, before the sidecar could be asked. A test compares these with its own.
const DEFINITIONS = [
  {
    name: "history_get",
    label: "Recall a message",
    description: "Read the original of a message that was summarised or shortened.",
    parameters: {
      type: "object",
      properties: {
        handle: { type: "string", description: "The message's handle, such as #12." },
        offset: { type: "integer", description: "The character to start at, in a long message." },
      },
      required: ["handle"],
    },
  },
  {
    name: "history_search",
    label: "Search this conversation",
    description: "Search the earlier turns of this conversation, also those no longer shown. Gives handles.",
    parameters: {
      type: "object",
      properties: { query: { type: "string", description: "Plain words, or an exact name, path or id." } },
      required: ["query"],
    },
  },
];

export const TOOL_NAMES = DEFINITIONS.map(({ name }) => name);

/** The recall tools of one session. The model cannot name another. */
export function recallTools(backend: Backend, sessionId: string): Tool[] {
  const call = async (name: string, input: unknown, signal?: AbortSignal) =>
    (await backend.server()).request("history.call", { sessionId, name, arguments: input ?? {} }, { signal });
  return DEFINITIONS.map((definition) => ({
    ...definition,
    // A summary tells the model to call these by name, so they must not be hidden behind a tool search.
    catalogMode: "direct-only",
    async execute(_callId, input, signal) {
      const failed = (error: unknown) => ({ text: backend.warn(error), isError: true });
      const { text, isError } = await call(definition.name, input, signal).catch(failed);
      return { content: [{ type: "text", text }], details: { status: isError ? "error" : "ok" } };
    },
  }));
}
