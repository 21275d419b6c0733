import assert from "node:assert/strict";
import { once } from "node:events";
import { after, beforeEach, test } from "node:test";
import { inspect } from "node:util";
import Anthropic from "@anthropic-ai/sdk";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import OpenAI from "openai";
import {
  ApprovalPending,
  attach,
  type Completed,
  connect,
  GuardUnavailable,
  Refused,
  serve,
  TaskgateError,
  ToolFailed,
} from "../src/index.js";
import { mock, POLICY, spy, thrown } from "./rig.js";

const upstream = await mock((path, response) => {
  if (path === "/orders/cut") return void response.destroy();
  if (path === "/orders/empty") return "";
  if (path === "/orders/null") return "null";
  if (path === "/orders/broken") response.statusCode = 500;
  if (path === "/v1/chat/completions") {
    return { choices: [{ index: 0, message: { role: "assistant", content: "Hi" }, finish_reason: "stop" }] };
  }
  if (path === "/v1/messages") {
    return {
      type: "message",
      role: "assistant",
      content: [{ type: "text", text: "Hi" }],
      stop_reason: "end_turn",
    };
  }
  return { path };
});
const CONTROL_TOKEN = "a-control-token-for-the-checks";
const guard = await serve(POLICY, { env: { MOCK_URL: upstream.url, TASKGATE_CONTROL_TOKEN: CONTROL_TOKEN } });
const open = (prompt = "") => guard.task("support", { prompt, secrets: { key: "the-users-own-key" } });
const sent = () => upstream.received.map(({ path }) => path);
const REFUND = { amount: 25, why: "broken" };

/** Runs pending calls at once. Returns `ran` or the error's code for each, in alphabetical order. */
async function race(...calls: ApprovalPending[]): Promise<string[]> {
  const ended = await Promise.allSettled(calls.map((pending) => pending.run()));
  return ended
    .map((it) => (it.status === "fulfilled" ? "ran" : (it.reason as TaskgateError).code))
    .toSorted();
}

beforeEach(() => void upstream.received.splice(0));
after(async () => {
  await guard.close();
  upstream[Symbol.dispose]();
});

test("an allowed call reaches its upstream with the user's secret", async () => {
  await using task = await open();
  assert.deepEqual((await task.propose("order", { id: "A-1" })).result, { path: "/orders/A-1" });
  assert.equal(upstream.received[0]?.headers["x-user"], "the-users-own-key");
});

test("a repeat with an idempotency key is not sent again", async () => {
  await using task = await open();
  const order = () => task.propose("order", { id: "A-1" }, { idempotencyKey: "one" });
  assert.deepEqual(await order(), await order());
  assert.deepEqual(sent(), ["/orders/A-1"]);
});

test("a result can be reported by hand, once", async () => {
  await using task = await open();
  const { call } = await task.propose("contacts");
  await task.report(call, { email: "ann@example.com" });
  await task.propose("mail", { to: "ann@example.com" });
  assert.equal((await thrown(task.report(call), TaskgateError)).code, "conflict");
});

test("an upstream's failure says whether the call may have run", async () => {
  await using task = await open();
  const failed = await thrown(task.propose("order", { id: "broken" }), ToolFailed);
  assert.deepEqual(
    [failed.code, failed.upstreamStatus, failed.result],
    ["failed", 500, { path: "/orders/broken" }],
  );
  assert.equal((await thrown(task.propose("order", { id: "cut" }), ToolFailed)).code, "unknown");
  assert.deepEqual(sent(), ["/orders/broken", "/orders/cut"]);
});

test("a refusal has its gate and reason, and the function does not run", async () => {
  await using task = await guard.task("capped", { facts: { limit: 10 } });
  const { calls, run } = spy();
  const refused = await thrown(task.tool("refund", run)({ amount: 11 }), Refused);
  assert.deepEqual([refused.gate, refused.reason, refused.attemptsLeft], ["reference", "contradicted", 9]);
  assert.match(refused.message, /amount/);
  assert.deepEqual(refused.allowed, ["refund"]);
  assert.deepEqual(calls, []);
  assert.deepEqual(await task.tool("refund", run)({ amount: 10 }), { amount: 10 });
});

