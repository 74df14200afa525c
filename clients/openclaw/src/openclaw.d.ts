// Stands in for the `openclaw` package, which is too large to install for a build. real-host/run uses the real one.
declare module "openclaw/plugin-sdk/core" {
  export function delegateCompactionToRuntime(
    params: import("./host.js").CompactParams & { sessionKey: string },
  ): Promise<import("./host.js").CompactResult>;
}
