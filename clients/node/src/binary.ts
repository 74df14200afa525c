import { accessSync, constants, statSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, delimiter, join, resolve } from "node:path";
import { CompactdError } from "./errors.js";

const SUFFIX = process.platform === "win32" ? ".exe" : "";
export const PLATFORM_PACKAGE = `compactd-${process.platform}-${process.arch}`;

/** The binary's path: the option, `COMPACTD`, this platform's npm package, or `PATH`. */
export function findBinary(option?: string, env: Record<string, string | undefined> = process.env): string {
  const folders = (env.PATH ?? env.Path ?? "").split(delimiter).filter(Boolean);
  const searched = `PATH (${folders.join(delimiter)})`;
  const onPath = (name: string) => folders.map((folder) => resolve(join(folder, name))).find(isExecutable);

  // A named binary that is missing is an error: another one might be of another version.
  const named = option || env.COMPACTD;
  if (named) {
    const isBareName = basename(named) === named;
    const found = isBareName ? (onPath(named) ?? onPath(named + SUFFIX)) : [resolve(named)].find(isExecutable);
    if (found) return found;
    const problem = isBareName ? `is not on ${searched}` : "is not an executable file";
    const source = option ? "The option `binary`" : "COMPACTD";
    throw new CompactdError("binaryNotFound", `${source} names ${named}, which ${problem}.`);
  }
  const found = packagedBinary() ?? onPath(`compactd${SUFFIX}`);
  if (found) return found;
  throw new CompactdError(
    "binaryNotFound",
    `The compactd binary was not found. Looked at the option \`binary\` (not given), COMPACTD (not set), ` +
      `the npm package ${PLATFORM_PACKAGE} (not installed) and ${searched}.`,
  );
}

export function packagedBinary(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/compactd${SUFFIX}`);
  } catch {
    return undefined;
  }
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
