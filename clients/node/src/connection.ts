import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { cancelled, CompactdError } from "./errors.js";
import type { ErrorKind, SessionEvent } from "./protocol.js";
import { type Handler, SummarizerCalls } from "./summarizer.js";

const KEPT_STDERR_CHARACTERS = 2000;
const EXIT_TIMEOUT_MS = 5000;
const METHOD_NOT_FOUND = -32601;

export interface ConnectionOptions {
  binary: string;
  args: string[];
  env: Record<string, string | undefined>;
  cwd: string;
  /** What answers this request from the server, if the host offers that. */
  handlerFor: (method: string | undefined, params: unknown) => Handler | undefined;
  onEvent: (event: SessionEvent) => void;
  onLog: ((text: string) => void) | undefined;
}

interface Incoming {
  id?: number | string | null;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { code: number; message: string; data?: { kind?: ErrorKind } };
}

interface Waiting {
  resolve: (result: unknown) => void;
  reject: (error: CompactdError) => void;
}

/** One sidecar process, and JSON-RPC on its pipes. It keeps Node alive only while a request waits. */
export class Connection {
  readonly #options: ConnectionOptions;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #waiting = new Map<unknown, Waiting>();
  readonly #summaries = new SummarizerCalls((message) => this.#send(message));
  readonly #ended: Promise<void>;
  #lastId = 0;
  #unfinishedLine = "";
  #stderr = "";
  /** Why the process has ended, or is about to. */
  #failure: CompactdError | undefined;

  constructor(options: ConnectionOptions) {
    const { binary, args, env, cwd, onLog } = options;
    const child = spawn(binary, args, { env, cwd, windowsHide: true });
    this.#options = options;
    this.#child = child;

    child.stdout.setEncoding("utf8").on("data", (chunk: string) => this.#read(chunk));
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_STDERR_CHARACTERS);
      onLog?.(text);
    });
    // A write fails only if the process has stopped reading. `close` then says why.
    child.stdin.on("error", () => child.kill("SIGKILL"));
    child.on("error", (error) => this.#fail(this.#death(`could not be run (${error.message})`)));

    const outputs = [child.stdout, child.stderr] as Socket[];
    for (const handle of [child, child.stdin as Socket, ...outputs]) handle.unref();
    // Answers and the last of stderr may still be in the pipes.
    child.on("exit", () => outputs.filter((pipe) => !pipe.destroyed).forEach((pipe) => pipe.ref()));
    this.#ended = new Promise((resolve) => {
      child.on("close", (code, signal) => {
        this.#fail(this.#death(signal ? `was killed by ${signal}` : `exited with code ${code}`));
        resolve();
      });
    });
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  get isAlive(): boolean {
    return !this.#failure;
  }

  /** `params` is JSON text, in pieces. */
  request(method: string, params: string[], signal?: AbortSignal): Promise<unknown> {
    if (signal?.aborted) return Promise.reject(cancelled(signal));
    if (this.#failure) return Promise.reject(this.#failure);
    const id = ++this.#lastId;
    const answer = new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
    this.#child.ref();
    this.#write([`{"jsonrpc":"2.0","id":${id},"method":${JSON.stringify(method)},"params":`, ...params, "}\n"]);
    if (!signal) return answer;
    const cancel = () => {
      this.#send({ method: "$/cancelRequest", params: { id } });
      this.#take(id)?.reject(cancelled(signal));
    };
    signal.addEventListener("abort", cancel);
    return answer.finally(() => signal.removeEventListener("abort", cancel));
  }

  /** Closes the process's input, on which it exits, and kills it if it does not. */
  async close(): Promise<void> {
    this.#summaries.cancelAll();
    this.#child.stdin.end();
    const timer = setTimeout(() => {
      // With the timer gone, Node would otherwise exit before the caller has learned that the process is dead.
      this.#child.ref();
      this.#child.kill("SIGKILL");
    }, EXIT_TIMEOUT_MS);
    await this.#ended;
    clearTimeout(timer);
  }

  #write(pieces: string[]): void {
    const { stdin } = this.#child;
    stdin.cork();
    for (const piece of pieces) stdin.write(piece);
    stdin.uncork();
  }

  #send(message: object): void {
    if (this.#child.stdin.writable) this.#child.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  }

  // Not `node:readline`, which also ends a line at U+2028, a character that JSON leaves unescaped.
  #read(chunk: string): void {
    let start = 0;
    for (let end; (end = chunk.indexOf("\n", start)) >= 0; start = end + 1) {
      const line = this.#unfinishedLine + chunk.slice(start, end);
      this.#unfinishedLine = "";
      if (!this.#failure) this.#receive(line);
    }
    this.#unfinishedLine += chunk.slice(start);
  }

  #receive(line: string): void {
    const message = parse(line);
    if (message?.method) return this.#serve(message);
    // An answer with no id would leave its request waiting for ever.
    if (message?.id == null) {
      const problem = `${this.#options.binary} wrote something that answers no request: ${line.slice(0, 200)}`;
      this.#fail(new CompactdError("protocolMismatch", problem));
      this.#child.kill("SIGKILL");
      return;
    }
    const { id, result, error } = message;
    if (error) this.#take(id)?.reject(new CompactdError(error.data?.kind ?? "rpc", error.message, error));
    else this.#take(id)?.resolve(result);
  }

  #serve({ id, method, params }: Incoming): void {
    if (method === "session.event") {
      this.#options.onEvent(params as SessionEvent);
    } else if (method === "$/cancelRequest") {
      this.#summaries.cancel((params as { id: unknown }).id);
    } else if (id !== undefined) {
      const handler = this.#options.handlerFor(method, params);
      if (handler) void this.#summaries.answer(id, (params as { progressToken: unknown }).progressToken, handler);
      else this.#send({ id, error: { code: METHOD_NOT_FOUND, message: `The host does not offer ${method}` } });
    }
  }

  #take(id: unknown): Waiting | undefined {
    const waiting = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (this.#waiting.size === 0) this.#child.unref();
    return waiting;
  }

  #death(how: string): CompactdError {
    const stderr = this.#stderr.trim();
    const message = `${this.#options.binary} ${how}.${stderr && ` The end of its stderr:\n${stderr}`}`;
    return new CompactdError("sidecarDied", message, { data: { stderr } });
  }

  #fail(failure: CompactdError): void {
    this.#failure ??= failure;
    for (const id of this.#waiting.keys()) this.#take(id)?.reject(this.#failure);
    this.#summaries.cancelAll();
  }
}

function parse(line: string): Incoming | null {
  try {
    return JSON.parse(line) as Incoming | null;
  } catch {
    return null;
  }
}
