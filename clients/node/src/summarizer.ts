import { messageOf } from "./errors.js";
import type { SummarizerParams, SummarizerResult, SummarizerSendParams, SummarizerSendResult } from "./protocol.js";
import { readProviderError } from "./provider-error.js";

export interface SummarizerContext {
  /** Aborted when the server gives up on the call, dies or is closed. */
  signal: AbortSignal;
  /** Call this as output arrives, to renew the server's deadline. */
  progress: () => void;
}

/** Writes a summary with the host's own model. It may be called at any time, and more than once at a time. */
export type Summarizer = (
  request: SummarizerParams,
  context: SummarizerContext,
) => Promise<SummarizerResult | string> | SummarizerResult | string;

/** Posts a ready request body to the session's own provider, and returns the response unread, or its status and text. */
export type SummarizerSend = (
  params: SummarizerSendParams,
  context: SummarizerContext,
) => Promise<Response | SummarizerSendResult> | Response | SummarizerSendResult;

/** Gives the result of one request from the server. */
export type Handler = (context: SummarizerContext) => Promise<object>;

export function completing(summarizer: Summarizer, params: SummarizerParams): Handler {
  return async (context) => {
    const answer = await summarizer(params, context);
    const { text, stopReason } = typeof answer === "string" ? { text: answer } : answer;
    return { text, stopReason };
  };
}

export function sending(send: SummarizerSend, params: SummarizerSendParams): Handler {
  return async (context) => {
    const { status, body } = await send(params, context);
    if (typeof body === "string") return { status, body };
    const chunks: Uint8Array[] = [];
    for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
      chunks.push(chunk);
      context.progress();
    }
    return { status, body: Buffer.concat(chunks).toString() };
  };
}

/** JSON-RPC's code for an internal error. */
const FAILED = -32603;

/** The server's calls of the host's summarisers on one connection. */
export class SummarizerCalls {
  readonly #running = new Map<unknown, AbortController>();
  readonly #send: (message: object) => void;

  constructor(send: (message: object) => void) {
    this.#send = send;
  }

  async answer(id: unknown, token: unknown, handler: Handler): Promise<void> {
    const controller = new AbortController();
    this.#running.set(id, controller);
    const sendIfWanted = (message: object) => {
      if (this.#running.has(id)) this.#send(message);
    };
    const progress = () => sendIfWanted({ method: "$/progress", params: { token } });
    try {
      sendIfWanted({ id, result: await handler({ signal: controller.signal, progress }) });
    } catch (error) {
      const { status, body } = readProviderError(error);
      sendIfWanted({ id, error: { code: FAILED, message: messageOf(error), data: { status, body } } });
    } finally {
      this.#running.delete(id);
    }
  }

  cancel(id: unknown): void {
    const controller = this.#running.get(id);
    this.#running.delete(id);
    controller?.abort();
  }

  cancelAll(): void {
    for (const id of this.#running.keys()) this.cancel(id);
  }
}
