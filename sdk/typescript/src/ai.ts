// The adapter for the Vercel AI SDK. It imports only types, so it works with whichever copy you install.

import type { ModelMessage, Tool, ToolSet } from "ai";
import { ApprovalPending, Refused, TaskgateError } from "./errors.js";
import type { CallOptions } from "./http.js";
import { copyArguments } from "./json.js";
import { type Completed, lastOf, type Task } from "./task.js";

export interface GuardToolsOptions {
  /** Is told of each call that waits for an approver. `pending.approval` is the guard's id for the request. */
  onPending?: (pending: ApprovalPending, toolCallId: string) => unknown;
  /** Waits for the decision inside the tool call, in place of a tool-approval request. A sub-agent needs this. */
  wait?: boolean;
  /** Gives the `traceparent` to send with each call. */
  traceparent?: () => string | undefined;
}

/** What the SDK tells a tool about a call. */
interface ToolCall {
  toolCallId: string;
  messages: ModelMessage[];
  abortSignal?: AbortSignal;
}

/**
 * Puts every tool behind the task's guard. A tool's name is its action in the policy. A tool with `execute`
 * runs in this process, and one without it is sent by the guard to its upstream.
 */
export function guardTools<Tools extends ToolSet>(
  task: Task,
  tools: Tools,
  options: GuardToolsOptions = {},
): Tools {
  const guarded = Object.entries(tools).map(([action, tool]) => [
    action,
    guardTool(task, action, tool, options),
  ]);
  return Object.fromEntries(guarded) as Tools;
}

/** Makes a tool that runs a sub-agent in a child task, which is closed when `execute` ends. */
export function subAgent<Input, Output>(
  task: Task,
  kind: string,
  definition: {
    description?: string;
    inputSchema: Tool<Input>["inputSchema"];
    params?: (input: Input) => Record<string, unknown>;
    execute: (input: Input, child: Task, call: ToolCall) => Output | PromiseLike<Output>;
  },
): Tool<Input, Output> {
  const { params, execute, ...rest } = definition;
  const run = async (input: Input, call: ToolCall) => {
    await using child = await task.delegate(kind, { params: params?.(input), signal: call.abortSignal });
    return await execute(input, child, call);
  };
  return { ...rest, execute: run } as unknown as Tool<Input, Output>;
}

function guardTool(
  task: Task,
  action: string,
  tool: ToolSet[string],
  options: GuardToolsOptions,
): ToolSet[string] {
  if (tool.type === "provider" && !tool.execute) {
    throw new TypeError(
      `The tool \`${action}\` is a provider's and has no \`execute\`, so it cannot be guarded here.`,
    );
  }
  const execute = tool.execute?.bind(tool) as ((input: unknown, call: ToolCall) => unknown) | undefined;
  const ownApproval = tool.needsApproval as
    boolean | undefined | ((input: unknown, call: ToolCall) => unknown);
  const callOptions = (call: ToolCall): CallOptions => ({
    signal: call.abortSignal,
    traceparent: options.traceparent?.(),
  });

  // The SDK asks `needsApproval` and then calls `execute`, with the same input object. To propose a call is to
  // be charged for it, so the decision is carried from the first to the second, and is used once.
  const decisions = new WeakMap<object, Promise<Completed>>();

  async function decide(input: unknown, call: ToolCall): Promise<Completed> {
    const args = copyArguments(input);
    try {
      return await task.admit(action, args, { ...callOptions(call), resume: leaveToSdk, holdSeconds: 0 });
    } catch (error) {
      // The model is given only the error's message.
      if (error instanceof Refused && error.handoff)
        error.message += `\nStop, and tell the user: ${error.handoff}`;
      throw error;
    }
  }

  async function needsApproval(input: object, call: ToolCall): Promise<boolean> {
    // The SDK asks again when it resumes, and version 6 drops the call on a no. `execute` then asks the guard.
    if (isResuming(call)) return true;
    if (typeof ownApproval === "function" ? await ownApproval.call(tool, input, call) : ownApproval)
      return true;
    if (options.wait || typeof input !== "object" || input === null) return false;

    const decision = decide(input, call);
    const error = await decision.then(
      () => undefined,
      (thrown: unknown) => thrown,
    );
    if (error instanceof ApprovalPending) {
      await options.onPending?.(error, call.toolCallId);
      return true;
    }
    // `execute` throws a refusal, because the SDK gives the model what a tool throws as that tool's result.
    decisions.set(input, decision);
    return false;
  }

  async function admit(input: object, call: ToolCall): Promise<Completed> {
    const decision = decisions.get(input);
    decisions.delete(input);
    try {
      return await (decision ?? decide(input, call));
    } catch (error) {
      if (!(error instanceof ApprovalPending)) throw error;
      await options.onPending?.(error, call.toolCallId);
      if (!options.wait) throw error;
      const state = await error.wait(callOptions(call));
      if (state === "approved" || state === "denied") return decide(input, call);
      throw new TaskgateError(
        `approval_${state}`,
        `The call did not run. Its request for approval is now ${state}.`,
      );
    }
  }

  async function* outputs(input: object, call: ToolCall): AsyncGenerator {
    const allowed = await admit(input, call);
    if (!execute && !allowed.runByCaller) {
      yield allowed.result;
      return;
    }
    yield* task.runLocally(allowed, callOptions(call), async function* (args) {
      if (!execute) {
        const message = `The call did not run, because \`${action}\` has neither \`execute\` nor an upstream in the policy.`;
        throw new TaskgateError("no_upstream", message);
      }
      const output = execute(args, call);
      if (Symbol.asyncIterator in Object(output)) yield* output as AsyncIterable<unknown>;
      else yield await output;
    });
  }

  // The SDK shows each value of a generator as a preliminary result, so only a generator stays one.
  const streams = Object.prototype.toString.call(tool.execute) === "[object AsyncGeneratorFunction]";
  const lastOutput = (input: object, call: ToolCall) => lastOf(outputs(input, call));
  return { ...tool, needsApproval, execute: streams ? outputs : lastOutput } as ToolSet[string];
}

function leaveToSdk(): Promise<never> {
  return Promise.reject(new TypeError("Resume this call with the SDK's tool-approval response."));
}

/** Whether the last message answers a tool-approval request for this call. */
function isResuming({ toolCallId, messages }: ToolCall): boolean {
  const last = messages.at(-1);
  if (last?.role !== "tool") return false;
  if (last.content.some((part) => part.type === "tool-result" && part.toolCallId === toolCallId))
    return false;
  const answered = last.content.flatMap((part) =>
    part.type === "tool-approval-response" ? [part.approvalId] : [],
  );
  return messages.some(
    ({ role, content }) =>
      role === "assistant" &&
      typeof content !== "string" &&
      content.some(
        (part) =>
          part.type === "tool-approval-request" &&
          part.toolCallId === toolCallId &&
          answered.includes(part.approvalId),
      ),
  );
}
