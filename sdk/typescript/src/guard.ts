import { type Approval, type ApprovalState, baseUrl, type CallOptions, Listener } from "./http.js";
import { Task } from "./task.js";

/** Reaches a running guard as the host application. With an approver's token, it can only list and decide. */
export function connect(guard: { controlUrl: string; agentUrl: string; token: string }): Guard {
  return new Guard(new Listener(guard.controlUrl, guard.token), guard.agentUrl);
}

/** Gives an agent's process the task whose token it holds. Such a task reports no results. */
export function attach(task: { agentUrl: string; token: string }): Task {
  return new Task(undefined, new Listener(task.agentUrl, task.token));
}

export interface TaskOptions extends CallOptions {
  /** The user's request. */
  prompt?: string;
  params?: Record<string, unknown>;
  /** Values for the facts that the policy marks `given`. */
  facts?: Record<string, unknown>;
  /** The user for whom the task runs. */
  subject?: { id: string; [attribute: string]: unknown };
  /** That user's credentials, for an upstream's headers. */
  secrets?: Record<string, string>;
  ttlSeconds?: number;
}

interface DecisionOptions extends CallOptions {
  /** The approver's name, for the journal. */
  by?: string;
  /** After a denial, the agent is told this. */
  reason?: string;
  /** The `revision` that the approver saw. The decision fails if the user has written since. */
  revision?: number;
}

interface ApprovalOptions extends DecisionOptions {
  /** Also vouches for the values in doubt, in this task or in all of its subject's. */
  remember?: "task" | "subject";
}

/** The host application's side of a guard. Keep it away from code that a model can steer. */
export class Guard implements AsyncDisposable {
  readonly controlUrl: string;
  readonly agentUrl: string;
  readonly #control: Listener;
  readonly #stop: (() => Promise<void>) | undefined;

  /** @internal */
  constructor(control: Listener, agentUrl: string, stop?: () => Promise<void>) {
    this.controlUrl = control.url;
    this.agentUrl = baseUrl(agentUrl);
    this.#control = control;
    this.#stop = stop;
  }

  /** Opens a task of one of the policy's kinds. */
  async task(kind: string, options: TaskOptions = {}): Promise<Task> {
    // Here and below, an unknown option is passed on, so that the guard refuses a misspelt one.
    const { ttlSeconds, signal, traceparent, ...rest } = options;
    const body = { ...rest, kind, ttl_seconds: ttlSeconds };
    return this.attach(await this.#control.send("POST /v1/tasks", { body, signal, traceparent }));
  }

  /** Gives back a task that is already open, for example in a later request to your server. */
  attach(task: { id: string; token: string }): Task {
    return new Task(task.id, new Listener(this.agentUrl, task.token), this.#control);
  }

  /** Lists approval requests. Unless you give a `state`, they are the pending ones. */
  async approvals(
    options: {
      task?: string;
      subject?: string;
      kind?: string;
      state?: ApprovalState;
    } & CallOptions = {},
  ): Promise<Approval[]> {
    const { signal, traceparent, ...query } = options;
    if (Object.values(query).some((value) => typeof value === "object")) {
      throw new TypeError("Each filter is a string, such as `task: task.id`.");
    }
    return (await this.#control.send("GET /v1/approvals", { query, signal, traceparent })).approvals;
  }

  /** Lets one call through. */
  approve(id: string, options: ApprovalOptions = {}): Promise<void> {
    return this.#decide(id, true, options);
  }

  /** Refuses a call for the rest of its task. */
  deny(id: string, options: DecisionOptions = {}): Promise<void> {
    return this.#decide(id, false, options);
  }

  /** Stops a guard that `serve` started. A guard that `connect` reached keeps running. */
  async close(): Promise<void> {
    await this.#stop?.();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #decide(
    id: string,
    approve: boolean,
    { signal, traceparent, ...rest }: ApprovalOptions,
  ): Promise<void> {
    await this.#control.send("POST /v1/approvals/{id}", {
      id,
      body: { ...rest, approve },
      signal,
      traceparent,
    });
  }
}
