import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import * as ai7 from "ai";
import * as ai6 from "ai-6";
import { convertArrayToReadableStream, MockLanguageModelV3 } from "ai-6/test";
import { z } from "zod";
import { guardTools, subAgent } from "../src/ai.js";
import { type ApprovalPending, serve, type Task, TaskgateError } from "../src/index.js";
import { mock, POLICY, spy, thrown } from "./rig.js";

const upstream = await mock((path) => ({ path }));
const guard = await serve(POLICY, { env: { MOCK_URL: upstream.url } });
after(async () => {
  await guard.close();
  upstream[Symbol.dispose]();
});

type Call = [name: string, args: object];
const REFUND = { amount: 25, why: "broken" };
const inputSchema = z.looseObject({});
const open = () => guard.task("support", { secrets: { key: "the-users-own-key" } });
const counts = async (task: Task) => (await task.outcome()).calls;

/** A model that makes each turn's calls, and then stops. Like some providers, it reuses its ids in every turn. */
function scripted(turns: Call[][]) {
  const next = () => {
    const content = (turns.shift() ?? []).map(([toolName, args], index) => {
      return {
        type: "tool-call" as const,
        toolCallId: `call-${index}`,
        toolName,
        input: JSON.stringify(args),
      };
    });
    const finishReason = {
      unified: content.length ? ("tool-calls" as const) : ("stop" as const),
      raw: undefined,
    };
    const inputTokens = { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 };
    return {
      content,
      finishReason,
      usage: { inputTokens, outputTokens: { total: 0, text: 0, reasoning: 0 } },
    };
  };
  return new MockLanguageModelV3({
    doGenerate: async () => ({ ...next(), warnings: [] }),
    doStream: async () => {
      const { content, ...finish } = next();
      return { stream: convertArrayToReadableStream([...content, { type: "finish" as const, ...finish }]) };
    },
  });
}

