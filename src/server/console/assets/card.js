// One request's card. It keeps its height whenever its content changes, so the cards below it stay where they are.

import { isUnanswered } from "./api.js";
import { $, parse, sentence, setText } from "./dom.js";
import { ask, currentSession } from "./session.js";

// A click that was meant for something else must not land on a card that has just come, changed or moved.
const ARM_MS = 700;

const isUnclear = (reply) => isUnanswered(reply) && reply.error !== "unrecorded";

export class Card {
  // "sending" while a decision is on its way, and "checking" until the guard has said what became of it.
  #phase = "idle";
  #attempt = null;
  #arming = null;

  constructor({ id, key, html }, refresh) {
    Object.assign(this, { id, key, refresh, element: parse(html) });
    this.readRevision = this.element.dataset.revision;
    this.element.addEventListener("click", (event) => this.#onClick(event));
    this.arm();
  }

  get isWaiting() {
    return this.element.dataset.state === "pending";
  }

  // Nothing more can happen to it, so the guard need not be asked about it again.
  get isFinal() {
    return this.#phase === "idle" && !["pending", "approved"].includes(this.element.dataset.state);
  }

  // The buttons are not disabled, because that would take the keyboard's focus from them.
  arm() {
    clearTimeout(this.#arming);
    this.#setArmed(false);
    this.#arming = setTimeout(() => this.#setArmed(this.#phase === "idle"), ARM_MS);
  }

  releaseHeight() {
    this.element.style.height = "";
  }

  // Takes what the guard says of the request, in an answer to a question that was sent at `askedAt`.
  update({ key, html, certain }, askedAt) {
    if (this.#phase === "sending" || askedAt < this.#attempt?.endedAt) return;
    if (!html && key !== this.key) return;
    if (this.#phase === "checking" && isUnclear(this.#attempt.reply) && !certain) return;
    const hasChanged = Boolean(html) && key !== this.key;
    if (hasChanged) this.#replace(key, parse(html));
    const wasChecking = this.#phase === "checking";
    this.#phase = "idle";
    if (!hasChanged && !wasChecking) return;
    this.#explain(wasChecking);
    this.arm();
  }

  #find(selector) {
    return this.element.querySelector(selector);
  }

  #setArmed(isArmed) {
    for (const button of this.element.querySelectorAll("button")) button.ariaDisabled = String(!isArmed);
  }

  #holdHeight() {
    this.element.style.height ||= `${this.element.getBoundingClientRect().height}px`;
    this.#find(".body").tabIndex = 0;
  }

  #say(text) {
    this.#holdHeight();
    setText(this.#find(".status"), text);
  }

  #replace(key, fresh) {
    const [reason, hadFocus] = [this.#find(".reason")?.value, this.element.contains(document.activeElement)];
    this.#holdHeight();
    this.element.replaceChildren(...fresh.children);
    Object.assign(this.element.dataset, fresh.dataset);
    this.key = key;
    if (reason && this.#find(".reason")) this.#find(".reason").value = reason;
    if (hadFocus) this.element.focus({ preventScroll: true });
  }

  #explain(wasChecking) {
    const isUnread = this.isWaiting && this.element.dataset.revision !== this.readRevision;
    this.element.classList.toggle("unread", isUnread);
    const words = wasChecking ? this.#outcomeOfAttempt(isUnread) : "";
    this.#say(isUnread ? `${words} The user has written again. Read the new message before you decide.`.trim() : words);
    if (isUnread) {
      const [body, message] = [this.#find(".body"), this.#find(".message.latest")];
      body.scrollTop += message.getBoundingClientRect().top - body.getBoundingClientRect().top - 48;
    }
    if (wasChecking) setText($("announcement"), `${words} ${this.#find(".result p")?.textContent ?? ""}`);
  }

  #outcomeOfAttempt(isUnread) {
    const { reply, stateBefore } = this.#attempt;
    const hasEnded = this.element.dataset.state !== stateBefore;
    if (isUnclear(reply)) {
      return hasEnded
        ? "No clear answer came at first. The guard now confirms this:"
        : "Nothing has been recorded so far. You can try again.";
    }
    if (reply.status === 200 && !reply.already_decided) return "";
    if (hasEnded) return "Your click changed nothing, because this had already happened:";
    return `Your decision was not recorded. ${isUnread ? "" : sentence(reply.message ?? "")}`.trim();
  }

  #onClick({ target }) {
    if (target.closest("summary")) this.releaseHeight();
    const button = target.closest("button");
    if (!button || button.ariaDisabled === "true") return;
    const { action } = button.dataset;
    if (action === "read") this.#markRead();
    else if (action === "take-back") this.#send("DELETE");
    else this.#decide(action === "approve");
  }

  #markRead() {
    this.readRevision = this.element.dataset.revision;
    this.#explain(false);
    this.releaseHeight();
    this.element.focus({ preventScroll: true });
    this.arm();
  }

  #decide(approve) {
    const { kind, name } = currentSession();
    this.#send("POST", {
      approve,
      revision: Number(this.readRevision),
      reason: this.#find(".reason").value.trim() || undefined,
      remember: (approve && this.#find(".remember")?.value) || undefined,
      by: kind === "host" ? name : undefined,
    });
  }

  // Whatever the answer is, the card goes on to show what the guard has recorded.
  async #send(method, body) {
    const stateBefore = this.element.dataset.state;
    this.#phase = "sending";
    this.#setArmed(false);
    const reply = await ask(method, `v1/approvals/${encodeURIComponent(this.id)}`, body);
    this.#attempt = { reply, stateBefore, endedAt: performance.now() };
    this.#phase = "checking";
    if (isUnclear(reply)) this.#say("No clear answer came, so this may or may not be recorded. Finding out…");
    else if (reply.status === 200 && !reply.already_decided) this.#say("Recorded.");
    else if (reply.error === "unrecorded") this.#say(`Your decision was not recorded. ${sentence(reply.message)}`);
    this.refresh();
  }
}
