#!/usr/bin/env node
// `npx compactd`. It never searches PATH, where it would find itself.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { packagedBinary, PLATFORM_PACKAGE } from "../dist/binary.js";

const binary = packagedBinary();
if (!binary) {
  console.error(`The package ${PLATFORM_PACKAGE} is not installed. Install compactd with its optional dependencies.`);
  process.exit(1);
}
const child = spawn(binary, process.argv.slice(2), { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
