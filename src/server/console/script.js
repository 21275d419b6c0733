// Keeps the console current. All markup comes from the guard, already escaped.
//
// A card never changes or moves by itself while any button can be pressed: new cards go last,
// and a finished one keeps its place.

const POLL_MS = 1500;
const PATIENCE_MS = 15000;
// A click that was meant for something else must not land on a card that has just come or moved.
const ARM_MS = 700;
const LINGER_MS = 10000;

const $ = (id) => document.getElementById(id);
// The waiting cards by key, and the markup last put in each summary.
const waiting = new Map();
const shown = new Map();
let finishedAt = 0;
// Unlike a cookie, this storage belongs to one port and one tab.
let session = JSON.parse(sessionStorage.getItem("taskgate"));

async function ask(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${session.token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    redirect: "error",
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  return { status: response.status, ...(await response.json()) };
}

function enable(card, enabled) {
  clearTimeout(card.arming);
  for (const button of card.querySelectorAll("button")) button.disabled = !enabled;
}

function arm(card) {
  enable(card, false);
  card.arming = setTimeout(() => enable(card, card.dataset.state === "waiting"), ARM_MS);
}

function say(card, text, tone) {
  Object.assign(card.querySelector("output"), { textContent: text, className: tone });
}

function finish(card, text, tone) {
  card.dataset.state = "finished";
  card.classList.add("finished");
  enable(card, false);
  say(card, text, tone);
  finishedAt = Date.now();
  $("clear").disabled = false;
}

function clear() {
  for (const card of $("cards").querySelectorAll(".finished")) card.remove();
  for (const card of $("cards").children) arm(card);
  $("clear").disabled = true;
}

async function decide(card, approve) {
  card.dataset.state = "deciding";
  enable(card, false);
  const path = `v1/approvals/${encodeURIComponent(card.dataset.id)}`;
  const remember = approve && card.querySelector(".remember input")?.checked ? "task" : undefined;
  const revision = Number(card.dataset.revision);
  const reply = await ask(path, { approve, remember, revision, by: session.name }).catch(() => ({
    message: "No answer came, so the decision may not be recorded.",
  }));
  const word = approve ? "Approved" : "Denied";
  if (reply.already_decided && reply.by !== session.name) {
    return finish(card, `Already ${word.toLowerCase()} by ${reply.by || "someone else"}`, "muted");
  }
  if (reply.status === 200) return finish(card, word, approve ? "good" : "bad");
  if (reply.status === 404 || reply.status === 409) return finish(card, `Not recorded: ${reply.message}`, "bad");
  say(card, reply.message, "bad");
  card.dataset.state = "waiting";
  arm(card);
}

function add({ id, key, html }) {
  $("cards").insertAdjacentHTML("beforeend", html);
  const card = $("cards").lastElementChild;
  Object.assign(card.dataset, { id, state: "waiting" });
  card.querySelector(".approve").onclick = () => decide(card, true);
  card.querySelector(".deny").onclick = () => decide(card, false);
  waiting.set(key, card);
  arm(card);
}

function show(view) {
  for (const [key, card] of waiting) {
    if (card.dataset.state === "deciding" || view.cards.some((it) => it.key === key)) continue;
    waiting.delete(key);
    if (card.dataset.state === "finished") continue;
    const changed = view.cards.some((it) => it.id === card.dataset.id);
    finish(card, changed ? "There is more to read: see its new card below." : "No longer waits.", "muted");
  }
  if (!waiting.size && Date.now() - finishedAt > LINGER_MS) clear();
  view.cards.filter((it) => it.html && !waiting.has(it.key)).forEach(add);
  for (const part of ["tasks", "calls"]) {
    if (shown.get(part) !== view[part]) $(part).innerHTML = view[part];
    shown.set(part, view[part]);
  }
  const cut = view.waiting > view.cards.length ? `, ${view.cards.length} shown` : "";
  $("count").textContent = `${view.waiting} waiting${cut}`;
  $("notice").textContent = view.mode;
  $("who").textContent = session.name;
  document.title = `${view.waiting ? `(${view.waiting}) ` : ""}taskgate console`;
}

function signIn(refusal) {
  session = null;
  sessionStorage.clear();
  $("refusal").textContent = refusal;
  $("console").hidden = true;
  $("sign-in").hidden = false;
}

async function poll() {
  const own = session;
  const view = await ask(`console/view?${[...waiting.keys()].join("&")}`).catch(() => ({}));
  if (own !== session) return;
  if (view.status === 401) return signIn("That is not this guard's control token.");
  if (view.status === 200) {
    sessionStorage.setItem("taskgate", JSON.stringify(session));
    $("sign-in").hidden = true;
    $("console").hidden = false;
    show(view);
  } else if ($("console").hidden) {
    return signIn("The guard does not answer.");
  } else {
    $("notice").textContent = "Out of date: the guard does not answer.";
  }
  setTimeout(() => own === session && poll(), POLL_MS);
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  session = { name: $("name").value.trim(), token: $("token").value.trim() };
  $("token").value = "";
  if (/^[ -~]+$/.test(session.token)) poll();
  else signIn("A control token has only plain ASCII characters.");
};
$("sign-out").onclick = () => {
  signIn("");
  location.reload();
};
$("clear").onclick = clear;
if (session) poll();
else signIn("");
