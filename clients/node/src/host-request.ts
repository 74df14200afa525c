export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** What differs from the request that the host made. */
interface Changes {
  body?: string | undefined;
  headers?: Record<string, string> | null | undefined;
  /** The provider has seen, or will see, another body for the same call of the host. */
  isResend?: boolean;
  signal?: AbortSignal;
}

/** Headers that vouch for the body, by AWS's Signature Version 4, HTTP message signatures or a checksum. */
const SIGNATURE_HEADERS = ["x-amz-content-sha256", "signature", "content-digest", "digest", "content-md5"];
const SIGNING_SCHEME = /^(AWS4-|Signature |[\w-]*HMAC)/i;
const CREDENTIAL_NAME = /auth|key|token|secret|cookie/i;
/** Anything shorter is a placeholder for a server that takes no key, and may well be an ordinary word. */
const SHORTEST_CREDENTIAL = 8;

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The arguments of one call of `fetch`, in any of their forms, which can be sent more than once. */
export class HostRequest {
  readonly headers: Headers;
  readonly signal: AbortSignal | undefined;
  readonly #fetch: Fetch;
  readonly #input: string | URL | Request;
  readonly #address: URL | null;
  readonly #method: string;
  #init: RequestInit | undefined;

  constructor(fetch: Fetch, input: string | URL | Request, init: RequestInit | undefined) {
    const whole = isRequest(input) ? input : undefined;
    const href = isRequest(input) ? input.url : String(input);
    this.headers = new Headers(init?.headers ?? whole?.headers);
    this.signal = init?.signal ?? whole?.signal;
    this.#fetch = fetch;
    this.#input = input;
    this.#init = init;
    this.#address = URL.parse(href);
    this.#method = init?.method ?? whole?.method ?? "GET";
  }

  /** Without the query and the user's name and password, any of which may be a credential. */
  get url(): string {
    return this.#address ? this.#address.origin + this.#address.pathname : "";
  }

  /** Only a POST can be a model call, and a signed one would be refused with any other body. */
  mayBeChanged(): boolean {
    if (this.#method.toUpperCase() !== "POST" || !this.#address) return false;
    const isSigned =
      SIGNATURE_HEADERS.some((name) => this.headers.has(name)) ||
      SIGNING_SCHEME.test(this.headers.get("authorization") ?? "") ||
      this.#address.searchParams.has("X-Amz-Signature");
    return !isSigned;
  }

  /** Throws if the body is not text. The request can still be sent afterwards. */
  async readText(): Promise<string> {
    const body = this.#init?.body ?? (isRequest(this.#input) ? this.#input.body : null);
    if (typeof body === "string") return body;
    if (body instanceof FormData || body instanceof URLSearchParams) throw new Error("Its body is a form.");
    // A stream can be read only once, so its bytes take its place.
    const bytes = await new Response(body).arrayBuffer();
    if (body && !(body instanceof Blob)) this.#init = { ...this.#init, body: bytes };
    try {
      return utf8.decode(bytes);
    } catch (cause) {
      throw new Error("Its body is compressed, or is not UTF-8.", { cause });
    }
  }

  send({ body, headers: added, isResend, signal = this.signal }: Changes = {}): Promise<Response> {
    // Called with no `this`, as the host would call it.
    const fetch = this.#fetch;
    const additions = Object.entries(added ?? {});
    if (body === undefined && additions.length === 0 && !isResend) return fetch(this.#input, this.#init);

    const headers = new Headers(this.headers);
    for (const [name, value] of additions) headers.set(name, value);
    headers.delete("content-length");
    // Under the same key, a provider or gateway would answer one body with its response to the other.
    if (isResend) headers.delete("idempotency-key");
    return fetch(this.#input, { ...this.#init, headers, signal, body: body ?? this.#init?.body });
  }

  /** Some servers quote the key that they refuse, and the sidecar must not see it. */
  hideCredentials(text: string): string {
    const named = [...this.headers, ...(this.#address?.searchParams ?? [])];
    const values = named.filter(([name]) => CREDENTIAL_NAME.test(name)).map(([, value]) => value);
    return [...values, this.#address?.password ?? ""]
      .map((value) => value.replace(/^(Bearer|Basic) +/i, ""))
      .filter((value) => value.length >= SHORTEST_CREDENTIAL)
      .reduce((hidden, value) => hidden.replaceAll(value, "[credential]"), text);
  }
}

/** Not `instanceof`, since the host's `fetch` may bring a `Request` class of its own. */
function isRequest(input: string | URL | Request): input is Request {
  return typeof input === "object" && "url" in input;
}
