// Generated from schemas/openrpc.json by `npm run generate`. Do not edit.

export const PROTOCOL_VERSION = 1;

/**
 * The shape of a session's messages.
 */
export type Format = "openai-chat" | "anthropic" | "openai-responses" | "gemini" | "pi" | "ai-sdk" | "ollama";
export type Awaiting = "user" | "model" | "tools";
/**
 * Who wrote a transcript. `pi` is also OpenClaw's, `messages` a provider's own, and `request` a request body.
 */
export type TranscriptKind = "pi" | "claude-code" | "codex" | "messages" | "request" | "export";
/**
 * What a count rests on: the provider's report on this prompt's start, its earlier reports, or none.
 */
export type Basis = "measured" | "calibrated" | "estimated";
export type EventType = "compaction" | "prune" | "rewrite";
/**
 * Why a prompt changed before its end.
 */
export type RewriteCause =
  "compaction" | "prune" | "cap" | "lateResult" | "staleReply" | "mark" | "rewind" | "setup" | "other";
/**
 * What started a compaction.
 */
export type Trigger = "manual" | "threshold" | "overflow";
/**
 * Whether a `model` wrote the summary's narrative, or code built all of it.
 */
export type SummarySource = "model" | "deterministic";
/**
 * The kind of a provider's error.
 */
export type ErrorClass =
  /**
   * The request does not fit the model's context window.
   */
  | "overflow"
  /**
   * This one request is larger than a whole per-minute allowance, so waiting cannot help.
   */
  | "request_cap"
  /**
   * Too many requests or tokens for now.
   */
  | "rate_limit"
  /**
   * The credit or the plan's allowance is used up.
   */
  | "quota"
  /**
   * The key is missing, wrong or not permitted.
   */
  | "auth"
  /**
   * The provider, or something on the way to it, gave up waiting.
   */
  | "timeout"
  /**
   * The provider is overloaded, failing or out of reach.
   */
  | "unavailable"
  /**
   * The request is wrong in a way that fewer tokens would not mend.
   */
  | "invalid_request"
  /**
   * Nothing in the error tells what went wrong.
   */
  | "unknown";
/**
 * What the host should do: assemble again and `retry`, `wait`, lower its output allowance, `reset` the session, or
 * `fix` its credentials or request.
 */
export type RecoverAction = "retry" | "wait" | "lowerMaxOutput" | "reset" | "fix";
/**
 * The part of a prompt that takes the most room.
 */
export type Dominant = "history" | "toolResult" | "message" | "pinned" | "fixedInstructions" | "window";
/**
 * Assemble again and `resend`; `reset` the session and then do so; `giveUp` with an error that carries the advice; or
 * `rethrow` the host's own exception as it is.
 */
export type NextStep = "resend" | "reset" | "giveUp" | "rethrow";
/**
 * Who said how large the window is: the `host`, the `config`, the `catalogue`, the local `server` that loaded the
 * model, or a provider's `error`.
 */
export type WindowSource = "host" | "config" | "catalogue" | "server" | "error";
/**
 * Why a summariser failed.
 */
export type FailureCause =
  "inputTooLarge" | "authentication" | "rateLimit" | "noProgress" | "audit" | "notConfigured" | "provider";
/**
 * Where a message stands in the view. A `shortened` one was capped or pruned.
 */
export type MessageState = "live" | "shortened" | "compacted" | "pinned" | "excluded" | "rewound";
/**
 * A `pinned` message stays in the prompt as it is, an `excluded` one stays out, and `normal` undoes either.
 */
export type Mark = "pinned" | "excluded" | "normal";
/**
 * The `data.kind` of an error.
 */
export type ErrorKind =
  | "invalidParams"
  | "sessionNotFound"
  | "invalidMessage"
  | "conflict"
  | "unknownWindow"
  | "doesNotFit"
  | "summarizerFailed"
  | "tooLarge"
  | "storeFailed"
  | "providerRefused";
/**
 * Why compactd calls a model.
 */
export type Purpose =
  /**
   * To write the narrative of a compaction.
   */
  | "summary"
  /**
   * To write durable notes before a compaction.
   */
  | "memoryFlush";
export type SessionEventType =
  "compactionStarted" | "compactionProgress" | "compactionFinished" | "compactionFailed" | "draftReady" | "memoryFlush";
/**
 * `length` means that the text was cut off.
 */
export type StopReason = "stop" | "length";

