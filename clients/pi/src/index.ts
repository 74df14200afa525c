import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { hasKind } from "../../node/src/index.js";
import { RECALL_TOOLS } from "../../openclaw/src/pi-format.js";
import { Conversation } from "./conversation.js";

/** pi calls this again for each session, and after `/reload`. */
export default function register(pi: ExtensionAPI): void {
  let conversation: Conversation | undefined;
  let hasFailed = false;
  /** The provider's error, if the last request ended in one. */
  let refusal: string | undefined;
  const told = new Set<string>();

  function tell(context: ExtensionContext, text: string): void {
    if (context.hasUI) context.ui.notify(`compactd: ${text}`, "warning");
    else console.error(`compactd: ${text}`);
  }

  function giveUp(context: ExtensionContext, error: unknown): void {
    if (!hasFailed) tell(context, `${messageOf(error)}\npi goes on without compactd until /reload.`);
    hasFailed = true;
  }

  /** After a failure, every event is left to pi. Taking turns with pi would break the provider's cache each time. */
  async function attempt<Result>(context: ExtensionContext, work: (conversation: Conversation) => Promise<Result>) {
    try {
      return conversation && !hasFailed ? await work(conversation) : undefined;
    } catch (error) {
      if (!context.signal?.aborted) giveUp(context, error);
      return undefined;
    }
  }

  function activeTools(): object[] {
    const active = pi.getActiveTools();
    const tools = pi.getAllTools().filter(({ name }) => active.includes(name));
    return tools.map(({ name, description, parameters }) => ({ name, description, parameters }));
  }

  pi.on("session_start", async (_event, context) => {
    try {
      conversation = await Conversation.start(context, activeTools);
      offerRecall(pi, conversation);
    } catch (error) {
      giveUp(context, error);
    }
  });

  pi.on("context", (event, context) =>
    attempt(context, async (conversation) => {
      const { messages, warnings } = await conversation.prompt(event.messages, context.signal);
      for (const warning of warnings.filter((text) => !told.has(text))) {
        told.add(warning);
        tell(context, warning);
      }
      return { messages };
    }),
  );

  pi.on("turn_end", ({ message, entries }, context) =>
    attempt(context, async (conversation) => {
      const reply = message.role === "assistant" ? message : undefined;
      refusal = reply?.errorMessage;
      // pi does not recover from an overflow that is older than the last compaction.
      if (reply?.stopReason !== "stop" && reply?.stopReason !== "toolUse") return undefined;
      const compaction = await conversation.takeCompaction();
      if (!compaction?.firstKeptEntryId) return undefined;
      return { entries: [...entries, { type: "compaction" as const, ...compaction }] };
    }),
  );

  pi.on("session_before_compact", (event, context) =>
    attempt(context, async (conversation) => {
      // compactd makes room before each request, at its own threshold.
      if (event.reason === "threshold") return { cancel: true };
      try {
        const compaction = await conversation.compact(event, refusal);
        if (compaction) return { compaction: { ...compaction, tokensBefore: event.preparation.tokensBefore } };
        if (event.reason === "overflow") return undefined;
        tell(context, "There is nothing to compact.");
      } catch (error) {
        if (hasKind(error, "summarizerFailed")) tell(context, messageOf(error));
        else if (!event.signal.aborted) throw error;
      }
      return { cancel: true };
    }),
  );

  pi.on("session_shutdown", () => conversation?.close());
}

function offerRecall(pi: ExtensionAPI, conversation: Conversation): void {
  for (const tool of RECALL_TOOLS) {
    pi.registerTool({
      ...tool,
      async execute(_callId, input, signal) {
        const { text, isError } = await conversation.recall(tool.name, input, signal);
        if (isError) throw new Error(text);
        return { content: [{ type: "text", text }], details: undefined };
      },
    });
  }
  pi.registerCommand("compactd", {
    description: "Show what fills the context window",
    handler: async (_arguments, context) => context.ui.notify(await conversation.report(), "info"),
  });
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