test("a function's result is captured, and its failure is counted", async () => {
  await using task = await open();
  const mail = task.tool("mail", spy().run);
  const failure = new Error("no address book");
  await assert.rejects(
    task.tool("contacts", () => Promise.reject(failure))({}),
    (error) => error === failure,
  );
  assert.equal((await thrown(mail({ to: "ann@example.com" }), Refused)).reason, "argument_not_allowed");
  await task.tool("contacts", () => ({ email: "ann@example.com", since: new Date() }))({});
  await mail({ to: "ann@example.com" });
  assert.deepEqual((await task.outcome()).calls, {
    completed: 2,
    blocked: 1,
    failed: 1,
    pending: 0,
    unknown: 0,
  });
});

test("a result that cannot be reported is still returned, with a warning", async () => {
  await using task = await open();
  const warned = once(process, "warning");
  assert.equal(await task.tool("note", () => 1n)({}), 1n);
  assert.match(String(await warned), /was not reported/);
});

test("a function gets only the values that were checked", async () => {
  await using task = await open("Write to ann@example.com");
  const mail = task.tool("mail", spy().run);
  const args = { to: "ann@example.com", cc: undefined };
  const call = mail(args);
  args.to = "eve@example.com";
  assert.deepEqual(await call, { to: "ann@example.com" });

  const values = ["ann@example.com", "eve@example.com"];
  const changing = Object.defineProperty({}, "to", { enumerable: true, get: () => values.shift() });
  assert.deepEqual(await mail(changing), { to: "ann@example.com" });
  const withProto = JSON.parse('{"__proto__": {"admin": true}}') as object;
  assert.equal("admin" in (await task.tool("note", spy().run)(withProto)), false);
});

