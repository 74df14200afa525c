import { BodyText } from "./encode.js";
import { hasKind, messageOf } from "./errors.js";
import { type Fetch, HostRequest } from "./host-request.js";
import type { Event, FitParams, FitResult, ProviderError, RouteResult } from "./protocol.js";
import { watchResponse } from "./response.js";
import type { Sidecar } from "./sidecar.js";
import type { SummarizerSend } from "./summarizer.js";

export interface FetchOptions extends Pick<FitParams, "provider" | "contextWindow" | "scope" | "settings"> {
  /** Lets the request's own model and credentials write summaries, which you pay for. By default nothing is spent. */
  summarize?: boolean;
  /** Told of each compaction, and of whatever else changes a request. */
  onEvent?: (event: Event) => void;
  /** Told of each warning. Without it, each different warning goes to stderr once. */
  onWarning?: (text: string) => void;
  /** Sends the requests. By default, what the global `fetch` is when the wrapper is made. */
  fetch?: Fetch;
}

/** URLs and warnings may hold ids, so there is no end to the different ones. */
const MOST_REMEMBERED = 1000;

/** A `fetch` that has the sidecar fit each model call into its window. */
export class FetchWrapper {
  readonly #sidecar: Sidecar;
  readonly #options: FetchOptions;
  readonly #fetch: Fetch;
  readonly #routes = new Map<string, RouteResult>();
  readonly #printed = new Set<string>();

  constructor(sidecar: Sidecar, options: FetchOptions) {
    this.#sidecar = sidecar;
    this.#options = options;
    // Taken now, so that the wrapper may itself become the global `fetch`.
    this.#fetch = options.fetch ?? globalThis.fetch;
  }

  async fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
    const request = new HostRequest(this.#fetch, input, init);
    if (!request.mayBeChanged()) return request.send();

    let fitted: FitResult | undefined;
    try {
      const { format } = await this.#route(request);
      if (format) fitted = await this.#fit(request);
    } catch (error) {
      request.signal?.throwIfAborted();
      this.#warn(`The request goes out as it is. ${messageOf(error)}`);
    }
    if (!fitted) return request.send();

    for (let isResend = false; ; isResend = true) {
      const response = await request.send({
        body: fitted.request as string | undefined,
        headers: fitted.headers,
        isResend,
      });
      if (response.ok) return this.#reportUsage(response, fitted);
      if (!mayBeCured(response.status)) return response;
      try {
        const body = request.hideCredentials(await response.clone().text());
        fitted = await this.#fit(request, { status: response.status, body });
      } catch (error) {
        request.signal?.throwIfAborted();
        // A refusal that has nothing to do with the prompt, such as of a wrong key, speaks for itself.
        if (!hasKind(error, "providerRefused") || error.data.advice) this.#warn(messageOf(error));
        return response;
      }
    }
  }

  async #route({ url, signal }: HostRequest): Promise<RouteResult> {
    let route = this.#routes.get(url);
    if (!route) {
      route = await this.#sidecar.request("context.route", { url }, { signal });
      if (this.#routes.size === MOST_REMEMBERED) this.#routes.clear();
      this.#routes.set(url, route);
    }
    return route;
  }

  async #fit(request: HostRequest, error: ProviderError | null = null): Promise<FitResult> {
    const { provider = null, contextWindow = null, scope = null, settings = null, summarize, onEvent } = this.#options;
    const { url, signal } = request;
    const beta = request.headers.get("anthropic-beta");
    // Every param is given, if only as null. The body is not checked, so text after its closing brace could otherwise
    // add a param, such as another scope. The server refuses a param that comes twice.
    const params: Required<FitParams> = {
      request: new BodyText(await request.readText()),
      url,
      provider,
      contextWindow,
      scope,
      settings,
      error,
      headers: beta === null ? null : { "anthropic-beta": beta },
      asText: true,
      format: null,
      model: null,
      summarizerId: null,
      nowMs: null,
    };
    const fit = (summarizerId: string | null = null) =>
      this.#sidecar.request("context.fit", { ...params, summarizerId }, { signal });

    const result = await (summarize ? this.#sidecar.lendSummarizer(summarizerOf(request), fit) : fit());
    // In a task of its own, a listener that throws cannot be taken for a failure of the sidecar.
    if (onEvent) for (const event of result.events) queueMicrotask(() => onEvent(event));
    for (const warning of result.warnings) this.#warn(warning);
    return result;
  }

  #reportUsage(response: Response, { sessionId, cursor }: FitResult): Response {
    if (sessionId == null || cursor == null) return response;
    return watchResponse(response, (text) => {
      // Nobody waits for this. If it fails, the next count is only an estimate.
      this.#sidecar.request("session.usage", { sessionId, cursor, response: text }).catch((error: unknown) => {
        if (!hasKind(error, "closed")) this.#warn(`The reply's usage was not recorded. ${messageOf(error)}`);
      });
    });
  }

  #warn(text: string): void {
    const { onWarning } = this.#options;
    if (onWarning) return queueMicrotask(() => onWarning(text));
    if (this.#printed.has(text)) return;
    if (this.#printed.size === MOST_REMEMBERED) this.#printed.clear();
    this.#printed.add(text);
    console.error(`compactd: ${text}`);
  }
}

/** Rate limits and the provider's own failures are left to the SDK, which has retries for them. */
function mayBeCured(status: number): boolean {
  return status >= 400 && status < 500 && status !== 429;
}

function summarizerOf(request: HostRequest): SummarizerSend {
  return async ({ request: body, headers }, { signal }) => {
    try {
      const response = await request.send({ body: JSON.stringify(body), headers, isResend: true, signal });
      if (response.ok) return response;
      return { status: response.status, body: request.hideCredentials(await response.text()) };
    } catch (error) {
      // eslint-disable-next-line preserve-caught-error -- The cause may quote the URL or a header.
      throw new Error(request.hideCredentials(messageOf(error)));
    }
  };
}
