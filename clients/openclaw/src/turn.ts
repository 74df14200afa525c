import type { AssembleParams, Message } from "./host.js";
import { identity } from "./pi-format.js";

/** What OpenClaw assumes of a model that it does not know. */
const DEFAULT_WINDOW = 200_000;

/** What one call of `assemble` asks of compactd. */
export interface Job {
  /** The session's whole history, unless the store is known to have it. */
  history: Message[] | undefined;
  window: number;
  tokenBudget: number;
}

/**
 * One turn of one session. OpenClaw opens a turn with the whole transcript, and then adopts the answer as its own
 * list: in the tool loop it passes that answer back. Stored as history, it would displace all that it summarises.
 */
export class Turn {
  readonly #opening: Job & { history: Message[] };
  readonly #answer: Set<Message>;
  readonly #identities: Set<string>;

  constructor(opening: Job & { history: Message[] }, answer: Message[]) {
    this.#opening = opening;
    this.#answer = new Set(answer);
    this.#identities = new Set(answer.map(identity));
  }

  /** The job for a call from this turn's tool loop. Undefined for any other call. */
  continuation({ messages, tokenBudget }: AssembleParams<Message>): Job | undefined {
    if (!messages.some((message) => this.#answer.has(message))) return undefined;
    const { history, window, tokenBudget: openingBudget } = this.#opening;
    const added = messages.filter((message) => !this.#identities.has(identity(message)));
    // Here OpenClaw's budget is the window less the turn's own messages, with nothing set aside for the system prompt
    // or the output. The opening budget did allow for those.
    const pendingTokens = Math.max(0, window - (tokenBudget ?? window));
    return {
      history: added.length > 0 ? [...history, ...added] : undefined,
      window,
      tokenBudget: workable(openingBudget - pendingTokens, window),
    };
  }
}

export function openingJob(params: AssembleParams<Message>, knownWindow?: number): Job & { history: Message[] } {
  const { messages, tokenBudget, runtimeSettings } = params;
  const limits = runtimeSettings?.limits;
  const promptBudget = limits?.promptTokenBudget ?? tokenBudget ?? DEFAULT_WINDOW;
  const window = Math.floor(knownWindow ?? promptBudget + (limits?.maxOutputTokens ?? 0));
  return { history: messages, window, tokenBudget: workable(tokenBudget ?? window, window) };
}

/** A budget near zero would pay for a summary at every step, and free almost nothing. */
function workable(tokenBudget: number, window: number): number {
  return Math.ceil(Math.max(tokenBudget, window / 8));
}
