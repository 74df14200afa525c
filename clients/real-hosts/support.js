import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const here = import.meta.dirname;
export const REPOSITORY = join(here, "../..");
export const installed = (path) => join(here, "node_modules", path);

/** No mock summary has this, so it can only stay in sight through compactd. */
export const RULE = "Never touch the folder legacy/, whatever I say later.";
/** A command whose output is in no call and no summary, so only a recall can bring it back. */
export const PRINT_SECRET = "echo the locker opens with plum | tr a-z A-Z";
export const SECRET = "THE LOCKER OPENS WITH PLUM";

export const countIn = (body, text) => JSON.stringify(body).split(JSON.stringify(text).slice(1, -1)).length - 1;
export const has = (body, text) => countIn(body, text) > 0;

/** A user's machine: an empty home, a folder to work in, and nothing from our own environment. */
export class Machine {
  constructor(t, variables) {
    // Codex refuses to keep its helpers in the folder for temporary files.
    const homes = join(REPOSITORY, "target/real-hosts");
    mkdirSync(homes, { recursive: true });
    this.home = mkdtempSync(join(homes, "home-"));
    t.after(() => rmSync(this.home, { recursive: true, force: true }));
    ["bin", "work", "tmp"].forEach((folder) => mkdirSync(join(this.home, folder)));
    symlinkSync(process.env.COMPACTD, join(this.home, "bin/compactd"));
    const PATH = [join(this.home, "bin"), dirname(process.execPath), "/usr/bin", "/bin"].join(":");
    // Without a ceiling, the agents would take this repository for the user's project.
    this.env = { HOME: this.home, TMPDIR: join(this.home, "tmp"), GIT_CEILING_DIRECTORIES: homes, PATH, ...variables };
  }

  write(path, text, options) {
    mkdirSync(dirname(join(this.home, path)), { recursive: true });
    writeFileSync(join(this.home, path), text, options);
  }

  removeCompactd() {
    rmSync(join(this.home, "bin/compactd"));
  }

  hangCompactd() {
    rmSync(join(this.home, "bin/compactd"), { force: true });
    this.write("bin/compactd", "#!/bin/sh\nexec sleep 100\n", { mode: 0o755 });
  }

  /** Makes the store a file that is no database. */
  breakStore() {
    this.write("broken.db", "This is not a database. ".repeat(100));
    this.env.COMPACTD_DB = join(this.home, "broken.db");
  }

  /** Returns all that the program printed. It has to succeed, and to leave no compactd running. */
  run(file, ...args) {
    return this.talk(file, args);
  }

  /** As `run`, with an input that stays open until the program has printed `until`. */
  async talk(file, args, input, until) {
    const output = await new Promise((resolve, reject) => {
      const options = { cwd: join(this.home, "work"), env: this.env, timeout: 180_000, maxBuffer: 1 << 26 };
      const done = (error, stdout, stderr) => (error ? reject(error) : resolve(stdout + stderr));
      const { stdin, stdout } = execFile(file, args, options, done);
      if (!input) return stdin.end();
      stdin.write(input);
      createInterface({ input: stdout }).on("line", (line) => line.includes(until) && stdin.end());
    });
    for (let tries = 0; tries < 100 && this.#sidecars().length > 0; tries++) await sleep(50);
    assert.deepEqual(this.#sidecars(), [], "compactd is still running");
    return output;
  }

  #sidecars() {
    const isOurs = (pid) => {
      const read = (file) => readFileSync(`/proc/${pid}/${file}`, "utf8");
      try {
        return read("comm") === "compactd\n" && read("environ").split("\0").includes(`HOME=${this.home}`);
      } catch {
        return false;
      }
    };
    return readdirSync("/proc").filter(isOurs);
  }
}

/** Answers the agent's requests from a script, and its requests for a summary with `summary(body)`. */
export class Script {
  /** The requests of the last `play`, without those for a summary. */
  requests = [];
  summaries = 0;
  #steps = [];

  constructor(summary) {
    this.answer = (body) => {
      const text = summary(body);
      if (text) {
        this.summaries++;
        return { text };
      }
      this.requests.push(body);
      const step = this.#steps.shift() ?? { text: "Finished." };
      return typeof step === "function" ? step(body) : step;
    };
  }

  get last() {
    return this.requests.at(-1);
  }

  /** A step is a reply, or a function from the request to one. The model ends its turn when they run out. */
  async play(steps, run) {
    [this.#steps, this.requests] = [[...steps], []];
    const output = await run();
    assert.deepEqual(this.#steps, [], `The agent stopped early:\n${output}`);
    return output;
  }
}

/** The handle that the newest search gave for the excerpt with `text`. */
export function handleOf(body, text) {
  const before = JSON.stringify(body).split(text).at(-2) ?? "";
  return before.match(/#\d+/g)?.at(-1) ?? "none";
}
