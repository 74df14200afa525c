import { randomUUID } from "node:crypto";
import { ReplyNotStoredError } from "./errors.js";
import { applyDelta, handOut, type HeldPrompt, type Prompt } from "./prompt.js";
import type {
  AppendResult,
  CallResult,
  CompactResult,
  Methods,
  OpenResult,
  ProviderError,
  ResetResult,
  Retries,
  StatusResult,
  SyncResult,
} from "./protocol.js";
import { Recovery, type RecoveryOptions } from "./recovery.js";
import type { EventListener, Method, RequestOptions, Sidecar } from "./sidecar.js";

/** The methods that take a `sessionId`. */
export type SessionMethod = { [M in Method]: "sessionId" extends keyof Methods[M]["params"] ? M : never }[Method];

/** A method's params, less those that the client supplies, and with a `signal`. */
export type Options<M extends Method, Supplied extends string = never> = RequestOptions &
  Omit<Methods[M]["params"], "sessionId" | Supplied>;

export type AssembleOptions = Options<"context.assemble", "since">;

export interface ModelRequest<Message, Body> extends Prompt<Message, Body> {
  /** Set when the provider has refused your output allowance: ask for no more than this. */
  maxOutputTokens: number | undefined;
  signal: AbortSignal | undefined;
}

export interface ModelReply<Message> {
  /** The reply, in the session's format. */
  messages: Message[];
  /** The provider's own usage object. */
  usage?: unknown;
  /** The model that replied, if it was not the session's. */
  model?: string;
  /** The reply was cut short. */
  aborted?: boolean;
}

/** One conversation. Get one from `server.open`. */
export class Session<Message = unknown, Body = Record<string, unknown>> {
  readonly #sidecar: Sidecar;
  #opened: OpenResult;
  #held: HeldPrompt | undefined;

  constructor(sidecar: Sidecar, opened: OpenResult) {
    this.#sidecar = sidecar;
    this.#opened = opened;
  }

  get id(): string {
    return this.#opened.sessionId;
  }

  /** The session as it stood when it was opened or last updated. `pending` says how to resume it. */
  get opened(): OpenResult {
    return this.#opened;
  }

  /** Calls any method of the protocol on this session. */
  request<M extends SessionMethod>(method: M, { signal, ...params }: Options<M>): Promise<Methods[M]["result"]> {
    return this.#sidecar.request(method, { ...params, sessionId: this.id }, { signal });
  }

