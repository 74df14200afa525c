// The part of Claude Code's interface for hooks modules that this plugin uses.

export interface Message {
  role: "user" | "assistant";
  text: string;
  toolUses: { tool_use_id: string; input: unknown }[];
  toolResults?: { tool_use_id: string; text: string }[];
  uuid?: string;
}

export interface Tool {
  name: string;
  description: string;
  inputSchema: object;
  isDeferred?: boolean;
}

export interface Engine {
  command: { register(command: { name: string; description: string }): Promise<unknown> };
  tool: { register(tool: Tool): Promise<unknown> };
  process: {
    run(
      argv: string[],
      options: { stdin: string; timeoutMs: number },
    ): Promise<{ exitCode: number; stdout: string; stderr: string }>;
  };
  session: {
    id(): Promise<string>;
    info(): Promise<{ transcriptPath: string }>;
    messages(which: { agentId?: string; last: number }): Promise<Message[] | { deny: string }>;
  };
  ui: { log(text: string): void };
}

export interface Compaction {
  agentId?: string;
  /** What the user typed after `/compact`. */
  instructions?: string;
  messages: readonly Message[];
}

/** There are no messages if another hook has skipped the compaction. */
export interface Compacted {
  messages?: readonly Message[];
}

/** The tool's arguments are among the fields. */
export interface ToolCall {
  tool: string;
  agentId?: string;
}

type Hook<Event, Result> = ($: Engine, event: Event, next: (event: Event) => Promise<Result>) => Promise<Result>;

export interface On {
  (name: "session.start", hook: Hook<object, unknown>): void;
  (name: "session.compact", hook: Hook<Compaction, Compacted>): void;
  (name: "tool.call", matcher: { tool: RegExp }, hook: Hook<ToolCall, { result: string }>): void;
  (name: "command.run", matcher: { command: string }, hook: Hook<object, { text: string }>): void;
}
