// Runs the steps that clients.py sends on stdin with an official TypeScript client, and prints the report.
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

const { client: kind, door, steps } = JSON.parse(await text(process.stdin));
const old = kind === "typescript-1";
const modules = old
  ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js"]
  : ["client", "client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((it) => import(`@modelcontextprotocol/${it}`)))));

const client = new sdk.Client(
  { name: kind, version: "1.0.0" },
  {
    capabilities: { elicitation: {}, sampling: {} },
    ...(kind.endsWith("modern") && { versionNegotiation: { mode: "auto" } }),
  },
);
const asked = [];
const questions = [];
const replies = [];
const complaints = [];
client.onerror = (error) => complaints.push(error.message);
client.setRequestHandler(old ? sdk.ElicitRequestSchema : "elicitation/create", ({ params }) => {
  asked.push("elicitation/create");
  questions.push(params.message);
  const action = steps[replies.length].answer;
  return { action, ...(action === "accept" && { content: { name: "Ada" } }) };
});
client.setRequestHandler(old ? sdk.CreateMessageRequestSchema : "sampling/createMessage", () => {
  asked.push("sampling/createMessage");
  return { role: "assistant", model: "none", content: { type: "text", text: "Paris" } };
});

async function call({ name, args, cancel, timeout, pause }) {
  await setTimeout(pause * 1000);
  const progress = [];
  const stop = new AbortController();
  const onprogress = (update) => {
    // The 2.x client reports each round of questions as progress of its own, with no total.
    if (update.total || update.message?.includes("approval.")) progress.push(update.progress);
    if (cancel) stop.abort();
  };
  const options = { onprogress, signal: stop.signal, timeout: timeout * 1000 };
  try {
    const result = await client.callTool({ name, arguments: args }, ...(old ? [undefined, options] : [options]));
    const words = result.content.map((it) => it.text).join("\n");
    return { outcome: result.isError ? "is_error" : "ok", text: words, progress };
  } catch (error) {
    return { outcome: stop.signal.aborted ? "cancelled" : "rpc_error", text: error.message, progress };
  }
}

await client.connect(
  door.url
    ? new sdk.StreamableHTTPClientTransport(new URL(door.url), {
        requestInit: { headers: { Authorization: `Bearer ${door.token}` } },
      })
    : new sdk.StdioClientTransport({ command: door.command[0], args: door.command.slice(1) }),
);
const modern = !old && client.getNegotiatedProtocolVersion() === "2026-07-28";
const tools = (await client.listTools()).tools.map((tool) => tool.name);
for (const step of steps) replies.push(await call(step));
console.log(JSON.stringify({ modern, tools, asked, replies, questions, complaints }));
await client.close();