export interface Methods {
  /**
   * Says what the host can do. Optional.
   */
  initialize: {
    params: InitializeParams;
    result: InitializeResult;
  };
  /**
   * Creates or resumes a session, and changes its setup.
   */
  "session.open": {
    params: OpenParams;
    result: OpenResult;
  };
  /**
   * Stores messages, all or none.
   */
  "session.append": {
    params: AppendParams;
    result: AppendResult;
  };
  /**
   * Makes the stored history match the host's own list.
   */
  "session.sync": {
    params: SyncParams;
    result: SyncResult;
  };
  /**
   * Takes the messages after one out of the view.
   */
  "session.rewind": {
    params: RewindParams;
    result: RewindResult;
  };
  /**
   * Starts a branch that shares the messages up to one.
   */
  "session.fork": {
    params: ForkParams;
    result: ForkResult;
  };
  /**
   * Reports the usage of the reply to a fitted request.
   */
  "session.usage": {
    params: UsageParams;
    result: UsageResult;
  };
  /**
   * Goes on in a new session, with a handoff note.
   */
  "session.reset": {
    params: ResetParams;
    result: ResetResult;
  };
  /**
   * Lists the stored sessions.
   */
  "session.list": {
    params: ListParams;
    result: ListResult;
  };
  /**
   * Deletes a session and all its text.
   */
  "session.delete": {
    params: SessionParams;
    result: DeleteResult;
  };
  /**
   * Deletes the sessions of a scope, or those that are no longer used.
   */
  "session.purge": {
    params: PurgeParams;
    result: PurgeResult;
  };
  /**
   * Stores an agent's transcript or an export, or what is new in it.
   */
  "session.import": {
    params: ImportParams;
    result: ImportResult;
  };
  /**
   * Writes a session's log as JSON lines.
   */
  "session.export": {
    params: ExportParams;
    result: ExportResult;
  };
  /**
   * Returns the next prompt, after making room if it is needed.
   */
  "context.assemble": {
    params: AssembleParams;
    result: AssembleResult;
  };
  /**
   * Takes a whole request, and returns one that fits the window.
   */
  "context.fit": {
    params: FitParams;
    result: FitResult;
  };
  /**
   * Says whether a URL takes requests that can be fitted.
   */
  "context.route": {
    params: RouteParams;
    result: RouteResult;
  };
  /**
   * Reads a provider's error, and makes room if that is the cure.
   */
  "context.recover": {
    params: RecoverParams;
    result: RecoverResult;
  };
  /**
   * Gives the prompt's size by section and by injected file.
   */
  "context.list": {
    params: SessionParams;
    result: ContextListResult;
  };
  /**
   * Shows what fills the prompt, and what to do about it.
   */
  "context.detail": {
    params: SessionParams;
    result: ContextDetailResult;
  };
  /**
   * Draws what fills the prompt, as an SVG treemap.
   */
  "context.map": {
    params: SessionParams;
    result: ContextMapResult;
  };
  /**
   * Replaces old history with a summary now.
   */
  compact: {
    params: CompactParams;
    result: CompactResult;
  };
  /**
   * Trims or clears old tool results now.
   */
  prune: {
    params: PruneParams;
    result: PruneResult;
  };
  /**
   * Describes a session, or the server.
   */
  status: {
    params: StatusParams;
    result: StatusResult;
  };
  /**
   * Returns stored messages as they were sent.
   */
  "history.get": {
    params: GetParams;
    result: GetResult;
  };
  /**
   * Finds stored messages by plain words or an exact identifier.
   */
  "history.search": {
    params: SearchParams;
    result: SearchResult;
  };
  /**
   * Keeps a message, with its call group, in the view or out of it.
   */
  "history.mark": {
    params: MarkParams;
    result: MarkResult;
  };
  /**
   * Returns the definitions of the recall tools.
   */
  "history.tools": {
    params: SessionParams;
    result: ToolsResult;
  };
  /**
   * Answers the model's call of a recall tool.
   */
  "history.call": {
    params: CallParams;
    result: CallResult;
  };
}
/**
 * Editors add fields of their own here, as they do for a language server. Those are ignored.
 */
export interface InitializeParams {
  clientInfo?: Program | null;
  capabilities?: Capabilities | null;
}
export interface Program {
  name: string;
  version: string | null;
}
export interface Capabilities {
  /**
   * The host answers `summarizer.complete` with its own model.
   */
  summarizer?: boolean | null;
  /**
   * The host answers `summarizer.send`, by posting a ready body to the provider of the session's model.
   */
  summarizerSend?: boolean | null;
}
export interface InitializeResult {
  protocolVersion: number;
  serverInfo: Program;
}
/**
 * Given fields replace the stored ones, and `null` unsets one.
 */
