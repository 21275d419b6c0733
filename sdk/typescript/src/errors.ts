import type { ApprovalState, CallOptions, Gate, Reason, Schemas } from "./http.js";

/** The base of every error that the guard causes. */
export class TaskgateError extends Error {
  override name = "TaskgateError";
  /** A code for programs, such as the API's `invalid_task`. */
  readonly code: string;

  /** @internal */
  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A gate refused the call, and the tool did not run. The message is written for the model. */
export class Refused extends TaskgateError {
  override name = "Refused";
  readonly call: string;
  /** Null once the task has been handed off. */
  readonly gate: Gate | null;
  readonly reason: Reason;
  /** The actions that the task may use, or the first 50 of them. */
  readonly allowed: string[];
  /** Null if the task has no limit. */
  readonly attemptsLeft: number | null;
  /** What to tell the user, once the task has been handed off. */
  readonly handoff: string | undefined;

  /** @internal */
  constructor(response: Schemas["Blocked"]) {
    super(response.outcome, response.message);
    this.call = response.call;
    this.gate = response.gate;
    this.reason = response.reason;
    this.allowed = response.allowed;
    this.attemptsLeft = response.task.attempts_left;
    this.handoff = response.task.handoff;
  }
}

/** @internal */
export interface Resumption<Result> {
  wait(options: CallOptions): Promise<ApprovalState>;
  run(options: CallOptions): Promise<Result>;
}

/** The call waits for an approver. Nothing has run, and nothing has been charged. */
export class ApprovalPending<Result = unknown> extends TaskgateError {
  override name = "ApprovalPending";
  readonly call: string;
  /** The id of the approval request, for `guard.approve` and `guard.deny`. */
  readonly approval: string;
  readonly #resumption: Resumption<Result>;

  /** @internal */
  constructor(response: Schemas["Pending"], resumption: Resumption<Result>) {
    super(response.outcome, response.message);
    this.call = response.call;
    this.approval = response.approval;
    this.#resumption = resumption;
  }

  /** Waits until the request is no longer pending, and returns its state. */
  wait(options: CallOptions = {}): Promise<ApprovalState> {
    return this.#resumption.wait(options);
  }

  /**
   * Proposes the call again, and runs it if the guard now allows it. After a denial it throws `Refused`.
   * The tool runs at most once, however often this is called.
   */
  run(options: CallOptions = {}): Promise<Result> {
    return this.#resumption.run(options);
  }
}

/** The guard allowed the call, but its upstream failed. With the `code` `unknown`, the call may have run. */
export class ToolFailed extends TaskgateError {
  override name = "ToolFailed";
  declare readonly code: "failed" | "unknown";
  readonly call: string;
  readonly upstreamStatus: number | undefined;
  /** The body of the tool's error. */
  readonly result: unknown;

  /** @internal */
  constructor(response: Schemas["Failed"] | Schemas["Unknown"]) {
    super(response.outcome, response.message);
    this.call = response.call;
    this.upstreamStatus = response.upstream_status;
    this.result = response.outcome === "failed" ? response.result : undefined;
  }
}

/** The guard gave no decision, so no in-process tool ran. If the connection broke, an upstream may have. */
export class GuardUnavailable extends TaskgateError {
  override name = "GuardUnavailable";
}
