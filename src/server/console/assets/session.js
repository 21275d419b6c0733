// Who is signed in. Unlike a cookie, sessionStorage belongs to one port and one tab.

import { isUnanswered, send } from "./api.js";

const KEY = "taskgate-session";
let session = JSON.parse(sessionStorage.getItem(KEY));
let renewal = null;

export const currentSession = () => session;

export function keepSession({ token, refresh_token, kind, name, roles }) {
  session = { token, refresh_token, kind, name, roles };
  sessionStorage.setItem(KEY, JSON.stringify(session));
}

// The page is loaded again, so that nothing of the session stays on it.
export function signOut(why = "") {
  sessionStorage.clear();
  sessionStorage.setItem("taskgate-refusal", why);
  location.reload();
}

async function renew() {
  const { refresh_token } = session;
  const reply = await send("POST", "v1/sign-in/refresh", { body: { refresh_token } });
  if (reply.status === 200) keepSession({ ...reply, refresh_token: reply.refresh_token ?? refresh_token });
  renewal = null;
  return reply;
}

// Sends a request as the person who is signed in, and renews a provider's token that has run out.
export async function ask(method, path, body) {
  let reply = await send(method, path, { token: session.token, body });
  if (reply.status === 401 && session.refresh_token) {
    const renewed = await (renewal ??= renew());
    if (isUnanswered(renewed)) return renewed;
    reply = await send(method, path, { token: session.token, body });
  }
  if (reply.status === 401 || reply.error === "not_an_approver") signOut("Your sign-in has ended. Please sign in again.");
  return reply;
}