export interface OpenParams {
  /**
   * Without one, an id is made.
   */
  sessionId?: string | null;
  /**
   * Needed the first time, and fixed from then on.
   */
  format?: Format | null;
  /**
   * `provider/id`. Needed the first time. A new model clears `contextWindow` and `maxOutputTokens`.
   */
  model?: string | null;
  /**
   * The model's window in tokens. Needed for a model that neither the catalogue nor the config knows.
   *
   * @default null
   */
  contextWindow?: number | null;
  /**
   * The output allowance that the host's requests ask for.
   *
   * @default null
   */
  maxOutputTokens?: number | null;
  /**
   * The system prompt: a string, or the format's own shape.
   */
  system?: unknown;
  /**
   * The tool definitions, in the format's shape.
   */
  tools?: unknown;
  /**
   * Files to add to the system prompt.
   *
   * @default null
   */
  files?: InjectedFile[] | null;
  /**
   * Add the tools of `history.tools` to every request.
   *
   * @default null
   */
  recallTools?: boolean | null;
  /**
   * The folder for the notes of a memory flush.
   *
   * @default null
   */
  memoryDir?: string | null;
  /**
   * Overrides of the config's `agents.defaults`.
   */
  settings?: unknown;
  nowMs?: number | null;
}
/**
 * A file whose content is added to the system prompt.
 */
export interface InjectedFile {
  name: string;
  content: string;
}
export interface OpenResult {
  sessionId: string;
  created: boolean;
  format: Format;
  model: string;
  lastSeq: number;
  pending: Pending;
}
/**
 * Where the conversation stands, for a host that resumes it.
 */
export interface Pending {
  awaiting: Awaiting;
  /**
   * The last reply's calls that have no result. A call with no id goes by its tool's name.
   */
  callIds: string[];
}
export interface AppendParams {
  sessionId: string;
  /**
   * Stored all together, or not at all.
   */
  messages: unknown[];
  /**
   * The provider's own usage object for the last reply in `messages`.
   */
  usage?: unknown;
  /**
   * The prompt behind that reply. By default the last one assembled.
   */
  cursor?: string | null;
  /**
   * The model behind that reply. By default the session's.
   */
  model?: string | null;
  /**
   * That reply was cut short.
   */
  aborted?: boolean | null;
  /**
   * The messages in the user's role are the host's own, so they are never taken for requests.
   */
  fromHost?: boolean | null;
  /**
   * Makes a retry safe: the same key again stores nothing.
   */
  key?: string | null;
  /**
   * Refuse with `conflict` unless this is the session's `lastSeq`.
   */
  expectLastSeq?: number | null;
  nowMs?: number | null;
}
export interface AppendResult {
  firstSeq: number;
  lastSeq: number;
  /**
   * The key was used before, and this is the first result.
   */
  duplicate: boolean;
}
export interface SyncParams {
  sessionId: string;
  /**
   * The host's whole history.
   */
  messages: unknown[];
  /**
   * The provider's own usage object for the last reply in `messages`, if that is new.
   */
  usage?: unknown;
  nowMs?: number | null;
}
export interface SyncResult {
  /**
   * How many messages were already stored.
   */
  matched: number;
  /**
   * How many stored messages the host no longer has.
   */
  rewound: number;
  appended: number;
  lastSeq: number;
}
export interface RewindParams {
  sessionId: string;
  /**
   * The last message to keep, or 0 for none.
   */
  to: number;
  nowMs?: number | null;
}
export interface RewindResult {
  /**
   * How many messages left the view.
   */
  rewound: number;
  /**
   * Rewound messages keep their numbers, so the next one gets the seq after this.
   */
  lastSeq: number;
  pending: Pending;
}
export interface ForkParams {
  sessionId: string;
  /**
   * The last message that the branch shares, or 0 for none. By default the newest.
   */
  seq?: number | null;
  /**
   * Without one, an id is made.
   */
  newSessionId?: string | null;
  nowMs?: number | null;
}
export interface ForkResult {
  /**
   * The branch.
   */
  sessionId: string;
  lastSeq: number;
}
export interface UsageParams {
  sessionId: string;
  /**
   * The prompt that the reply answers.
   */
  cursor: string;
  /**
   * The provider's own usage object.
   */
  usage?: unknown;
  /**
   * In place of `usage`, the text of the response or of its stream. Of a long one, the first and last 32 KB are enough.
   */
  response?: string | null;
  nowMs?: number | null;
}
export interface UsageResult {
  /**
   * False if no usage was found, or if the prompt is no longer the session's newest.
   */
  recorded: boolean;
}
export interface ResetParams {
  sessionId: string;
  /**
   * Start the new session with a note on the work so far. By default true.
   */
  handoff?: boolean | null;
  nowMs?: number | null;
}
export interface ResetResult {
  /**
   * The new session. The old one stays whole.
   */
  sessionId: string;
  /**
   * The note that opens its prompt.
   */
  handoff: string | null;
}
export interface ListParams {
  /**
   * The most sessions to return. By default all.
   */
  limit?: number | null;
  /**
   * The `next` of the page before.
   */
  cursor?: string | null;
  /**
   * Only the sessions whose id starts with this.
   */
  prefix?: string | null;
  /**
   * Only the sessions that `context.fit` made for this scope. Its default scope is the empty string.
   */
  scope?: string | null;
  nowMs?: number | null;
}
export interface ListResult {
  /**
   * The most recently used first.
   */
  sessions: SessionInfo[];
  /**
   * The `cursor` of the next page, if there is one.
   */
  next?: string | null;
}
export interface SessionInfo {
  sessionId: string;
  format: Format;
  model: string;
  /**
   * How many messages are stored.
   */
  messages: number;
  createdMs: number;
  updatedMs: number;
  /**
   * Present only if `context.fit` made the session.
   */
  scope?: string | null;
}
/**
 * The params of a method that needs only a session.
 */