function checks(sdk: typeof ai7, method: "generateText" | "streamText") {
  /** Runs a model until it stops. The messages go through JSON, as they do between a browser and a server. */
  async function converse(tools: ai7.ToolSet, turns: Call[][], earlier?: ai7.ModelMessage[]) {
    const model = scripted(turns);
    const messages = earlier ?? [{ role: "user", content: "Help" }];
    const settings = { model: model as ai7.LanguageModel, tools, messages, stopWhen: sdk.stepCountIs(9) };
    const result = method === "generateText" ? await sdk.generateText(settings) : sdk.streamText(settings);
    const requests = (await result.content).filter((part) => part.type === "tool-approval-request");
    const added = (await result.responseMessages) ?? (await result.response).messages;
    const prompt = [...model.doGenerateCalls, ...model.doStreamCalls].at(-1)?.prompt ?? [];
    const results = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
    return {
      requests,
      /** The tool results that the model was last shown. */
      seen: results.flatMap((part) => (part.type === "tool-result" ? [JSON.stringify(part.output)] : [])),
      answer(approved: boolean): ai7.ModelMessage[] {
        const content = requests.map(({ approvalId }) => ({
          type: "tool-approval-response",
          approvalId,
          approved,
        }));
        return JSON.parse(JSON.stringify([...messages, ...added, { role: "tool", content }]));
      },
    };
  }

  /** Guards one spy under every name of the policy. A new set stands for a new request to a server. */
  function rig(
    task: Task,
    options: { wait?: boolean; onPending?: (pending: ApprovalPending) => unknown } = {},
  ) {
    const { calls, run } = spy();
    const pending = new Map<string, string>();
    const tool = sdk.tool({ inputSchema, execute: run });
    const onPending = (request: ApprovalPending, toolCallId: string) =>
      pending.set(toolCallId, request.approval);
    const tools = () => guardTools(task, { note: tool, mail: tool, refund: tool }, { onPending, ...options });
    return { calls, tools, approval: (index: number) => pending.get(`call-${index}`) ?? "" };
  }

  test("a refusal reaches the model as a tool result, and each call is decided once", async () => {
    await using task = await open();
    const { calls, tools } = rig(task);
    const { seen } = await converse(tools(), [[["mail", { to: "eve@example.com" }]], [["note", { a: 1 }]]]);
    assert.match(seen[0] ?? "", /error-text.*`to`/);
    assert.deepEqual(calls, [{ a: 1 }]);
    assert.deepEqual(await counts(task), { completed: 1, blocked: 1, failed: 0, pending: 0, unknown: 0 });
  });

  test("a handoff reaches the model", async () => {
    await using task = await guard.task("brief");
    const { calls, tools } = rig(task);
    const { seen } = await converse(tools(), [[["mail", {}]]]);
    assert.match(seen.join(), /tell the user: A person will take over/);
    assert.deepEqual(calls, []);
  });

  test("an approved call runs once and is charged once, even if its messages are sent twice", async () => {
    await using task = await open();
    const { calls, tools, approval } = rig(task);
    const first = await converse(tools(), [[["refund", REFUND]]]);
    assert.deepEqual([first.requests.length, calls], [1, []]);
    await guard.approve(approval(0));
    const resume = () => converse(tools(), [], first.answer(true));
    const seen = (await Promise.all([resume(), resume()])).flatMap((resumed) => resumed.seen).toSorted();
    assert.match(seen.join("\n"), /error-text.*must approve.*\n.*json.*broken/);
    assert.deepEqual([calls, (await counts(task)).completed], [[REFUND], 1]);
  });

  test("after a resumption, the model's next call is decided afresh", async () => {
    await using task = await open();
    const { calls, tools, approval } = rig(task);
    const first = await converse(tools(), [[["refund", REFUND]]]);
    await guard.approve(approval(0));
    const second = await converse(tools(), [[["note", {}]]], first.answer(true));
    assert.deepEqual([second.requests, calls], [[], [REFUND, {}]]);
  });

  test("an approval in the SDK alone runs nothing, and neither do edited arguments", async () => {
    await using task = await open();
    const { calls, tools, approval } = rig(task);
    const first = await converse(tools(), [[["refund", REFUND]]]);
    assert.match((await converse(tools(), [], first.answer(true))).seen.join(), /must approve/);
    await guard.approve(approval(0));
    const edited = JSON.parse(JSON.stringify(first.answer(true)).replaceAll('"amount":25', '"amount":99'));
    assert.match((await converse(tools(), [], edited)).seen.join(), /must approve/);
    assert.deepEqual([calls, (await counts(task)).completed], [[], 0]);
  });

  test("a denial reaches the model, whatever the SDK is told", async () => {
    await using task = await open();
    const { calls, tools, approval } = rig(task);
    const first = await converse(tools(), [[["refund", REFUND]]]);
    await guard.deny(approval(0), { reason: "It was not broken" });
    assert.match((await converse(tools(), [], first.answer(true))).seen.join(), /It was not broken/);
    assert.match((await converse(tools(), [], first.answer(false))).seen.join(), /execution-denied/);
    assert.deepEqual(calls, []);
  });

  test("parallel calls each get their own decision", async () => {
    await using task = await open();
    const { calls, tools, approval } = rig(task);
    const other = { ...REFUND, amount: 30 };
    const turn: Call[] = [
      ["refund", other],
      ["note", {}],
      ["note", {}],
      ["mail", { to: "eve" }],
      ["refund", REFUND],
    ];
    const first = await converse(tools(), [turn]);
    assert.deepEqual([first.requests.length, calls], [2, [{}, {}]]);
    await guard.deny(approval(0));
    await guard.approve(approval(4));
    assert.equal((await converse(tools(), [], first.answer(true))).seen.length, 5);
    assert.deepEqual([calls, (await counts(task)).completed], [[{}, {}, REFUND], 3]);
  });

  test("a tool with no `execute` is sent to its upstream once", async () => {
    await using task = await open();
    upstream.received.splice(0);
    const tools = guardTools(task, { order: sdk.tool({ inputSchema }), cancel: sdk.tool({ inputSchema }) });
    const first = await converse(tools, [[["order", { id: "A-1" }]], [["cancel", {}]]]);
    for (const { id } of await guard.approvals({ task: task.id })) await guard.approve(id);
    assert.match((await converse(tools, [], first.answer(true))).seen.join(), /orders\/A-1.*cancel/);
    assert.deepEqual(
      upstream.received.map(({ path }) => path),
      ["/orders/A-1", "/cancel"],
    );
  });

  test("a tool with neither `execute` nor an upstream fails, and does not count as done", async () => {
    await using task = await open();
    const { seen } = await converse(guardTools(task, { note: sdk.tool({ inputSchema }) }), [[["note", {}]]]);
    assert.match(seen.join(), /error-text.*did not run/);
    assert.deepEqual(await counts(task), { completed: 0, blocked: 0, failed: 1, pending: 0, unknown: 0 });
  });

  test("a streaming tool's last value is captured, and a tool's own `needsApproval` still asks", async () => {
    await using task = await open();
    const { calls, run } = spy();
    const contacts = sdk.tool({
      inputSchema,
      async *execute() {
        yield { email: "" };
        yield { email: "ann@example.com" };
      },
    });
    const tools = guardTools(task, {
      contacts,
      mail: sdk.tool({ inputSchema, execute: run, needsApproval: true }),
    });
    const first = await converse(tools, [[["contacts", {}]], [["mail", { to: "ann@example.com" }]]]);
    assert.deepEqual([first.requests.length, calls], [1, []]);
    await converse(tools, [], first.answer(true));
    assert.deepEqual([calls, (await counts(task)).completed], [[{ to: "ann@example.com" }], 2]);
  });

  test("a sub-agent works in a child task, waits for its approvals, and loses its token", async () => {
    await using task = await open();
    const children: { child: Task; calls: unknown[] }[] = [];
    const helper = subAgent(task, "helper", {
      inputSchema: z.object({ topic: z.string() }),
      params: ({ topic }) => ({ topic }),
      execute: async (_, child) => {
        const { calls, tools } = rig(child, {
          wait: true,
          onPending: ({ approval }) => guard.approve(approval),
        });
        children.push({ child, calls });
        const turns: Call[][] = [
          [["note", { text: "cups" }]],
          [["note", { text: "mugs" }]],
          [["refund", REFUND]],
        ];
        return (await converse(tools(), turns)).seen[0];
      },
    });
    assert.match(
      (await converse({ helper }, [[["helper", { topic: "mugs" }]]])).seen.join(),
      /error-text.*`text`/,
    );
    const [{ child, calls } = assert.fail("no sub-agent ran")] = children;
    assert.deepEqual(calls, [{ text: "mugs" }, REFUND]);
    assert.equal((await task.outcome()).children?.[0]?.calls.completed, 2);
    assert.equal((await thrown(child.propose("note"), TaskgateError)).code, "unauthorized");
  });
}

for (const method of ["generateText", "streamText"] as const) {
  describe(`AI SDK 6, ${method}`, () => checks(ai6 as unknown as typeof ai7, method));
  describe(`AI SDK 7, ${method}`, () => checks(ai7, method));
}

test("version 7's `toolApproval` setting does not get a call past the guard", async () => {
  await using task = await open();
  const { calls, run } = spy();
  const { content } = await ai7.generateText({
    model: scripted([[["refund", REFUND]]]) as ai7.LanguageModel,
    tools: guardTools(task, { refund: ai7.tool({ inputSchema, execute: run }) }),
    toolApproval: () => "approved",
    prompt: "Help",
  });
  assert.match(String(content.find((part) => part.type === "tool-error")?.error), /ApprovalPending/);
  assert.deepEqual(calls, []);
});

test("a tool that the provider runs cannot be guarded", async () => {
  await using task = await open();
  const search = { type: "provider", id: "any.search", args: {}, inputSchema } as unknown as ai7.Tool;
  assert.throws(() => guardTools(task, { search }), /cannot be guarded/);
});
