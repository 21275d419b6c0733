import { type ChildProcessByStdio, spawn } from "node:child_process";
import { accessSync, constants, mkdtempSync, readFileSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { GuardUnavailable, TaskgateError } from "./errors.js";
import { Guard } from "./guard.js";
import { Listener } from "./http.js";

export interface ServeOptions {
  /** The data folder, which keeps the journal. By default it is temporary, and is deleted when the guard stops. */
  data?: string;
  /** More environment variables, for the policy's `${NAME}` and for the guard's own settings. */
  env?: Record<string, string>;
  /** More flags of `taskgate serve`, such as `["--shadow"]`. */
  args?: readonly string[];
  /** Gives up on starting. It has no effect once the guard is ready. */
  signal?: AbortSignal;
}

/**
 * Runs the guard until it exits or the shell's input closes, and then deletes the folder in `$1`, if any.
 * The kernel closes that input however this process ends, so not even SIGKILL leaves a guard behind.
 */
const SUPERVISOR = `
exec 3<&0
(shift; exec "$@") </dev/null 3<&- &
guard=$!
{ read -r _ <&3; kill "$guard"; } 2>/dev/null &
watcher=$!
wait "$guard"
status=$?
kill "$watcher" 2>/dev/null
[ -z "$1" ] || command -p rm -rf -- "$1"
exit "$status"`;

const READY = /^\S+ +INFO ready: agents at (\S+), control at (\S+) /;
const ROUTINE = /^\S+ +INFO /;

/** Starts a private guard on free loopback ports. It stops when it is closed, or when this process ends. */
export async function serve(policy: string | URL, options: ServeOptions = {}): Promise<Guard> {
  options.signal?.throwIfAborted();
  if (typeof options.args === "string")
    throw new TypeError('`args` is a list of words, such as ["--shadow"].');
  const command = [findBinary(), "serve", ...(options.args ?? [])];
  command.push(`--policy=${policy instanceof URL ? fileURLToPath(policy) : policy}`);
  const data = options.data ? resolve(options.data) : mkdtempSync(join(tmpdir(), "taskgate-"));
  command.push(`--data=${data}`, "--log-level=info", "--log-format=text");
  // A variable that was meant for another guard, such as TASKGATE_SHADOW, must not change this one.
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("TASKGATE_"));
  const freePorts = { TASKGATE_LISTEN: "127.0.0.1:0", TASKGATE_CONTROL: "127.0.0.1:0" };

  const child = spawn("/bin/sh", ["-c", SUPERVISOR, "taskgate", options.data ? "" : data, ...command], {
    env: { ...Object.fromEntries(inherited), ...freePorts, ...options.env },
    stdio: ["pipe", "ignore", "pipe"],
    // In its own process group, the guard misses a Ctrl-C, so this process can still close its tasks.
    detached: true,
  }) as ChildProcessByStdio<Socket, null, Socket>;
  const exited = new Promise((done) => child.once("close", done));
  const handles = [child, child.stdin, child.stderr];
  const stop = async () => {
    for (const handle of handles) handle.ref();
    child.stdin.destroy();
    await exited;
  };

  try {
    const { agentUrl, controlUrl } = await whenReady(child, options.signal);
    const token =
      options.env?.["TASKGATE_CONTROL_TOKEN"] || readFileSync(join(data, "control-token"), "utf8");
    // A guard that nobody closes must not keep this process alive.
    for (const handle of handles) handle.unref();
    return new Guard(new Listener(controlUrl, token), agentUrl, stop);
  } catch (error) {
    await stop();
    if (!options.data) rmSync(data, { recursive: true, force: true });
    throw error;
  }
}

function findBinary(): string {
  const chosen = process.env["TASKGATE_BINARY"];
  const path = chosen ? resolve(chosen) : join(fileURLToPath(import.meta.url), "../../bin/taskgate");
  try {
    accessSync(path, constants.X_OK);
  } catch (cause) {
    const message = `There is no program at ${path}. Set TASKGATE_BINARY to the path of taskgate.`;
    throw new GuardUnavailable("not_started", message, { cause });
  }
  return path;
}

/** Reads the guard's log until it is ready. From then on, its warnings and errors go to standard error. */
function whenReady(child: ChildProcessByStdio<Socket, null, Socket>, signal: AbortSignal | undefined) {
  const abort = new AbortController();
  return new Promise<{ agentUrl: string; controlUrl: string }>((done, fail) => {
    const held: string[] = [];
    let ready = false;
    createInterface(child.stderr).on("line", (line) => {
      const [, agentUrl, controlUrl] = READY.exec(line) ?? [];
      if (agentUrl && controlUrl) {
        ready = true;
        done({ agentUrl, controlUrl });
      }
      if (!ROUTINE.test(line)) held.push(line);
      if (ready) for (const text of held.splice(0)) process.stderr.write(`taskgate: ${text}\n`);
    });
    child.once("error", (cause) =>
      fail(new GuardUnavailable("not_started", "The guard needs /bin/sh.", { cause })),
    );
    child.once("close", (status) => {
      const message = held.join("\n").replace(/^error: /, "") || `The guard exited with status ${status}.`;
      // The binary's status for bad input, such as a mistake in the policy, is 2.
      fail(new (status === 2 ? TaskgateError : GuardUnavailable)("not_started", message));
    });
    signal?.addEventListener("abort", () => fail(signal.reason), { signal: abort.signal });
  }).finally(() => abort.abort());
}