export interface SessionParams {
  sessionId: string;
  /**
   * The time, in milliseconds since 1970, for replays and tests.
   */
  nowMs?: number | null;
}
export interface DeleteResult {
  deleted: boolean;
}
/**
 * Give `scope`, `olderThanDays` or both, or else `expired`.
 */
export interface PurgeParams {
  /**
   * Only the sessions that `context.fit` made for this scope. Its default scope is the empty string.
   */
  scope?: string | null;
  /**
   * Only the sessions whose last use is longer ago than this.
   */
  olderThanDays?: number | null;
  /**
   * The sessions that the config's `store.retention` no longer keeps.
   */
  expired?: boolean | null;
  /**
   * Say what would be deleted, and delete nothing.
   */
  dryRun?: boolean | null;
  nowMs?: number | null;
}
export interface PurgeResult {
  /**
   * How many sessions were deleted, or in a dry run would be.
   */
  sessions: number;
  /**
   * The ids of the first 1,000, the longest unused first.
   */
  sessionIds: string[];
  dryRun: boolean;
}
export interface ImportParams {
  /**
   * The transcript's file. Give this or `content`.
   */
  path?: string | null;
  /**
   * The transcript's text.
   */
  content?: string | null;
  /**
   * By default the file's own id, or one made from how the conversation begins.
   */
  sessionId?: string | null;
  /**
   * The format of a list of messages, where its content does not show it.
   */
  format?: Format | null;
  /**
   * `provider/id`, in place of the file's model. Needed if the file names none.
   */
  model?: string | null;
  contextWindow?: number | null;
  /**
   * Where the session has messages that the file no longer has, as after the user went back in the agent, rewind
   * them and follow the file. By default that is a `conflict`.
   */
  rewind?: boolean | null;
  /**
   * The time, in milliseconds since 1970, for replays and tests.
   */
  nowMs?: number | null;
}
export interface ImportResult {
  sessionId: string;
  kind: TranscriptKind;
  format: Format;
  model: string;
  /**
   * False if the session was there already, from an earlier import.
   */
  created: boolean;
  /**
   * The messages that this call stored.
   */
  added: number;
  lastSeq: number;
  /**
   * The recorded compactions and resets that this call stored.
   */
  compactions: number;
  /**
   * The lines that were left out, by cause.
   */
  skipped: SkippedLines[];
  warnings: string[];
  /**
   * Ready to show to a person.
   */
  text: string;
}
export interface SkippedLines {
  cause: string;
  count: number;
  /**
   * The numbers of the first 100, from 1.
   */
  lines: number[];
}
export interface ExportParams {
  sessionId: string;
  /**
   * A file that does not exist yet. Without it, the export comes back as `content`.
   */
  path?: string | null;
  /**
   * The time, in milliseconds since 1970, for replays and tests.
   */
  nowMs?: number | null;
}
export interface ExportResult {
  messages: number;
  /**
   * The log's other entries.
   */
  decisions: number;
  /**
   * One for each entry that is damaged in the store.
   */
  warnings: string[];
  /**
   * The export, if no `path` was given.
   */
  content?: string | null;
}
export interface AssembleParams {
  sessionId: string;
  /**
   * Messages to store first, as `session.append` would.
   */
  append?: Addition | null;
  /**
   * The host's whole history, to store first as `session.sync` would. The prompt is then for this very list.
   */
  sync?: HostsList | null;
  /**
   * Another model than the session's, as `provider/id`, for this call only.
   */
  model?: string | null;
  /**
   * Another window than the model's usual one, for this call only.
   */
  contextWindow?: number | null;
  /**
   * The cursor of the prompt that the host holds, to get only what is new.
   */
  since?: string | null;
  /**
   * Messages that are counted and placed last, for this call only.
   */
  ephemeral?: unknown[] | null;
  /**
   * Replaces the threshold, for this call only.
   */
  tokenBudget?: number | null;
  /**
   * A summary that takes longer than this many milliseconds has timed out.
   */
  deadlineMs?: number | null;
  nowMs?: number | null;
}
/**
 * The params of `session.append`, inside those of another method.
 */
