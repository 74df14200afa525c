import { messageOf } from "./errors.js";
import type { ProviderError } from "./protocol.js";

/** The fields in which the OpenAI, Anthropic, Google, Ollama and Vercel SDKs put a provider's response. */
interface Thrown {
  status?: unknown;
  statusCode?: unknown;
  status_code?: unknown;
  headers?: unknown;
  responseHeaders?: unknown;
  body?: unknown;
  responseBody?: unknown;
  error?: unknown;
  /** Vercel's SDK wraps the error once it has retried by itself. */
  lastError?: unknown;
}

/** Reads the provider's response from an SDK's error, or from any error with `status`, `headers` and `body`. */
export function readProviderError(error: unknown): ProviderError {
  const thrown = (error ?? {}) as Thrown;
  if (thrown.lastError) return readProviderError(thrown.lastError);
  return {
    status: [thrown.status, thrown.statusCode, thrown.status_code].find(isHttpStatus),
    headers: readHeaders(thrown.headers ?? thrown.responseHeaders),
    body: [thrown.body, thrown.responseBody, thrown.error].find(isResponseBody) ?? messageOf(error),
    ...(error instanceof Error && { exception: typeOf(error) }),
  };
}

/** Some SDKs leave the `name` of all their errors as "Error". */
function typeOf(error: Error): string {
  return error.name === "Error" ? error.constructor.name : error.name;
}

function isHttpStatus(value: unknown): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= 100 && value < 600;
}

/** Text or parsed JSON, as against a stream or a nested error. */
function isResponseBody(value: unknown): boolean {
  if (!value) return false;
  return typeof value === "string" || Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
}

function readHeaders(headers: unknown): Record<string, string> | undefined {
  if (typeof headers !== "object" || headers === null) return undefined;
  const entries = Symbol.iterator in headers ? [...(headers as Iterable<[string, unknown]>)] : Object.entries(headers);
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}
