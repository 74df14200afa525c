// Each of compactd's summaries is also written to pi's session, so that pi can go on from it if compactd fails or is
// removed. pi then hides the messages before that summary. compactd needs the whole history, so they are put back here.
import { buildSessionProjection, type ExtensionContext, type SessionEntry } from "@earendil-works/pi-coding-agent";
import { identity, type Message } from "../../openclaw/src/pi-format.js";

type Sessions = ExtensionContext["sessionManager"];

/** The `details` that tell our compactions from pi's own. */
export const OURS = "compactd";

/** `visible` is the list that pi would send. A compaction that pi made by itself stays, as the start of the history. */
export function wholeHistory(sessions: Sessions, visible: Message[]): Message[] {
  const shown = new Set(sessions.buildContextEntries().map(({ id }) => id));
  const hidden = entriesOf(sessions).filter(({ sourceEntry }) => !shown.has(sourceEntry.id));
  const rest = hidden.length > 0 ? visible.filter(({ role }) => role !== "compactionSummary") : visible;
  // The system prompt and the tools are part of the session's setup.
  return [...hidden.flatMap(({ messages }) => messages), ...rest].filter(({ role }) => role !== "system");
}

export function entryIdOf(sessions: Sessions, message: Message): string | undefined {
  const wanted = identity(message);
  return entriesOf(sessions).find(({ messages }) => messages.some((own) => identity(own) === wanted))?.sourceEntry.id;
}

/** The entries of the current branch with their messages, as if we had never compacted it. */
function entriesOf(sessions: Sessions) {
  // Later entries name this one as their parent, so it gives way to an entry that the model does not see.
  const undo = (entry: SessionEntry): SessionEntry =>
    entry.type === "compaction" && entry.details === OURS ? { ...entry, type: "custom", customType: OURS } : entry;
  return buildSessionProjection(sessions.getBranch().map(undo)).entries;
}
