export { ApprovalPending, GuardUnavailable, Refused, TaskgateError, ToolFailed } from "./errors.js";
export { attach, connect, type Guard, type TaskOptions } from "./guard.js";
export type { Approval, ApprovalState, CallOptions, Gate, Outcome, Reason, Status } from "./http.js";
export { serve, type ServeOptions } from "./serve.js";
export type { Completed, Task } from "./task.js";
