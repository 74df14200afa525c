import { setTimeout as sleep } from "node:timers/promises";
import { cancelled, CompactdError, ModelCallError } from "./errors.js";
import type { ProviderError, RecoverResult, Retries } from "./protocol.js";
import { readProviderError } from "./provider-error.js";

export interface RecoveryOptions {
  signal?: AbortSignal;
  /** The most calls of the model. By default 6. */
  maxAttempts?: number;
  /**
   * The longest wait between two calls, by default a minute. A provider that asks for more gets no retry. With 0, only
   * an overflow is tried again, so that your own fallback runs at once.
   */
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
  recover(error: ProviderError, retries: Retries): Promise<RecoverResult>;
  reset(): Promise<{ sessionId: string }>;
}

/** Follows the server's advice on the failures of one model call. */
export class Recovery {
  /** Set once the server has advised a lower output allowance. */
  maxOutputTokens: number | undefined;
  readonly #session: Recoverable;
  readonly #options: RecoveryOptions;
  #state: string | undefined;

  constructor(session: Recoverable, options: RecoveryOptions) {
    this.#session = session;
    this.#options = options;
  }

  /** Returns when the model should be called again, and otherwise throws. */
  async from(error: unknown): Promise<void> {
    const { signal, maxAttempts, maxWaitMs, onRecover, onReset } = this.#options;
    if (signal?.aborted) throw cancelled(signal);
    if (error instanceof CompactdError) throw error;

    const advice = await this.#session.recover(readProviderError(error), {
      state: this.#state,
      maxAttempts: asWholeNumber(maxAttempts),
      maxWaitMs: asWholeNumber(maxWaitMs),
      mayReset: onReset !== undefined,
    });
    const { next } = advice;
    if (!next || next.step === "rethrow") throw error;
    onRecover?.(advice);
    if (next.step === "giveUp") throw new ModelCallError(next.reason ?? advice.text, advice, error);

    this.#state = next.state;
    this.maxOutputTokens = advice.maxOutputTokens ?? this.maxOutputTokens;
    await sleep(next.waitMs, undefined, { signal }).catch((reason: unknown) => {
      throw signal ? cancelled(signal) : reason;
    });
    if (next.step === "reset") await onReset?.((await this.#session.reset()).sessionId);
  }
}

/** JSON has no `Infinity`, so that becomes the longest delay that a timer takes. */
function asWholeNumber(limit: number | undefined): number | undefined {
  return limit === undefined ? undefined : Math.min(Math.floor(limit), 2 ** 31 - 1);
}
