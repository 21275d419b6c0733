// The cards on the page. None is removed or put between others until the reader asks for that.

import { Card } from "./card.js";
import { $, parse, setText } from "./dom.js";

// The guard answers for at most this many cards at once.
const MAX_CARDS = 60;

const cards = new Map();
const places = new WeakMap();
let lastGroup = "";
let lastPosition = "";

// Whatever moves a card's buttons, such as a fold that opens above them, disarms them for a moment.
const movement = new ResizeObserver(() => {
  for (const card of cards.values()) {
    const { bottom, height } = card.element.getBoundingClientRect();
    const place = Math.round(bottom + scrollY);
    card.element.classList.toggle("tall", height > innerHeight);
    if (places.get(card) !== place) card.arm();
    places.set(card, place);
  }
});
movement.observe($("above"));

// A tall card's buttons stay at the foot of the screen, where another card's may have been a moment ago.
addEventListener("scroll", () => {
  for (const card of cards.values()) if (card.element.matches(".tall")) card.arm();
});

let width = innerWidth;
addEventListener("resize", () => {
  if (width !== innerWidth) cards.forEach((card) => card.releaseHeight());
  width = innerWidth;
});

export function clearCards() {
  for (const card of cards.values()) movement.unobserve(card.element);
  cards.clear();
  $("cards").replaceChildren();
  $("update").hidden = true;
  lastGroup = lastPosition = "";
}

// The cards that may still change, each with the version that is shown.
export const shownCards = () => [...cards.values()].filter((it) => !it.isFinal).map((it) => `${it.id}:${it.key}`);

function append(entry, refresh) {
  if (entry.group && entry.group.key !== lastGroup) $("cards").append(parse(entry.group.html));
  [lastGroup, lastPosition] = [entry.group?.key, entry.position];
  const card = new Card(entry, refresh);
  cards.set(entry.id, card);
  $("cards").append(card.element);
  movement.observe(card.element);
}

export function showCards(entries, askedAt, refresh) {
  let unseen = 0;
  for (const entry of entries) {
    if (cards.has(entry.id)) cards.get(entry.id).update(entry, askedAt);
    else if (!entry.position) continue;
    else if (entry.position < lastPosition || cards.size >= MAX_CARDS) unseen += 1;
    else if (entry.html) append(entry, refresh);
  }
  const finished = [...cards.values()].filter((card) => !card.isWaiting).length;
  $("update").hidden = unseen + finished === 0;
  setText($("update"), unseen ? `Show ${unseen} more` : `Clear ${finished} finished`);
}
