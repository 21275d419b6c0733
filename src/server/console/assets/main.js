// Shows the page that the address names, and keeps it current.

import { clearCards, shownCards, showCards } from "./card-list.js";
import { $, sentence, setContent, setText } from "./dom.js";
import { ask, currentSession, signOut } from "./session.js";
import { signIn } from "./sign-in.js";
import { showTimes } from "./times.js";

const REFRESH_MS = 1500;
const TITLES = {
  waiting: "Waiting for a decision",
  decisions: "Past decisions",
  activity: "Activity",
  task: "Task",
  request: "Request",
};

// The page that is shown, with its query and the version of its content.
let page = null;
let timer = null;
// The number of the latest refresh. The answer to an earlier one is dropped.
let latest = 0;

function show(view, askedAt) {
  if (view.content) {
    setContent($("above"), view.content.above);
    setContent($("below"), view.content.below);
    page.title = view.content.title ?? page.title;
  }
  page.version = view.version;
  showCards(view.cards, askedAt, refresh);
  $("update").hidden ||= page.name !== "waiting";
  showTimes(view.now);
  setText($("title"), page.title);
  setText($("count"), view.waiting ? view.waiting.toLocaleString("en") : "");
  if (view.waiting > page.waiting) setText($("announcement"), `A new request has come. ${view.waiting} waiting.`);
  page.waiting = view.waiting;
  setText($("notice"), view.notice);
  document.title = `${view.waiting ? `(${view.waiting}) ` : ""}${page.title} · taskgate`;
}

async function refresh() {
  clearTimeout(timer);
  const [own, askedAt, query] = [++latest, performance.now(), new URLSearchParams(page.query)];
  query.set("shown", shownCards().join(" "));
  query.set("version", page.version ?? "");
  const view = await ask("GET", `console/view${page.name === "activity" ? "" : `/${page.name}`}?${query}`);
  if (own !== latest) return;
  timer = setTimeout(refresh, REFRESH_MS);
  if (view.status === 200) show(view, askedAt);
  else setText($("notice"), `This page is out of date. ${sentence(view.message ?? "")}`);
}

function open() {
  const [, name, query] = location.hash.match(/^#\/(\w+)\??(.*)$/) ?? [];
  page = { name: Object.hasOwn(TITLES, name) ? name : "waiting", query: new URLSearchParams(query) };
  page.title = TITLES[page.name];
  for (const link of $("bar").querySelectorAll("a")) link.ariaCurrent = link.dataset.page === page.name ? "page" : null;
  $("search").hidden = !["waiting", "decisions"].includes(page.name);
  $("group").hidden = page.name !== "waiting";
  $("words").value = page.query.get("q") ?? "";
  $("group").value = page.query.get("group") ?? "";
  setText($("title"), page.title);
  clearCards();
  setContent($("above"), '<p class="muted">Loading…</p>');
  setContent($("below"), "");
  scrollTo(0, 0);
  if (!$("search").contains(document.activeElement)) $("title").focus({ preventScroll: true });
  refresh();
}

function search(event) {
  event.preventDefault();
  const chosen = Object.entries({ q: $("words").value.trim(), group: $("group").value });
  const address = `#/${page.name}?${new URLSearchParams(chosen.filter(([, value]) => value))}`;
  if (location.hash === address) open();
  else location.hash = address;
}

await signIn();
setText($("who-name"), currentSession().name);
setText($("who-roles"), currentSession().roles.join(", "));
$("bar").hidden = $("console").hidden = false;
$("sign-out").addEventListener("click", () => signOut());
$("search").addEventListener("submit", search);
$("group").addEventListener("change", search);
$("update").addEventListener("click", open);
$("bar").addEventListener("click", ({ target }) => {
  if (target.closest("a")?.hash === location.hash) open();
});
addEventListener("hashchange", open);
open();
