import { messageOf } from "./errors.js";
import type { SummarizerParams, SummarizerResult } from "./protocol.js";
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

/** JSON-RPC's code for an internal error. */
const FAILED = -32603;

/** The server's calls of `summarizer.complete` on one connection. */
export class SummarizerCalls {
  readonly #running = new Map<unknown, AbortController>();
  readonly #summarizer: Summarizer;
  readonly #send: (message: object) => void;

  constructor(summarizer: Summarizer, send: (message: object) => void) {
    this.#summarizer = summarizer;
    this.#send = send;
  }

  async answer(id: unknown, request: SummarizerParams): Promise<void> {
    const controller = new AbortController();
    this.#running.set(id, controller);
    const sendIfWanted = (message: object) => {
      if (this.#running.has(id)) this.#send(message);
    };
    const progress = () => sendIfWanted({ method: "$/progress", params: { token: request.progressToken } });
    try {
      const answer = await this.#summarizer(request, { signal: controller.signal, progress });
      const { text, stopReason } = typeof answer === "string" ? { text: answer } : answer;
      sendIfWanted({ id, result: { text, stopReason } });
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
