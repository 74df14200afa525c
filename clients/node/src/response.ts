/** Providers report usage at the start or the end of a reply, so the sidecar needs only this much of each. */
const KEPT_BYTES = 32 * 1024;

/**
 * Returns a response that hands on each chunk as it is asked for. `onEnd` gets the text that was read, without the
 * middle of a long one, when the body ends or its reader cancels it.
 */
export function watchResponse(response: Response, onEnd: (text: string) => void): Response {
  // The body of node-fetch's response is a Node stream, and its users expect it to stay one.
  if (!(response.body instanceof ReadableStream)) return response;
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  const ends = new Ends();
  let isCancelled = false;
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await reader.read();
        if (isCancelled) return;
        if (done) {
          onEnd(ends.text());
          controller.close();
        } else {
          ends.add(value);
          controller.enqueue(value);
        }
      },
      // Some SDKs stop reading at the stream's last event, by which time the usage has passed.
      cancel(reason) {
        isCancelled = true;
        onEnd(ends.text());
        return reader.cancel(reason);
      },
    },
    { highWaterMark: 0 },
  );
  const { status, statusText, headers, url, redirected, type } = response;
  // The constructor cannot set these three.
  const origin = { url: { value: url }, redirected: { value: redirected }, type: { value: type } };
  return Object.defineProperties(new Response(body, { status, statusText, headers }), origin);
}

/** The first and the last bytes of a stream. */
class Ends {
  readonly #chunks: Uint8Array[] = [];
  #size = 0;

  add(chunk: Uint8Array): void {
    // A copy, since the reader may reuse or transfer the chunk.
    this.#chunks.push(Buffer.from(chunk));
    this.#size += chunk.length;
    if (this.#size > 4 * KEPT_BYTES) this.#dropMiddle();
  }

  text(): string {
    if (this.#size > 2 * KEPT_BYTES) this.#dropMiddle();
    return Buffer.concat(this.#chunks).toString();
  }

  #dropMiddle(): void {
    const all = Buffer.concat(this.#chunks.splice(0));
    this.#chunks.push(all.subarray(0, KEPT_BYTES), all.subarray(-KEPT_BYTES));
    this.#size = 2 * KEPT_BYTES;
  }
}
