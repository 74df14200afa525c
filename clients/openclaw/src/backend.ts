import { AsyncResource } from "node:async_hooks";
import { type Server, spawn, type SpawnOptions, type Summarizer } from "compactd";
import type { Llm } from "./host.js";
import { asSummary } from "./pi-format.js";

/** The one sidecar that all of a gateway's turns share. */
export class Backend {
  readonly #options: () => SpawnOptions;
  readonly #log: (problem: string) => void;
  readonly #summarizers = new Map<string, Summarizer>();
  #server: Promise<Server> | undefined;

  constructor(options: () => SpawnOptions, log: (problem: string) => void) {
    this.#options = options;
    this.#log = log;
  }

  /** Starts the sidecar on first use, and tries again after a failed start. */
  server(): Promise<Server> {
    const summarizer: Summarizer = (request, context) => {
      const lent = this.#summarizers.get(request.sessionId);
      if (!lent) throw new Error("OpenClaw has not offered a model for this session");
      return lent(request, context);
    };
    this.#server ??= spawn({ ...this.#options(), summarizer }).then(
      (server) => {
        server.onEvent((event) => event.type === "compactionFailed" && this.warn(event.text));
        return server;
      },
      (error: unknown) => {
        this.#server = undefined;
        throw error;
      },
    );
    return this.#server;
  }

  /** Runs `work` while a session's summaries go to `llm`, which is bound to that session's own agent. */
  async lending<T>(
    sessionId: string,
    llm: Llm | undefined,
    model: string | undefined,
    work: () => Promise<T>,
  ): Promise<T> {
    if (!llm) return work();
    // OpenClaw keeps a turn's authority in its async context, which a call from the sidecar's pipe would not have.
    const summarizer = AsyncResource.bind<Summarizer, unknown>(async ({ system, prompt, maxTokens }, { signal }) => {
      const messages = [{ role: "user" as const, content: prompt }];
      const { text, stopReason } = await llm.complete({ systemPrompt: system, messages, maxTokens, model, signal });
      return asSummary(text, stopReason);
    });
    this.#summarizers.set(sessionId, summarizer);
    try {
      return await work();
    } finally {
      if (this.#summarizers.get(sessionId) === summarizer) this.#summarizers.delete(sessionId);
    }
  }

  /** Logs a problem, and returns its text. */
  warn(problem: unknown): string {
    const text = problem instanceof Error ? problem.message : String(problem);
    this.#log(text);
    return text;
  }

  async close(): Promise<void> {
    const server = await this.#server?.catch(() => undefined);
    await server?.close();
  }
}
