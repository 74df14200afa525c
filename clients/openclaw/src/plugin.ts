import { join } from "node:path";
import { Backend } from "./backend.js";
import { createEngine } from "./engine.js";
import { type Api, type BuiltIn, isIncognito } from "./host.js";
import { recallTools, TOOL_NAMES } from "./tools.js";

export function register(api: Api, builtIn: BuiltIn): void {
  const { binary, db } = (api.pluginConfig ?? {}) as { binary?: string; db?: string };
  // OpenClaw also loads a plugin only to list it, so nothing is resolved or started before the first use.
  const options = () => ({
    binary: binary && api.resolvePath(binary),
    db: db ? api.resolvePath(db) : join(api.runtime.state.resolveStateDir(), "compactd", "store.db"),
  });
  const backend = new Backend(options, (problem) => api.logger.warn(`compactd: ${problem}`));
  api.lifecycle.onDispose?.(() => backend.close());
  api.registerContextEngine("compactd", ({ config }) =>
    createEngine(backend, builtIn, config?.agents?.defaults?.compaction ?? {}),
  );
  api.registerTool(
    ({ sessionId, sessionKey }) => (sessionId && !isIncognito({ sessionKey }) ? recallTools(backend, sessionId) : []),
    { names: TOOL_NAMES },
  );
}
