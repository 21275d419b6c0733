import { ApprovalPending, Refused, TaskgateError, ToolFailed } from "./errors.js";
import { type ApprovalState, type CallOptions, Listener, type Outcome } from "./http.js";
import { copyArguments } from "./json.js";

/** Node's `fetch` gives up on a response after 300 seconds, so no request asks to be held for that long. */
const LONGEST_HOLD_SECONDS = 240;
/** A longer wait for an approver is made of several requests, since proxies drop connections that stay silent. */
const LONGEST_POLL_SECONDS = 30;

/** A call that the guard has allowed and charged. */
export interface Completed {
  /** The call's id. */
  call: string;
  /** What the guard checked, or what an approver saw if the call was a rewording of that. */
  args: Record<string, unknown>;
  /** The upstream's result, or null for a tool with no upstream. */
  result: unknown;
  /** Whether you are to run the tool yourself, with `args`. It is false for an upstream and for a repeat. */
  runByCaller: boolean;
}

interface AdmitOptions extends CallOptions {
  /** What the `run` of a pending call does. */
  resume: (options: CallOptions, idempotencyKey: string) => Promise<unknown>;
  idempotencyKey?: string;
  /** How long the guard may keep the request open for an approver, if its policy has `approvals.wait`. */
  holdSeconds?: number;
}

/** One request from a user, with its own token, budgets and captures. */
export class Task implements AsyncDisposable {
  readonly #id: string | undefined;
  readonly #agent: Listener;
  readonly #control: Listener | undefined;
  #finalOutcome: Outcome | undefined;

  /** @internal */
  constructor(id: string | undefined, agent: Listener, control?: Listener) {
    this.#id = id;
    this.#agent = agent;
    this.#control = control;
  }

