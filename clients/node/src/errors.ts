import type { ErrorKind, RecoverResult } from "./protocol.js";

/** The server's kinds of error, and the client's own. `rpc` is any other JSON-RPC error. */
export type FailureKind =
  | ErrorKind
  | "rpc"
  | "cancelled"
  | "closed"
  | "binaryNotFound"
  | "protocolMismatch"
  | "sidecarDied"
  | "modelCallFailed"
  | "replyNotStored";

export class CompactdError extends Error {
  override name = "CompactdError";
  readonly kind: FailureKind;
  /** The JSON-RPC code, if the server sent the error. */
  readonly code: number | undefined;
  /** The numbers and names that the server sent with it. */
  readonly data: Record<string, unknown>;

  constructor(
    kind: FailureKind,
    message: string,
    details: { code?: number; data?: Record<string, unknown>; cause?: unknown } = {},
  ) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.kind = kind;
    this.code = details.code;
    this.data = details.data ?? {};
  }
}

/** The provider refused, and trying again would not help or has not helped. `cause` is its last error. */
export class ModelCallError extends CompactdError {
  override name = "ModelCallError";
  readonly recovery: RecoverResult;

  constructor(message: string, recovery: RecoverResult, cause: unknown) {
    super("modelCallFailed", message, { cause });
    this.recovery = recovery;
  }
}

/** The model replied, but the reply could not be appended. It is kept here, so that it is not paid for twice. */
export class ReplyNotStoredError<Reply = unknown> extends CompactdError {
  override name = "ReplyNotStoredError";
  readonly reply: Reply;
  /** The append's key. Append with it again, and the reply cannot be stored twice. */
  readonly key: string;

  constructor(reply: Reply, key: string, cause: unknown) {
    super("replyNotStored", `The model's reply was not stored: ${messageOf(cause)}`, { cause });
    this.reply = reply;
    this.key = key;
  }
}

export function hasKind(error: unknown, kind: FailureKind): error is CompactdError {
  return error instanceof CompactdError && error.kind === kind;
}

export function cancelled(signal: AbortSignal): CompactdError {
  return new CompactdError("cancelled", "The call was cancelled.", { cause: signal.reason });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
