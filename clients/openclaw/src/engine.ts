// OpenClaw disables an engine that throws, for as long as the gateway runs. So every hook here catches.
import { hasKind, type Methods } from "compactd";
import type { Backend } from "./backend.js";
import type {
  AssembleParams,
  AssembleResult,
  BuiltIn,
  CompactionConfig,
  CompactParams,
  CompactResult,
  ContextEngine,
  Message,
  SessionParams,
} from "./host.js";
import { isIncognito } from "./host.js";
import { withoutDetails } from "./pi-format.js";
import { openingJob, Turn } from "./turn.js";

/** OpenClaw makes an engine for each turn or command. Its transcript stays the truth, and the store follows it. */
export function createEngine(backend: Backend, builtIn: BuiltIn, config: CompactionConfig): ContextEngine {
  const turns = new Map<string, Turn>();
  // The model and the window are offered to `bootstrap`, and not again to `assemble`.
  const offers = new Map<string, SessionParams["runtimeContext"]>();
  const offerFor = ({ sessionId, runtimeContext }: SessionParams) => ({ ...offers.get(sessionId), ...runtimeContext });
  const withModel = <T>(params: SessionParams, work: () => Promise<T>) =>
    backend.lending(params.sessionId, offerFor(params).llm, config.model, work);

  async function assemble<M extends Message>(params: AssembleParams<M>): Promise<AssembleResult<M>> {
    if (isIncognito(params)) return leftToHost(params);
    const { sessionId } = params;
    const opening = openingJob(params, offerFor(params).tokenBudget);
    const continuation = turns.get(sessionId)?.continuation(params);
    const { history, window: contextWindow, tokenBudget } = continuation ?? opening;
    const server = await backend.server();
    if (history) {
      const model = `${params.runtimeSettings?.model.provider ?? "openclaw"}/${params.model ?? "unknown"}`;
      await server.request("session.open", {
        sessionId,
        format: "pi",
        model,
        contextWindow,
        settings: settings(config),
      });
      await server.request("session.sync", { sessionId, messages: history.map(withoutDetails) });
    }
    const prompt = await withModel(params, () => server.request("context.assemble", { sessionId, tokenBudget }));
    prompt.warnings.forEach((warning) => backend.warn(warning));
    const messages = prompt.messages as M[];
    if (!continuation) turns.set(sessionId, new Turn(opening, messages));
    return { messages, estimatedTokens: prompt.tokens.total };
  }

  async function compact(params: CompactParams): Promise<CompactResult> {
    const { sessionId, customInstructions: instructions, abortSignal: signal, compactionTarget } = params;
    const server = await backend.server();
    const request = (options?: Partial<Methods["compact"]["params"]>) =>
      server.request("compact", { sessionId, instructions, ...options }, { signal });
    const attempt = (keepRecentTokens?: number) =>
      withModel(params, () => request({ keepRecentTokens })).catch((error: unknown) => {
        // Only `/compact` has the target "threshold". Any other compaction holds up a reply, so a digest beats none.
        if (!hasKind(error, "summarizerFailed") || compactionTarget === "threshold") throw error;
        return request({ keepRecentTokens, summarizer: "digest" });
      });
    let receipt = await attempt();
    if (!receipt.compacted && isOverflow(params)) receipt = await attempt(0);
    const { compacted, summary, tokensBefore, tokensAfter } = receipt;
    // OpenClaw takes these words for a harmless skip.
    if (!compacted) return { ok: true, compacted, reason: "nothing to compact" };
    return { ok: true, compacted, result: { summary: summary ?? undefined, tokensBefore, tokensAfter } };
  }

  async function compactOrDelegate(params: CompactParams): Promise<CompactResult> {
    if (isIncognito(params)) return builtIn.compact(params);
    try {
      const result = await compact(params);
      // What overflows then is the turn under way, which OpenClaw shows to an engine only after a compaction.
      if (result.compacted || !isOverflow(params)) return result;
    } catch (error) {
      if (hasKind(error, "cancelled") || hasKind(error, "summarizerFailed")) throw error;
      if (!hasKind(error, "sessionNotFound")) backend.warn(error);
    }
    return builtIn.compact(params);
  }

  return {
    info: {
      id: "compactd",
      name: "compactd",
      ownsCompaction: true,
      transcriptSemantics: {
        currentTurnFence: "before-current-turn-entry-v1",
        turnAdvancementIdempotency: "atomic-idempotent-v1",
      },
    },

    bootstrap({ sessionId, runtimeContext }) {
      offers.set(sessionId, runtimeContext);
      return Promise.resolve({ bootstrapped: true });
    },

    // Messages are stored only as `assemble` gets them. Before that, OpenClaw rewrites their call ids and reasoning for
    // the provider, so a turn stored here would be replaced at the next, and void any summary that covered it.
    ingest: () => Promise.resolve({ ingested: false }),
    commitTurn: () => Promise.resolve({ status: "committed" }),

    assemble: (params) =>
      assemble(params).catch((error: unknown) => {
        backend.warn(error);
        return leftToHost(params);
      }),

    compact: (params) =>
      compactOrDelegate(params).catch((error: unknown) => ({
        ok: false,
        compacted: false,
        reason: backend.warn(error),
      })),
  };
}

/** This authority turns OpenClaw's own size check back on, which makes its own estimate. */
function leftToHost<M extends Message>({ messages }: AssembleParams<M>): AssembleResult<M> {
  return { messages, estimatedTokens: 0, promptAuthority: "preassembly_may_overflow" };
}

function isOverflow({ runtimeContext }: CompactParams): boolean {
  return runtimeContext?.trigger === "overflow";
}

function settings({ enabled, mode, keepRecentTokens, timeoutSeconds, identifierPolicy }: CompactionConfig): object {
  const shared = { enabled, mode, keepRecentTokens, timeoutSeconds, identifierPolicy };
  return {
    // OpenClaw lends its model for one call, so nothing is summarised ahead. It also prunes and caches by itself.
    compaction: { ...shared, model: "client", fallback: "always", ahead: false },
    contextPruning: { mode: "off" },
    cache: "off",
  };
}
