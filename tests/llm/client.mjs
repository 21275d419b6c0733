// The JavaScript SDKs, for llm_clients.py. Each line of input is one request. The output is a line
// for each piece of streamed text, and then one with the reply or the error.
import { createInterface } from "node:readline";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const APIS = {
  chat: { resource: (it) => new OpenAI(it).chat.completions, text: "content", last: "finalChatCompletion" },
  responses: { resource: (it) => new OpenAI(it).responses, text: "response.output_text.delta", last: "finalResponse" },
  messages: { resource: (it) => new Anthropic(it).messages, text: "text", last: "finalMessage" },
};

const print = (line) => console.log(JSON.stringify(line));

async function ask({ api, baseURL, apiKey, streamed, request }) {
  const { resource, text, last } = APIS[api];
  const client = resource({ baseURL, apiKey, maxRetries: 0, timeout: 60_000, logLevel: "off" });
  if (!streamed) return client.create(request);
  const stream = client.stream(request);
  stream.on(text, (piece) => print({ text: piece.delta ?? piece }));
  return stream[last]();
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    print({ reply: await ask(JSON.parse(line)) });
  } catch (error) {
    print({ error: `${error} ${JSON.stringify(error.error ?? "")}`, status: error.status ?? null });
  }
}
