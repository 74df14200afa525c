import type { Api } from "./host.js";
import { register } from "./plugin.js";

export default {
  id: "compactd",
  name: "compactd",
  register: (api: Api): void =>
    register(api, {
      // The SDK takes seconds to load, and is seldom needed.
      compact: async (params) => {
        const { delegateCompactionToRuntime } = await import("openclaw/plugin-sdk/core");
        return delegateCompactionToRuntime(params as Parameters<typeof delegateCompactionToRuntime>[0]);
      },
    }),
};
