// A scripted model, so that the example needs no key.

import { MockLanguageModelV3 } from "ai/test";

/** Each turn is a tool's name with its arguments, or the closing text. */
export function scripted(...turns: ([string, object] | string)[]) {
  return new MockLanguageModelV3({
    doGenerate: async () => {
      const turn = turns.shift() ?? "";
      const toolCallId = crypto.randomUUID();
      return {
        content: [
          typeof turn === "string"
            ? { type: "text", text: turn }
            : { type: "tool-call", toolCallId, toolName: turn[0], input: JSON.stringify(turn[1]) },
        ],
        finishReason: { unified: typeof turn === "string" ? "stop" : "tool-calls", raw: undefined },
        usage: {
          inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 0, text: 0, reasoning: 0 },
        },
        warnings: [],
      };
    },
  });
}
