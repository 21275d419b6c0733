import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { GuardUnavailable, Refused, serve, TaskgateError } from "../src/index.js";
import { BINARY, folder, POLICY, spy, thrown, until } from "./rig.js";

test("a mistake in the policy is thrown with the binary's message", async () => {
  using files = folder();
  const policy = join(files.path, "policy.yaml");
  writeFileSync(policy, "version: 1\ntoosl: {}\n");
  assert.match((await thrown(serve(policy), TaskgateError)).message, /policy\.yaml:2:1: unknown key `toosl`/);
  assert.match((await thrown(serve("--missing.yaml"), TaskgateError)).message, /--missing\.yaml/);
});

test("a missing binary is named", async (t) => {
  process.env["TASKGATE_BINARY"] = POLICY;
  t.after(() => (process.env["TASKGATE_BINARY"] = BINARY));
  assert.match((await thrown(serve(POLICY), GuardUnavailable)).message, /no program at .*policy\.yaml/);
});

test("a start can be given up", async () => {
  const abort = new AbortController();
  const starting = serve(POLICY, { signal: abort.signal });
  abort.abort();
  await assert.rejects(starting, { name: "AbortError" });
});

test("a stopped guard runs nothing, and a given data folder keeps its tasks", async () => {
  using data = folder();
  const first = await serve(POLICY, { data: data.path });
  const task = await first.task("support");
  await task.propose("note");
  assert.match((await thrown(serve(POLICY, { data: data.path }), TaskgateError)).message, /another/);
  assert.match(
    execFileSync(BINARY, ["task", "list", "--data", data.path], { encoding: "utf8" }),
    RegExp(task.id),
  );
  await first.close();
  const { calls, run } = spy();
  await thrown(task.tool("note", run)({}), GuardUnavailable);
  assert.deepEqual(calls, []);

  await using second = await serve(POLICY, { data: data.path });
  assert.equal((await second.attach(task).outcome()).calls.completed, 1);
});

test("only an explicit setting turns enforcement off", async (t) => {
  process.env["TASKGATE_SHADOW"] = "1";
  t.after(() => delete process.env["TASKGATE_SHADOW"]);
  await using guard = await serve(POLICY);
  await using task = await guard.task("support");
  assert.equal((await thrown(task.propose("mail", { to: "eve@example.com" }), Refused)).gate, "permission");

  const watching = await serve(POLICY, { args: ["--shadow"] });
  const watched = await watching.task("support");
  await watched.propose("mail", { to: "eve@example.com" });
  await watched.close();
  await watching.close();
  assert.equal((await watched.outcome()).unauthorized_executed, 1);
});

for (const ending of ["is killed", "forgets to close it"]) {
  test(`the guard and its temporary folder go when the parent ${ending}`, async () => {
    using temporary = folder();
    const script = `
      import { serve } from ${JSON.stringify(new URL("../dist/index.js", import.meta.url))};
      console.log((await serve(${JSON.stringify(POLICY)})).controlUrl);
      process.stdin.resume();`;
    const parent = spawn(process.execPath, ["--input-type=module", "--eval", script], {
      env: { ...process.env, TMPDIR: temporary.path },
      stdio: ["pipe", "pipe", "inherit"],
    });
    const health = `${String(await once(parent.stdout, "data")).trim()}/healthz`;
    assert.deepEqual([(await fetch(health)).status, readdirSync(temporary.path).length], [200, 1]);
    if (ending === "is killed") parent.kill("SIGKILL");
    else parent.stdin.end();
    await until(() => readdirSync(temporary.path).length === 0);
    await assert.rejects(fetch(health));
  });
}