  get id(): string {
    if (this.#id === undefined) throw new TaskgateError("host_only", "A token does not tell its task's id.");
    return this.#id;
  }

  /** The task token, for an agent in another process. */
  get token(): string {
    return this.#agent.token;
  }

  /** The settings with which an MCP client reaches this task's tools. */
  get mcp(): { url: string; headers: Record<string, string> } {
    const url = `${this.#agent.url}/mcp`;
    return printedAs(
      { url, headers: "[hidden]" },
      { url, headers: { Authorization: `Bearer ${this.token}` } },
    );
  }

  /** The settings with which a provider's SDK reaches one of the policy's model upstreams. */
  model(upstream: string): { baseURL: string; apiKey: string } {
    const baseURL = `${this.#agent.url}/llm/${encodeURIComponent(upstream)}`;
    return printedAs({ baseURL, apiKey: "[hidden]" }, { baseURL, apiKey: this.token });
  }

  /**
   * Proposes a call. If it is allowed, the guard sends it to the tool's upstream. A repeat with the same
   * `idempotencyKey` gets the first result, and is not sent again.
   */
  async propose(
    action: string,
    args: object = {},
    options: { idempotencyKey?: string } & CallOptions = {},
  ): Promise<Completed> {
    const copy = copyArguments(args);
    const { idempotencyKey, signal, traceparent } = options;
    const resume = (later: CallOptions, key: string) =>
      this.propose(action, copy, { ...later, idempotencyKey: key });
    return this.admit(action, copy, { signal, traceparent, resume, idempotencyKey });
  }

  /** Says how a proposed call went when you ran its tool. A function that `tool` wraps does this by itself. */
  async report(call: string, result?: unknown, options: { ok?: boolean } & CallOptions = {}): Promise<void> {
    const { ok = true, signal, traceparent, ...rest } = options;
    // A result may hold dates and the like. It is reported as a model would be shown it.
    const body = { ...rest, call, ok, result: JSON.parse(JSON.stringify(result) ?? "null") as unknown };
    await this.#host().send("POST /v1/tasks/{id}/results", { id: this.id, body, signal, traceparent });
  }

  /**
   * Wraps a function of this process, so that it runs only when the guard allows the call. The function gets
   * a copy of the arguments that were checked. Its result or its failure is reported to the guard.
   */
  tool<Args extends object, Result>(
    action: string,
    run: (args: Args, options: CallOptions) => Result | PromiseLike<Result>,
  ): (args: Args, options?: CallOptions) => Promise<Result> {
    if (Object.prototype.toString.call(run).endsWith("GeneratorFunction]")) {
      throw new TypeError("A generator cannot be guarded, because it runs after its call has returned.");
    }
    const attempt = async (args: object, options: CallOptions, idempotencyKey?: string): Promise<Result> => {
      const copy = copyArguments(args);
      const { signal, traceparent } = options;
      const resume = (later: CallOptions, key: string) => attempt(copy, later, key);
      const allowed = await this.admit(action, copy, { signal, traceparent, resume, idempotencyKey });
      return lastOf(
        this.runLocally(allowed, options, async function* (checked) {
          yield await run(checked as Args, options);
        }),
      );
    };
    return (args: object = {}, options = {}) => attempt(args, options);
  }

  /** Opens a child task for a sub-agent. It can do no more than this task. */
  async delegate(
    kind: string,
    options: { params?: Record<string, unknown>; ttlSeconds?: number } & CallOptions = {},
  ): Promise<Task> {
    const { ttlSeconds, signal, traceparent, ...rest } = options;
    const body = { ...rest, kind, ttl_seconds: ttlSeconds };
    const child = await this.#agent.send("POST /v1/delegate", { body, signal, traceparent });
    return new Task(child.id, new Listener(this.#agent.url, child.token), this.#control);
  }

  /** Adds a user message. With `replace`, the earlier ones stop vouching for values. */
  async addMessage(text: string, options: { replace?: boolean } & CallOptions = {}): Promise<void> {
    const { signal, traceparent, ...rest } = options;
    const request = { id: this.id, body: { ...rest, text }, signal, traceparent };
    await this.#host().send("POST /v1/tasks/{id}/prompt", request);
  }

  /** The task's status and its counts of calls. After `close`, this needs no guard. */
  async outcome({ signal, traceparent }: CallOptions = {}): Promise<Outcome> {
    return (
      this.#finalOutcome ?? this.#host().send("GET /v1/tasks/{id}", { id: this.id, signal, traceparent })
    );
  }

  /** Ends the task and its token. `completed` is your word on whether the work was done. */
  async close(options: { completed?: boolean } & CallOptions = {}): Promise<Outcome> {
    const { signal, traceparent, ...body } = options;
    if (!this.#finalOutcome || Object.keys(body).length > 0) {
      const request = { id: this.id, body, signal, traceparent };
      this.#finalOutcome = await this.#host().send("POST /v1/tasks/{id}/close", request);
    }
    return this.#finalOutcome;
  }

  /** Closes the task, unless that has been done, or only the host application can do it. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#control) return;
    await this.close().catch((error: unknown) => {
      if (!(error instanceof TaskgateError && ["already_closed", "unknown_task"].includes(error.code)))
        throw error;
    });
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `<Task ${this.#id ?? "attached"} at ${this.#agent.url}>`;
  }

  /** @internal Asks the guard to decide a call, and throws unless it is allowed. */
  async admit(
    action: string,
    args: Record<string, unknown>,
    { signal, traceparent, resume, idempotencyKey, holdSeconds = LONGEST_HOLD_SECONDS }: AdmitOptions,
  ): Promise<Completed> {
    const response = await this.#agent.send("POST /v1/propose", {
      body: { action, value: args },
      headers: { Prefer: `wait=${holdSeconds}`, "Idempotency-Key": idempotencyKey },
      signal,
      traceparent,
    });
    switch (response.outcome) {
      case "completed":
        return {
          call: response.call,
          args: response.approved_args ?? args,
          result: response.result ?? null,
          runByCaller: response.run_by_caller === true,
        };
      case "pending":
        throw new ApprovalPending(response, {
          wait: (options) => this.#waitFor(response.approval, options),
          // Every further try has the same key, so the guard lets only one of them through.
          run: (options) => resume(options, idempotencyKey ?? response.call),
        });
      case "blocked":
        throw new Refused(response);
      case "failed":
      case "unknown":
        throw new ToolFailed(response);
      default:
        response satisfies never;
        throw this.#agent.badResponse();
    }
  }

  /** @internal Runs an allowed call here, passes on what it yields, and reports the last of that as its result. */
  async *runLocally<Result>(
    allowed: Completed,
    { signal, traceparent }: CallOptions,
    run: (args: Record<string, unknown>) => AsyncIterable<Result>,
  ): AsyncGenerator<Result> {
    if (!allowed.runByCaller) {
      throw new TaskgateError(
        "already_run",
        "The function was not run, because the guard has already let this call through. Either this is a " +
          "repeat, or the policy gives the tool an `upstream` and the guard has sent the call there.",
      );
    }
    let ok = false;
    let result: Result | undefined;
    try {
      signal?.throwIfAborted();
      for await (result of run(allowed.args)) yield result;
      ok = true;
    } finally {
      await this.#reportOrWarn(allowed.call, ok, ok ? result : undefined, traceparent);
    }
  }

  /** The tool has already run, so a report that fails must not hide its result. The guard then captures nothing. */
  async #reportOrWarn(call: string, ok: boolean, result: unknown, traceparent?: string): Promise<void> {
    if (!this.#control) return;
    try {
      await this.report(call, result, { ok, traceparent });
    } catch (error) {
      const why = error instanceof TaskgateError ? error.code : "it cannot be written as JSON";
      process.emitWarning(`The result of call ${call} was not reported: ${why}.`, "TaskgateWarning");
    }
  }

  async #waitFor(id: string, { signal, traceparent }: CallOptions): Promise<ApprovalState> {
    const request = { id, query: { wait: LONGEST_POLL_SECONDS }, signal, traceparent };
    for (;;) {
      const { state } = await this.#agent.send("GET /v1/approvals/{id}", request);
      if (state !== "pending") return state;
    }
  }

  #host(): Listener {
    if (this.#control) return this.#control;
    throw new TaskgateError(
      "host_only",
      "This needs the control token, and only the task's token was given.",
    );
  }
}

/** @internal */
export async function lastOf<Item>(items: AsyncIterable<Item>): Promise<Item> {
  let last: Item | undefined;
  for await (const item of items) last = item;
  return last as Item;
}

/** Makes `console.log` print `shown` in place of `value`, which stays a plain object for other libraries. */
function printedAs<Value extends object>(shown: object, value: Value): Value {
  return Object.defineProperty(value, Symbol.for("nodejs.util.inspect.custom"), { value: () => shown });
}
