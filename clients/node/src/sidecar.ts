// This lets a host compile against `Symbol.asyncDispose`, whatever its own `lib` is.
/// <reference lib="esnext.disposable" preserve="true" />
import { randomUUID } from "node:crypto";
import { findBinary } from "./binary.js";
import { Connection, type ConnectionOptions } from "./connection.js";
import { encodeParams } from "./encode.js";
import { CompactdError, hasKind } from "./errors.js";
import {
  type InitializeResult,
  type Methods,
  PROTOCOL_VERSION,
  type SessionEvent,
  type SummarizerParams,
  type SummarizerSendParams,
  type AssembleParams,
  type Capabilities,
} from "./protocol.js";
import { completing, type Handler, sending, type Summarizer, type SummarizerSend } from "./summarizer.js";

export interface SpawnOptions {
  /** The store's path. By default, one in the platform's data folder. */
  db?: string;
  /** The path of a config file. */
  config?: string;
  /** By default `COMPACTD`, then this platform's npm package, then `PATH`. */
  binary?: string;
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>;
  summarizer?: Summarizer;
  /** Lets a session's own model write its summaries, on the prompt that the provider has cached. */
  summarizerSend?: SummarizerSend;
  /** Receives the sidecar's stderr. */
  onLog?: (text: string) => void;
}

export interface RequestOptions {
  /** Cancels the request. What the server has committed by then stays. */
  signal?: AbortSignal;
}

export type Method = keyof Methods;
export type EventListener = (event: SessionEvent) => void;

const MOST_DEATHS = 3;
const START_TIMEOUT_MS = 30_000;

/** What may be sent again when the sidecar dies before it answers. Anything else might then happen twice. */
const SAFE_TO_REPEAT: ReadonlySet<string> = new Set([
  "session.open",
  "session.append",
  "session.sync",
  "session.list",
  "session.usage",
  "context.assemble",
  "context.route",
  "context.fit",
  // At worst this makes room twice. The other way on would be to call the model again without knowing that it is safe.
  "context.recover",
  "context.list",
  "context.detail",
  "context.map",
  "status",
  "history.get",
  "history.search",
  "history.mark",
  "history.tools",
  "history.call",
]);

/** The field that makes a method safe to repeat, and that is made up where the caller leaves it out. */
const IDENTITY: Partial<Record<Method, string>> = { "session.open": "sessionId", "session.append": "key" };

/** A sidecar that is started again whenever it has died. */
export class Sidecar {
  readonly #options: ConnectionOptions;
  readonly #summarizers: Pick<SpawnOptions, "summarizer" | "summarizerSend">;
  readonly #lent = new Map<string, SummarizerSend>();
  readonly #listeners = new Set<EventListener>();
  readonly #inFlight = new Set<Promise<unknown>>();
  #current: { connection: Connection; ready: Promise<void> } | undefined;
  #closed: Promise<void> | undefined;

  constructor({ db, config, binary, env: added, summarizer, summarizerSend, onLog }: SpawnOptions) {
    // The environment and the folder are fixed now, so that a later start opens the same store.
    const env = { ...process.env, ...added };
    const args = ["serve", ...(db ? [`--db=${db}`] : []), ...(config ? [`--config=${config}`] : [])];
    // In a task of its own, a listener that throws cannot make the connection miss an answer.
    const onEvent = (event: SessionEvent) =>
      this.#listeners.forEach((listener) => queueMicrotask(() => listener(event)));
    const handlerFor = this.#handlerFor.bind(this);
    this.#options = { binary: findBinary(binary, env), args, env, cwd: process.cwd(), handlerFor, onEvent, onLog };
    this.#summarizers = { summarizer, summarizerSend };
  }

  /** The id of the current process. */
  get pid(): number | undefined {
    return this.#current?.connection.pid;
  }