export interface Addition {
  messages: unknown[];
  usage?: unknown;
  cursor?: string | null;
  model?: string | null;
  aborted?: boolean | null;
  fromHost?: boolean | null;
  key?: string | null;
  expectLastSeq?: number | null;
}
/**
 * The params of `session.sync`, inside those of another method.
 */
export interface HostsList {
  messages: unknown[];
  usage?: unknown;
}
export interface AssembleResult {
  /**
   * Names this prompt, for the next call's `since`.
   */
  cursor: string;
  /**
   * Keep this many messages of the prompt named by `since`, and add `messages`.
   */
  keep: number;
  messages: unknown[];
  /**
   * The field of the request body that takes the messages.
   */
  field: string;
  /**
   * The body's other context fields. Present when they changed, and whenever `since` was not recognised.
   */
  request?: unknown;
  /**
   * HTTP headers that the request needs. Present whenever `request` is.
   */
  headers?: {
    [k: string]: string;
  } | null;
  tokens: Tokens;
  budget: Budget;
  events: Event[];
  warnings: string[];
  /**
   * Present if `append` was given.
   */
  appended?: AppendResult | null;
  /**
   * Present if `sync` was given.
   */
  synced?: SyncResult | null;
}
/**
 * The size of a whole request.
 */
export interface Tokens {
  total: number;
  basis: Basis;
}
export interface Budget {
  /**
   * The largest prompt that the model takes.
   */
  window: number;
  /**
   * Kept free for the output, and for errors in the count.
   */
  reserve: number;
  /**
   * A larger prompt is compacted.
   */
  threshold: number;
  /**
   * A prompt of this size starts the memory flush.
   */
  flushThreshold: number;
}
/**
 * A change to the prompt: a compaction's or a prune's receipt, or another rewrite with its cause.
 */
export interface Event {
  type: EventType;
  cause?: RewriteCause | null;
  compacted?: boolean | null;
  trigger?: Trigger | null;
  reason?: string | null;
  summary?: string | null;
  summarySource?: SummarySource | null;
  firstKeptSeq?: number | null;
  summarizerUsage?: SummarizerUsage | null;
  trimmed?: number | null;
  cleared?: number | null;
  tokensBefore?: number | null;
  tokensAfter?: number | null;
}
/**
 * What a summary cost, over all its calls.
 */
