// Small helpers for the page. All markup comes from the guard, already escaped.

export const $ = (id) => document.getElementById(id);

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

// Setting the same text again would make a screen reader repeat it.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");

const markup = new WeakMap();
// What a link or a fold is known by from one version of the content to the next.
const name = (it) => `${it.closest("[data-entry]")?.dataset.entry} ${it.getAttribute("href") ?? it.textContent}`;

// Replaces an element's content, and keeps the reader's open folds and the keyboard's place.
export function setContent(element, html) {
  if (markup.get(element) === html) return;
  markup.set(element, html);
  const controls = () => [...element.querySelectorAll("a, summary")];
  const focused = controls().filter((it) => it === document.activeElement).map(name);
  const open = new Set(controls().filter((it) => it.matches("[open] > summary")).map(name));
  element.innerHTML = html;
  for (const it of controls()) if (open.has(name(it))) it.parentElement.open = true;
  controls().find((it) => focused.includes(name(it)))?.focus({ preventScroll: true });
}
