import { type FetchOptions, FetchWrapper } from "./fetch.js";
import type { Fetch } from "./host-request.js";
import type { OpenParams } from "./protocol.js";
import { Session } from "./session.js";
import { type RequestOptions, Sidecar, type SpawnOptions } from "./sidecar.js";

export class Server extends Sidecar {
  static async spawn(options: SpawnOptions = {}): Promise<Server> {
    const server = new Server(options);
    await server.connect().ready;
    return server;
  }

  /** A `fetch` for any SDK, which keeps each model call inside its window: `new OpenAI({ fetch: server.fetch() })`. */
  fetch(options: FetchOptions = {}): Fetch {
    const wrapper = new FetchWrapper(this, options);
    return (input, init) => wrapper.fetch(input, init);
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
