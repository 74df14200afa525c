// Writes src/protocol.ts from the server's OpenRPC document. With --check, fails if that file is out of date.
import { readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";
import { format } from "prettier";

const target = new URL("../src/protocol.ts", import.meta.url);
const source = readFileSync(new URL("../../../schemas/openrpc.json", import.meta.url), "utf8");
const document = JSON.parse(source.replaceAll("#/components/schemas/", "#/definitions/"), simplify);

/** Rewrites the two kinds of schema that the compiler would get wrong. */
function simplify(key, schema) {
  if (typeof schema?.description !== "string" || key === "properties") return schema;
  const keywords = Object.keys(schema).filter((keyword) => !["description", "default"].includes(keyword));
  // With no keyword, any value is allowed, and not only an object.
  if (keywords.length === 0) return { description: schema.description, tsType: "unknown" };
  // A described reference would become a numbered copy of its target.
  const reference = schema.$ref ?? (schema.allOf?.length === 1 ? schema.allOf[0].$ref : undefined);
  return reference ? { description: schema.description, tsType: reference.split("/").pop() } : schema;
}

const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
// The methods with no `x-params` are LSP's lifecycle, which is the client's own business.
const methods = document.methods
  .filter((method) => method["x-params"])
  .map((method) => [
    method.name,
    { description: method.summary, ...object({ params: method["x-params"], result: method.result.schema }) },
  ]);

const types = await compile(
  { ...object(Object.fromEntries(methods)), definitions: document.components.schemas },
  "Methods",
  { additionalProperties: false, unreachableDefinitions: true, bannerComment: "", format: false },
);
const generated = await format(
  `// Generated from schemas/openrpc.json by \`npm run generate\`. Do not edit.

  export const PROTOCOL_VERSION = ${document.info.version};

  ${types
    .replace(/^ \* This interface was referenced by .*\n.*\n/gm, "")
    .replace(/( \*\s*\n)+ \*\//g, " */")
    .replaceAll("/**\n */\n", "")}`,
  { parser: "typescript", printWidth: 120 },
);

if (!process.argv.includes("--check")) {
  writeFileSync(target, generated);
} else if (readFileSync(target, "utf8") !== generated) {
  console.error("src/protocol.ts does not match schemas/openrpc.json. Run `npm run generate` in clients/node.");
  process.exitCode = 1;
}
