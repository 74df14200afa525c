import type { Message } from "./host.ts";

export const userMessage = (text: string): Message => ({ role: "user", text, toolUses: [] });

export const isReplyOrResult = ({ role, toolResults = [] }: Message) => role === "assistant" || toolResults.length > 0;

/** All that a model can read in these messages. */
export function textOf(messages: readonly Message[]): string {
  const texts = messages.flatMap(({ text, toolUses, toolResults = [] }) => [
    text,
    ...toolUses.map(({ input }) => JSON.stringify(input)),
    ...toolResults.map((result) => result.text),
  ]);
  return texts.join("\n");
}

/** The last reply and all that follows it, which is what Claude Code keeps beside its own summary. */
export function lastExchange(messages: readonly Message[]): readonly Message[] {
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  let start = lastReply < 0 ? messages.length : lastReply;
  // A reply is split into a message for each block, and results may come between them.
  while (start > 0 && (messages[start - 1]?.role === "assistant" || lacksACall(messages.slice(start)))) start--;
  return messages.slice(start);
}

function lacksACall(messages: readonly Message[]): boolean {
  const calls = new Set(messages.flatMap(({ toolUses }) => toolUses.map((call) => call.tool_use_id)));
  return messages.some(({ toolResults = [] }) => toolResults.some((result) => !calls.has(result.tool_use_id)));
}
