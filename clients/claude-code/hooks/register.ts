// A hooks module cannot keep a process open, so each request runs `compactd hook` once.
import type { Compaction, Engine, Message, On, Tool } from "./host.ts";
import { isReplyOrResult, lastExchange, textOf, userMessage } from "./messages.ts";

const TOOL_PREFIX = "mcp__compactd__";
const COMMAND = ["compactd", "hook", "--max-bytes", "48000"];
/** The first request of a session imports its whole log. */
const TIMEOUT_MS = 30_000;
/** Claude Code waits for this request before it takes the first prompt. */
const START_TIMEOUT_MS = 5000;
const NEWEST_MESSAGES = 20;

let isRunnable = true;
let hasWarned = false;

export function register(on: On, options: { replaceSummary?: boolean }): void {
  on("session.start", async ($, event, next) => {
    try {
      const tools = await ask<Tool[]>($, "tools", {}, START_TIMEOUT_MS);
      for (const tool of tools) await $.tool.register({ ...tool, isDeferred: false });
      await $.command.register({ name: "compactd", description: "Show what fills the context window" });
    } catch (error) {
      isRunnable = false;
      warnOnce($, error);
    }
    return next(event);
  });

  on("session.compact", async ($, event, next) => {
    if (!isRunnable) return next(event);
    // Only a model can follow the instructions of `/compact`.
    if (options.replaceSummary && !event.instructions) {
      const kept = lastExchange(event.messages);
      const notes = await writeNotes($, event, kept);
      return notes ? { messages: [notes, ...kept] } : next(event);
    }
    const compacted = await next(event);
    const [summary, ...kept] = compacted.messages ?? [];
    const notes = summary && (await writeNotes($, event, [summary, ...kept]));
    return notes ? { ...compacted, messages: [summary, notes, ...kept] } : compacted;
  });

  on("tool.call", { tool: /^mcp__compactd__history_(get|search)$/ }, async ($, call) => {
    const fields = { agent_id: call.agentId, tool_name: call.tool.slice(TOOL_PREFIX.length), tool_input: call };
    return { result: await ask<string>($, "recall", fields).catch(describe) };
  });

  on("command.run", { command: "compactd" }, async ($) => ({
    text: await ask<string>($, "report", {}).catch(describe),
  }));
}

async function writeNotes($: Engine, event: Compaction, inSight: readonly Message[]): Promise<Message | undefined> {
  const { agentId } = event;
  try {
    const newest = await $.session.messages({ agentId, last: NEWEST_MESSAGES });
    // What the user typed last, such as `/compact` itself, may be logged only after the compaction.
    const lastUuid = "deny" in newest ? undefined : newest.findLast(isReplyOrResult)?.uuid;
    const notes = await ask<string>($, "notes", { agent_id: agentId, last_uuid: lastUuid, in_sight: textOf(inSight) });
    return userMessage(notes);
  } catch (error) {
    warnOnce($, error);
    return undefined;
  }
}

async function ask<Answer>($: Engine, request: string, fields: object, timeoutMs = TIMEOUT_MS): Promise<Answer> {
  const stdin = JSON.stringify({
    hook_event_name: `compactd.${request}`,
    session_id: await $.session.id(),
    transcript_path: (await $.session.info()).transcriptPath,
    ...fields,
  });
  const { exitCode, stdout, stderr } = await $.process.run(COMMAND, { stdin, timeoutMs });
  if (exitCode === 0) return JSON.parse(stdout) as Answer;
  // Claude Code puts the plugin's name before all that it shows.
  const cause = stderr.replace(/^compactd: /, "").split("\n")[0];
  throw new Error(cause || `It ended with the status ${exitCode}.`);
}

function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function warnOnce($: Engine, error: unknown): void {
  if (!hasWarned) $.ui.log(`Claude Code goes on without this plugin, which failed: ${describe(error)}`);
  hasWarned = true;
}
