import type { AssembleResult, Format, OpenResult } from "./protocol.js";

/** A whole prompt. `body` and its list are yours to change; the messages and tools in them are shared, and frozen. */
export interface Prompt<Message = unknown, Body = Record<string, unknown>> extends Pick<
  AssembleResult,
  "cursor" | "tokens" | "budget" | "events" | "warnings" | "appended" | "synced"
> {
  /** The request body: system prompt, tools, messages and, where the format has it there, the model's id. */
  body: Body;
  /** The body's list of messages, whatever the format calls it. */
  messages: Message[];
  /** HTTP headers that the request needs. */
  headers: Record<string, string>;
}

/** What the client remembers of a prompt, so that the server need send only what is new. It never changes. */
export interface HeldPrompt {
  readonly cursor: string;
  readonly messages: readonly unknown[];
  readonly request: object;
  readonly headers: Readonly<Record<string, string>>;
}

/** The others take their model in the URL, or as an object. */
const NAMES_MODEL_IN_BODY: readonly Format[] = ["openai-chat", "openai-responses", "anthropic", "ollama"];

/** `since` is the prompt that the request named, which need not be the newest when calls overlap. */
export function applyDelta(since: HeldPrompt | undefined, delta: AssembleResult): HeldPrompt {
  return {
    cursor: delta.cursor,
    messages: (since?.messages ?? []).slice(0, delta.keep).concat(delta.messages.map(freeze)),
    request: freeze(delta.request) ?? since?.request ?? {},
    headers: delta.headers ?? since?.headers ?? {},
  };
}

export function handOut<Message, Body>(
  held: HeldPrompt,
  { field, tokens, budget, events, warnings, appended, synced }: AssembleResult,
  { format, model }: Pick<OpenResult, "format" | "model">,
): Prompt<Message, Body> {
  const messages = held.messages.slice() as Message[];
  const body: Record<string, unknown> = { ...held.request };
  if (NAMES_MODEL_IN_BODY.includes(format)) body.model = model.slice(model.indexOf("/") + 1);
  body[field] = messages;
  const headers = { ...held.headers };
  return {
    body: body as Body,
    messages,
    headers,
    cursor: held.cursor,
    tokens,
    budget,
    events,
    warnings,
    appended,
    synced,
  };
}

/** Later prompts share these objects, and a copy for each would cost more than the whole turn. */
function freeze<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}