export interface SummarizerUsage {
  inputTokens: number;
  /**
   * The part of the input that the provider read from its cache.
   */
  cachedInputTokens: number;
  outputTokens: number;
}
export interface FitParams {
  /**
   * The body as the provider's SDK would send it, or a string that holds its text.
   */
  request: unknown;
  /**
   * Needed unless `url` is given.
   */
  format?: Format | null;
  /**
   * `provider/id`. Needed unless `url` is given.
   */
  model?: string | null;
  /**
   * Where the request goes, without a query or credentials. With the body, it tells the format and the model.
   */
  url?: string | null;
  /**
   * The provider behind `url`, if its host name does not show it.
   */
  provider?: string | null;
  /**
   * A tenant or a user. A conversation is found only among those of its own scope.
   */
  scope?: string | null;
  /**
   * The model's window in tokens. Needed for a model that neither the catalogue nor the config knows.
   */
  contextWindow?: number | null;
  /**
   * Overrides of the config's `agents.defaults`.
   */
  settings?: unknown;
  /**
   * The request's `anthropic-beta` header, if it has one. Pass no other.
   */
  headers?: {
    [k: string]: string;
  } | null;
  /**
   * The provider has refused what the last call returned for this same body.
   */
  error?: ProviderError | null;
  /**
   * Return `request` as a string, and leave it out if the body is unchanged.
   */
  asText?: boolean | null;
  /**
   * Lends the request's own model as the summariser for this call. It comes back in `summarizer.send`.
   */
  summarizerId?: string | null;
  nowMs?: number | null;
}
/**
 * A provider's error, as the host received it.
 */
export interface ProviderError {
  status?: number | null;
  headers?: {
    [k: string]: string;
  } | null;
  /**
   * The response's text, its JSON, or an SDK's message.
   */
  body?: unknown;
  /**
   * The name of the exception's type, if the host caught one. It tells a bug of the host's from a provider's error.
   */
  exception?: string | null;
}
export interface FitResult {
  /**
   * The body to send.
   */
  request?: unknown;
  /**
   * HTTP headers to set on the request.
   */
  headers: {
    [k: string]: string;
  };
  /**
   * Absent, like `budget`, if the request could not be counted.
   */
  tokens?: Tokens | null;
  budget?: Budget | null;
  events: Event[];
  warnings: string[];
  /**
   * Present, like `cursor`, if the conversation is stored.
   */
  sessionId?: string | null;
  /**
   * Names this prompt, for `session.usage`.
   */
  cursor?: string | null;
}
export interface RouteParams {
  /**
   * Without a query or credentials.
   */
  url: string;
}
/**
 * Both fields are absent for a URL that asks no model for a reply.
 */
export interface RouteResult {
  format?: Format | null;
  provider?: string | null;
}
export interface RecoverParams {
  sessionId: string;
  error: ProviderError;
  /**
   * The model that refused, if not the session's. Its limit is learned, and no room is made.
   */
  model?: string | null;
  /**
   * Asks for `next`, which tells a loop around the model call whether to go on.
   */
  retries?: Retries | null;
  nowMs?: number | null;
}
/**
 * The limits of one model call, and how far it has come.
 */
export interface Retries {
  /**
   * The `next.state` of this call's previous failure. Absent at its first.
   */
  state?: string | null;
  /**
   * The most calls of the model. By default 6.
   */
  maxAttempts?: number | null;
  /**
   * The longest wait between two calls. By default a minute. With 0, only an overflow is tried again.
   */
  maxWaitMs?: number | null;
  /**
   * The host can go on in a new session.
   */
  mayReset?: boolean | null;
}
export interface RecoverResult {
  class: ErrorClass;
  /**
   * The limit that the error states, in tokens.
   */
  limit?: number | null;
  /**
   * The size of the request that the error states, in tokens.
   */
  requested?: number | null;
  action: RecoverAction;
  /**
   * With `wait`: for how long, if the provider said.
   */
  retryAfterMs?: number | null;
  /**
   * With `lowerMaxOutput`: the allowance that fits.
   */
  maxOutputTokens?: number | null;
  /**
   * For a request too large in bytes: the message to exclude.
   */
  excludeSeq?: number | null;
  /**
   * With `reset`: what takes the most room.
   */
  dominant?: Dominant | null;
  text: string;
  /**
   * Present if `retries` was given.
   */
  next?: Next | null;
}
export interface Next {
  step: NextStep;
  /**
   * How long to wait before that step.
   */
  waitMs: number;
  /**
   * Pass this as `retries.state` if the next attempt fails too.
   */
  state: string;
  /**
   * With `giveUp`: why.
   */
  reason?: string | null;
}
export interface ContextListResult {
  tokens: Tokens;
  budget?: Budget | null;
  /**
   * `system`, `files`, `tools`, `summary`, `history`, and `unseen`: what the provider billed and we were not shown.
   * They add up to `tokens.total`.
   */
  sections: Share[];
  files: FileShare[];
  text: string;
}
/**
 * A named share of the prompt.
 */