  /** Listens to the events of all sessions. Returns a function that stops listening. */
  onEvent(listener: EventListener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Calls any method of the protocol. */
  async request<M extends Method>(
    method: M,
    params: Methods[M]["params"],
    { signal }: RequestOptions = {},
  ): Promise<Methods[M]["result"]> {
    if (this.#closed) throw new CompactdError("closed", "The server has been closed.");
    // Encoded once, so that a repeat sends the same, whatever the caller has done to its objects since.
    const answer = this.#deliver(method, encodeParams(withIdentity(method, params)), signal);
    this.#inFlight.add(answer);
    try {
      return (await answer) as Methods[M]["result"];
    } finally {
      this.#inFlight.delete(answer);
    }
  }

  /** While `use` runs, `send` answers the server's `summarizer.send` requests that name the id given to `use`. */
  async lendSummarizer<T>(send: SummarizerSend, use: (summarizerId: string) => Promise<T>): Promise<T> {
    const summarizerId = randomUUID();
    this.#lent.set(summarizerId, send);
    try {
      return await use(summarizerId);
    } finally {
      this.#lent.delete(summarizerId);
    }
  }

  /** Waits for the requests under way, which may still need the summariser, and then ends the process. */
  close(): Promise<void> {
    this.#closed ??= Promise.allSettled(this.#inFlight).then(() => this.#current?.connection.close());
    return this.#closed;
  }

  /** Lets `await using server = await spawn()` close the server at the end of its block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Starts the process unless it is running. `ready` fails if it does not speak this client's protocol. */
  protected connect(): { connection: Connection; ready: Promise<void> } {
    if (!this.#current?.connection.isAlive) {
      const connection = new Connection(this.#options);
      const { summarizer, summarizerSend } = this.#summarizers;
      const capabilities = { summarizer: summarizer !== undefined, summarizerSend: summarizerSend !== undefined };
      this.#current = { connection, ready: initialize(connection, this.#options.binary, capabilities) };
    }
    return this.#current;
  }

  #handlerFor(method: string | undefined, params: unknown): Handler | undefined {
    const { summarizer, summarizerSend } = this.#summarizers;
    if (method === "summarizer.complete") return summarizer && completing(summarizer, params as SummarizerParams);
    if (method !== "summarizer.send") return undefined;
    const request = params as SummarizerSendParams;
    const send = request.summarizerId == null ? summarizerSend : this.#lent.get(request.summarizerId);
    return send && sending(send, request);
  }

  async #deliver(method: Method, params: string[], signal: AbortSignal | undefined): Promise<unknown> {
    for (let deaths = 1; ; deaths++) {
      let wasSent = false;
      try {
        // Every request waits here once, so they go out in the order in which they were made.
        const { connection, ready } = this.connect();
        await ready;
        wasSent = true;
        return await connection.request(method, params, signal);
      } catch (error) {
        if (!hasKind(error, "sidecarDied")) throw error;
        const failure = (what: string) => new CompactdError("sidecarDied", `${what} ${error.message}`, error);
        if (wasSent && !SAFE_TO_REPEAT.has(method)) {
          throw failure(`The sidecar died during ${method}, which may or may not have taken effect.`);
        }
        if (deaths === MOST_DEATHS) throw failure(`The sidecar died ${deaths} times in a row during ${method}.`);
      }
    }
  }
}

function withIdentity(method: Method, params: object): object {
  const { append } = params as AssembleParams;
  if (method === "context.assemble" && append) return { ...params, append: withIdentity("session.append", append) };
  const field = IDENTITY[method];
  return field && (params as Record<string, unknown>)[field] == null ? { ...params, [field]: randomUUID() } : params;
}

async function initialize(connection: Connection, binary: string, capabilities: Capabilities): Promise<void> {
  const params = { clientInfo: { name: "compactd-node" }, capabilities };
  const mismatch = (problem: string) => new CompactdError("protocolMismatch", `${binary} ${problem}`);
  try {
    const answer = await connection.request("initialize", encodeParams(params), AbortSignal.timeout(START_TIMEOUT_MS));
    const version = (answer as Partial<InitializeResult> | null)?.protocolVersion;
    if (version !== PROTOCOL_VERSION) {
      throw mismatch(`speaks protocol ${version}, and this client speaks ${PROTOCOL_VERSION}. Update the older one.`);
    }
  } catch (error) {
    await connection.close();
    throw hasKind(error, "cancelled") ? mismatch(`did not answer within ${START_TIMEOUT_MS / 1000} s.`) : error;
  }
}
