export { ApprovalPending, GuardUnavailable, Refused, TaskgateError, ToolFailed } from "./errors.js";
export { attach, connect, type Guard, type TaskOptions } from "./guard.js";
export type { Approval, CallOptions, Gate, Outcome, Reason } from "./http.js";
export { serve, type ServeOptions } from "./serve.js";
export type { Completed, Task } from "./task.js";