export interface Share {
  name: string;
  tokens: number;
}
export interface FileShare {
  name: string;
  rawChars: number;
  injectedChars: number;
  truncated: boolean;
  tokens: number;
}
export interface ContextDetailResult {
  tokens: Tokens;
  budget?: Budget | null;
  /**
   * As in `context.list`.
   */
  sections: Share[];
  files: FileShare[];
  /**
   * The section `tools`, by definition.
   */
  toolSchemas: Share[];
  /**
   * The section `history`, by role. Reasoning and tool calls have lines of their own.
   */
  roles: Share[];
  /**
   * Calls and results, by tool.
   */
  tools: Share[];
  largest: MessageShare[];
  /**
   * The history that a compaction would replace now.
   */
  compactableTokens: number;
  dominant: Dominant;
  /**
   * What to do about it.
   */
  advice: string;
  text: string;
}
export interface MessageShare {
  seq: number;
  role: string;
  /**
   * The tool that it calls or answers, if any.
   */
  tool?: string | null;
  tokens: number;
  /**
   * The start of its text or, for a result, of its call's arguments.
   */
  preview: string;
}
export interface ContextMapResult {
  /**
   * A treemap of the prompt, as a whole SVG document with no script and no outside reference.
   */
  svg: string;
  /**
   * How full the window is, for where the picture cannot be shown.
   */
  text: string;
}
export interface CompactParams {
  sessionId: string;
  /**
   * What the summary should focus on.
   */
  instructions?: string | null;
  /**
   * `digest`, `client`, or a model as `provider/id`.
   */
  summarizer?: string | null;
  /**
   * The recent history to keep. 0 keeps only what the promises need.
   */
  keepRecentTokens?: number | null;
  /**
   * Show the cut and the digest, but call no model and change nothing.
   */
  dryRun?: boolean | null;
  nowMs?: number | null;
}
export interface CompactResult {
  compacted: boolean;
  trigger: Trigger;
  /**
   * Why nothing was compacted, or why no model wrote the summary, such as `timeout`.
   */
  reason?: string | null;
  /**
   * The text that stands for the removed messages.
   */
  summary?: string | null;
  summarySource?: SummarySource | null;
  tokensBefore: number;
  tokensAfter: number;
  firstKeptSeq?: number | null;
  /**
   * Present if the provider reported it.
   */
  summarizerUsage?: SummarizerUsage | null;
}
export interface PruneParams {
  sessionId: string;
  /**
   * Give the figures, but change nothing.
   */
  dryRun?: boolean | null;
  nowMs?: number | null;
}
export interface PruneResult {
  /**
   * How many results were cut to their two ends.
   */
  trimmed: number;
  /**
   * How many results and images gave way to a stub.
   */
  cleared: number;
  tokensBefore: number;
  tokensAfter: number;
}
export interface StatusParams {
  /**
   * Without one, the status is the server's own.
   */
  sessionId?: string | null;
  nowMs?: number | null;
}
/**
 * A session's status, or only `server` and `text`. `budget` and `percent` are absent while the window is unknown.
 */
export interface StatusResult {
  sessionId?: string | null;
  format?: Format | null;
  model?: string | null;
  budget?: Budget | null;
  windowSource?: WindowSource | null;
  tokens?: Tokens | null;
  /**
   * The part of `tokens` that the provider billed and compactd was not shown, if there is any.
   */
  unseenTokens?: number | null;
  /**
   * The share of the window in use.
   */
  percent?: number | null;
  /**
   * How many messages are stored.
   */
  messages?: number | null;
  /**
   * How many of them are in the prompt.
   */
  liveMessages?: number | null;
  pending?: Pending | null;
  compactions?: number | null;
  /**
   * A model is writing a summary now, for this process or another.
   */
  compacting?: boolean | null;
  /**
   * `digest`, `client`, or a model.
   */
  summarizer?: string | null;
  lastCompaction?: LastCompaction | null;
  /**
   * The summariser's last failure since it last succeeded.
   */
  lastFailure?: LastFailure | null;
  server?: ServerStatus | null;
  text: string;
}
export interface LastCompaction {
  timeMs: number;
  trigger: Trigger;
  reason?: string | null;
  summarySource: SummarySource;
  /**
   * Who wrote the narrative.
   */
  summarizer?: string | null;
  tokensBefore: number;
  tokensAfter: number;
}
export interface LastFailure {
  timeMs: number;
  summarizer: string;
  cause: FailureCause;
  message: string;
}
export interface ServerStatus {
  version: string;
  /**
   * The store's path.
   */
  store: string;
  /**
   * How many sessions it holds.
   */
  sessions: number;
}
export interface GetParams {
  sessionId: string;
  from: number;
  /**
   * The last message wanted. By default the session's last.
   */
  to?: number | null;
  includeRewound?: boolean | null;
  /**
   * Asks for a range of the text of message `from`, which starts at this character.
   */
  offset?: number | null;
  /**
   * The most characters of that range.
   */
  length?: number | null;
  nowMs?: number | null;
}
export interface GetResult {
  /**
   * Empty when a range was asked for.
   */
  messages: StoredMessage[];
  /**
   * The `from` of the next page, if there is one.
   */
  next?: number | null;
  range?: TextRange | null;
}
export interface StoredMessage {
  seq: number;
  message: unknown;
  state: MessageState;
}
/**
 * A part of one message's text. Offsets count Unicode characters.
 */
