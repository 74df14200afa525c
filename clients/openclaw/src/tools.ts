import type { Backend } from "./backend.js";
import type { Tool } from "./host.js";
import { RECALL_TOOLS } from "./pi-format.js";

export const TOOL_NAMES = RECALL_TOOLS.map(({ name }) => name);

/** The recall tools of one session. The model cannot name another. */
export function recallTools(backend: Backend, sessionId: string): Tool[] {
  const call = async (name: string, input: unknown, signal?: AbortSignal) =>
    (await backend.server()).request("history.call", { sessionId, name, arguments: input ?? {} }, { signal });
  return RECALL_TOOLS.map((definition) => ({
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
