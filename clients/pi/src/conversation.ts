import type { ContextEvent, ExtensionContext, SessionBeforeCompactEvent } from "@earendil-works/pi-coding-agent";
import { type CompactResult, type Server, spawn, type Summarizer } from "../../node/src/index.js";
import { asSummary, type Message, withoutDetails } from "../../openclaw/src/pi-format.js";
import { entryIdOf, OURS, wholeHistory } from "./history.js";

type Messages = ContextEvent["messages"];
type Model = Parameters<ExtensionContext["modelRegistry"]["streamSimple"]>[0];
type Summarized = Pick<CompactResult, "summary" | "firstKeptSeq">;

/** No model takes part in storing the history, so a sidecar that needs longer than this is stuck. */
const STORE_TIMEOUT_MS = 30_000;

/** One session of pi, and the sidecar that follows it. pi's own session file stays the truth. */
export class Conversation {
  readonly #server: Server;
  readonly #pi: ExtensionContext;
  readonly #tools: () => object[];
  readonly #sessionId: string;
  /** A summary that pi's session does not have yet. */
  #unrecorded: Summarized | undefined;

  private constructor(server: Server, pi: ExtensionContext, tools: () => object[]) {
    this.#server = server;
    this.#pi = pi;
    this.#tools = tools;
    // `compactd import` stores pi's file under the bare id, and would find that session changed.
    this.#sessionId = `pi-${pi.sessionManager.getSessionId()}`;
  }

  static async start(pi: ExtensionContext, tools: () => object[]): Promise<Conversation> {
    // What pi keeps in memory alone, as with --no-session, must not reach the disk through us.
    const db = pi.sessionManager.getSessionFile() ? undefined : ":memory:";
    return new Conversation(await spawn({ db, summarizer: summarizerOf(pi) }), pi, tools);
  }

  /** The messages to send in place of `visible`, or none if they are the same. */
  async prompt(visible: Messages, signal?: AbortSignal): Promise<{ messages?: Messages; warnings: string[] }> {
    await this.#store(visible);
    const sessionId = this.#sessionId;
    const { messages, events, warnings } = await this.#server.request("context.assemble", { sessionId }, { signal });
    this.#unrecorded = events.findLast(({ summary }) => summary) ?? this.#unrecorded;
    // An unchanged list lets pi keep its later system messages in their places, which the provider has cached.
    const isSame = JSON.stringify(messages) === JSON.stringify(visible.map(withoutDetails));
    return { messages: isSame ? undefined : (messages as Messages), warnings };
  }

  /** The entry for the summary that was made since this was last called, if any was. */
  async takeCompaction() {
    const summarized = this.#unrecorded;
    this.#unrecorded = undefined;
    return summarized && this.#asCompaction(summarized);
  }

  /** Answers `/compact`, or an overflow. `refusal` is the provider's error, if there was one. */
  async compact({ reason, customInstructions: instructions, signal }: SessionBeforeCompactEvent, refusal?: string) {
    await this.#store(this.#pi.sessionManager.buildSessionProjection().messages);
    this.#unrecorded = undefined;
    const sessionId = this.#sessionId;
    if (reason !== "overflow" || !refusal) {
      const receipt = await this.#server.request("compact", { sessionId, instructions }, { signal });
      return receipt.compacted ? this.#asCompaction(receipt) : undefined;
    }
    // Recovery may make room without a summary, but pi tries again only after one. So pi gets a digest in any case.
    const digest = await this.#server.request("compact", { sessionId, dryRun: true, keepRecentTokens: 0 }, { signal });
    await this.#server.request("context.recover", { sessionId, error: { body: refusal } }, { signal });
    return this.#asCompaction(digest);
  }

  recall(name: string, input: unknown, signal?: AbortSignal) {
    return this.#server.request("history.call", { sessionId: this.#sessionId, name, arguments: input }, { signal });
  }

  async report(): Promise<string> {
    await this.#store(this.#pi.sessionManager.buildSessionProjection().messages);
    return (await this.#server.request("context.detail", { sessionId: this.#sessionId })).text;
  }

  close(): Promise<void> {
    return this.#server.close();
  }

  async #store(visible: Messages): Promise<void> {
    const [sessionId, model] = [this.#sessionId, currentModel(this.#pi)];
    const options = { signal: AbortSignal.timeout(STORE_TIMEOUT_MS) };
    const setup = {
      model: `${model.provider}/${model.id}`,
      contextWindow: model.contextWindow,
      system: this.#pi.getSystemPrompt(),
      tools: this.#tools(),
      settings: { compaction: { fallback: "always" } },
    };
    await this.#server.request("session.open", { sessionId, format: "pi", ...setup }, options);
    const messages = wholeHistory(this.#pi.sessionManager, visible).map(withoutDetails);
    const usage = visible.findLast((message) => message.role === "assistant")?.usage;
    await this.#server.request("session.sync", { sessionId, messages, usage }, options);
  }

  async #asCompaction({ summary, firstKeptSeq: from }: Summarized) {
    if (!summary || !from) return undefined;
    const page = await this.#server.request("history.get", { sessionId: this.#sessionId, from, to: from });
    const firstKept = page.messages[0]?.message as Message | undefined;
    // pi keeps no message if the id names none.
    const firstKeptEntryId = firstKept ? entryIdOf(this.#pi.sessionManager, firstKept) : "";
    return firstKeptEntryId === undefined ? undefined : { summary, firstKeptEntryId, details: OURS };
  }
}

function currentModel({ model }: ExtensionContext): Model {
  if (!model) throw new Error("No model is selected.");
  return model as Model;
}

function summarizerOf(pi: ExtensionContext): Summarizer {
  return async ({ system, prompt, maxTokens }, { signal, progress }) => {
    const messages = [{ role: "user" as const, content: prompt, timestamp: Date.now() }];
    const options = { maxTokens, signal, cacheRetention: "none" as const };
    const stream = pi.modelRegistry.streamSimple(currentModel(pi), { systemPrompt: system, messages }, options);
    for await (const { type } of stream) if (type.endsWith("_delta")) progress();
    const { content, stopReason, errorMessage } = await stream.result();
    const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
    return asSummary(text, stopReason, errorMessage);
  };
}
