// What this plugin shares with the pi extension, whose messages, tools and model replies have the same shapes.
// That extension loads this file without a build, so it must import nothing.

export interface Message {
  role: string;
  timestamp?: number | string;
  toolCallId?: string;
}

/** A tool result's `details` are for the agent's interface, and never for a model. */
export function withoutDetails(message: Message): object {
  return message.role === "toolResult" ? { ...message, details: undefined } : message;
}

/** Survives the copies that the agent makes as it trims a message. */
export function identity({ role, timestamp, toolCallId }: Message): string {
  return JSON.stringify([role, timestamp, toolCallId]);
}

/** A model's reply as a summariser's result. The agent reports a failed call as a reply too. */
export function asSummary(text: string, stopReason?: string, errorMessage?: string) {
  if (stopReason === "error" || stopReason === "aborted") {
    throw new Error(errorMessage ?? `The model stopped with: ${stopReason}`);
  }
  return { text, stopReason: stopReason === "length" ? "length" : "stop" } as const;
}

// OpenClaw wants a tool's definition at once, before the sidecar could be asked. A test compares these with its own.
export const RECALL_TOOLS: { name: string; label: string; description: string; parameters: object }[] = [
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
