// Packs the client, and one package for each binary that it is given. The client depends optionally on each of those,
// and npm installs the one for its platform, so nothing is downloaded or run at install time.
import { execSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const client = join(import.meta.dirname, "..");
const manifest = JSON.parse(readFileSync(join(client, "package.json"), "utf8"));
const [destination, ...targets] = process.argv.slice(2);

function fail(problem) {
  console.error(`${problem}\nUsage: node scripts/pack.js FOLDER linux-x64=BINARY [darwin-arm64=BINARY ...]`);
  process.exit(2);
}

/** Packs `files`, a map from each name in the package to its source, and prints the tarball's name. */
function pack(manifest, files) {
  const folder = mkdtempSync(join(tmpdir(), "compactd-pack-"));
  try {
    for (const [name, source] of Object.entries({ ...files, LICENSE: join(client, "../../LICENSE") })) {
      cpSync(source, join(folder, name), { recursive: true, dereference: true });
      // A binary from a CI artifact has often lost its mode.
      if (name === "compactd") chmodSync(join(folder, name), 0o755);
    }
    writeFileSync(join(folder, "package.json"), JSON.stringify(manifest, null, 2));
    const env = { ...process.env, npm_config_pack_destination: resolve(destination) };
    execSync("npm pack --silent", { cwd: folder, env, stdio: "inherit" });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

if (targets.length === 0) fail("No binary was given.");
const platforms = targets.map((target) => {
  const [, os, cpu, binary] = /^(linux|darwin|win32)-(x64|arm64)=(.+)$/.exec(target) ?? fail(`Bad target: ${target}`);
  if (!existsSync(binary)) fail(`There is no file ${binary}.`);
  return { name: `${manifest.name}-${os}-${cpu}`, os, cpu, binary };
});

execSync("npm run --silent build", { cwd: client, stdio: "inherit" });
mkdirSync(destination, { recursive: true });
const { version, license, repository } = manifest;
for (const { name, os, cpu, binary } of platforms) {
  const description = `The compactd binary for ${os} on ${cpu}`;
  const file = os === "win32" ? "compactd.exe" : "compactd";
  // The Linux binaries cannot start on musl. npm skips them there, and the client then looks on PATH.
  const runsOn = { os: [os], cpu: [cpu], libc: os === "linux" ? ["glibc"] : undefined };
  pack({ name, version, description, license, repository, ...runsOn, preferUnplugged: true }, { [file]: binary });
}
const optionalDependencies = Object.fromEntries(platforms.map(({ name }) => [name, version]));
pack(
  { ...manifest, scripts: undefined, devDependencies: undefined, optionalDependencies },
  Object.fromEntries([...manifest.files, "README.md"].map((name) => [name, join(client, name)])),
);
