// The part of OpenClaw's plugin interface that this plugin uses. real-host/run checks it against the real package.

import type { Message } from "./pi-format.js";

export type { Message };

export interface Llm {
  complete(params: {
    systemPrompt: string;
    messages: { role: "user"; content: string }[];
    maxTokens: number;
    model?: string;
    signal: AbortSignal;
  }): Promise<{ text: string; stopReason?: string }>;
}

/** OpenClaw keeps such a session in memory alone, so none of it may reach the store. */
export function isIncognito({ sessionKey }: { sessionKey?: string }): boolean {
  return /:incognito-/i.test(sessionKey ?? "");
}

export interface SessionParams {
  sessionId: string;
  sessionKey?: string;
  /** `tokenBudget` is the model's whole window here. */
  runtimeContext?: { llm?: Llm; tokenBudget?: number; [other: string]: unknown };
}

export interface AssembleParams<M extends Message> extends SessionParams {
  messages: M[];
  tokenBudget?: number;
  model?: string;
  runtimeSettings?: {
    model: { provider: string | null };
    limits: { promptTokenBudget: number | null; maxOutputTokens: number | null };
  };
}

export interface AssembleResult<M extends Message> {
  messages: M[];
  estimatedTokens: number;
  promptAuthority?: "preassembly_may_overflow";
}

export interface CompactParams extends SessionParams {
  compactionTarget?: "budget" | "threshold";
  customInstructions?: string;
  abortSignal?: AbortSignal;
}

export interface CompactResult {
  ok: boolean;
  compacted: boolean;
  reason?: string;
  result?: { summary?: string; tokensBefore: number; tokensAfter?: number };
}

/** OpenClaw's own compaction. */
export interface BuiltIn {
  compact: (params: CompactParams) => Promise<CompactResult>;
}

export interface ContextEngine {
  info: {
    id: string;
    name: string;
    ownsCompaction: boolean;
    transcriptSemantics: {
      currentTurnFence: "before-current-turn-entry-v1";
      turnAdvancementIdempotency: "atomic-idempotent-v1";
    };
  };
  bootstrap: (params: SessionParams) => Promise<{ bootstrapped: boolean }>;
  ingest: () => Promise<{ ingested: boolean }>;
  assemble: <M extends Message>(params: AssembleParams<M>) => Promise<AssembleResult<M>>;
  commitTurn: () => Promise<{ status: "committed" }>;
  compact: (params: CompactParams) => Promise<CompactResult>;
}

export interface Tool {
  name: string;
  label: string;
  description: string;
  parameters: object;
  catalogMode: "direct-only";
  execute: (
    callId: string,
    input: unknown,
    signal?: AbortSignal,
  ) => Promise<{ content: { type: "text"; text: string }[]; details: { status: "ok" | "error" } }>;
}

/** The keys of `agents.defaults.compaction` that mean the same to compactd. */
export interface CompactionConfig {
  enabled?: boolean;
  mode?: string;
  model?: string;
  keepRecentTokens?: number;
  timeoutSeconds?: number;
  identifierPolicy?: string;
}

export interface Api {
  pluginConfig?: Record<string, unknown>;
  logger: { warn: (message: string) => void };
  lifecycle: { onDispose?: (dispose: () => Promise<void>) => unknown };
  runtime: { state: { resolveStateDir: () => string } };
  resolvePath: (path: string) => string;
  registerContextEngine: (
    id: string,
    factory: (context: { config?: { agents?: { defaults?: { compaction?: CompactionConfig } } } }) => ContextEngine,
  ) => void;
  registerTool: (
    factory: (context: { sessionId?: string; sessionKey?: string }) => Tool[],
    options: { names: string[] },
  ) => void;
}
