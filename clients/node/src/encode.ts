/**
 * A request body on its way to `context.fit`. Escaping a large one as a JSON string, or only checking it, would take
 * longer than all the rest of the call, so it goes into the line as it is. The server refuses the call if it is not JSON.
 */
export class BodyText {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** The JSON text of `params`, in pieces, so that a large body is not copied. */
export function encodeParams(params: object): string[] {
  if (!("request" in params && params.request instanceof BodyText)) return [JSON.stringify(params)];
  const { text } = params.request;
  const canStandInLine = text.startsWith("{") && !text.includes("\n") && !text.includes("\r");
  const others = JSON.stringify({ ...params, request: undefined });
  return [`${others.slice(0, -1)},"request":`, canStandInLine ? text : JSON.stringify(text), "}"];
}
