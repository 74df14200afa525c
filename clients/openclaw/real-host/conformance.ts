import type { OpenClawPluginApi } from "openclaw/plugin-sdk/plugin-entry";
import plugin from "../src/index.js";

// Compiles only if the real interface offers all that src/host.ts expects, and accepts the engine and the tools.
export const register: (api: OpenClawPluginApi) => void = plugin.register;