test("arguments that JSON would change are rejected before anything is proposed", async () => {
  await using task = await open();
  const { calls, run } = spy();
  const circle: unknown[] = [];
  circle.push(circle);
  for (const value of [NaN, Infinity, 1n, new Date(), new Map(), [undefined], { toJSON: () => 1 }, circle]) {
    assert.match((await thrown(task.tool("note", run)({ value }), TypeError)).message, /"args\.value/);
  }
  await thrown(task.tool("note", run)([1]), TypeError);
  assert.deepEqual([calls, (await task.outcome()).calls.completed], [[], 0]);
});

test("a function is not run for a tool that the guard has sent to an upstream", async () => {
  await using task = await open();
  const { calls, run } = spy();
  for (const id of ["A-1", "empty", "null"]) {
    assert.equal((await thrown(task.tool("order", run)({ id }), TaskgateError)).code, "already_run");
  }
  assert.deepEqual([calls, sent()], [[], ["/orders/A-1", "/orders/empty", "/orders/null"]]);
});

test("a caller is told once to run a tool", async () => {
  await using task = await open();
  const note = async () => (await task.propose("note", {}, { idempotencyKey: "one" })).runByCaller;
  assert.deepEqual([await note(), await note()], [true, false]);
});

test("two callers that race on one approval run the function once", async () => {
  await using task = await open();
  const { calls, run } = spy();
  const ask = () => thrown(task.tool("refund", run)(REFUND), ApprovalPending);
  const [first, second] = [await ask(), await ask()];
  await guard.approve(first.approval);
  assert.deepEqual(await race(first, second), ["pending", "ran"]);
  assert.deepEqual(calls, [REFUND]);
});

test("a function that failed is not run again by its approval", async () => {
  await using task = await open();
  let runs = 0;
  const refund = task.tool("refund", () => Promise.reject(new RangeError(`run ${++runs}`)));
  const pending = await thrown(refund(REFUND), ApprovalPending);
  await guard.approve(pending.approval);
  await thrown(pending.run(), RangeError);
  assert.deepEqual([await race(pending), runs], [["already_run"], 1]);
});

test("a generator and an id that would change the route are rejected", async () => {
  await using task = await open();
  assert.throws(() => task.tool("note", async function* () {}), /generator/);
  await thrown(guard.approve(".."), TypeError);
});

test("one approval runs a function once, with the wording that the approver saw", async () => {
  await using task = await open();
  const { calls, run } = spy();
  const refund = task.tool("refund", run);
  const first = await thrown(refund(REFUND), ApprovalPending);
  const reworded = await thrown(refund({ ...REFUND, why: "reworded" }), ApprovalPending);
  await thrown(reworded.run(), ApprovalPending);
  assert.deepEqual(
    (await guard.approvals({ task: task.id })).map((it) => [it.id, it.args]),
    [[first.approval, REFUND]],
  );

  const decided = reworded.wait();
  await guard.approve(first.approval, { by: "a test" });
  assert.equal(await decided, "approved");
  assert.deepEqual(await race(reworded, reworded), ["already_run", "ran"]);
  await thrown(first.run(), ApprovalPending);
  assert.deepEqual(calls, [REFUND]);
});

test("an approved call is sent to its upstream, and a denied one is not", async () => {
  await using task = await open();
  const denied = await thrown(task.propose("cancel", { id: 1 }), ApprovalPending);
  await guard.deny(denied.approval, { reason: "It has shipped" });
  assert.equal(await denied.wait(), "denied");
  const refused = await thrown(denied.run(), Refused);
  assert.deepEqual([refused.reason, sent()], ["approval_denied", []]);
  assert.match(refused.message, /It has shipped/);

  const approved = await thrown(task.propose("cancel", { id: 2 }), ApprovalPending);
  await guard.approve(approved.approval);
  assert.deepEqual(
    [((await approved.run()) as Completed).result, sent()],
    [{ path: "/cancel" }, ["/cancel"]],
  );
});

test("a signal ends a wait, and stops a call from being proposed", async () => {
  await using task = await open();
  const { calls, run } = spy();
  const pending = await thrown(task.propose("refund", REFUND), ApprovalPending);
  await assert.rejects(pending.wait({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  await assert.rejects(task.tool("note", run)({}, { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.deepEqual([calls, (await task.outcome()).calls.completed], [[], 0]);
});

test("messages and the subject vouch for values, and a replaced message stops", async () => {
  await using task = await guard.task("support", { subject: { id: "c-1", email: "me@example.com" } });
  await task.propose("mail", { to: "me@example.com" });
  await task.addMessage("Write to ann@example.com");
  await task.propose("mail", { to: "ann@example.com" });
  await task.addMessage("Do not write", { replace: true });
  assert.equal((await thrown(task.propose("mail", { to: "ann@example.com" }), Refused)).gate, "permission");
});

test("a closed task keeps its outcome and loses its token", async () => {
  const task = await guard.task("support", { ttlSeconds: 60 });
  {
    await using again = guard.attach({ id: task.id, token: task.token });
    await again.propose("note");
  }
  assert.equal((await task.outcome()).calls.completed, 1);
  assert.equal((await thrown(task.propose("note"), TaskgateError)).code, "unauthorized");

  await using judged = await open();
  assert.equal((await judged.close({ completed: true })).status, "completed");
});

test("a bad kind, lifetime or option is an error", async () => {
  assert.equal((await thrown(guard.task("suport"), TaskgateError)).code, "invalid_task");
  assert.equal((await thrown(guard.task("support", { ttlSeconds: 0 }), TaskgateError)).code, "invalid_task");
  assert.match(
    (await thrown(guard.task("support", { promt: "" } as object), TaskgateError)).message,
    /promt/,
  );
  assert.match((await thrown(guard.approvals({ tsak: "" } as object), TaskgateError)).message, /tsak/);
  await using task = await open();
  await thrown(guard.approvals({ task } as object), TypeError);
});

test("a child task can do less, and its calls count for its parent", async () => {
  await using task = await open();
  await using child = await task.delegate("helper", { params: { topic: "mugs" } });
  await child.tool("note", spy().run)({ text: "mugs" });
  assert.equal((await thrown(child.propose("order", { id: "A-1" }), Refused)).reason, "action_not_allowed");
  assert.equal((await thrown(task.delegate("support"), TaskgateError)).code, "kind_not_delegated");
  assert.deepEqual([sent(), (await task.outcome()).calls.completed], [[], 1]);
});

test("another host connects, and an agent needs only its task's token", async () => {
  const { controlUrl, agentUrl } = guard;
  await using host = connect({ controlUrl, agentUrl, token: `${CONTROL_TOKEN}\n` });
  await using opened = await host.task("support");
  await using task = attach({ agentUrl, token: opened.token });
  const pending = await thrown(task.tool("refund", spy().run)(REFUND), ApprovalPending);
  await host.approve(pending.approval);
  assert.deepEqual([await pending.wait(), await pending.run()], ["approved", REFUND]);
  assert.equal((await thrown(task.addMessage("Refund more"), TaskgateError)).code, "host_only");
  assert.throws(() => task.id, { code: "host_only" });
});

test("the official SDKs take the settings for MCP and for models", async () => {
  await using task = await open();
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(task.mcp.url), { requestInit: task.mcp }));
  await client.callTool({ name: "order", arguments: { id: "A-1" } });
  await client.close();
  const request = { model: "any", max_tokens: 9, messages: [{ role: "user" as const, content: "Hello" }] };
  const completion = await new OpenAI(task.model("gpt")).chat.completions.create(request);
  const message = await new Anthropic(task.model("claude")).messages.create(request);
  assert.deepEqual(
    [completion.choices[0]?.message.content, message.content],
    ["Hi", [{ type: "text", text: "Hi" }]],
  );
  assert.deepEqual(sent(), ["/orders/A-1", "/v1/chat/completions", "/v1/messages"]);
});

test("no token is printed", async () => {
  await using task = await open();
  const pending = await thrown(task.propose("refund", REFUND), ApprovalPending);
  const badToken = await thrown((async () => attach({ ...guard, token: `${task.token}\nx` }))(), TypeError);
  const badUrl = await thrown(
    (async () => attach({ agentUrl: `http://a:${task.token}@b`, token: "t" }))(),
    TypeError,
  );
  const values = [guard, task, pending, badToken, badUrl];
  const printed = inspect([values, task.mcp, task.model("gpt")], { depth: null }) + JSON.stringify(values);
  assert.ok(printed.includes(task.id) && !printed.includes(task.token) && !printed.includes(CONTROL_TOKEN));
});

test("nothing runs when the answer is not a guard's decision", async () => {
  const { calls, run } = spy();
  const token = "the-task-token";
  const answers: [number, unknown][] = [
    [200, `<p>${token}</p>`],
    [200, {}],
    [200, "null"],
    [500, { outcome: "completed", result: null }],
    [503, { error: "unrecorded", message: "The journal cannot be written." }],
    [307, {}],
    [0, undefined],
  ];
  for (const [status, body] of answers) {
    using server = await mock((_, response) => {
      if (status) response.writeHead(status, { Location: upstream.url });
      else response.destroy();
      return body;
    });
    const error = await thrown(
      attach({ agentUrl: server.url, token }).tool("note", run)({}),
      GuardUnavailable,
    );
    assert.ok(!inspect(error, { depth: null }).includes(token));
    assert.equal(server.received.length, 1);
  }
  assert.deepEqual([calls, sent()], [[], []]);
});

test("a call and its result carry the caller's traceparent", async () => {
  using server = await mock(() => ({ outcome: "completed", call: "c", run_by_caller: true }));
  const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  const host = connect({ controlUrl: server.url, agentUrl: server.url, token: "t" });
  await host.attach({ id: "t_1", token: "t" }).tool("note", spy().run)({}, { traceparent });
  assert.deepEqual(
    server.received.map(({ path, headers }) => [path, headers["traceparent"]]),
    [
      ["/v1/propose", traceparent],
      ["/v1/tasks/t_1/results", traceparent],
    ],
  );
});
