import { Server } from "./server.js";
import type { SpawnOptions } from "./sidecar.js";

/** Starts the sidecar, and checks that it speaks this client's protocol. */
export function spawn(options?: SpawnOptions): Promise<Server> {
  return Server.spawn(options);
}

export { findBinary } from "./binary.js";
export { CompactdError, type FailureKind, hasKind, ModelCallError, ReplyNotStoredError } from "./errors.js";
export type { FetchOptions } from "./fetch.js";
export type { Fetch } from "./host-request.js";
export type { Prompt } from "./prompt.js";
export * from "./protocol.js";
export { readProviderError } from "./provider-error.js";
export type { RecoveryOptions } from "./recovery.js";
export type { Server };
export type { AssembleOptions, ModelReply, ModelRequest, Options, Session, SessionMethod } from "./session.js";
export type { EventListener, Method, RequestOptions, SpawnOptions } from "./sidecar.js";
export type { Summarizer, SummarizerContext, SummarizerSend } from "./summarizer.js";
