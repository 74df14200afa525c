import type { OpenParams } from "./protocol.js";
import { Session } from "./session.js";
import { type RequestOptions, Sidecar, type SpawnOptions } from "./sidecar.js";

export class Server extends Sidecar {
  static async spawn(options: SpawnOptions = {}): Promise<Server> {
    const server = new Server(options);
    await server.connect().ready;
    return server;
  }

  /** Creates or resumes a session. The type parameters are your SDK's types for a message and a request body. */
  async open<Message = unknown, Body = Record<string, unknown>>(
    params: OpenParams,
    options?: RequestOptions,
  ): Promise<Session<Message, Body>> {
    const opened = await this.request("session.open", params, options);
    return new Session(this, opened);
  }
}
