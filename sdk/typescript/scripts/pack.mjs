// `node scripts/pack.mjs BINARY [FOLDER]` builds the package around a binary, and prints the tarball's path.
// The tarball is marked for the binary's own platform, so npm refuses to install it anywhere else.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const source = fileURLToPath(new URL("..", import.meta.url));
const [binary, folder = "."] = process.argv.slice(2);

function fail(message) {
  console.error(message);
  process.exit(2);
}

/** Reads the platform from the header of an ELF or a Mach-O file. */
function platformOf(program) {
  const magic = program.toString("hex", 0, 4);
  if (magic === "7f454c46") {
    return { os: "linux", cpu: { "3e00": "x64", b700: "arm64" }[program.toString("hex", 18, 20)] };
  }
  if (magic === "cffaedfe") {
    return { os: "darwin", cpu: { "07000001": "x64", "0c000001": "arm64" }[program.toString("hex", 4, 8)] };
  }
  return {};
}

if (!binary) fail("usage: node pack.mjs BINARY [FOLDER]");
if (!fs.statSync(binary, { throwIfNoEntry: false })?.isFile()) fail(`There is no file at ${binary}.`);
const program = fs.readFileSync(binary);
const { os, cpu } = platformOf(program);
if (!cpu) fail(`${binary} is not a program for Linux or macOS on x64 or arm64.`);

const npm = (cwd, ...args) => execFileSync("npm", args, { cwd, encoding: "utf8", stdio: ["ignore", 2, 2] });
const stage = fs.mkdtempSync(join(tmpdir(), "taskgate-pack-"));
try {
  npm(source, "run", "--silent", "build", "--", "--outDir", join(stage, "dist"));
  const manifest = JSON.parse(fs.readFileSync(join(source, "package.json"), "utf8"));
  delete manifest.devDependencies;
  delete manifest.scripts;
  Object.assign(manifest, { bin: { taskgate: "bin/taskgate" }, os: [os], cpu: [cpu] });
  if (os === "linux" && program.includes("libc.so.6")) manifest.libc = ["glibc"];
  fs.writeFileSync(join(stage, "package.json"), JSON.stringify(manifest, null, 2));
  fs.copyFileSync(join(source, "../../LICENSE"), join(stage, "LICENSE"));
  fs.mkdirSync(join(stage, "bin"));
  fs.writeFileSync(join(stage, "bin/taskgate"), program, { mode: 0o755 });
  npm(stage, "pack", "--silent");

  const name = `${manifest.name}-${manifest.version}`;
  const tarball = resolve(folder, `${name}-${os}-${cpu}.tgz`);
  fs.mkdirSync(folder, { recursive: true });
  fs.copyFileSync(join(stage, `${name}.tgz`), tarball);
  console.log(tarball);
} finally {
  fs.rmSync(stage, { recursive: true });
}
