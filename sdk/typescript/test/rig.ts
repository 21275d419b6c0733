import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const POLICY = join(ROOT, "sdk/typescript/test/policy.yaml");
export const BINARY = resolve(ROOT, process.env["TASKGATE_BINARY"] ?? "target/debug/taskgate");
process.env["TASKGATE_BINARY"] = BINARY;

/** A server on loopback that keeps the requests that it gets. */
export async function mock(answer: (path: string, response: ServerResponse) => unknown) {
  const received: { path: string; headers: IncomingHttpHeaders; body: string }[] = [];
  const server = createServer(async (request, response) => {
    const path = request.url ?? "";
    received.push({ path, headers: request.headers, body: await text(request) });
    response.setHeader("Content-Type", "application/json");
    const body = answer(path, response);
    if (body !== undefined) response.end(typeof body === "string" ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    received,
    [Symbol.dispose]: close,
  };
}

export function folder() {
  const path = mkdtempSync(join(tmpdir(), "taskgate test "));
  return { path, [Symbol.dispose]: () => rmSync(path, { recursive: true, force: true }) };
}

/** A tool that returns its arguments, and keeps them in `calls`. */
export function spy() {
  const calls: unknown[] = [];
  const run = (args: object) => {
    calls.push(args);
    return args;
  };
  return { calls, run };
}

export async function thrown<E>(promise: Promise<unknown>, kind: new (...args: never[]) => E): Promise<E> {
  const error = await promise.then(
    () => assert.fail("nothing was thrown"),
    (reason: unknown) => reason,
  );
  assert.ok(error instanceof kind, `expected ${kind.name}, but got ${String(error)}`);
  return error;
}

export async function until(condition: () => unknown): Promise<void> {
  for (const deadline = Date.now() + 30_000; !(await condition()); await setTimeout(20)) {
    assert.ok(Date.now() < deadline, `it never happened: ${String(condition)}`);
  }
}
