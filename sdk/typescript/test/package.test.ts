import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BINARY, folder, POLICY, ROOT } from "./rig.js";

const SDK = join(ROOT, "sdk/typescript");
const TSC = join(SDK, "node_modules/.bin/tsc");
const read = (path: string) => fs.readFileSync(join(ROOT, path), "utf8");
const GUIDE = read("docs/guides/typescript.md");

test("the tarball runs the examples in an empty folder, on a path with no Rust", () => {
  using scratch = folder();
  const [project, programs] = [join(scratch.path, "project"), join(scratch.path, "bin")];
  const pack = [join(SDK, "scripts/pack.mjs"), BINARY, scratch.path];
  const tarball = execFileSync(process.execPath, pack, { encoding: "utf8", stdio: "pipe" }).trim();

  fs.mkdirSync(programs);
  for (const name of ["node", "npm", "npx", "sh"]) {
    const found = execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
    fs.symlinkSync(found, join(programs, name));
  }
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(TASKGATE_|NODE_TEST|npm_config_local)/.test(name),
  );
  const env = { ...Object.fromEntries(kept), PATH: programs };
  const run = (program: string, ...args: string[]) => {
    const { status, stdout, stderr } = spawnSync(program, args, { cwd: project, env, encoding: "utf8" });
    assert.equal(status, 0, stdout + stderr);
    return stdout;
  };
  fs.cpSync(join(ROOT, "examples/typescript"), project, { recursive: true });
  run("npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", tarball);

  for (const example of ["client.ts", "agent.ts"]) {
    const printed = run("npx", "tsx", example);
    assert.match(printed, /refunded 25 for A-1"?\nthe task is completed\n$/);
    assert.ok(GUIDE.includes(`\`\`\`text\n${printed}\`\`\``), `the guide does not show:\n${printed}`);
  }
  assert.equal(
    run("npx", "taskgate", "--version"),
    `taskgate ${JSON.parse(read("sdk/typescript/package.json")).version}\n`,
  );

  const flags = ["--noEmit", "--strict", "--target", "esnext", "--module", "nodenext", "--types", "node"];
  flags.push("--typeRoots", join(SDK, "node_modules/@types"));
  // The package's own declarations are checked in full, and the AI SDK's are not.
  run(TSC, ...flags, "client.ts");
  run(TSC, ...flags, "--skipLibCheck", "agent.ts");
});

test("a file that is not a program is not packed", () => {
  const { status, stderr } = spawnSync(process.execPath, [join(SDK, "scripts/pack.mjs"), POLICY]);
  assert.deepEqual([status, /is not a program/.test(String(stderr))], [2, true]);
});

test("the client stops compiling when openapi.yaml changes under it", () => {
  using scratch = folder();
  const changes = {
    "/v1/tasks/{id}/results": "/v1/tasks/{id}/reports",
    ttl_seconds: "lifetime",
    approved_args: "approved_arguments",
    run_by_caller: "run_locally",
    "remember: { enum": "keep: { enum",
    "name: wait,": "name: timeout,",
    "required: [text]": "required: [text, replace]",
  };
  let document = read("docs/openapi.yaml");
  for (const [before, after] of Object.entries(changes)) document = document.replaceAll(before, after);
  fs.mkdirSync(join(scratch.path, "docs"));
  fs.writeFileSync(join(scratch.path, "docs/openapi.yaml"), document);
  const copy = join(scratch.path, "sdk/typescript");
  for (const name of ["src", "package.json", "tsconfig.json", "tsconfig.build.json"]) {
    fs.cpSync(join(SDK, name), join(copy, name), { recursive: true });
  }
  fs.symlinkSync(join(SDK, "node_modules"), join(copy, "node_modules"));

  const { status, stdout } = spawnSync("npm", ["run", "build"], { cwd: copy, encoding: "utf8" });
  assert.notEqual(status, 0);
  for (const name of [
    "results",
    "ttl_seconds",
    "approved_args",
    "run_by_caller",
    "remember",
    "wait",
    "replace",
  ]) {
    assert.match(stdout, RegExp(`\\b${name}\\b`));
  }
});

test("the guide's code is taken from the examples", () => {
  const blocks = [...GUIDE.matchAll(/^```ts(?: excerpt=(\S+))?\n(.*?)^```/gms)];
  assert.ok(blocks.length > 0);
  for (const [, file = assert.fail("a block names no file"), code = ""] of blocks) {
    const lines = read(file).split("\n");
    let next = 0;
    for (const line of code.trimEnd().split("\n")) {
      next = lines.indexOf(line, next) + 1;
      assert.ok(next > 0, `${file} lacks ${line}`);
    }
  }
});