  /** Listens to this session's events. Returns a function that stops listening. */
  onEvent(listener: EventListener): () => void {
    return this.#sidecar.onEvent((event) => {
      if (event.sessionId === this.id) listener(event);
    });
  }

  /** Changes the model, system prompt, tools or settings. */
  async update(options: Options<"session.open">): Promise<void> {
    this.#opened = await this.request("session.open", options);
  }

  async append(messages: readonly Message[], options?: Options<"session.append", "messages">): Promise<AppendResult> {
    return this.request("session.append", { ...options, messages: this.#encode(messages) });
  }

  /** Makes the stored history match the host's own list. */
  async sync(messages: readonly Message[], options?: Options<"session.sync", "messages">): Promise<SyncResult> {
    return this.request("session.sync", { ...options, messages: this.#encode(messages) });
  }

  /** The next prompt, after making room if that is needed. With `append`, first stores messages in the same step. */
  async assemble({ append, sync, ephemeral, ...options }: AssembleOptions = {}): Promise<Prompt<Message, Body>> {
    const since = this.#held;
    const delta = await this.request("context.assemble", {
      ...options,
      append: append && { ...append, messages: this.#encode(append.messages) },
      sync: sync && { ...sync, messages: this.#encode(sync.messages) },
      ephemeral: ephemeral && this.#encode(ephemeral),
      since: since?.cursor,
    });
    this.#held = applyDelta(since, delta);
    return handOut(this.#held, delta, { format: this.#opened.format, model: options.model ?? this.#opened.model });
  }

  /** For a host that keeps its own history: takes all of it, and returns the list to send. */
  async fit(
    messages: readonly Message[],
    { usage, ...options }: Omit<AssembleOptions, "append" | "sync"> & { usage?: unknown } = {},
  ): Promise<Message[]> {
    const prompt = await this.assemble({ ...options, sync: { messages: [...messages], usage } });
    return prompt.messages;
  }

  /**
   * Assembles a prompt, gives it to `send`, and appends the reply. If `send` throws a provider's error, follows the
   * server's advice and calls it again. Returns what `send` returned.
   */
  async callModel<Reply extends ModelReply<Message>>(
    send: (request: ModelRequest<Message, Body>) => Promise<Reply> | Reply,
    options: AssembleOptions & RecoveryOptions = {},
  ): Promise<Reply> {
    const { signal, nowMs, ephemeral, tokenBudget, deadlineMs, model, contextWindow } = options;
    const recover = (error: ProviderError, retries: Retries) =>
      this.request("context.recover", { error, retries, model, signal, nowMs });
    const recovery = new Recovery({ recover, reset: () => this.reset({ nowMs }) }, options);
    const assembly = { signal, nowMs, ephemeral, tokenBudget, deadlineMs, model, contextWindow };
    // Only the first attempt stores the new messages.
    for (let toStore = { append: options.append, sync: options.sync } as AssembleOptions; ; toStore = {}) {
      const prompt = await this.assemble({ ...assembly, ...toStore });
      let reply: Reply;
      try {
        reply = await send({ ...prompt, maxOutputTokens: recovery.maxOutputTokens, signal });
      } catch (error) {
        await recovery.from(error);
        continue;
      }
      const key = randomUUID();
      try {
        // With no signal: a reply that has arrived is stored, even if the call has been cancelled since.
        const { messages, usage, aborted } = reply;
        if (messages.length > 0)
          await this.append(messages, {
            usage,
            model: reply.model ?? model,
            aborted,
            cursor: prompt.cursor,
            key,
            nowMs,
          });
      } catch (error) {
        throw new ReplyNotStoredError(reply, key, error);
      }
      return reply;
    }
  }

  /** Answers the model's call of a recall tool. `input` is its arguments, as an object or as JSON text. */
  recall(name: string, input: unknown, options?: RequestOptions): Promise<CallResult> {
    return this.request("history.call", { ...options, name, arguments: input });
  }

  compact(options: Options<"compact"> = {}): Promise<CompactResult> {
    return this.request("compact", options);
  }

  status(options: Options<"status"> = {}): Promise<StatusResult> {
    return this.request("status", options);
  }

  /** A new session that starts as this one stood at message `seq`, by default its last. This one stays as it is. */
  async fork(options: Options<"session.fork"> = {}): Promise<Session<Message, Body>> {
    const { sessionId } = await this.request("session.fork", options);
    return new Session(this.#sidecar, await this.#sidecar.request("session.open", { sessionId, nowMs: options.nowMs }));
  }

  /** Goes on in a new session, with a handoff note. From then on this object is that session, and `id` is its id. */
  async reset(options: Options<"session.reset"> = {}): Promise<ResetResult> {
    const result = await this.request("session.reset", options);
    this.#opened = await this.#sidecar.request("session.open", { sessionId: result.sessionId, nowMs: options.nowMs });
    this.#held = undefined;
    return result;
  }

  /** Vercel's messages may hold bytes, which JSON would mangle. Wherever its SDK takes bytes, it also takes base64. */
  #encode(messages: readonly unknown[]): unknown[] {
    const mayHoldBytes = this.#opened.format === "ai-sdk";
    return (mayHoldBytes ? JSON.parse(JSON.stringify(messages, bytesAsBase64)) : messages) as unknown[];
  }
}

function bytesAsBase64(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has already been through a Buffer's `toJSON`.
  const original = this[key];
  const bytes = original instanceof ArrayBuffer ? new Uint8Array(original) : original;
  return bytes instanceof Uint8Array ? bytes.toBase64() : value;
}
