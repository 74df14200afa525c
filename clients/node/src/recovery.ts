import { setTimeout as sleep } from "node:timers/promises";
import { cancelled, CompactdError, hasKind, ModelCallError } from "./errors.js";
import type { ProviderError, RecoverResult } from "./protocol.js";
import { readProviderError } from "./provider-error.js";

export interface RecoveryOptions {
  signal?: AbortSignal;
  /** The most calls of the model. By default 6. */
  maxAttempts?: number;
  /** The longest wait between two calls. A provider that asks for more gets no retry. By default a minute. */
  maxWaitMs?: number;
  /** Told of each refusal, before it is acted on. */
  onRecover?: (recovery: RecoverResult) => void;
  /**
   * Lets the call go on in a new session when the server advises a reset, and is given that session's id to keep.
   * Without it the advice is an error, since a host that resumed the old id would miss all that follows.
   */
  onReset?: (sessionId: string) => void | Promise<void>;
}

/** What a recovery needs of its session. */
interface Recoverable {
  recover(error: ProviderError): Promise<RecoverResult>;
  reset(): Promise<{ sessionId: string }>;
}

const FIRST_WAIT_MS = 1000;

/** Follows the server's advice on the refusals of one model call. */
export class Recovery {
  /** Set once the server has advised a lower output allowance. */
  maxOutputTokens: number | undefined;
  readonly #session: Recoverable;
  readonly #options: RecoveryOptions;
  #attempts = 0;
  #waits = 0;
  #hasReset = false;

  constructor(session: Recoverable, options: RecoveryOptions) {
    this.#session = session;
    this.#options = options;
  }

  /** Returns when the model should be called again, and otherwise throws. */
  async from(error: unknown): Promise<void> {
    const { signal, maxAttempts = 6, maxWaitMs = 60_000, onRecover, onReset } = this.#options;
    if (signal?.aborted) throw cancelled(signal);
    const refusal = readProviderError(error);
    if (error instanceof CompactdError || hasReplied(refusal)) throw error;
    const isLast = ++this.#attempts >= maxAttempts;

    let advice: RecoverResult;
    try {
      advice = await this.#session.recover(refusal);
    } catch (failure) {
      // If room was made before the sidecar died, the next call fits. If not, it is refused again.
      if (hasKind(failure, "sidecarDied") && !isLast) return;
      throw failure;
    }
    // Nothing says that this came from a provider: it is the callback's own error.
    if (advice.class === "unknown" && refusal.status === undefined) throw error;
    onRecover?.(advice);
    const giveUp = (why: string) => new ModelCallError(why, advice, error);
    if (isLast && advice.action !== "fix") throw giveUp(`Gave up after ${this.#attempts} calls: ${advice.class}.`);

    switch (advice.action) {
      case "retry":
        return;
      case "lowerMaxOutput":
        this.maxOutputTokens = advice.maxOutputTokens ?? undefined;
        return;
      case "wait": {
        const ms = advice.retryAfterMs ?? Math.min(FIRST_WAIT_MS * 2 ** this.#waits++, maxWaitMs);
        if (ms > maxWaitMs) throw giveUp(`The provider asks for a wait of ${ms} ms, and maxWaitMs is ${maxWaitMs}.`);
        return sleep(ms, undefined, { signal }).catch((reason: unknown) => {
          throw signal ? cancelled(signal) : reason;
        });
      }
      case "reset":
        if (!onReset || this.#hasReset) throw giveUp(advice.text);
        this.#hasReset = true;
        return onReset((await this.#session.reset()).sessionId);
      default:
        throw giveUp(advice.text);
    }
  }
}

/** An SDK that cannot read a successful response throws too. That reply was paid for, so it is not asked for again. */
function hasReplied({ status }: ProviderError): boolean {
  return status != null && status >= 200 && status < 300;
}
