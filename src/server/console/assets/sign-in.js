// The sign-in form: the control token, an approver's own token, or the provider's login page.

import { send } from "./api.js";
import { $, sentence } from "./dom.js";
import { currentSession, keepSession } from "./session.js";

const LOGIN = "taskgate-login";
const redirect_uri = location.origin + location.pathname;

function refuse(text) {
  $("refusal").textContent = text && sentence(text);
}

function take(key) {
  const value = sessionStorage.getItem(key);
  sessionStorage.removeItem(key);
  return value;
}

async function goToProvider() {
  const { status, message, url, state, verifier } = await send("POST", "v1/sign-in/start", { body: { redirect_uri } });
  if (status !== 200) return refuse(message);
  sessionStorage.setItem(LOGIN, JSON.stringify({ state, verifier, page: location.hash }));
  location.assign(url);
}

async function returnFromProvider(answer) {
  const login = JSON.parse(take(LOGIN));
  history.replaceState(null, "", redirect_uri + (login?.page ?? ""));
  if (!login || login.state !== answer.get("state")) return refuse("This sign-in was not started here. Please try again.");
  if (!answer.has("code")) return refuse(`You were not signed in: ${answer.get("error_description") ?? answer.get("error")}`);
  const body = { code: answer.get("code"), verifier: login.verifier, redirect_uri };
  const reply = await send("POST", "v1/sign-in/finish", { body });
  if (reply.status === 200) keepSession(reply);
  else refuse(reply.message);
}

async function useToken() {
  const token = $("token").value.trim();
  const me = /^[ -~]+$/.test(token) ? await send("GET", "v1/me", { token }) : { status: 401 };
  if (me.status !== 200) return refuse(me.status === 401 ? "This token is not valid here." : me.message);
  refuse("");
  const name = me.name ?? $("name").value.trim();
  if (name) return keepSession({ ...me, token, name });
  $("naming").hidden = false;
  $("name").focus();
}

// Resolves once somebody is signed in.
export async function signIn() {
  refuse(take("taskgate-refusal"));
  const answer = new URLSearchParams(location.search);
  if (answer.has("code") || answer.has("error")) await returnFromProvider(answer);
  if (currentSession()) return;
  const { oidc } = await send("GET", "v1/sign-in");
  $("provider").hidden = !oidc;
  $("provider").addEventListener("click", goToProvider);
  $("submit").classList.toggle("primary", !oidc);
  $("sign-in").hidden = false;
  await new Promise((resolve) => {
    $("sign-in").addEventListener("submit", async (event) => {
      event.preventDefault();
      await useToken();
      if (currentSession()) resolve();
    });
  });
  $("sign-in").remove();
}
