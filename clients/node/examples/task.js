// The job that every example gives its model: one request, and one tool with long results.

export const system = "You maintain a build. Read its log before you answer.";
export const request = { role: "user", content: "Read parts 1 to 8 of the log. Why does the build fail?" };

export const tool = {
  name: "read_log",
  description: "Read one part of the build log.",
  parameters: { type: "object", properties: { part: { type: "integer" } }, required: ["part"] },
};

/** Runs the job's own tool, or one of the recall tools that `recallTools: true` adds. */
export async function runTool(session, name, input) {
  if (name !== tool.name) return (await session.recall(name, input)).text;
  const lines = Array.from({ length: 120 }, (_, line) => `Compiled module ${input.part}.${line} with no warnings.`);
  return [...lines, input.part === 8 ? "error: the linker ran out of memory" : "ok"].join("\n");
}
