// Requests to one listener. Every route, query and body is typed from docs/openapi.yaml, so the client
// stops compiling when it disagrees with that file.

import { GuardUnavailable, TaskgateError } from "./errors.js";
import { toJson } from "./json.js";
import type { components, paths } from "./openapi.js";

export type Schemas = components["schemas"];
export type Approval = Schemas["Approval"];
export type ApprovalState = Schemas["ApprovalState"];
export type Gate = Schemas["Gate"];
export type Outcome = Schemas["Outcome"];
export type Reason = Schemas["Reason"];
export type Status = Schemas["Status"];

export interface CallOptions {
  signal?: AbortSignal | undefined;
  /** A W3C `traceparent` header, which puts the request in the caller's trace. */
  traceparent?: string | undefined;
}

type Method = "get" | "post";
type Route = {
  [P in keyof paths]: { [M in Method]: paths[P][M] extends object ? `${Uppercase<M>} ${P}` : never }[Method];
}[keyof paths];
type Operation<R> = R extends `${infer M} ${infer P extends keyof paths}`
  ? paths[P][Lowercase<M> & Method]
  : never;
type Json<Message> = Message extends { content: { "application/json": infer Body } } ? Body : never;

/** The body of any response but an error, which is thrown. */
type Response<R> =
  Operation<R> extends { responses: infer All } ? Exclude<Json<All[keyof All]>, { error: string }> : never;

type Request<R> = CallOptions &
  (R extends `${string}{id}${string}` ? { id: string } : unknown) &
  (Operation<R> extends { parameters: { query?: infer Query; header?: infer Headers } }
    ? { query?: Query; headers?: Headers }
    : never) &
  (Operation<R> extends { requestBody: infer Body }
    ? { body: Json<Body> }
    : { body?: Operation<R> extends { requestBody?: infer Body } ? Json<Body> : never });

/** TypeScript lets a spread or a variable bring extra keys, which would hide a field that the API has renamed. */
type NoUnknownKeys<Given, Known> = {
  [Part in keyof Given & keyof Known & ("body" | "query" | "headers")]: {
    [Key in Exclude<keyof Given[Part], keyof NonNullable<Known[Part]>>]: never;
  };
};

/** @internal */
export class Listener {
  readonly url: string;
  readonly #token: string;

  constructor(url: string, token: string) {
    // `fetch` would quote a bad header in its own error.
    if (typeof token !== "string" || !/^[ -~]+$/.test(token.trim())) {
      throw new TypeError("A token must be one line of ASCII text, and must not be empty.");
    }
    this.url = baseUrl(url);
    this.#token = token.trim();
  }

  get token(): string {
    return this.#token;
  }

  /** Sends a request once. It is never repeated, because a repeated proposal is a new call. */
  async send<R extends Route, Given extends Request<R>>(
    route: R,
    request: Given & NoUnknownKeys<Given, Request<R>>,
  ): Promise<Response<R>> {
    const { id, query, headers, body, signal, traceparent } = request as CallOptions & {
      id?: string;
      query?: object;
      headers?: object;
      body?: object;
    };
    const [method = "", path = ""] = route.split(" ");
    // A URL would resolve `.` and `..`, and so lead to another route.
    if (path.includes("{id}") && (typeof id !== "string" || /^\.*$/.test(id))) {
      throw new TypeError("An id must be the string that the guard gave.");
    }
    const url = new URL(this.url + path.replace("{id}", encodeURIComponent(id ?? "")));
    for (const [name, value] of Object.entries(query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const sent = new Headers({ Authorization: `Bearer ${this.#token}` });
    for (const [name, value] of Object.entries(headers ?? {})) {
      if (value !== undefined) sent.set(name, String(value));
    }
    if (traceparent) sent.set("traceparent", traceparent);
    if (body) sent.set("Content-Type", "application/json");
    const json = body && toJson(body, "");

    let status: number, text: string;
    try {
      const response = await fetch(url, { method, headers: sent, body: json, signal, redirect: "error" });
      status = response.status;
      text = await response.text();
    } catch (cause) {
      signal?.throwIfAborted();
      throw new GuardUnavailable("unreachable", `No guard answered at ${this.url}.`, { cause });
    }
    const answer: (Partial<Schemas["Error"]> & { outcome?: string }) | undefined = parseObject(text);
    if (!answer) throw this.badResponse();
    if (typeof answer.error === "string") {
      throw new (status >= 500 ? GuardUnavailable : TaskgateError)(answer.error, String(answer.message));
    }
    if (status >= 300 && (answer.outcome ?? "completed") === "completed") throw this.badResponse();
    return answer as Response<R>;
  }

  badResponse(): GuardUnavailable {
    return new GuardUnavailable("bad_response", `The response from ${this.url} is not a guard's.`);
  }
}

/** @internal */
export function baseUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname) {
    throw new TypeError("A guard's URL must be http or https, with no credentials, query or fragment.");
  }
  return url.href.replace(/\/$/, "");
}

function parseObject(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    // The parser's own error quotes the text, in which another server may have echoed the token.
    return undefined;
  }
}