export interface TextRange {
  seq: number;
  offset: number;
  text: string;
  totalLength: number;
  /**
   * The `offset` of what follows, if anything does.
   */
  nextOffset?: number | null;
}
export interface SearchParams {
  sessionId: string;
  /**
   * Plain words or an exact identifier. No character has a special meaning.
   */
  query: string;
  /**
   * The most hits: by default 10, and at most 100.
   */
  limit?: number | null;
  nowMs?: number | null;
}
export interface SearchResult {
  /**
   * Best first.
   */
  hits: Hit[];
}
export interface Hit {
  seq: number;
  role: string;
  snippet: string;
  /**
   * Where the snippet starts in the message's text, for `history.get`.
   */
  offset: number;
}
export interface MarkParams {
  sessionId: string;
  seq: number;
  as: Mark;
  nowMs?: number | null;
}
export interface MarkResult {
  /**
   * The marked messages: the one named, with the rest of its call group.
   */
  seqs: number[];
}
export interface ToolsResult {
  /**
   * The recall tools, in the shape of the session's format.
   */
  tools: unknown;
  /**
   * Their names. Pass a call of one of these to `history.call`.
   */
  names: string[];
}
export interface CallParams {
  sessionId: string;
  name: string;
  /**
   * The model's arguments: an object, or its JSON text.
   */
  arguments: unknown;
  nowMs?: number | null;
}
export interface CallResult {
  /**
   * The tool's result. Its size is bounded by the session's window.
   */
  text: string;
  /**
   * The model's arguments were wrong, and `text` tells it how.
   */
  isError: boolean;
}
/**
 * The params of the notification `session.event`.
 */
export interface SessionEvent {
  sessionId: string;
  type: SessionEventType;
  /**
   * Ready to show to a person.
   */
  text: string;
  /**
   * The model that was asked, or `client` for the host's.
   */
  summarizer?: string | null;
  /**
   * What its calls cost, if the provider reported that. A compaction that commits a draft repeats the draft's usage.
   */
  summarizerUsage?: SummarizerUsage | null;
  /**
   * Why the summariser failed.
   */
  cause?: FailureCause | null;
  /**
   * This and the fields after it come with `compactionFinished`, and are those of the compaction's receipt.
   */
  trigger?: Trigger | null;
  reason?: string | null;
  summarySource?: SummarySource | null;
  tokensBefore?: number | null;
  tokensAfter?: number | null;
  firstKeptSeq?: number | null;
}
export interface SummarizerParams {
  sessionId: string;
  purpose: Purpose;
  /**
   * The model that the settings ask for, if any.
   */
  model?: string | null;
  system: string;
  prompt: string;
  maxTokens: number;
  /**
   * Send `$/progress` with this token as output arrives, to renew the deadline.
   */
  progressToken: string;
}
export interface SummarizerResult {
  text: string;
  stopReason?: StopReason | null;
}
/**
 * The params of `summarizer.send`.
 */
export interface SummarizerSendParams {
  sessionId: string;
  /**
   * The `summarizerId` of the `context.fit` call that is waiting for this request.
   */
  summarizerId?: string | null;
  purpose: Purpose;
  format: Format;
  /**
   * The body to post to the URL of the session's model, with the host's own credentials.
   */
  request: unknown;
  /**
   * HTTP headers that the request needs, beside the host's own.
   */
  headers?: {
    [k: string]: string;
  } | null;
  /**
   * Send `$/progress` with this token as bytes arrive, to renew the deadline.
   */
  progressToken: string;
}
/**
 * The provider's response, whatever its status.
 */
export interface SummarizerSendResult {
  status: number;
  /**
   * The whole body as text: JSON, server-sent events or lines of JSON.
   */
  body: string;
}
